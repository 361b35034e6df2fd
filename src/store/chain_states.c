/* Each rank saves its chains' states side by side in an area of whole pages. In a live file it has two areas, and
 * writes to the one that the newest checkpoint does not use. */
#include <zlib.h>

#include "store/internal.h"

ChainStates chain_states_collect(const ChainSource *source, const Team *team, int chains)
{
    const size_t count = source->state ? MAX(chains - team->rank + team->size - 1, 0) / team->size : 0;
    ChainStates states = {.count = count, .receipts = g_new(Receipt, count)};
    Pack pack = pack_writer();
    for (size_t own = 0; own < count; own++) {
        g_autoptr(GBytes) state = source->state(source->data, team->rank + (int)own * team->size);
        size_t size = 0;
        const guint8 *bytes = g_bytes_get_data(state, &size);
        states.receipts[own] = (Receipt){pack.written, size, crc32_z(0, bytes, size)};
        pack_memory(&pack, (void *)bytes, size);
    }
    states.bytes = pack_finish(&pack);
    return states;
}

void chain_states_clear(ChainStates *states)
{
    g_bytes_unref(states->bytes);
    g_free(states->receipts);
}

void chain_states_place(ChainStates *states, const Extents *extents, int rank, int turn)
{
    states->offset = extents->area_bytes * (extents->finished ? rank : SLOTS * rank + turn);
    for (size_t own = 0; own < states->count; own++)
        states->receipts[own].offset += states->offset;
}

bool chain_states_write(const ChainStates *states, const Layout *layout, const File *file, GError **error)
{
    size_t size = 0;
    const void *bytes = g_bytes_get_data(states->bytes, &size);
    if (size > layout->extents.area_bytes)
        return fail_running(error, "no room was reserved in %s for %zu bytes of chains' states", file->name, size);
    return file_write(file, layout->chain_states + states->offset, bytes, size, error);
}

Receipt *chain_states_gather(const ChainStates *states, const Team *team, int chains)
{
    g_autoptr(GBytes) own = g_bytes_new_static(states->receipts, states->count * sizeof(Receipt));
    g_autoptr(GBytes) all = team->gather(team, own);
    if (!g_bytes_get_size(all))
        return NULL;
    const Receipt *next = g_bytes_get_data(all, NULL);
    Receipt *receipts = g_new(Receipt, chains);
    for (int rank = 0; rank < team->size; rank++)
        for (int chain = rank; chain < chains; chain += team->size)
            receipts[chain] = *next++;
    return receipts;
}

GBytes *chain_state_read(const Layout *layout, const File *file, Receipt receipt, GError **error)
{
    g_autofree guint8 *bytes = g_malloc(receipt.size);
    if (!file_read(file, layout->chain_states + receipt.offset, bytes, receipt.size, error))
        return NULL;
    if (crc32_z(0, bytes, receipt.size) == receipt.checksum)
        return g_bytes_new_take(g_steal_pointer(&bytes), receipt.size);
    fail_input(error, "%s is damaged: the saved state of a chain fails its checksum", file->name);
    return NULL;
}

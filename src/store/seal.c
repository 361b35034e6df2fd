#include "store/internal.h"

#include <string.h>
#include <zlib.h>

G_STATIC_ASSERT(G_BYTE_ORDER == G_LITTLE_ENDIAN); /* as the format is */

typedef struct {
    uint64_t size, checksum; /* of what follows */
} Seal;

static Pack begin_sealed(void)
{
    Pack pack = pack_writer();
    Seal blank = {0};
    PACK(&pack, blank);
    return pack;
}

static GBytes *end_sealed(Pack *pack)
{
    Seal seal = {.size = pack->out->len - sizeof seal};
    seal.checksum = crc32_z(0, (const guint8 *)pack->out->str + sizeof seal, seal.size);
    memcpy(pack->out->str, &seal, sizeof seal);
    return pack_finish(pack);
}

static GBytes *read_sealed(const File *file, uint64_t address, uint64_t room)
{
    Seal seal;
    if (room < sizeof seal || !file_read(file, address, &seal, sizeof seal, NULL) || !seal.size ||
        seal.size > room - sizeof seal)
        return NULL;
    g_autofree guint8 *content = g_try_malloc(seal.size);
    if (!content || !file_read(file, address + sizeof seal, content, seal.size, NULL) ||
        crc32_z(0, content, seal.size) != seal.checksum)
        return NULL;
    return g_bytes_new_take(g_steal_pointer(&content), seal.size);
}

/* Packs an integer of any type as 64 bits. */
static uint64_t pack_number(Pack *pack, uint64_t number)
{
    PACK(pack, number);
    return number;
}

static void pack_variable(Pack *pack, Variable *variable, int format)
{
    pack_string(pack, &variable->name);
    pack_string(pack, &variable->label);
    variable->role = pack_number(pack, variable->role);
    if (format > 1) {
        variable->place = pack_number(pack, variable->place);
        variable->generated = pack_number(pack, variable->generated);
    }
    variable->stored_as = pack_number(pack, variable->stored_as);
    variable->integer_labels = pack_number(pack, variable->integer_labels);
    const size_t labels = pack_number(pack, variable->elements ? variable->length : 0);
    if (pack->reading && labels && labels < pack->left)
        variable->elements = g_new0(char *, labels + 1);
    for (size_t i = 0; variable->elements && i < labels; i++)
        pack_string(pack, &variable->elements[i]);
    if (format == 1)
        return;
    variable->axes = pack_number(pack, variable->axes) % (MOST_AXES + 1);
    if (pack->reading)
        variable->shape = g_new0(size_t, MOST_AXES);
    pack_memory(pack, variable->shape, variable->axes * sizeof(uint64_t));
}

static void pack_schema(Pack *pack, Schema *schema, int format)
{
    const size_t count = pack_number(pack, schema->variable_count);
    for (size_t v = 0; v < count && !pack->overrun; v++) {
        Variable variable = pack->reading ? (Variable){0} : schema->variables[v];
        pack_variable(pack, &variable, format);
        if (pack->reading) {
            schema_add(schema, &variable);
            g_free(variable.name);
            g_free(variable.label);
            g_free(variable.shape);
            g_strfreev(variable.elements);
        }
    }
    for (size_t c = 0; c < schema->column_count; c++) {
        PACK(pack, schema->columns[c].lower);
        PACK(pack, schema->columns[c].upper);
        PACK(pack, schema->columns[c].periodic);
    }
}

static void pack_header(Pack *pack, int format, RunHeader *header, Extents *extents)
{
    header->chains = pack_number(pack, header->chains);
    pack_memory(pack, extents, format == 1 ? offsetof(Extents, areas) : sizeof *extents);
    pack_as_json(pack, &header->provenance);
    pack_schema(pack, header->schema, format);
}

GBytes *header_encode(const RunHeader *header, Extents extents)
{
    RunHeader copy = *header;
    Pack pack = begin_sealed();
    pack_header(&pack, FORMAT_VERSION, &copy, &extents);
    return end_sealed(&pack);
}

bool header_read(const File *file, uint64_t address, uint64_t room, int format, RunHeader *header, Extents *extents)
{
    g_autoptr(GBytes) content = read_sealed(file, address, room);
    if (!content)
        return false;
    Pack pack = pack_reader(content);
    header->schema = schema_new();
    pack_header(&pack, format, header, extents);
    return !pack.overrun && header->chains > 0;
}

static void pack_checkpoint(Pack *pack, Checkpoint *checkpoint, int chains, uint64_t sequence)
{
    PACK(pack, sequence);
    for (DrawKind kind = 0; kind < DRAWS_KINDS; kind++) {
        if (pack->reading)
            checkpoint->counts[kind] = g_new(int64_t, chains);
        pack_memory(pack, checkpoint->counts[kind], chains * sizeof(int64_t));
    }
    pack_as_json(pack, &checkpoint->record);
    pack_bytes(pack, &checkpoint->state);
    if (pack->reading && pack->left)
        checkpoint->receipts = g_new(Receipt, chains);
    pack_memory(pack, checkpoint->receipts, checkpoint->receipts ? chains * sizeof(Receipt) : 0);
}

uint64_t slot_overhead(int chains)
{
    enum { FRAMING_BYTES = 64 }; /* the seal, the sequence number and two lengths, rounded up */
    return FRAMING_BYTES + (sizeof(int64_t) * DRAWS_KINDS + sizeof(Receipt)) * chains;
}

uint64_t slot_size(const Checkpoint *checkpoint, int chains)
{
    return slot_overhead(chains) + json_dumpb(checkpoint->record, NULL, 0, JSON_COMPACT) +
           (checkpoint->state ? g_bytes_get_size(checkpoint->state) : 0);
}

GBytes *slot_encode(const Checkpoint *checkpoint, int chains, uint64_t sequence)
{
    Checkpoint copy = *checkpoint;
    Pack pack = begin_sealed();
    pack_checkpoint(&pack, &copy, chains, sequence);
    return end_sealed(&pack);
}

static uint64_t claimed_sequence(const Layout *layout, const File *file, int slot)
{
    uint64_t sequence = 0;
    if (layout->extents.slot_bytes[slot])
        file_read(file, layout->slots[slot] + sizeof(Seal), &sequence, sizeof sequence, NULL);
    return sequence;
}

bool slot_read_newest(const Layout *layout, const File *file, Checkpoint *checkpoint)
{
    const int newer = claimed_sequence(layout, file, 1) > claimed_sequence(layout, file, 0);
    for (int i = 0; i < SLOTS; i++) {
        const int slot = (newer + i) % SLOTS;
        g_autoptr(GBytes) content = read_sealed(file, layout->slots[slot], layout->extents.slot_bytes[slot]);
        if (!content)
            continue;
        Pack pack = pack_reader(content);
        pack_checkpoint(&pack, checkpoint, layout->chains, 0);
        if (!pack.overrun)
            return true;
        checkpoint_clear(checkpoint);
    }
    return false;
}

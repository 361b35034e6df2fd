#include "store/internal.h"

#include <string.h>
#include <zlib.h>

G_STATIC_ASSERT(G_BYTE_ORDER == G_LITTLE_ENDIAN); /* as the format is */

enum { PIECE_BYTES = 1 << 22 };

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

/* All that comes before the state's bytes, which the receipts follow. */
static void pack_checkpoint_head(Pack *pack, Checkpoint *checkpoint, int chains, uint64_t sequence,
                                 uint64_t *state_size)
{
    PACK(pack, sequence);
    for (DrawKind kind = 0; kind < DRAWS_KINDS; kind++) {
        if (pack->reading)
            checkpoint->counts[kind] = g_new(int64_t, chains);
        pack_memory(pack, checkpoint->counts[kind], chains * sizeof(int64_t));
    }
    pack_as_json(pack, &checkpoint->record);
    pack_presence(pack, checkpoint);
    PACK(pack, *state_size);
}

uint64_t slot_overhead(int chains)
{
    enum { FRAMING_BYTES = 64 }; /* the seal, the sequence number and two lengths, rounded up */
    return FRAMING_BYTES + (sizeof(int64_t) * DRAWS_KINDS + sizeof(Receipt)) * chains;
}

static void pack_state(const Checkpoint *checkpoint, Pack *writer)
{
    if (checkpoint->pack_state)
        checkpoint->pack_state(checkpoint->data, writer);
    else if (checkpoint->state)
        pack_memory(writer, (void *)g_bytes_get_data(checkpoint->state, NULL), g_bytes_get_size(checkpoint->state));
}

static uint64_t state_size_of(const Checkpoint *checkpoint)
{
    Pack measure = {0};
    pack_state(checkpoint, &measure);
    return measure.written;
}

uint64_t slot_size(const Checkpoint *checkpoint, int chains)
{
    return slot_overhead(chains) + json_dumpb(checkpoint->record, NULL, 0, JSON_COMPACT) + state_size_of(checkpoint);
}

/* Writes what follows a seal, a piece at a time. */
typedef struct {
    Pack pack;
    const File *file;
    uint64_t address;
    Seal seal; /* of what has been written */
    GString *piece;
    bool failed;
    GError **error;
} SealedWriter;

static void write_piece(SealedWriter *self)
{
    const GString *piece = self->piece;
    const uint64_t address = self->address + sizeof(Seal) + self->seal.size;
    self->failed = self->failed || !file_write(self->file, address, piece->str, piece->len, self->error);
    self->seal = (Seal){self->seal.size + piece->len, crc32_z(self->seal.checksum, (guint8 *)piece->str, piece->len)};
    g_string_truncate(self->piece, 0);
}

static void add_to_piece(Pack *pack, const void *data, size_t size)
{
    SealedWriter *self = (SealedWriter *)pack;
    if (g_string_append_len(self->piece, data, (gssize)size)->len >= PIECE_BYTES)
        write_piece(self);
}

bool slot_write(const Layout *layout, const File *file, const Checkpoint *checkpoint, uint64_t sequence, GError **error)
{
    const int slot = (sequence - 1) % SLOTS;
    Checkpoint copy = *checkpoint;
    uint64_t state_size = state_size_of(checkpoint);
    const size_t receipts_size = copy.receipts ? layout->chains * sizeof(Receipt) : 0;
    Pack measure = {.written = sizeof(Seal) + state_size + receipts_size};
    pack_checkpoint_head(&measure, &copy, layout->chains, sequence, &state_size);
    if (measure.written > layout->extents.slot_bytes[slot])
        return fail_running(error, "no room was reserved in %s for a checkpoint of %zu bytes", file->name,
                            measure.written);
    g_autoptr(GString) piece = g_string_new(NULL);
    SealedWriter writer = {{.sink = add_to_piece}, file, layout->slots[slot], .piece = piece, .error = error};
    pack_checkpoint_head(&writer.pack, &copy, layout->chains, sequence, &state_size);
    pack_state(checkpoint, &writer.pack);
    pack_memory(&writer.pack, copy.receipts, receipts_size);
    write_piece(&writer);
    return !writer.failed && file_write(file, writer.address, &writer.seal, sizeof writer.seal, error);
}

static bool decode_checkpoint(GBytes *content, int chains, Checkpoint *checkpoint)
{
    Pack pack = pack_reader(content);
    uint64_t state_size = 0;
    pack_checkpoint_head(&pack, checkpoint, chains, 0, &state_size);
    if (pack.overrun || state_size > pack.left)
        return false;
    checkpoint->state = g_bytes_new_from_bytes(content, g_bytes_get_size(content) - pack.left, state_size);
    if (pack.left - state_size == chains * sizeof(Receipt))
        checkpoint->receipts = g_memdup2(pack.in + state_size, pack.left - state_size);
    return checkpoint->receipts || pack.left == state_size;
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
        if (decode_checkpoint(content, layout->chains, checkpoint))
            return true;
        checkpoint_clear(checkpoint);
    }
    return false;
}

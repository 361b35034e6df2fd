/* A file never changes shape. To grow, demote or finish, the ranks build its successor under another name and rename
 * that into place. So does a restart, which cuts off any rank of the last job that still has the old file open. */
#include "store/writer.h"

#include <fcntl.h>
#include <inttypes.h>
#include <unistd.h>

#include "base/memory.h"
#include "store/internal.h"

enum {
    LEAST_BYTES = 1 << 18,      /* filling this much costs less than building one more skeleton */
    LARGE_FILE_BYTES = 1 << 28, /* from here on, disk space counts for more than the number of copies */
    DRAWS_GROWTH = 2,
    SLOT_GROWTH = 4,  /* spare room in a slot is never written, so it costs no time */
    MINOR_SHARE = 10, /* the warm-up and the slots get this part of the posterior's room, lest they force its copying */
};

/* One file in the succession. */
typedef struct {
    File file;
    Layout layout;
    Stream *stream; /* NULL unless it takes draws */
} Version;

struct Writer {
    const Team *team;
    MPI_Comm comm;
    char *name, *path; /* as given, and with links followed */
    const RunHeader *header;
    bool inherits; /* the file of an earlier job is yet to be opened */
    bool started;
    bool spread; /* over several nodes, which do not share a page cache */
    Version current;
    uint64_t sequence; /* of the newest checkpoint, which is in slot (sequence - 1) % SLOTS */
};

bool writer_may_replace(const char *path, GError **error)
{
    return !skeleton_is_foreign(path) ||
           fail_input(error,
                      "%s is not an mcmc-mpi run, so not even --overwrite replaces it. Choose another output with -o",
                      path);
}

Writer *writer_new(const Team *team, MPI_Comm comm, const char *path, const RunHeader *header, bool resume)
{
    Writer *writer = g_new(Writer, 1);
    *writer = (Writer){team, comm, g_strdup(path), path_follow_links(path), header, .inherits = resume};
    writer->current.file = (File){-1, writer->name};
    return writer;
}

static void end_stream(Version *version)
{
    if (version->stream)
        stream_close(version->stream, &version->file);
    version->stream = NULL;
}

static void version_close(Version *version)
{
    end_stream(version);
    layout_clear(&version->layout);
    file_close(&version->file);
}

void writer_free(Writer *writer)
{
    if (!writer)
        return;
    version_close(&writer->current);
    FREE_ALL(writer->name, writer->path, writer);
}

static bool leads(const Writer *writer)
{
    return writer->team->rank == 0;
}

static bool agree(const Writer *writer, GError **error)
{
    return writer->team->agree(writer->team, error);
}

/* Collective. Gives every rank the layout and the file that rank 0 has, whose name is `*path` there. */
static bool share_version(const Writer *writer, Version *version, char **path, int flags, GError **error)
{
    if (!agree(writer, error))
        return false;
    g_autoptr(GBytes) message = NULL;
    if (leads(writer)) {
        Pack pack = pack_writer();
        pack_string(&pack, path);
        layout_pack(&version->layout, &pack);
        message = pack_finish(&pack);
    }
    team_share(writer->team, &message);
    if (!leads(writer)) {
        Pack pack = pack_reader(message);
        pack_string(&pack, path);
        version->layout = layout_new(writer->header, (Extents){0});
        layout_pack(&version->layout, &pack);
        file_open(&version->file, *path, flags, error);
    }
    return agree(writer, error);
}

static bool same_variables(const Schema *a, const Schema *b)
{
    bool same = a->variable_count == b->variable_count && a->column_count == b->column_count;
    for (size_t c = 0; c < a->column_count && same; c++)
        same = g_str_equal(a->columns[c].name, b->columns[c].name);
    return same;
}

static bool read_inherited(Writer *writer, GError **error)
{
    RunHeader header = {0};
    Version *old = &writer->current;
    const bool usable =
        skeleton_read(&old->file, &header, &old->layout, error) &&
        ((header.chains == writer->header->chains && same_variables(header.schema, writer->header->schema)) ||
         fail_input(error, "%s holds other variables or chains than this run has", writer->name));
    old->layout.schema = writer->header->schema;
    run_header_clear(&header);
    return usable;
}

static bool spans_nodes(MPI_Comm comm, int ranks)
{
    MPI_Comm node;
    int neighbours = 0;
    MPI_Comm_split_type(comm, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &node);
    MPI_Comm_size(node, &neighbours);
    MPI_Comm_free(&node);
    return neighbours < ranks;
}

/* Collective. What writer_new must not do. */
static bool start(Writer *writer, GError **error)
{
    if (!writer->started) {
        writer->started = true;
        writer->spread = spans_nodes(writer->comm, writer->team->size);
        if (leads(writer))
            partials_remove(writer->path);
    }
    if (!writer->inherits)
        return true;
    if (leads(writer))
        read_inherited(writer, error);
    writer->inherits = !share_version(writer, &writer->current, &writer->path, O_RDONLY, error);
    if (writer->inherits)
        version_close(&writer->current);
    return !writer->inherits;
}

bool writer_put(Writer *writer, DrawKind kind, int chain, int64_t first, int64_t count, const double *rows,
                GError **error)
{
    if (!count)
        return true;
    if (!writer->current.stream || first + count > writer->current.layout.extents.draws[kind])
        return fail_running(error, "no room was reserved in %s for draw %" PRId64, writer->name, first + count - 1);
    return stream_put(writer->current.stream, kind, chain, first, count, rows, error);
}

bool writer_sync(Writer *writer, GError **error)
{
    return !writer->current.stream || file_sync(&writer->current.file, error);
}

static bool write_slot(const Version *version, uint64_t sequence, GBytes *sealed, GError **error)
{
    const int slot = (sequence - 1) % SLOTS;
    size_t size = 0;
    const void *bytes = g_bytes_get_data(sealed, &size);
    if (size > version->layout.extents.slot_bytes[slot])
        return fail_running(error, "no room was reserved in %s for a checkpoint of %zu bytes", version->file.name,
                            size);
    return file_write(&version->file, version->layout.slots[slot], bytes, size, error);
}

bool writer_commit(Writer *writer, const Checkpoint *checkpoint, GError **error)
{
    if (!writer->current.stream)
        return fail_running(error, "%s is not open for checkpoints", writer->name);
    g_autoptr(GBytes) sealed = slot_encode(checkpoint, writer->header->chains, writer->sequence + 1);
    if (!write_slot(&writer->current, writer->sequence + 1, sealed, error) || !writer_sync(writer, error))
        return false;
    writer->sequence++;
    return true;
}

bool writer_publish(Writer *writer, GError **error)
{
    if (!start(writer, error))
        return false;
    if (writer->spread)
        writer_sync(writer, error);
    if (!agree(writer, error))
        return false;
    if (writer->spread) /* an NFS client would go on showing the NaN that it has cached */
        posix_fadvise(writer->current.file.descriptor, 0, 0, POSIX_FADV_DONTNEED);
    return true;
}

bool writer_read(Writer *writer, Block block, double *values, GError **error)
{
    return layout_read_block(&writer->current.layout, &writer->current.file, block, values, error);
}

/* What the next version must hold. */
typedef struct {
    const Checkpoint *checkpoint; /* on rank 0 */
    Capacity needed;
    Demotion demotion;
    bool finished;
} Plan;

/* In units of `unit_bytes`. Growing by a factor keeps the cost of all copies in proportion to the last. */
static uint64_t with_spare(uint64_t needed, uint64_t present, uint64_t unit_bytes, int growth, uint64_t least_bytes)
{
    const uint64_t base = present ? present : needed;
    const uint64_t grown = MAX(needed + needed / 4, base * unit_bytes < LARGE_FILE_BYTES ? base * growth : 0);
    return MAX(needed <= present ? present : grown, least_bytes / unit_bytes);
}

static Extents live_extents(const Writer *writer, const Plan *plan, size_t sealed_bytes)
{
    const int chains = writer->header->chains;
    const Extents present = writer->current.stream ? writer->current.layout.extents : (Extents){0};
    const uint64_t draw_bytes = sizeof(double) * chains * writer->header->schema->column_count;
    Extents extents = {0};
    uint64_t least_bytes = LEAST_BYTES;
    for (DrawKind kind = 0; kind < DRAWS_KINDS; kind++) {
        const int64_t stored = checkpoint_most(plan->checkpoint, chains, kind);
        const int64_t needed = MAX(stored + 1, plan->needed.draws[kind]);
        extents.draws[kind] = with_spare(needed, present.draws[kind], draw_bytes, DRAWS_GROWTH, least_bytes);
        least_bytes = CLAMP(extents.draws[DRAWS_POSTERIOR] * draw_bytes / MINOR_SHARE, LEAST_BYTES,
                            LARGE_FILE_BYTES / MINOR_SHARE);
    }
    const uint64_t bytes = MAX(sealed_bytes, plan->needed.checkpoint_bytes + slot_overhead(chains));
    const uint64_t pages =
        with_spare(bytes / PAGE_BYTES + 1, present.slot_bytes[0] / PAGE_BYTES, PAGE_BYTES, SLOT_GROWTH, least_bytes);
    extents.slot_bytes[0] = extents.slot_bytes[1] = pages * PAGE_BYTES;
    return extents;
}

static Extents finished_extents(const Checkpoint *checkpoint, int chains, size_t sealed_bytes)
{
    Extents extents = {.finished = true, .slot_bytes = {sealed_bytes}};
    for (DrawKind kind = 0; kind < DRAWS_KINDS; kind++) {
        extents.draws[kind] = checkpoint_fewest(checkpoint, chains, kind);
        extents.overhang[kind] = checkpoint_most(checkpoint, chains, kind) - extents.draws[kind];
    }
    return extents;
}

/* Rank 0's part: everything but the draws. */
static bool begin_version(const Writer *writer, const Plan *plan, const char *partial, Version *next, GError **error)
{
    g_autoptr(GBytes) sealed = slot_encode(plan->checkpoint, writer->header->chains, 1);
    const size_t size = g_bytes_get_size(sealed);
    const Extents extents = plan->finished ? finished_extents(plan->checkpoint, writer->header->chains, size)
                                           : live_extents(writer, plan, size);
    next->layout = layout_new(writer->header, extents);
    return file_open(&next->file, partial, O_RDWR | O_CREAT | O_EXCL, error) &&
           skeleton_write(&next->file, writer->header, plan->checkpoint->record, &next->layout, error) &&
           write_slot(next, 1, sealed, error) && (!writer->spread || file_sync(&next->file, error));
}

/* Collective. */
static bool fill_version(const Writer *writer, const Plan *plan, const Version *next, GError **error)
{
    const size_t size = writer->header->chains * sizeof(int64_t);
    Checkpoint counted = {0};
    for (DrawKind kind = 0; kind < DRAWS_KINDS; kind++) {
        counted.counts[kind] = leads(writer) ? g_memdup2(plan->checkpoint->counts[kind], size) : g_malloc(size);
        writer->team->broadcast(writer->team, counted.counts[kind], size);
    }
    const Version *old = &writer->current;
    const Fill fill = {&old->layout, &next->layout, &old->file, &next->file, &counted, plan->demotion};
    fill_share(&fill, writer->team->rank, writer->team->size, error);
    checkpoint_clear(&counted);
    return agree(writer, error);
}

/* Collective. MPI-IO opens the file under its partial name, so that any side files of its own are named after that. */
static bool install_version(Writer *writer, const char *partial, Version *next, GError **error)
{
    if (!next->layout.extents.finished) {
        next->stream = stream_open(writer->comm, partial, writer->name, writer->header->schema, error);
        if (!agree(writer, error))
            return false;
    }
    end_stream(&writer->current);
    if (leads(writer))
        partial_install(&next->file, partial, writer->path, error);
    return agree(writer, error);
}

/* Collective. Failure leaves the file as it was. */
static bool replace(Writer *writer, const Plan *plan, GError **error)
{
    if (!writer_publish(writer, error))
        return false;
    g_autofree char *partial = leads(writer) ? partial_name(writer->path) : NULL;
    Version next = {.file = {-1, writer->name}};
    if (leads(writer))
        begin_version(writer, plan, partial, &next, error);
    if (!share_version(writer, &next, &partial, O_RDWR, error) || !fill_version(writer, plan, &next, error) ||
        !install_version(writer, partial, &next, error)) {
        version_close(&next);
        if (leads(writer) && partial)
            unlink(partial);
        return false;
    }
    version_close(&writer->current);
    writer->current = next;
    writer->sequence = 1;
    return true;
}

/* Collective. Commits to the open file, if that can be done, under another state than the record gives. */
static void commit_in_place(Writer *writer, const Checkpoint *checkpoint, const char *state, const char *message)
{
    g_autoptr(GError) error = NULL;
    writer_sync(writer, &error);
    if (!agree(writer, &error) || !leads(writer))
        return;
    g_autoptr(json_t) record = json_copy(checkpoint->record);
    json_object_set_new(record, "state", json_string(state));
    if (message)
        json_object_set_new(record, "message", json_string(message));
    Checkpoint relabelled = *checkpoint;
    relabelled.record = record;
    writer_commit(writer, &relabelled, NULL);
}

/* Collective. A full disk leaves no room for a new file, but the old one has a slot for the work done so far. */
static bool replace_or_salvage(Writer *writer, const Plan *plan, GError **error)
{
    if (replace(writer, plan, error))
        return true;
    commit_in_place(writer, plan->checkpoint, "failed", (*error)->message);
    return false;
}

bool writer_reserve(Writer *writer, Capacity needed, const Checkpoint *checkpoint, GError **error)
{
    const Extents *room = &writer->current.layout.extents;
    if (writer->current.stream && needed.draws[DRAWS_POSTERIOR] <= room->draws[DRAWS_POSTERIOR] &&
        needed.draws[DRAWS_WARMUP] <= room->draws[DRAWS_WARMUP] &&
        needed.checkpoint_bytes + slot_overhead(writer->header->chains) <= room->slot_bytes[0])
        return true;
    return replace_or_salvage(writer, &(Plan){checkpoint, .needed = needed}, error);
}

bool writer_demote(Writer *writer, Demotion demotion, const Checkpoint *checkpoint, GError **error)
{
    return replace(writer, &(Plan){checkpoint, .demotion = demotion}, error);
}

bool writer_finish(Writer *writer, const Checkpoint *checkpoint, GError **error)
{
    /* A job that is told to stop may be killed before a long copy ends. */
    if (writer->current.layout.file_bytes > LARGE_FILE_BYTES)
        commit_in_place(writer, checkpoint, "running", NULL);
    return replace_or_salvage(writer, &(Plan){checkpoint, .finished = true}, error);
}

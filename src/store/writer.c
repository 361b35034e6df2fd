#include "store/writer.h"

#include <fcntl.h>
#include <inttypes.h>
#include <string.h>

#include "base/memory.h"
#include "store/internal.h"

enum {
    FEW_BYTES = 1 << 23,   /* any rank lets this much wait; if all together have no more, rank 0 writes for them */
    WORTHWHILE_DRAWS = 64, /* a rank with many wide chains waits for so many of each, */
    MOST_PENDING_BYTES = 1 << 26, /* up to this */
    SLOW_COPY_BYTES = 1 << 28,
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
    writer->pending = pending_new(header->chains);
    return writer;
}

void writer_set_chain_source(Writer *writer, ChainSource source)
{
    writer->source = source;
}

void writer_free(Writer *writer)
{
    if (!writer)
        return;
    version_close(&writer->current);
    pending_drop(&writer->pending);
    FREE_ALL(writer->pending.runs, writer->name, writer->path, writer);
}

static bool flush(Writer *writer, bool alone, GError **error)
{
    const Version *version = &writer->current;
    if (writer->lost)
        return fail_running(error, "cannot write %s: an earlier write failed", writer->name);
    if (writer->pending.bytes)
        writer->lost = !(alone || writer->team->size == 1
                             ? pending_write_alone(&writer->pending, &version->layout, &version->file, error)
                             : pending_stream(&writer->pending, version->stream, error));
    pending_drop(&writer->pending);
    return !writer->lost;
}

bool writer_put(Writer *writer, DrawKind kind, int chain, int64_t first, int64_t count, const double *rows,
                GError **error)
{
    const Version *version = &writer->current;
    if (!count)
        return true;
    if (!version->stream || first + count > version->layout.extents.draws[kind])
        return fail_running(error, "no room was reserved in %s for draw %" PRId64, writer->name, first + count - 1);
    if (!pending_continues(&writer->pending, kind, chain, first) && !flush(writer, false, error))
        return false;
    const size_t given = writer->header->schema->column_count, width = version->layout.schema->column_count;
    const size_t end = schema_columns_through(writer->header->schema, ROLE_STATISTIC), kept = end - version->omitted;
    double *stored = pending_add(&writer->pending, kind, chain, first, count, width);
    for (int64_t draw = 0; draw < count; draw++) {
        memcpy(stored + draw * width, rows + draw * given, kept * sizeof *rows);
        memcpy(stored + draw * width + kept, rows + draw * given + end, (given - end) * sizeof *rows);
    }
    checksums_fill(version->layout.schema, kind, stored, count);
    const uint64_t worthwhile = WORTHWHILE_DRAWS * sizeof *rows * width * (writer->header->chains / writer->team->size);
    return writer->pending.bytes < CLAMP(worthwhile, FEW_BYTES, MOST_PENDING_BYTES) || flush(writer, false, error);
}

bool writer_sync(Writer *writer, GError **error)
{
    return !writer->current.stream || (flush(writer, false, error) && file_sync(&writer->current.file, error));
}

static bool save_chains(Writer *writer, ChainStates *states, int turn, GError **error)
{
    writer->turn = turn;
    chain_states_place(states, &writer->current.layout.extents, writer->team->rank, turn);
    return chain_states_write(states, &writer->current.layout, &writer->current.file, error);
}

bool writer_save_chains(Writer *writer, Receipt *receipts, GError **error)
{
    if (!writer->current.stream)
        return true;
    g_auto(ChainStates) states = chain_states_collect(&writer->source, writer->team, writer->header->chains);
    const bool saved = save_chains(writer, &states, !writer->turn, error);
    for (size_t own = 0; own < states.count; own++)
        receipts[own] = states.receipts[own];
    return saved;
}

bool writer_commit(Writer *writer, const Checkpoint *checkpoint, GError **error)
{
    if (!writer->current.stream)
        return fail_running(error, "%s is not open for checkpoints", writer->name);
    if (!slot_write(&writer->current.layout, &writer->current.file, checkpoint, writer->sequence + 1, error) ||
        !file_sync(&writer->current.file, error))
        return false;
    writer->sequence++;
    writer->turn_in_use = checkpoint->receipts && checkpoint->receipts[0].offset;
    return true;
}

/* Collective. Each rank's writes reach the file server, and no node goes on showing the pages that it has cached. */
static bool exchange_pages(Writer *writer, GError **error)
{
    if (writer->spread && writer->current.stream && !*error)
        file_sync(&writer->current.file, error);
    if (!writer->team->agree(writer->team, error))
        return false;
    if (writer->spread)
        posix_fadvise(writer->current.file.descriptor, 0, 0, POSIX_FADV_DONTNEED);
    return true;
}

bool writer_publish(Writer *writer, GError **error)
{
    if (!writer_start(writer, error) || !exchange_pages(writer, error))
        return false;
    uint64_t bytes = writer->pending.bytes;
    MPI_Allreduce(MPI_IN_PLACE, &bytes, 1, MPI_UINT64_T, MPI_SUM, writer->comm);
    const bool few = bytes <= FEW_BYTES;
    if (bytes && few)
        pending_gather(&writer->pending, writer->current.layout.schema->column_count, writer->team);
    flush(writer, few, error);
    return exchange_pages(writer, error);
}

bool writer_read(Writer *writer, Block block, double *values, GError **error)
{
    return layout_read_block(&writer->current.layout, &writer->current.file, block, values, error);
}

/* Collective. Commits to the open file, if that can be done, under another state than the record gives. */
static void commit_in_place(Writer *writer, const Checkpoint *checkpoint, const char *state, const char *message)
{
    const Team *team = writer->team;
    if (!writer->current.stream)
        return;
    g_autoptr(GError) error = NULL;
    team->broadcast(team, &writer->turn_in_use, sizeof writer->turn_in_use);
    g_auto(ChainStates) states = chain_states_collect(&writer->source, team, writer->header->chains);
    if (save_chains(writer, &states, !writer->turn_in_use, &error))
        writer_sync(writer, &error);
    g_autofree Receipt *receipts = chain_states_gather(&states, team, writer->header->chains);
    if (!team->agree(team, &error) || team->rank)
        return;
    g_autoptr(json_t) record = json_copy(checkpoint->record);
    json_object_set_new(record, "state", json_string(state));
    if (message)
        json_object_set_new(record, "message", json_string(message));
    Checkpoint relabelled = *checkpoint;
    relabelled.record = record;
    relabelled.receipts = receipts;
    writer_commit(writer, &relabelled, NULL);
}

/* Collective. A full disk leaves no room for a new file, but the old one has a slot for the work done so far. */
static bool replace_or_salvage(Writer *writer, const Plan *plan, GError **error)
{
    if (writer_replace(writer, plan, error))
        return true;
    commit_in_place(writer, plan->checkpoint, "failed", (*error)->message);
    return false;
}

bool capacity_fits(Capacity needed, Capacity room)
{
    return needed.draws[DRAWS_POSTERIOR] <= room.draws[DRAWS_POSTERIOR] &&
           needed.draws[DRAWS_WARMUP] <= room.draws[DRAWS_WARMUP] && needed.checkpoint_bytes <= room.checkpoint_bytes &&
           needed.rank_bytes <= room.rank_bytes && needed.omitted == room.omitted;
}

bool writer_reserve(Writer *writer, Capacity needed, const Checkpoint *checkpoint, GError **error)
{
    const Extents *has = &writer->current.layout.extents;
    const Capacity room = {{has->draws[DRAWS_POSTERIOR], has->draws[DRAWS_WARMUP]},
                           has->slot_bytes[0] - slot_overhead(writer->header->chains),
                           has->area_bytes,
                           writer->current.omitted};
    return (writer->current.stream && capacity_fits(needed, room)) ||
           replace_or_salvage(writer, &(Plan){checkpoint, .needed = needed}, error);
}

bool writer_demote(Writer *writer, Demotion demotion, const Checkpoint *checkpoint, GError **error)
{
    return writer_replace(writer, &(Plan){checkpoint, .demotion = demotion}, error);
}

bool writer_finish(Writer *writer, const Checkpoint *checkpoint, GError **error)
{
    /* A job that is told to stop may be killed before a long copy ends. */
    if (writer->current.layout.file_bytes > SLOW_COPY_BYTES)
        commit_in_place(writer, checkpoint, "running", NULL);
    return replace_or_salvage(writer, &(Plan){checkpoint, .finished = true}, error);
}

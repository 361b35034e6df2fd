/* A file never changes shape. To grow, demote or finish, the ranks build its successor under another name and rename
 * that into place. So does a restart, which cuts off any rank of the last job that still has the old file open. */
#include <fcntl.h>
#include <unistd.h>

#include "store/internal.h"

static bool leads(const Writer *writer)
{
    return writer->team->rank == 0;
}

static bool agree(const Writer *writer, GError **error)
{
    return writer->team->agree(writer->team, error);
}

static void end_stream(Version *version)
{
    if (version->stream)
        stream_close(version->stream, &version->file);
    version->stream = NULL;
}

void version_close(Version *version)
{
    end_stream(version);
    layout_clear(&version->layout);
    file_close(&version->file);
}

/* The run's header as a version has it. Free its schema alone. */
static RunHeader header_without(const RunHeader *header, size_t omitted)
{
    const Schema *schema = header->schema;
    const size_t end = schema_columns_through(schema, ROLE_STATISTIC);
    RunHeader shorter = {schema_new(), header->chains, header->provenance};
    for (const Variable *variable = schema->variables; variable < schema->variables + schema->variable_count;
         variable++)
        if (variable->first_column + omitted < end || variable->first_column >= end)
            schema_add_copy(shorter.schema, schema, variable);
    return shorter;
}

static Layout layout_without(const Writer *writer, size_t omitted, int format)
{
    const RunHeader header = header_without(writer->header, omitted);
    const Layout layout = layout_new(&header, format, (Extents){0});
    schema_free(header.schema);
    return layout;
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
        PACK(&pack, version->omitted);
        PACK(&pack, version->layout.format);
        layout_pack(&version->layout, &pack);
        message = pack_finish(&pack);
    }
    team_share(writer->team, &message);
    if (!leads(writer)) {
        Pack pack = pack_reader(message);
        pack_string(&pack, path);
        PACK(&pack, version->omitted);
        PACK(&pack, version->layout.format);
        version->layout = layout_without(writer, version->omitted, version->layout.format);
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

static void read_inherited(Writer *writer, GError **error)
{
    RunHeader found = {0};
    Version *old = &writer->current;
    if (skeleton_read(&old->file, &found, &old->layout, error)) {
        const size_t columns = writer->header->schema->column_count;
        old->omitted = columns - MIN(columns, found.schema->column_count);
        g_autoptr(Schema) expected = header_without(writer->header, old->omitted).schema;
        if (found.chains != writer->header->chains || !same_variables(found.schema, expected))
            fail_input(error, "%s holds other variables or chains than this run has", writer->name);
    }
    run_header_clear(&found);
}

bool writer_start(Writer *writer, GError **error)
{
    if (!writer->started) {
        writer->started = true;
        writer->spread = spans_nodes(writer->team, writer->comm);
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

/* Rank 0's part: everything but the draws and the checkpoint. */
static bool begin_version(const Writer *writer, const Plan *plan, const char *partial, Version *next, GError **error)
{
    const RunHeader header = header_without(writer->header, next->omitted);
    g_autoptr(Schema) schema = header.schema;
    Capacity needed = plan->needed;
    needed.checkpoint_bytes = MAX(needed.checkpoint_bytes, slot_size(plan->checkpoint, header.chains));
    const int ranks = writer->team->size;
    next->layout = layout_new(&header, FORMAT_VERSION,
                              plan->finished ? extents_finished(header.chains, ranks, plan->checkpoint, needed)
                                             : extents_live(schema, header.chains, ranks, plan->checkpoint, needed));
    return file_open(&next->file, partial, O_RDWR | O_CREAT | O_EXCL, error) &&
           skeleton_write(&next->file, &header, plan->checkpoint->record, &next->layout, error) &&
           (!writer->spread || file_sync(&next->file, error));
}

/* Collective. */
static bool save_checkpoint(const Writer *writer, const Plan *plan, ChainStates *states, const Version *next,
                            GError **error)
{
    chain_states_place(states, &next->layout.extents, writer->team->rank, 0);
    g_autofree Receipt *receipts = chain_states_gather(states, writer->team, writer->header->chains);
    if (!chain_states_write(states, &next->layout, &next->file, error))
        return false;
    if (!leads(writer))
        return !g_bytes_get_size(states->bytes) || file_sync(&next->file, error);
    Checkpoint checkpoint = *plan->checkpoint;
    checkpoint.receipts = receipts;
    return slot_write(&next->layout, &next->file, &checkpoint, 1, error);
}

/* Draws are checked where a new job takes them over, and where several nodes have had a hand in a finished file. */
static bool verify_share(const Writer *writer, const Plan *plan, const Checkpoint *counted, GError **error)
{
    const Version *old = &writer->current;
    if (!old->layout.schema || (old->stream && !(writer->spread && plan->finished)))
        return true;
    for (DrawKind kind = 0; kind < DRAWS_KINDS; kind++)
        for (int chain = writer->team->rank; chain < old->layout.chains; chain += writer->team->size) {
            const int64_t count = counted->counts[kind][chain] - (kind == DRAWS_WARMUP ? plan->demotion.moved : 0);
            if (!checksums_verify(&old->layout, &old->file, kind, chain, 0, count, error))
                return false;
        }
    return true;
}

/* Collective. */
static bool fill_version(const Writer *writer, const Plan *plan, ChainStates *states, const Version *next,
                         GError **error)
{
    const size_t size = writer->header->chains * sizeof(int64_t);
    Checkpoint counted = {0};
    for (DrawKind kind = 0; kind < DRAWS_KINDS; kind++) {
        counted.counts[kind] = leads(writer) ? g_memdup2(plan->checkpoint->counts[kind], size) : g_malloc(size);
        writer->team->broadcast(writer->team, counted.counts[kind], size);
    }
    const Version *old = &writer->current;
    const Fill fill = {&old->layout, &next->layout, &old->file, &next->file, &counted, plan->demotion};
    if (save_checkpoint(writer, plan, states, next, error) && verify_share(writer, plan, &counted, error))
        fill_share(&fill, writer->team->rank, writer->team->size, error);
    checkpoint_clear(&counted);
    return agree(writer, error);
}

/* Collective. MPI-IO opens the file under its partial name, so that any side files of its own are named after that. */
static bool install_version(Writer *writer, const char *partial, Version *next, GError **error)
{
    if (!next->layout.extents.finished) {
        if (writer->spread && !writer->current.stream && !require_shared_locks(&next->file, writer->team, error))
            return false;
        next->stream = stream_open(writer->comm, partial, writer->name, next->layout.schema, error);
        if (!agree(writer, error))
            return false;
    }
    end_stream(&writer->current);
    if (leads(writer))
        partial_install(&next->file, partial, writer->path, error);
    return agree(writer, error);
}

bool writer_replace(Writer *writer, const Plan *asked, GError **error)
{
    if (!writer_publish(writer, error))
        return false;
    Plan plan = *asked;
    g_auto(ChainStates) states = chain_states_collect(&writer->source, writer->team, writer->header->chains);
    plan.needed.rank_bytes = MAX(plan.needed.rank_bytes, g_bytes_get_size(states.bytes));
    MPI_Allreduce(MPI_IN_PLACE, &plan.needed.rank_bytes, 1, MPI_UINT64_T, MPI_MAX, writer->comm);
    const bool reserves = !plan.finished && !plan.demotion.stride;
    Version next = {.file = {-1, writer->name}, .omitted = reserves ? plan.needed.omitted : writer->current.omitted};
    g_autofree char *partial = leads(writer) ? partial_name(writer->path) : NULL;
    if (leads(writer))
        begin_version(writer, &plan, partial, &next, error);
    if (!share_version(writer, &next, &partial, O_RDWR, error) || !fill_version(writer, &plan, &states, &next, error) ||
        !install_version(writer, partial, &next, error)) {
        version_close(&next);
        if (leads(writer) && partial)
            unlink(partial);
        return false;
    }
    version_close(&writer->current);
    writer->current = next;
    writer->sequence = 1;
    writer->turn = writer->turn_in_use = 0;
    return true;
}

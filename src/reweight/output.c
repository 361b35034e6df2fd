/* Writes the resampled draws. */
#include <string.h>

#include "numeric/dense.h"
#include "reweight/internal.h"
#include "run/confirm.h"

enum { NUMBERS_AT_ONCE = 1 << 20, ROOM_FOR_THE_RECORD = 1 << 16 };

/* Consecutive new draws of one chain. */
typedef struct {
    Writer *writer;
    size_t width, length, depth;
    size_t first, count;
    double *rows;
} Buffer;

static bool flush(Buffer *buffer, GError **error)
{
    const size_t first = buffer->first, count = buffer->count;
    buffer->first += count;
    buffer->count = 0;
    return !count || writer_put(buffer->writer, DRAWS_POSTERIOR, (int)(first / buffer->length),
                                (int64_t)(first % buffer->length), (int64_t)count, buffer->rows, error);
}

static bool repeat_until(Buffer *buffer, const double *row, size_t end, GError **error)
{
    while (buffer->first + buffer->count < end) {
        memcpy(buffer->rows + buffer->count++ * buffer->width, row, buffer->width * sizeof *row);
        const bool ends_chain = (buffer->first + buffer->count) % buffer->length == 0;
        if ((ends_chain || buffer->count == buffer->depth) && !flush(buffer, error))
            return false;
    }
    return true;
}

static bool put_draws(const Job *job, Writer *writer, size_t width, GError **error)
{
    const Source *source = job->source;
    const size_t length = source->total / job->weights.chains, depth = CLAMP(NUMBERS_AT_ONCE / width, 1, length);
    g_autofree double *rows = dense_new(depth * width), *row = dense_new(width);
    g_autofree Point *point = g_malloc0(job->target->point_size);
    Buffer buffer = {writer, width, length, depth, 0, 0, rows};
    g_auto(DrawBlock) page = {0};
    while (source_turn(source, &page, source->total, error))
        for (size_t r = 0; r < page.count; r++) {
            const size_t draw = page.first + r;
            if (job->ends[draw] == buffer.first + buffer.count)
                continue;
            scores_point(&job->scores, draw, page.rows + r * source->width, point);
            target_describe(job->target, point, 1, row, 0);
            row[width - 1] = point_log_density(point);
            if (!repeat_until(&buffer, row, job->ends[draw], error))
                return false;
        }
    return !*error && flush(&buffer, error) && writer_sync(writer, error);
}

static bool fill(const Job *job, Writer *writer, const RunHeader *header, Checkpoint *checkpoint, Reweighted *result,
                 GError **error)
{
    const Team *team = &job->comm->team;
    const int64_t length = (int64_t)job->source->total / header->chains;
    if (!writer_reserve(writer, (Capacity){{length}, ROOM_FOR_THE_RECORD}, checkpoint, error))
        return false;
    if (team->rank == 0)
        put_draws(job, writer, header->schema->column_count, error);
    if (!team->agree(team, error) || !confirm_estimates(job->comm, writer, header, length, result->estimates, error))
        return false;
    for (int c = 0; c < header->chains; c++)
        checkpoint->counts[DRAWS_POSTERIOR][c] = length;
    if (team->rank == 0)
        job_conclude(job, result, checkpoint->record);
    team->broadcast(team, &result->status, sizeof result->status);
    return writer_finish(writer, checkpoint, error);
}

bool job_write(const Job *job, Reweighted *result, GError **error)
{
    const Team *team = &job->comm->team;
    RunHeader header = {schema_copy(job->target->schema), (int)job->weights.chains};
    schema_add(header.schema, &(Variable){.name = "lp", .role = ROLE_STATISTIC});
    Checkpoint checkpoint = {{g_new0(int64_t, header.chains), g_new0(int64_t, header.chains)},
                             .state = g_bytes_new(NULL, 0)};
    if (team->rank == 0) {
        header.provenance = job_provenance(job);
        checkpoint.record = job_record(job);
        result->schema = schema_copy(header.schema);
        result->estimates = g_new0(Estimate, schema_columns_through(header.schema, ROLE_DERIVED));
    }
    Writer *writer = writer_new(team, job->comm->mpi, job->request->output, &header, false);
    const bool written = fill(job, writer, &header, &checkpoint, result, error);
    writer_free(writer);
    checkpoint_clear(&checkpoint);
    run_header_clear(&header);
    return written;
}

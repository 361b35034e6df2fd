#include "store/internal.h"

#include <string.h>

enum {
    STRIPE_BYTES = 1 << 20, /* shares meet at multiples of this: Lustre's usual stripe, and whole pages for NFS */
    BATCH_VALUES = STRIPE_BYTES / sizeof(double), /* written at a time */
};

/* One dataset's part in one rank's share. */
typedef struct {
    const Fill *fill;
    DrawKind kind;
    size_t variable;
    Series series;
} FillJob;

/* A checksum is worked out anew if the draw's stored variables change. */
static bool read_rows(const FillJob *job, Slice slice, double *rows, GError **error)
{
    const Fill *fill = job->fill;
    const Schema *schema = fill->new_layout->schema;
    if (schema->variables[job->variable].place == PLACE_CHECKSUM &&
        (slice.kind != job->kind || fill->old_layout->format == 1 ||
         schema->variable_count != fill->old_layout->schema->variable_count))
        return checksums_compute(fill->old_layout, fill->old_file, slice, schema, job->kind, rows, error);
    return layout_read_like(fill->old_layout, fill->old_file, schema, job->variable, slice, rows, error);
}

/* The draws `first` and on of those that move from the posterior to the warm-up. */
static bool demoted_rows(const FillJob *job, int chain, int64_t first, int64_t count, double *rows, GError **error)
{
    const Demotion *demotion = &job->fill->demotion;
    const Variable *variable = &job->fill->new_layout->schema->variables[job->variable];
    if (variable->role == ROLE_WARMUP_STATISTIC && variable->place != PLACE_CHECKSUM) {
        for (size_t i = 0; i < count * job->series.length; i++) {
            const int64_t draw = first + i / job->series.length;
            rows[i] = demotion->iteration + draw * demotion->iteration_stride;
        }
        return true;
    }
    const Slice slice = {DRAWS_POSTERIOR, .chain = chain,
                         .first_draw = demotion->kept + (first + 1) * demotion->stride - 1, .draws = count,
                         .draw_step = demotion->stride};
    return read_rows(job, slice, rows, error);
}

/* The new file's draws of one chain from `first` to `end`: those that it keeps, those demoted, and padding. */
static bool make_rows(const FillJob *job, int chain, int64_t first, int64_t end, double *rows, GError **error)
{
    const size_t length = job->series.length;
    const int64_t total = job->fill->checkpoint->counts[job->kind][chain];
    const int64_t kept = total - (job->kind == DRAWS_WARMUP ? job->fill->demotion.moved : 0);
    const int64_t demoted = CLAMP(kept, first, end), padding = CLAMP(total, first, end);
    const Slice slice = {job->kind, .chain = chain, .first_draw = first, .draws = demoted - first, .draw_step = 1};
    if (demoted > first && !read_rows(job, slice, rows, error))
        return false;
    if (padding > demoted &&
        !demoted_rows(job, chain, demoted - kept, padding - demoted, rows + (demoted - first) * length, error))
        return false;
    for (size_t i = (padding - first) * length; i < (end - first) * length; i++)
        rows[i] = NAN;
    return true;
}

/* The same for rows of the whole series, which may span chains. */
static bool make_batch(const FillJob *job, uint64_t row, uint64_t end, double *rows, GError **error)
{
    const Series *series = &job->series;
    while (row < end) {
        const int64_t offset = row % series->draws, first = series->first_draw + offset;
        const int64_t count = MIN(series->draws - offset, (int64_t)(end - row));
        if (!make_rows(job, row / series->draws, first, first + count, rows, error))
            return false;
        row += count;
        rows += count * series->length;
    }
    return true;
}

/* In place, which works because no value grows. */
static void encode(StoredAs stored_as, double *values, size_t count)
{
    for (size_t i = 0; i < count && stored_as != STORED_AS_DOUBLE; i++) {
        const int64_t integer = layout_integer(stored_as, values[i]);
        if (stored_as == STORED_AS_INTEGER)
            memcpy(&values[i], &integer, sizeof integer);
        else
            ((char *)values)[i] = (char)integer;
    }
}

/* How many of the series' values start before `address`. */
static uint64_t values_before(const FillJob *job, uint64_t address)
{
    const Series *series = &job->series;
    const uint64_t total = job->fill->new_layout->chains * series->draws * series->length;
    if (address <= series->address)
        return 0;
    return MIN(total, (address - series->address + series->value_bytes - 1) / series->value_bytes);
}

static bool fill_series(const FillJob *job, uint64_t from_address, uint64_t to_address, GError **error)
{
    const Series *series = &job->series;
    const uint64_t begin = values_before(job, from_address), end = values_before(job, to_address);
    if (begin == end)
        return true;
    /* A batch may start and end within a row. */
    g_autofree double *rows = g_new(double, MIN(end - begin, BATCH_VALUES) + 2 * series->length);
    for (uint64_t first = begin; first < end; first += BATCH_VALUES) {
        const size_t count = MIN(end - first, BATCH_VALUES);
        if (!make_batch(job, first / series->length, (first + count - 1) / series->length + 1, rows, error))
            return false;
        double *values = rows + first % series->length;
        encode(series->stored_as, values, count);
        if (!file_write(job->fill->new_file, series->address + first * series->value_bytes, values,
                        count * series->value_bytes, error))
            return false;
    }
    return true;
}

bool fill_share(const Fill *fill, int rank, int ranks, GError **error)
{
    const Layout *layout = fill->new_layout;
    const uint64_t stripes = (layout->file_bytes + STRIPE_BYTES - 1) / STRIPE_BYTES;
    const uint64_t sharers = MIN((uint64_t)ranks, stripes);
    if ((uint64_t)rank >= sharers)
        return true;
    const uint64_t from = stripes * rank / sharers * STRIPE_BYTES, to = stripes * (rank + 1) / sharers * STRIPE_BYTES;
    for (DrawKind kind = 0; kind < DRAWS_KINDS; kind++) {
        for (size_t v = 0; v < layout->schema->variable_count; v++) {
            for (Part part = 0; part < PARTS; part++) {
                const FillJob job = {fill, kind, v, layout_series(layout, kind, v, part)};
                if (!fill_series(&job, from, to, error))
                    return false;
            }
        }
    }
    return file_sync(fill->new_file, error);
}

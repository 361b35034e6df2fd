/* Each draw has a checksum: the sum over its stored columns of a hash of the value and the column. A sum can be taken a
 * variable at a time, as the file is laid out. Its top 52 bits are stored as a double, like any other variable. */
#include <inttypes.h>
#include <string.h>

#include "store/internal.h"

enum { VALUES_AT_ONCE = 1 << 15, DISCARDED_BITS = 12 };

/* Odd, and with well-spread bits: 2^64 over the golden ratio, and a multiplier of SplitMix64 (Steele and others 2014).
 */
static const uint64_t COLUMN_STEP = 0x9E3779B97F4A7C15U, MULTIPLIER = 0xBF58476D1CE4E5B9U;

static bool is_covered(DrawKind kind, const Variable *variable)
{
    return variable->role <= ROLE_STATISTIC && layout_group(kind, variable);
}

/* The same whether the file keeps counts and flags as doubles or not. */
static uint64_t bits_of(StoredAs stored_as, double value)
{
    uint64_t bits = 0;
    memcpy(&bits, &value, sizeof bits);
    return stored_as == STORED_AS_DOUBLE ? bits : (uint64_t)layout_integer(stored_as, value);
}

static void add_variable(const Variable *variable, const double *values, size_t stride, size_t count, uint64_t *sums)
{
    for (size_t draw = 0; draw < count; draw++) {
        uint64_t sum = 0;
        for (size_t e = 0; e < variable->length; e++) {
            const uint64_t bits = bits_of(variable->stored_as, values[draw * stride + e]) +
                                  (variable->first_column + e + 1) * COLUMN_STEP;
            const uint64_t mixed = (bits ^ bits >> 32) * MULTIPLIER;
            sum += (mixed ^ mixed >> 29) * MULTIPLIER;
        }
        sums[draw] += sum;
    }
}

void checksums_fill(const Schema *schema, DrawKind kind, double *rows, size_t count)
{
    enum { ROWS_AT_ONCE = 64 }; /* they stay in the cache while each variable takes its turn */
    const size_t width = schema->column_count;
    for (size_t done = 0; done < count; done += ROWS_AT_ONCE, rows += ROWS_AT_ONCE * width) {
        const size_t some = MIN(ROWS_AT_ONCE, count - done);
        uint64_t sums[ROWS_AT_ONCE] = {0};
        for (size_t v = 0; v < schema->variable_count; v++)
            if (is_covered(kind, &schema->variables[v]))
                add_variable(&schema->variables[v], rows + schema->variables[v].first_column, width, some, sums);
        for (size_t draw = 0; draw < some; draw++)
            rows[draw * width + width - 1] = (double)(sums[draw] >> DISCARDED_BITS);
    }
}

bool checksums_compute(const Layout *layout, const File *file, Slice slice, const Schema *schema, DrawKind kind,
                       double *checksums, GError **error)
{
    g_autofree uint64_t *sums = g_new0(uint64_t, slice.draws);
    for (size_t v = 0; v < schema->variable_count; v++) {
        const Variable *variable = &schema->variables[v];
        if (!is_covered(kind, variable))
            continue;
        const int64_t batch = MIN((int64_t)(VALUES_AT_ONCE / variable->length + 1), slice.draws);
        g_autofree double *values = g_new(double, (batch * variable->length));
        for (int64_t done = 0; done < slice.draws; done += batch) {
            Slice part = slice;
            part.first_draw += done * slice.draw_step;
            part.draws = MIN(batch, slice.draws - done);
            if (!layout_read_like(layout, file, schema, v, part, values, error))
                return false;
            add_variable(variable, values, variable->length, part.draws, sums + done);
        }
    }
    for (int64_t draw = 0; draw < slice.draws; draw++)
        checksums[draw] = (double)(sums[draw] >> DISCARDED_BITS);
    return true;
}

bool checksums_verify(const Layout *layout, const File *file, DrawKind kind, int chain, int64_t first, int64_t end,
                      GError **error)
{
    const Schema *schema = layout->schema;
    g_autofree double *stored = g_new(double, CHECKED_DRAWS), *actual = g_new(double, CHECKED_DRAWS);
    for (; first < end && layout->format > 1; first += CHECKED_DRAWS) {
        const Slice slice = {kind, .chain = chain, .first_draw = first, .draws = MIN(CHECKED_DRAWS, end - first),
                             .draw_step = 1};
        if (!layout_read_like(layout, file, schema, schema->variable_count - 1, slice, stored, error) ||
            !checksums_compute(layout, file, slice, schema, kind, actual, error))
            return false;
        for (int64_t draw = 0; draw < slice.draws; draw++)
            if (stored[draw] != actual[draw])
                return fail_input(error, "%s is damaged: %sdraw %" PRId64 " of chain %d fails its checksum", file->name,
                                  kind == DRAWS_WARMUP ? "warm-up " : "", first + draw, chain);
    }
    return true;
}

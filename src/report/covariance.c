#include "report/covariance.h"

#include "numeric/dense.h"
#include "stats/circle.h"

/* A block of rows fits the second cache, unless there are so many columns that reading would slow down. */
enum { BLOCK_VALUES = 1 << 17, FEWEST_BLOCK_ROWS = 1024 };

typedef struct {
    const Samples *samples;
    size_t dim, block_rows;
    double *centres; /* of periodic columns */
    double *block, *roots;
    Moments *part;
} Blocks;

static bool find_centres(Blocks *blocks, GError **error)
{
    const Rows *rows = &blocks->samples->rows[DRAWS_POSTERIOR];
    for (size_t c = 0; c < blocks->dim; c++) {
        const Column *column = &blocks->samples->schema->columns[c];
        if (!column->periodic)
            continue;
        g_autofree double *values = g_new(double, rows->count);
        if (!samples_read(blocks->samples, DRAWS_POSTERIOR, c, values, error))
            return false;
        blocks->centres[c] = circular_centre(values, rows->weights, rows->count, column);
    }
    return true;
}

/* Leaves each deviation from the mean times the root of its weight, and returns the mean. */
VECTORISED static double weigh_deviations(double *values, const double *roots, size_t count, double weight)
{
    const double origin = values[0];
    for (size_t i = 0; i < count; i++)
        values[i] = (values[i] - origin) * roots[i];
    const double shift = dense_dot(values, roots, count) / weight;
    for (size_t i = 0; i < count; i++)
        values[i] -= shift * roots[i];
    return origin + shift;
}

static void take_moments(Blocks *blocks, const double *weights, size_t rows)
{
    const size_t dim = blocks->dim;
    Moments *part = blocks->part;
    for (size_t r = 0; r < rows; r++)
        blocks->roots[r] = weights ? sqrt(weights[r]) : 1;
    part->weight = dense_dot(blocks->roots, blocks->roots, rows);
    for (size_t i = 0; i < dim; i++) {
        const Column *column = &blocks->samples->schema->columns[i];
        double *values = blocks->block + i * rows;
        for (size_t r = 0; column->periodic && r < rows; r++)
            values[r] = unwrap(values[r], blocks->centres[i], column);
        part->mean[i] = weigh_deviations(values, blocks->roots, rows, part->weight);
        for (size_t j = 0; j <= i; j++)
            part->scatter[i * dim + j] = part->scatter[j * dim + i] = dense_dot(values, blocks->block + j * rows, rows);
    }
}

static bool add_chain(Covariance *covariance, Blocks *blocks, int chain, GError **error)
{
    const Rows *rows = &blocks->samples->rows[DRAWS_POSTERIOR];
    const size_t count = rows_in_chain(rows, chain), dim = blocks->dim;
    g_autoptr(Moments) own = moments_new(dim);
    for (size_t first = 0; first < count; first += blocks->block_rows) {
        const Stretch stretch = {DRAWS_POSTERIOR, chain, first, MIN(blocks->block_rows, count - first), 0, dim};
        if (!samples_read_stretch(blocks->samples, stretch, blocks->block, error))
            return false;
        take_moments(blocks, rows->weights ? rows->weights + rows->starts[chain] + first : NULL, stretch.rows);
        moments_merge(own, blocks->part);
    }
    moments_merge(covariance->pooled, own);
    covariance->within->weight += own->weight;
    for (size_t i = 0; i < dim * dim; i++)
        covariance->within->scatter[i] += own->scatter[i];
    for (size_t i = 0; i < dim; i++)
        covariance->chain_means[(size_t)chain * dim + i] = own->mean[i];
    return true;
}

Covariance *covariance_new(const Samples *samples, size_t columns, GError **error)
{
    g_autoptr(Covariance) covariance = g_new(Covariance, 1);
    *covariance = (Covariance){moments_new(columns), moments_new(columns), dense_new(columns * samples->chains)};
    if (!columns)
        return g_steal_pointer(&covariance);
    const size_t block_rows = MAX(BLOCK_VALUES / columns, (size_t)FEWEST_BLOCK_ROWS);
    g_autofree double *centres = dense_new(columns), *block = g_new(double, block_rows *columns);
    g_autofree double *roots = g_new(double, block_rows);
    g_autoptr(Moments) part = moments_new(columns);
    Blocks blocks = {samples, columns, block_rows, centres, block, roots, part};
    if (!find_centres(&blocks, error))
        return NULL;
    for (int chain = 0; chain < samples->chains; chain++)
        if (!add_chain(covariance, &blocks, chain, error))
            return NULL;
    return g_steal_pointer(&covariance);
}

void covariance_free(Covariance *covariance)
{
    if (!covariance)
        return;
    moments_free(covariance->pooled);
    moments_free(covariance->within);
    FREE_ALL(covariance->chain_means, covariance);
}

static void keep_columns(double *rows, size_t row_count, size_t width, const size_t *kept, size_t count)
{
    for (size_t r = 0; r < row_count; r++)
        for (size_t c = 0; c < count; c++)
            rows[r * count + c] = rows[r * width + kept[c]];
}

static void keep_moments(Moments *moments, const size_t *kept, size_t count)
{
    keep_columns(moments->mean, 1, moments->dim, kept, count);
    for (size_t r = 0; r < count; r++)
        for (size_t c = 0; c < count; c++)
            moments->scatter[r * count + c] = moments->scatter[kept[r] * moments->dim + kept[c]];
    moments->dim = count;
}

size_t *covariance_drop_fixed(Covariance *covariance, size_t chains)
{
    const size_t dim = covariance->pooled->dim;
    size_t *kept = g_new(size_t, dim), count = 0;
    for (size_t c = 0; c < dim; c++)
        if (isnormal(covariance->pooled->scatter[c * dim + c]))
            kept[count++] = c;
    keep_columns(covariance->chain_means, chains, dim, kept, count);
    keep_moments(covariance->pooled, kept, count);
    keep_moments(covariance->within, kept, count);
    return kept;
}

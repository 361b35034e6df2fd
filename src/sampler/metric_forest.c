#include "sampler/metric_forest.h"

#include <math.h>

#include "numeric/dense.h"
#include "numeric/moments.h"

static const double NOTABLE_CORRELATION = 0.3; /* a weaker one stretches by under a sixth */
static const double SURE_EXCESS = 1.5;         /* standard errors beyond the largest that chance gives a parameter */
static const double EFFECTIVE_SHARE = 0.5;     /* of draws, which are correlated */
enum {
    MOST_DRAWS = 256,
    FEWEST_EDGES = 8,   /* a low rank holds so few as well */
    LARGEST_DIM = 2048, /* every pair is tried, which beyond this would cost more than a round of gradients */
};

/* A row of `count` for each parameter, centred and of unit length; zeros if it does not vary. */
static double *unit_gradients(const GradientSamples *draws, size_t count)
{
    const size_t dim = draws->dim;
    double *rows = dense_new(dim * count);
    for (size_t i = 0; i < dim; i++) {
        double *row = rows + i * count, mean = 0;
        for (size_t n = 0; n < count; n++)
            mean += (row[n] = draws->gradients[n * draws->count / count * dim + i]) / (double)count;
        for (size_t n = 0; n < count; n++)
            row[n] -= mean;
        const double length = sqrt(dense_dot(row, row, count));
        for (size_t n = 0; n < count; n++)
            row[n] = isnormal(length) ? row[n] / length : 0;
    }
    return rows;
}

static double least_correlation(size_t candidates, size_t count)
{
    return fmax(NOTABLE_CORRELATION, (sqrt(2 * log(candidates)) + SURE_EXCESS) / sqrt(count * EFFECTIVE_SHARE));
}

/* Prim's maximum spanning forest. The gradients' covariance is the precision matrix, so their correlations are the
 * partial ones. */
static size_t choose_edges(const GradientSamples *draws, MetricEdge *edges)
{
    const size_t dim = draws->dim, count = MIN(draws->count, MOST_DRAWS);
    /* A parameter has only two neighbours, and they are likely partners. */
    const double least_of_any = least_correlation(dim, count), least_of_neighbours = least_correlation(2, count);
    g_autofree double *rows = unit_gradients(draws, count), *strengths = dense_new(dim);
    g_autofree size_t *parents = g_new0(size_t, dim);
    g_autofree bool *joined = g_new0(bool, dim);
    size_t found = 0;
    for (size_t newest = 0, next; newest < dim; newest = next) {
        joined[newest] = true;
        if (strengths[newest] > 0)
            edges[found++] = (MetricEdge){newest, parents[newest], 0};
        next = dim;
        for (size_t i = 0; i < dim; i++) {
            if (joined[i])
                continue;
            const double strength = fabs(dense_dot(rows + newest * count, rows + i * count, count));
            const double least = i == newest + 1 || i + 1 == newest ? least_of_neighbours : least_of_any;
            if (strength > fmax(least, strengths[i])) {
                strengths[i] = strength;
                parents[i] = newest;
            }
            next = next == dim || strengths[i] > strengths[next] ? i : next;
        }
    }
    return found;
}

size_t forest_fit(const GradientSamples *draws, MetricEdge *edges)
{
    const size_t dim = draws->dim, count = draws->count, found = dim > LARGEST_DIM ? 0 : choose_edges(draws, edges);
    if (found < FEWEST_EDGES)
        return 0;
    g_autofree double *rows = dense_new(dim * count), *means = dense_new(dim), *spreads = dense_new(dim);
    column_moments(draws->gradients, count, dim, means, spreads);
    dense_transpose(draws->gradients, count, dim, rows);
    for (size_t at = 0; at < dim * count; at++)
        rows[at] -= means[at / count];
    /* From the leaves up, each slope leaves the parent's gradient uncorrelated with the child's. */
    for (MetricEdge *edge = edges + found; edge-- > edges;) {
        const double *child = rows + edge->child * count;
        double *parent = rows + edge->parent * count;
        const double slope = -dense_dot(parent, child, count) / dense_dot(child, child, count);
        edge->slope = isfinite(slope) ? slope : 0;
        for (size_t n = 0; n < count; n++)
            parent[n] += edge->slope * child[n];
    }
    return found;
}

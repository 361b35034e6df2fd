#include "search/cma_es.h"

#include <glib.h>
#include <gsl/gsl_sort_double.h>
#include <math.h>

#include "numeric/dense.h"

/* A quarter of each generation are its parents. */
enum { CHILDREN_EACH = 4, MOST_GENERATIONS = 1500 };

Evolution *evolution_new(size_t dim, const double *mean, const double *factor, double tolerance, Random random)
{
    const size_t size = CHILDREN_EACH * (8 + 2 * dim);
    Evolution *evolution = g_new(Evolution, 1);
    *evolution = (Evolution){dim,
                             size,
                             random,
                             tolerance,
                             dense_copy(mean, dim),
                             dense_copy(factor, dim * dim),
                             dense_new(size * dim),
                             dense_new(size * dim),
                             -INFINITY};
    return evolution;
}

void evolution_free(Evolution *evolution)
{
    g_free(evolution->mean);
    g_free(evolution->factor);
    g_free(evolution->white);
    g_free(evolution->rows);
    g_free(evolution);
}

void evolution_ask(Evolution *evolution)
{
    const size_t dim = evolution->dim;
    random_normals(&evolution->random, evolution->white, evolution->size * dim);
    for (size_t r = 0; r < evolution->size; r++) {
        double *row = evolution->rows + r * dim;
        dense_apply(evolution->factor, evolution->white + r * dim, dim, dim, row);
        for (size_t i = 0; i < dim; i++)
            row[i] += evolution->mean[i];
    }
}

/* The parents' scatter is taken about the old mean, which stretches the next generation along the way that it moved.
 * It is taken in whitened units, since the covariance itself grows too thin to factor. */
static void breed(Evolution *evolution, const size_t *parents, size_t count)
{
    const size_t dim = evolution->dim;
    const double rate = count ? fmin(0.5, 2 * (double)count / (square(dim + 2) + count)) : 0.75;
    g_autofree double *scatter = dense_new(dim * dim);
    for (size_t i = 0; i < dim; i++) {
        scatter[i * dim + i] = 1 - rate;
        const double before = evolution->mean[i];
        for (size_t p = 0; p < count; p++) {
            const double *white = evolution->white + parents[p] * dim;
            evolution->mean[i] += (evolution->rows[parents[p] * dim + i] - before) / count;
            for (size_t j = 0; j < dim; j++)
                scatter[i * dim + j] += rate * white[i] * white[j] / count;
        }
    }
    dense_cholesky(scatter, dim);
    g_autofree double *before = dense_copy(evolution->factor, dim * dim);
    dense_multiply(before, scatter, dim, dim, dim, evolution->factor);
}

bool evolution_tell(Evolution *evolution, const double *heights)
{
    const size_t wanted = evolution->size / CHILDREN_EACH;
    g_autofree size_t *parents = g_new(size_t, wanted);
    gsl_sort_largest_index(parents, wanted, heights, 1, evolution->size);
    size_t count = wanted;
    while (count && !isfinite(heights[parents[count - 1]]))
        count--;
    breed(evolution, parents, count);

    const double best = heights[parents[0]];
    evolution->generations++;
    if (best > evolution->record + evolution->tolerance) {
        evolution->record = best;
        evolution->record_generation = evolution->generations;
    }
    /* With jitter the parents never agree, and the record stands instead. */
    const int patience = 30 + 5 * (int)evolution->dim;
    evolution->converged = best - heights[parents[wanted - 1]] < evolution->tolerance ||
                           (count && evolution->generations - evolution->record_generation > patience);
    return !evolution->converged && evolution->generations < MOST_GENERATIONS;
}

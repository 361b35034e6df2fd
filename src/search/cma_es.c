#include "search/cma_es.h"

#include <glib.h>
#include <gsl/gsl_sort_double.h>
#include <math.h>

#include "numeric/dense.h"

/* A quarter of each generation are its parents. */
enum { CHILDREN_EACH = 4, MOST_GENERATIONS = 1500 };

CmaEs *cma_es_new(size_t dim, const double *mean, const double *factor, double tolerance, Random random)
{
    const size_t size = CHILDREN_EACH * (8 + 2 * dim);
    CmaEs *cma_es = g_new(CmaEs, 1);
    *cma_es = (CmaEs){dim,
                      size,
                      random,
                      tolerance,
                      dense_copy(mean, dim),
                      dense_copy(factor, dim * dim),
                      dense_new(size * dim),
                      dense_new(size * dim),
                      -INFINITY};
    return cma_es;
}

void cma_es_free(CmaEs *cma_es)
{
    FREE_ALL(cma_es->mean, cma_es->factor, cma_es->white, cma_es->rows, cma_es);
}

void cma_es_ask(CmaEs *cma_es)
{
    const size_t dim = cma_es->dim;
    random_normals(&cma_es->random, cma_es->white, cma_es->size * dim);
    for (size_t r = 0; r < cma_es->size; r++) {
        double *row = cma_es->rows + r * dim;
        dense_apply(cma_es->factor, cma_es->white + r * dim, dim, dim, row);
        for (size_t i = 0; i < dim; i++)
            row[i] += cma_es->mean[i];
    }
}

/* The parents' scatter is taken about the old mean, which stretches the next generation along the way that it moved.
 * It is taken in whitened units, since the covariance itself grows too thin to factor. */
static void breed(CmaEs *cma_es, const size_t *parents, size_t count)
{
    const size_t dim = cma_es->dim;
    const double rate = count ? fmin(0.5, 2 * (double)count / (square(dim + 2) + count)) : 0.75;
    g_autofree double *scatter = dense_new(dim * dim);
    for (size_t i = 0; i < dim; i++) {
        scatter[i * dim + i] = 1 - rate;
        const double before = cma_es->mean[i];
        for (size_t p = 0; p < count; p++) {
            const double *white = cma_es->white + parents[p] * dim;
            cma_es->mean[i] += (cma_es->rows[parents[p] * dim + i] - before) / count;
            for (size_t j = 0; j < dim; j++)
                scatter[i * dim + j] += rate * white[i] * white[j] / count;
        }
    }
    dense_cholesky(scatter, dim);
    g_autofree double *before = dense_copy(cma_es->factor, dim * dim);
    dense_multiply(before, scatter, dim, dim, dim, cma_es->factor);
}

bool cma_es_tell(CmaEs *cma_es, const double *log_densities)
{
    const size_t wanted = cma_es->size / CHILDREN_EACH;
    g_autofree size_t *parents = g_new(size_t, wanted);
    gsl_sort_largest_index(parents, wanted, log_densities, 1, cma_es->size);
    size_t count = wanted;
    while (count && !isfinite(log_densities[parents[count - 1]]))
        count--;
    breed(cma_es, parents, count);

    const double best = log_densities[parents[0]];
    cma_es->generations++;
    if (best > cma_es->record + cma_es->tolerance) {
        cma_es->record = best;
        cma_es->record_generation = cma_es->generations;
    }
    /* With jitter the parents never agree, and the record stands instead. */
    const int patience = 30 + 5 * (int)cma_es->dim;
    cma_es->converged = best - log_densities[parents[wanted - 1]] < cma_es->tolerance ||
                        (count && cma_es->generations - cma_es->record_generation > patience);
    return !cma_es->converged && cma_es->generations < MOST_GENERATIONS;
}

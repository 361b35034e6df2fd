/* An evolution strategy with the rank-mu update of CMA-ES (Hansen and others 2003). It takes many calls, but only ranks
 * their log densities, so it finds a maximum on a constraint or a kink, where differences fail. */
#pragma once

#include <stdbool.h>

#include "numeric/random.h"

typedef struct {
    size_t dim, size; /* `size` rows make a generation */
    Random random;
    double tolerance;
    double *mean, *factor, *white, *rows;
    double record; /* the best log density, as of its last real rise */
    int generations, record_generation;
    bool converged;
} CmaEs;

/* `factor` is the lower Cholesky factor of the first generation's covariance. */
CmaEs *cma_es_new(size_t dim, const double *mean, const double *factor, double tolerance, Random random);
void cma_es_free(CmaEs *cma_es);

/* Draws `rows`. */
void cma_es_ask(CmaEs *cma_es);

/* Takes their log densities, which may be -INFINITY. Returns false when it has ended. */
bool cma_es_tell(CmaEs *cma_es, const double *log_densities);

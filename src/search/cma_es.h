/* An evolution strategy with the rank-mu update of CMA-ES (Hansen and others 2003). It takes many calls, but only ranks
 * their heights, so it finds a maximum on a constraint or a kink, where differences fail. */
#pragma once

#include <stdbool.h>

#include "numeric/random.h"

typedef struct {
    size_t dim, size; /* `size` rows make a generation */
    Random random;
    double tolerance;
    double *mean, *factor, *white, *rows;
    double record; /* the best height, as of its last real rise */
    int generations, record_generation;
    bool converged;
} Evolution;

/* `factor` is the lower Cholesky factor of the first generation's covariance. */
Evolution *evolution_new(size_t dim, const double *mean, const double *factor, double tolerance, Random random);
void evolution_free(Evolution *evolution);

/* Draws `rows`. */
void evolution_ask(Evolution *evolution);

/* Takes their heights, which may be -INFINITY. Returns false when it has ended. */
bool evolution_tell(Evolution *evolution, const double *heights);

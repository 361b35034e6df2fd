/* The ranks as rank 0 sees them while it maximises: a way to evaluate many points at once. */
#pragma once

#include "engine/scheduler.h"

typedef struct {
    MethodContext context;
    Crew *crew;
    double prior_weight; /* 0 to maximise the likelihood alone */
    Chain *chains;
    Walker *walkers; /* with the notes of the last round */
    bool with_gradients;
    double *gradient;
    Tally tally;
    Point *highest; /* of all points so far */
    double next_line;
    GError **error; /* set whenever a function that takes the pool returns false */
} Pool;

Pool pool_open(MethodContext context, Crew *crew, double prior_weight, GError **error);
void pool_close(Pool *pool);

/* Runs and clears a round of probes that the warm-up's code planned. */
bool pool_run(Pool *pool, Round *round);

/* Evaluates the rows of `thetas`. Their results last until the next call. */
bool pool_probe(Pool *pool, GArray *thetas, bool with_gradients);
const Point *pool_point(const Pool *pool, size_t row);

/* Of the height. It lasts until the next call of this. */
const double *pool_gradient(Pool *pool, size_t row);

/* What is being maximised; -INFINITY where the prior or the likelihood refuses. */
double pool_height(const Pool *pool, const Point *point);

/* The heights of `theta` with each parameter in turn set to its entry in `values`. NaN skips one. */
bool pool_vary(Pool *pool, const double *theta, const double *values, double *heights);

/* An empty array for rows of theta, and a new row that starts as a copy of `theta`. */
GArray *thetas_new(void);
double *thetas_add(GArray *thetas, const double *theta, size_t dim);

/* The ranks as rank 0 sees them while it maximises: a way to evaluate many points at once. */
#pragma once

#include "engine/scheduler.h"
#include "maximize/slice.h"

typedef struct {
    MethodContext context;
    Scheduler *scheduler;
    double prior_weight; /* 0 to maximise the likelihood alone */
    Tally tally;
    Point *highest; /* of all points so far */
    double last_line;
    GError **error; /* set whenever a function that takes the pool returns false */
} Evaluations;

/* Evaluates the context's points, as the warm-up's code planned them. */
bool pool_run(Evaluations *pool);

/* Evaluates the rows of `thetas`. Their results last until the next call. */
bool pool_probe(Evaluations *pool, GArray *thetas, bool with_gradients);

static inline const Point *pool_point(const Evaluations *pool, size_t row)
{
    return points_at(pool->context.points, row);
}

/* Of the log density, along the free parameters. */
void pool_gradient(const Evaluations *pool, size_t row, const Subspace *subspace, double *gradient);

/* What is being maximised; -INFINITY where the prior or the likelihood refuses. */
double pool_objective(const Evaluations *pool, const Point *point);

/* The log densities of `theta` with each parameter in turn set to its entry in `values`. NaN skips one. */
bool pool_vary(Evaluations *pool, const double *theta, const double *values, double *log_densities);

/* An empty array for rows of theta, and a new row that starts as a copy of `theta`. */
GArray *thetas_new(void);
double *thetas_add(GArray *thetas, const double *theta, size_t dim);

/* One way up from a start, with some parameters held. Many local searches go together, so that their points fill the
 * ranks.
 *
 * A small model climbs as the warm-up does, with an evolution strategy in reserve. A large one follows its gradient. */
#pragma once

#include "maximize/pool.h"

/* Whether the model is too large for differences, and has a gradient to use instead. */
bool local_search_uses_gradients(const Target *target);

typedef struct {
    const double *theta;     /* inside the bounds, and not close to one: from there the way back up cannot be seen */
    const bool *held;        /* or NULL */
    const double *curvature; /* a guess in SPACE_BOXED, positive definite; not needed with gradients */
    double jitter;
    bool for_mass; /* seek the summit in unbounded coordinates, which is never on a bound. With gradients only */
} LocalStart;

typedef struct {
    Point *point;
    double log_density; /* -INFINITY if the start was refused */
    double jitter;      /* the size of the noise in the log densities */
    bool converged;
} Top;

/* Fills a top for each start. Clear them afterwards, even on failure. */
bool local_search(Evaluations *pool, const LocalStart *origins, size_t count, Top *tops);

void top_clear(Top *top);

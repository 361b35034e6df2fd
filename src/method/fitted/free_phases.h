/* A phase loses its effect as an amplitude or an eccentricity falls to zero, and there spreads around its circle. A
 * fitted proposal covers such a corner thinly, so chains would enter it seldom and then stay long. */
#pragma once

#include "model/space.h"
#include "numeric/weighted_points.h"

/* The periodic axis `phase` is loose where x reaches past `threshold` towards `end`, whose axis is not periodic. */
typedef struct {
    size_t phase, end;
    double threshold;
} FreePhase;

static inline bool free_phase_holds(FreePhase free_phase, const double *x)
{
    return reach_towards(free_phase.end, x) > free_phase.threshold;
}

/* Fills `found` with a FreePhase for each periodic axis that some end frees, as draws of the posterior show it. */
void free_phases_find(const Space *space, const WeightedPoints *draws, GArray *found);

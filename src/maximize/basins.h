/* The search from dispersed starts. It seeks summits of mass, which lie away from the bounds; a local search then goes
 * on from each to the highest point. */
#pragma once

#include "maximize/local_search.h"

typedef struct {
    double *theta;
    double *curvature; /* in SPACE_BOXED; NULL if local searches use gradients */
} Basin;

typedef struct {
    GArray *basins; /* Basin, at least one */
    size_t starts, populations;
    double jitter;  /* the size of the noise in the log densities */
    double *widths; /* of the starts along each parameter: the only scale that is known beforehand */
} Basins;

bool basins_find(Evaluations *pool, Basins *search);
void basins_clear(Basins *search);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Basins, basins_clear)

/* How far a value is from the nearer of its bounds, which is returned in `bound`. Infinite if it has none. */
double gap_to_bound(const Column *column, double value, double *bound);

/* Replaces the free parameters that have come close to a bound by the basin's, so that a local search can start there.
 */
void basin_pull_inside(const Basin *basin, const Target *target, const bool *held, double *theta);

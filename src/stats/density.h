/* The density of one quantity: a Gaussian kernel estimate that keeps its height and slope at hard bounds, and at
 * edges that the draws show. */
#pragma once

#include <stddef.h>

#include "base/schema.h"

#define DENSITY_POINTS 512

typedef struct {
    double from, to;               /* the first and last of the evenly spaced points */
    bool at_lower, at_upper;       /* whether `from` and `to` are hard bounds */
    bool wraps;                    /* whether they are the same place, a period apart */
    double bandwidth;              /* the kernel's standard deviation */
    double height[DENSITY_POINTS]; /* integrates to the share of the draws that lie between `from` and `to` */
} Density;

/* `weights` may be NULL. `effective` is the effective sample size, which sets the smoothing; NaN means `count`. Values
 * that are not finite are left out. A periodic parameter's points are centred on its circular mean, so they may pass
 * its bounds. False if the values do not vary. */
bool density_estimate(const double *values, const double *weights, size_t count, double effective, const Column *column,
                      Density *density);

/* Interpolates; zero outside the points. */
double density_at(const Density *density, double value);

static inline double density_point(const Density *density, size_t index)
{
    return density->from + (density->to - density->from) * ((double)index / (DENSITY_POINTS - 1));
}

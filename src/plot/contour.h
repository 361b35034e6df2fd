/* Regions of highest density. */
#pragma once

#include "plot/surface.h"

/* The shares of the posterior that plots outline, the outer first. */
#define CREDIBLE_REGIONS 2
static const double credible_shares[CREDIBLE_REGIONS] = {0.95, 0.68};

/* The height above which cells hold `share` of the whole mass, which is 1. If they all hold less, the lowest height of
 * any that holds some. */
double contour_level(const float *heights, const float *masses, size_t count, double share);

/* The same for a surface. */
double contour_surface_level(const Surface *surface, double share);

/* The outline of where the surface is above `level`: an array of Position in the unit square's coordinates, holding
 * closed loops with a POINT_BREAK after each. */
GArray *contour_trace(const Surface *surface, double level);

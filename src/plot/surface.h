/* The joint density of two quantities: a Gaussian kernel estimate that follows their correlation, and keeps its height
 * and slope at the edges of the unit square. A hard bound is made one of those edges. */
#pragma once

#include "plot/canvas.h"

/* Draws in the order that they were made. Those outside the unit square count towards the whole, but are not mapped;
 * those with a NaN do not count. */
typedef struct {
    const float *x, *y;
    const float *weights; /* or NULL */
    size_t count;
} Cloud;

/* A sheared grid, which reaches a little past the square. */
typedef struct {
    int columns, rows;
    Position origin, cell; /* of the grid before shearing */
    double slope;
    Position kernel; /* its standard deviations, in cells */
    float *height;   /* row after row */
    float *mass;     /* the share of the draws in each cell */
} Surface;

/* NULL if too few draws are inside. */
Surface *surface_new(Cloud cloud);
void surface_free(Surface *surface);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Surface, surface_free)

/* The place in the square of a point of the grid, where the middles of cells are whole numbers. */
static inline Position surface_point(const Surface *surface, double column, double row)
{
    const double x = surface->origin.x + (column + 0.5) * surface->cell.x;
    return (Position){x, surface->origin.y + (row + 0.5) * surface->cell.y + surface->slope * x};
}

/* Gaussian smoothing of a histogram that covers only part of its grid. */
#pragma once

#include "plot/canvas.h"

typedef struct Smoother Smoother;

/* `cover` is the share of each cell that draws can reach, and `width` the kernel's standard deviations, in cells. */
Smoother *smoother_new(const float *cover, int columns, int rows, Position width);
void smoother_free(Smoother *smoother);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Smoother, smoother_free)

/* The plain convolution, which sags towards an edge. */
void smoother_blur(Smoother *smoother, const float *mass, float *out);

/* A local linear fit, made positive as by Jones and Foster (1996). It is right to first order at an edge, and goes on
 * smoothly for a few cells past it. */
void smoother_fit(Smoother *smoother, const float *mass, float *out);

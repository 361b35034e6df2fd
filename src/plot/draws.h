/* Draws as the plots over time want them. */
#pragma once

#include "draws/samples.h"

/* As samples_read, but a periodic parameter is unwrapped about `*centre`, so that its seam is far from its draws. If
 * that is NaN it becomes their circular mean. */
bool draws_read_unwrapped(const Samples *samples, DrawKind kind, size_t index, double *centre, double *values,
                          GError **error);

/* Keeps the first `shorter` draws of each chain, and closes the gaps. */
void chains_shorten(double *even, int chains, size_t length, size_t shorter);

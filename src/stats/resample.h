#pragma once

#include <stddef.h>

/* Takes `length` values at even steps of the cumulative weight, in order. If whole weights add up to `length`, that
 * repeats each value by its weight. `weights` may be NULL. */
void resample_evenly(const double *values, const double *weights, size_t count, double *even, size_t length);

/* The parts of an Estimate that say where a quantity lies. */
#pragma once

#include "diagnose/circle.h"
#include "diagnose/estimate.h"

/* Every figure is NaN. */
Estimate estimate_undefined(void);
Estimate estimate_constant(double value);

typedef double QuantileFunction(const void *context, double probability);

/* Sets the median and the intervals. */
void estimate_set_quantiles(Estimate *estimate, QuantileFunction *quantile, const void *context);

/* What to add to an unwrapped median, and to its intervals, to bring it within the column's bounds. */
double wrapping_shift(double median, const Column *column);

/* For a periodic parameter whose figures came from unwrapped values. */
void estimate_make_circular(Estimate *estimate, const Resultant *resultant, const Column *column);

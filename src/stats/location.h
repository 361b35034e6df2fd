/* The parts of an Estimate that say where a quantity lies, and how widely. */
#pragma once

#include "stats/circle.h"
#include "stats/estimate.h"
#include "stats/sort.h"

/* Every figure is NaN. */
Estimate estimate_undefined(void);
Estimate estimate_constant(double value);

typedef double QuantileFunction(const void *context, double probability);

/* Sets the median and the intervals. */
void estimate_set_quantiles(Estimate *estimate, QuantileFunction *quantile, const void *context);

/* The same from sorted draws. */
void estimate_set_exact_quantiles(Estimate *estimate, Sorted sorted);

/* Half the distance between two values: a unit in which no sum of squares overflows or vanishes. */
static inline double safe_unit(double least, double greatest)
{
    return fmax(greatest / 2 - least / 2, 1e-300);
}

/* What to add to an unwrapped median, and to its intervals, to bring it within the column's bounds. */
double wrapping_shift(double median, const Column *column);

/* For a periodic parameter whose figures came from unwrapped values. */
void estimate_make_circular(Estimate *estimate, const Resultant *resultant, const Column *column);

typedef struct {
    double mean, sd;
} Spread;

/* At any scale. NaN if there are no values, or if any is not finite. */
Spread spread_of(const double *values, size_t count);

/* Statistics of a periodic parameter. */
#pragma once

#include <math.h>

#include "base/schema.h"

/* The sum of the draws as unit vectors. Starts as zeros. */
typedef struct {
    double cosine, sine, weight;
} Resultant;

/* `weights` may be NULL. */
void resultant_add(Resultant *resultant, const double *values, const double *weights, size_t count,
                   const Column *column);

/* Within the column's bounds. */
double circular_mean(const Resultant *resultant, const Column *column);
double circular_sd(const Resultant *resultant, const Column *column);

/* The circular mean of some values, or NaN if the column is not periodic. */
double circular_centre(const double *values, const double *weights, size_t count, const Column *column);

/* The same place as `value`, within half a period of `centre`. */
static inline double unwrap(double value, double centre, const Column *column)
{
    const double period = column->upper - column->lower;
    return value - period * rint((value - centre) / period);
}

/* Unwraps a periodic column's values about their circular mean, and returns their resultant. Ignores other columns. */
Resultant unwrap_all(double *values, const double *weights, size_t count, const Column *column);

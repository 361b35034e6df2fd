/* Sorting and resampling draws, and their quantiles. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Values in ascending order. `cumulative[i]` is the weight of values 0 to i, or it is NULL if they weigh the same. */
typedef struct {
    const double *values, *cumulative;
    size_t count;
} Sorted;

/* The least and greatest of `count` values. False if any is not finite. */
bool find_range(const double *values, size_t count, double range[2]);

/* Sets sorted[i] = values[order[i]], ascending, in linear time and no other memory. The values must be finite, and
 * fewer than 2^32. */
void sort_values(const double *values, size_t count, double *sorted, uint32_t *order);

/* The same in place, for a caller that needs no order. */
Sorted sort_in_place(double *values, size_t count);

/* How many of the values are at most `limit`. */
size_t count_up_to(const double *sorted, size_t count, double limit);

/* Interpolates between neighbours as R and NumPy do. Whole weights act as repeats. */
double sorted_quantile(Sorted sorted, double probability);

/* Takes `length` values at even steps of the cumulative weight, in order. If whole weights add up to `length`, that
 * repeats each value by its weight. `weights` may be NULL. */
void resample_evenly(const double *values, const double *weights, size_t count, double *even, size_t length);

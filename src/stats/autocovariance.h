#pragma once

#include <stddef.h>

/* Subtracts the mean, and returns it. Equal values become exactly zero. */
double subtract_mean(double *values, size_t count);

/* Lags are computed this many at a time. */
#define LAG_BLOCK 16

/* Adds the sum of centred[t] * centred[t + lag] to sums[lag - first_lag], for one block of lags. */
void add_lag_block(const double *centred, size_t length, size_t first_lag, double *sums);

/* Those sums for every lag below `length`, added over `series` series that lie one after another. Free with g_free. */
double *all_lag_sums(const double *centred, size_t series, size_t length);

/* Fills `rho` for the lags from 0 to lags - 1. NaN if the chain does not vary. */
void autocorrelation(const double *chain, size_t count, size_t lags, double *rho);

/* Past this lag a Fourier transform is quicker than going on by blocks. */
#define LONGEST_DIRECT_LAG 1024

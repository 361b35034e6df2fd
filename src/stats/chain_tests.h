/* The classic tests, as R's coda defines them. An undefined figure is NaN. */
#pragma once

#include <stddef.h>

/* Gelman and Rubin's (1992) potential scale reduction factor, and its upper 97.5% limit. */
typedef struct {
    double estimate, upper;
} Psrf;

/* Raftery and Lewis (1992): the draws needed to place the 2.5% quantile within 0.005, with 95% probability. */
typedef struct {
    double burn_in, total;
    double minimum;    /* what independent draws would need; a shorter chain has no other figure */
    double dependence; /* total over minimum */
} RafteryLewis;

/* `values` holds the chains one after another. */
Psrf psrf(const double *values, size_t chains, size_t draws);

/* The spectral density at frequency zero over the variance, from the autoregression that AIC prefers. It estimates the
 * autocorrelation time from one chain alone. Zero for draws that lie on a straight line. */
double spectral_time(const double *values, size_t count);

/* Geweke's (1992) z: the mean of the first tenth less that of the last half, over its standard error. */
double geweke(const double *chain, size_t count);

RafteryLewis raftery_lewis(const double *chain, size_t count);

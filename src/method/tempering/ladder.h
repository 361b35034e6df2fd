/* The temperatures of a ladder, and what the walkers' tallies say of them. */
#pragma once

#include "method/tempering/kernel.h"
#include "sampler/method.h"

/* Evenly spaced in ln(beta) after beta = 0, from where the likelihoods at the walkers' points begin to matter. Free
 * the result with g_free. `*rungs` comes in as the length wanted, or 0 to have it chosen. */
double *ladder_guess(const MethodContext *context, const Walker *walkers, size_t *rungs);

/* The share of swaps that failed between each rung and the next, over all chains, to be freed with g_free. */
double *ladder_rejections(const MethodContext *context, const Walker *walkers, size_t rungs);

/* The global communication barrier: the sum of rejection rates in the limit of many rungs. It bounds the rate of round
 * trips. */
double ladder_barrier(const double *rejections, size_t rungs);

/* The length that gives the most round trips for a call. */
size_t ladder_best_length(double barrier);

/* A ladder of `wanted` rungs whose swaps should all fail equally often, to be freed with g_free. */
double *ladder_respace(const double *betas, const double *rejections, size_t rungs, size_t wanted);

size_t ladder_nearest(const double *betas, size_t rungs, double beta);

/* ln of the integral of the target's density, by stepping stones (Xie and others 2011) that meet half-way between the
 * rungs. Its error comes from the scatter among the chains, and is NaN if they are too few. The priors must be proper.
 */
double ladder_log_mass(const MethodContext *context, const Walker *walkers, size_t rungs, double *error);

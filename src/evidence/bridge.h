/* Bridge sampling (Meng and Wong 1996): the integral of a density, from its draws and those of a normalised proposal.
 */
#pragma once

#include <stddef.h>

/* A logarithm and its standard error. */
typedef struct {
    double value, error;
} LogEstimate;

/* Both arrays hold ln(density / proposal): at `chains` rows of `draws` draws from the density, and at `proposals`
 * independent draws from the proposal, where it may be -INFINITY. The error is not finite if they do not overlap. */
LogEstimate bridge_estimate(const double *at_draws, size_t chains, size_t draws, const double *at_proposals,
                            size_t proposals);

/* ln of the mean of exp(log_values), which are independent. */
LogEstimate log_mean_estimate(const double *log_values, size_t count);

/* From importance weights to draws of equal weight.
 *
 * The chains are laid end to end, resampled systematically in that order, and cut up again. A heavy draw thus becomes a
 * run of repeats, as in a chain that stayed put, and the usual ESS and MCSE count what the weights cost. Resampling
 * each chain apart would give the chains equal shares, whatever their weights. */
#pragma once

#include "reweight/scores.h"

typedef struct {
    double pareto_shape, shape_limit; /* the shape is -INFINITY for even weights, and NaN if it cannot be fitted */
    double ess;                       /* what the weights leave */
    size_t chains;                    /* to cut the new draws into */
    double log_mean, log_mean_error;  /* of the weights: the log ratio of the evidences */
} Weights;

/* Fills `ends`: draw i gives the new draws from ends[i - 1] up to ends[i]. It is unusable if `ess` is 0. */
Weights weights_resample(const Score *scores, size_t chains, size_t length, Random *random, size_t *ends);

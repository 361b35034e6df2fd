/* What the stopping rule and the final table need to know of one quantity. */
#pragma once

#include <math.h>
#include <stdbool.h>
#include <stddef.h>

#include "base/schema.h"

/* Plain data. An undefined figure is NaN. */
typedef struct {
    double mean, sd, median, mcse;       /* circular for a periodic parameter */
    double interval68[2], interval95[2]; /* equal-tailed; a periodic parameter's may pass its bounds */
    double rhat;                         /* split and rank-normalised, the worse of bulk and folded */
    double ess_bulk, ess_tail;           /* as R's posterior defines them */
    /* The ESS to judge a run by: the lower of those two. Unlike them it is undefined when a chain is stuck, which many
     * healthy chains can hide, and defined when ties leave a tail empty, as for a quantity that is 0 or 1. */
    double ess;
    bool constant, not_finite, stuck;
    bool no_direction; /* a periodic parameter whose circular mean is only noise */
    int odd_chain;     /* the stuck chain, or else the one that differs most from the others, counted from 0 */
} Estimate;

/* A figure that describes the mean, or NaN if there is no mean to describe. */
static inline double if_located(const Estimate *estimate, double figure)
{
    return estimate->no_direction ? NAN : figure;
}

/* Buffers, reused from one quantity to the next: 36 bytes for each draw. */
typedef struct Estimator Estimator;

Estimator *estimator_new(size_t chains, size_t draws);
void estimator_free(Estimator *estimator);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Estimator, estimator_free)

/* `values` holds the chains one after another, and is left as it was. */
Estimate estimator_run(Estimator *estimator, const double *values, const Column *column);

/* With more draws than this in all, estimate_long takes less memory. */
#define ESTIMATE_EXACT_LIMIT 1000000

typedef bool DrawReader(void *context, size_t chain, size_t first, size_t count, double *values, GError **error);

/* The same figures, to well within their Monte Carlo error, from two passes over the draws (three for a periodic
 * parameter) and about 15 MB at any length. */
bool estimate_long(size_t chains, size_t draws, DrawReader *read, void *context, const Column *column,
                   Estimate *estimate, GError **error);

/* What the stopping rule and the final table need to know of one quantity. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "base/schema.h"

/* Plain data. An undefined figure is NaN. */
typedef struct {
    double mean, sd, median, mcse;       /* circular for a periodic parameter */
    double interval68[2], interval95[2]; /* equal-tailed */
    double rhat;                         /* split and rank-normalised, the worse of bulk and folded */
    double ess_bulk, ess_tail;
    bool constant, not_finite;
    int odd_chain; /* the chain that differs most from the others, counted from 0 */
} Estimate;

/* Buffers, reused from one quantity to the next. */
typedef struct Estimator Estimator;

Estimator *estimator_new(size_t chains, size_t draws);
void estimator_free(Estimator *estimator);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Estimator, estimator_free)

/* `values` holds the chains one after another, and is left as it was. */
Estimate estimator_run(Estimator *estimator, const double *values, const Column *column);

/* Credible intervals and one-sided limits. */
#pragma once

#include "stats/density.h"
#include "stats/sort.h"

/* What to quote, given how the posterior meets its hard bounds. */
typedef enum {
    QUOTE_INTERVAL,
    QUOTE_UPPER_LIMIT, /* it presses on the lower bound */
    QUOTE_LOWER_LIMIT,
    QUOTE_NOTHING, /* it presses on both, or is an angle with no preference */
} Quote;

/* A periodic parameter's intervals may pass its bounds, so that the first end is always the lower. */
typedef struct {
    double equal_tailed[2];
    double highest_density[2];
    Quote quote;
    double limit; /* the one-sided limit, or NaN */
} Credible;

Credible credible_undefined(void);

/* `density` is that of the same values, or NULL if they have none. */
Credible credible_find(Sorted sorted, const Density *density, double level);

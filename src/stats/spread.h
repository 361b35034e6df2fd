#pragma once

#include <stddef.h>

typedef struct {
    double mean, sd;
} Spread;

/* At any scale. NaN if there are no values, or if any is not finite. */
Spread spread_of(const double *values, size_t count);

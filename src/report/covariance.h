#pragma once

#include "draws/samples.h"
#include "numeric/moments.h"

/* The matrices grow as the square of the parameters, so R-1 and the exported .covmat stop at this many. */
#define MAX_COVARIANCE_PARAMETERS 1000

/* The moments of the first columns of the posterior. Periodic parameters are unwrapped about their circular mean. */
typedef struct {
    Moments *pooled;
    Moments *within;     /* the sum of the chains' scatters and weights */
    double *chain_means; /* a row for each chain */
} Covariance;

Covariance *covariance_new(const Samples *samples, size_t columns, GError **error);
void covariance_free(Covariance *covariance);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Covariance, covariance_free)

/* Keeps only the columns that are finite and vary. Returns their old numbers, to be freed with g_free. */
size_t *covariance_drop_fixed(Covariance *covariance, size_t chains);

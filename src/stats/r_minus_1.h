#pragma once

#include "numeric/moments.h"

/* CosmoMC's R-1: the largest eigenvalue of the chain means' covariance over the mean covariance within chains.
 * `means` has a row for each chain, and `within` holds the sum of the chains' scatters and weights. NaN if undefined.
 */
double r_minus_1(const double *means, size_t chains, const Moments *within);

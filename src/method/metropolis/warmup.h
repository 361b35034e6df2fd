/* Burn-in for Metropolis: with a fixed proposal, or one learned from all chains. */
#pragma once

#include "sampler/method.h"

extern const MethodType method_metropolis;

/* The posterior's covariance as learned so far, in SPACE_BOXED unless the settings or a warm start gave widths. */
const double *metropolis_covariance(const Method *method);

/* Warm-up and review for the NUTS kernel. The target must have a gradient. */
#pragma once

#include "sampler/method.h"

extern const MethodType method_nuts;

/* Each divergence is an excursion that was cut short, and an excursion is worth about one effective draw. So a share of
 * about divergences / ESS of the posterior is missed. That is harmless while it is below the Monte Carlo error of a 5%
 * tail's probability, which is this over sqrt(ESS). */
static const double TAIL_ERROR = 0.2;
static const double CAUTION_FACTOR = 3.5; /* on the rate of rejection; it about halves the step size */
static const double HIGHEST_ACCEPTANCE = 0.99;

/* Whether `auto` should choose `fitted` although the target has a gradient. */
bool nuts_yields_to_fitted(const Target *target, const SamplerSettings *settings);

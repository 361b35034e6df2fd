/* Warm-up and review for the NUTS kernel. The target must have a gradient. */
#pragma once

#include "sampler/method.h"

extern const MethodType method_nuts;

/* Whether `auto` should choose `fitted` although the target has a gradient. */
bool nuts_yields_to_fitted(const Target *target, const SamplerSettings *settings);

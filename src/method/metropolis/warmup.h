/* Burn-in for Metropolis: with a fixed proposal, or one learned from all chains. */
#pragma once

#include "sampler/method.h"

extern const MethodType method_metropolis;

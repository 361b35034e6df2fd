/* Tunes a ladder and the kernel on each of its rungs, and holds the run to enough round trips. */
#pragma once

#include "sampler/method.h"

extern const MethodType method_tempering;

/* The kernel on the rungs, with `auto` settled. */
MethodChoice tempering_kernel(const Target *target, const SamplerSettings *settings);

/* Bad input if the model or the settings rule tempering out. */
bool tempering_can_serve(const Target *target, const SamplerSettings *settings, GError **error);

/* Reads `warm_start` or `covariance`, matching parameters by name. */
#pragma once

#include "sampler/method.h"

/* In each chain of a run that is to serve as a warm start. */
enum { HINT_FEWEST_DRAWS = 10 };

/* Succeeds with `*hint` NULL if the settings name no file. */
bool hint_load(const SamplerSettings *settings, const Target *target, Hint **hint, GError **error);

void hint_free(Hint *hint);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Hint, hint_free)

/* Reads `warm_start` or `covariance`, matching parameters by name. */
#pragma once

#include "sampler/method.h"
#include "store/reader.h"

/* In each chain of a run that is to serve as a warm start. */
enum { WARM_START_FEWEST_DRAWS = 10 };

/* Succeeds with `*warm` NULL if the settings name no file. */
bool warm_start_load(const SamplerSettings *settings, const Target *target, WarmStart **warm, GError **error);

/* What a run that another build began can tell of its own posterior, or else what the settings name. */
bool warm_start_inherit(Reader *reader, const SamplerSettings *settings, const Target *target, WarmStart **warm,
                        GError **error);

void warm_start_free(WarmStart *warm);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(WarmStart, warm_start_free)

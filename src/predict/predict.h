/* Writes replicated data and pointwise log likelihoods, in ArviZ's groups. */
#pragma once

#include "predict/fit.h"

/* The prior's groups come too if fit_prepare_prior was called. Adds sentences for the user to `notes`. */
bool predict(Fit *fit, const char *path, bool overwrite, GPtrArray *notes, GError **error);

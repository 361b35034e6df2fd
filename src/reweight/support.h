/* Weights can only move mass between places where the run has draws. This looks for places beside them that the old
 * model refused and the new one allows. */
#pragma once

#include "config/config.h"
#include "parallel/comm.h"
#include "reweight/source.h"

/* Collective. If the new model drops or changes anything, opens the old one from the config that the run recorded.
 * Two copies of a plugin may share static state, so `*target` is closed meanwhile, and is NULL if it did not reopen. */
bool support_check(Comm *comm, const Source *source, const Config *config, Target **target, GError **error);

/* Evaluates stored points again, to catch a likelihood that has changed behind the same config. Rank 0 only. */
#pragma once

#include "engine/scheduler.h"
#include "run/state.h"

/* A change is bad input. */
bool recheck_likelihood(Scheduler *scheduler, const RunState *state, Interrupt *interrupt, GError **error);

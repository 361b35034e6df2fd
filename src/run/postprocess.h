/* What is worked out once a run has converged: its evidence and, under tempering, its modes. */
#pragma once

#include "run/session.h"

/* Whether the run state lacks the postprocessing of its present draws. */
bool postprocess_is_due(const RunState *state);

/* Rank 0, with the file open. Leaves the run state as it was if it is interrupted. */
Interrupt postprocess_write(Session *session, const Supervisor *supervisor);

/* The likelihood calls that all of the run's postprocessing made. */
int64_t postprocess_calls(const RunState *state);

/* Completes a record that the method has described. */
void postprocess_describe(const RunState *state, json_t *record);

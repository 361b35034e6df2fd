/* What is worked out once a run has converged: its evidence and, under tempering, its modes. */
#pragma once

#include "run/final_draws.h"

/* Whether the leader lacks the epilogue of its present draws. */
bool epilogue_is_due(const Leader *leader);

/* Rank 0, with the file open. Leaves the leader as it was if `inquiry` is interrupted. */
void epilogue_write(Inquiry *inquiry);

/* The likelihood calls that all of the run's epilogues made. */
int64_t epilogue_calls(const Leader *leader);

/* Completes a record that the method has described. */
void epilogue_describe(const Leader *leader, json_t *record);

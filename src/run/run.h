/* Sampling, from a config to a finished file. */
#pragma once

#include "diagnose/estimate.h"
#include "input/config.h"
#include "run/post.h"

typedef struct {
    ExitStatus status; /* the same on every rank */

    /* Rank 0 only: */
    char *message;
    Schema *schema;
    Estimate *estimates; /* of the parameters and derived quantities; NULL if the run was stopped */
} RunResult;

/* Collective. On a failure every rank gets the error. `began` is the clock's reading when the program started. */
bool run_sample(Post *post, const Config *config, bool overwrite, double began, RunResult *result, GError **error);

void run_result_clear(RunResult *result);

/* A finished run under another model, by Pareto-smoothed importance sampling. */
#pragma once

#include "config/config.h"
#include "parallel/comm.h"
#include "stats/estimate.h"

typedef struct {
    const char *run, *output;
    size_t thin;
    bool overwrite;
} ReweightRequest;

typedef struct {
    ExitStatus status; /* the same on every rank */

    /* Rank 0 only: */
    char *message;
    Schema *schema;
    Estimate *estimates; /* of the parameters and derived quantities */
} Reweighted;

void reweighted_clear(Reweighted *result);

/* Collective. `config` is the whole of the new model. On a failure every rank gets the error. */
bool reweight(Comm *comm, const Config *config, const ReweightRequest *request, Reweighted *result, GError **error);

/* What the steps of a reweighting share. */
#pragma once

#include "reweight/reweight.h"
#include "reweight/weights.h"

typedef struct {
    Comm *comm;
    const Config *config;
    const ReweightRequest *request;
    double began;
    Source *source;
    Target *target;
    Reuse reuse;
    Weights weights;

    /* Rank 0 only: */
    uint64_t seed;
    Scores scores;
    size_t *ends; /* as weights_resample fills them */
} Job;

/* output.c. Collective: writes the file. */
bool job_write(const Job *job, Reweighted *result, GError **error);

/* account.c. Rank 0: the new file's JSON. */
json_t *job_provenance(const Job *job);
json_t *job_record(const Job *job);

/* Sets the result's status and message from its estimates, and notes both in the record. */
void job_conclude(const Job *job, Reweighted *result, json_t *record);

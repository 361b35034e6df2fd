/* What the steps of a reweighting share. */
#pragma once

#include "engine/scheduler.h"
#include "reweight/reweight.h"
#include "reweight/source.h"

typedef struct {
    size_t length;      /* of an Evaluation's `known`; 0 without plugins */
    ptrdiff_t *columns; /* the run's column for each entry of that, or -1. The first are the plugins' own */
} Reuse;

/* Collective. A plugin is reused if its section, file and inputs are the same, and it gives the stored values at a few
 * draws, which catches a change in the other files that it reads. */
bool reuse_plan(const Team *team, const Source *source, Target *target, Reuse *reuse, GError **error);

/* Collective. If the new model drops or changes anything, opens the old one from the config that the run recorded.
 * Two copies of a plugin may share static state, so `*target` is closed meanwhile, and is NULL if it did not reopen. */
bool support_check(Comm *comm, const Source *source, const Config *config, Target **target, GError **error);

typedef struct {
    double log_weight, log_density;
} Score;

typedef struct {
    const Source *source;
    Target *target;
    const Reuse *reuse;

    Score *scores;
    double *kept; /* for each draw, its Point less theta, which can be read again */
    Tally tally;
} Scores;

/* Collective. Fills the rest of `scores` on rank 0. */
bool scores_find(Comm *comm, Scores *scores, GError **error);

/* Puts a draw's Point together from its row in the run. */
void scores_point(const Scores *scores, size_t draw, const double *row, Point *point);

typedef struct {
    double pareto_shape, shape_limit; /* the shape is -INFINITY for even weights, and NaN if it cannot be fitted */
    double ess;                       /* what the weights leave */
    size_t chains;                    /* to cut the new draws into */
    double log_mean, log_mean_error;  /* of the weights: the log ratio of the evidences */
} Weights;

/* Fills `ends`: draw i gives the new draws from ends[i - 1] up to ends[i]. It is unusable if `ess` is 0. */
Weights weights_resample(const Score *scores, size_t chains, size_t length, Random *random, size_t *ends);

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

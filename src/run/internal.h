/* The parts of the driver. */
#pragma once

#include "run/session.h"

/* Beside a call this slow, the sampler's own work does not count. */
static const double SLOW_CALL_SECONDS = 5e-3;

/* checkpoint.c: A checkpoint has two tiers. The durable one is the draws, their counts and the record, which every
 * later release reads. The volatile one is the packed RunState, which only a build with the same stamp reads. Any other
 * build inherits the run: it keeps the draws, tunes a kernel from them, and appends. Rank 0 only. */
void volatile_pack(void *state, Pack *writer);

/* Rebuilds the state of the run in `reader`, whose config has been checked. Failure is bad input. */
RunState *checkpoint_restore(Reader *reader, MethodContext context, const Schema *schema, bool *inherited,
                             GError **error);

/* recheck.c: Evaluates stored points again, to catch a likelihood that has changed behind the same config. That is bad
 * input. */
bool recheck_likelihood(Scheduler *scheduler, const RunState *state, Interrupt *interrupt, GError **error);

/* Evaluates a few points a second time, since a noisy likelihood is bad input. Once after a round of points, and once
 * before a round of the chains: far from its peak a likelihood may be a constant, or so large that it hides noise. */
bool recheck_repeatable(Scheduler *scheduler, RunState *state, const Supervisor *supervisor, Interrupt *interrupt,
                        GError **error);

/* progress.c: How the run is going, for its record and for the progress line, which is a bar on a terminal and ever
 * sparser lines in a log. Nothing here affects the draws. Rank 0 only. */
typedef struct {
    const Session *session;
    bool on_terminal;
    double began, next_line;
    char activity[16];

    /* For the pace of this invocation: */
    double calls_at_first;
    double sampling_began, steps_then;

    Assessment live; /* from within a long round */
    double next_assessment;

    /* Until sampling begins: */
    double best_log_density, *best_theta;
    json_t *course; /* [calls, best log density] */
} Progress;

Progress progress_start(const Session *session);
void progress_clear(Progress *progress);

/* Prints if it is time to. Cheap otherwise. */
void progress_update(Progress *progress);

/* Before the round is added up. */
void progress_end_round(Progress *progress);

/* Adds to the record, by at most progress_record_size bytes. */
void progress_describe(Progress *progress, json_t *record);
size_t progress_record_size(const Progress *progress);

/* postprocess.c: What is worked out once a run has converged: its evidence and, under tempering, its modes. */
/* Whether the run state lacks the postprocessing of its present draws. */
bool postprocess_is_due(const RunState *state);

/* Rank 0, with the file open. Leaves the run state as it was if it is interrupted. */
Interrupt postprocess_write(Session *session, const Supervisor *supervisor);

/* The likelihood calls that all of the run's postprocessing made. */
int64_t postprocess_calls(const RunState *state);

/* Completes a record that the method has described. */
void postprocess_describe(const RunState *state, json_t *record);

/* What rank 0 knows of a run, and its decisions between rounds. A checkpoint holds all of it. No MPI and no I/O. */
#pragma once

#include "engine/stepper.h"
#include "run/stopping.h"
#include "store/writer.h"

typedef struct {
    bool in_round;
    int64_t warmup_steps;   /* for each chain */
    int64_t repeated;       /* of those, the ones since the first freeze */
    int64_t kept_draws;     /* those of the longest chain that another build made; they never become warm-up */
    int64_t first_own_step; /* of chain 0's sampling, the first by the present kernel */
    bool has_frozen;
    bool stores_trajectories;                  /* their statistics */
    bool repeats_at_starts, repeats_at_chains; /* the likelihood has been seen to, there */
    double expected_draws;                     /* for each chain, as the method guessed at the freeze */
    Assessment assessment;
    Review review;
    Tally total, frozen; /* over all chains */
} Course;

typedef struct {
    MethodContext context;
    const Schema *schema; /* of the file */
    Method *method;
    Chain *chains;
    Assignment assignment;
    Course course;
    char *doubt;         /* the sentence that came with the last review */
    Estimate *estimates; /* from the last confirmation */
    json_t *history, *rejected_points, *rewarm_notes;
    json_t *walls;          /* a few points beside the draws at which a plugin gave -infinity */
    json_t *refused_starts; /* and the first few such points of the search, which may be far from any draw */
    json_t *postprocessed;  /* see postprocess.c */
    json_t *inherited;      /* the tallies of the kept draws; see record_inherit */
    int64_t inheritances;   /* how often the run has passed to another build */
    double seconds_before, began;
} RunState;

RunState *run_state_new(const MethodContext *context, const Schema *schema, GError **error);
void run_state_free(RunState *state);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(RunState, run_state_free)

void run_state_pack(RunState *state, Pack *pack);

static inline bool run_state_is_sampling(const RunState *state)
{
    return state->assignment.round.kind == ROUND_SAMPLING;
}

/* A new list of `refused_starts`, with those of the round under way. */
json_t *run_state_refused_starts(const RunState *state);

/* Adds up a finished round. `mixing` is needed for one of sampling. Fails if a chain has run away, or too many calls
 * gave NaN. */
bool run_state_end_round(RunState *state, const Mixing *mixing, GError **error);

/* The same check, strictly, for a run that is about to end. */
bool run_state_check_nan_share(const RunState *state, GError **error);

/* After a round of sampling and any confirmation: asks the method what it makes of the draws. */
void run_state_review(RunState *state);

/* The part of the review that needs confirmed draws: gives up if rounding has spoiled them. */
void run_state_review_rounding(RunState *state);

typedef enum { NEXT_WARM_UP, NEXT_SAMPLE, NEXT_REWARM, NEXT_CONVERGED, NEXT_GIVE_UP } Next;
Next run_state_decide(const RunState *state);

/* After a restart, cuts the round under way down to what [stop] now allows. */
void run_state_resume(RunState *state);

/* Each of these begins a round. */
bool run_state_plan(RunState *state, GError **error);
void run_state_extend(RunState *state);

/* Counts the draws as warm-up from here on, and returns what the file must do to match. */
Demotion run_state_demote(RunState *state);

/* The draws for each chain that the run is expected to end with. */
double run_state_forecast(const RunState *state);

/* The room that the present round needs in the file, leaving aside the record. */
Capacity run_state_capacity(RunState *state, const Kernel *kernel);

/* Why the run has not converged, and what to try. */
char *run_state_explain(const RunState *state);

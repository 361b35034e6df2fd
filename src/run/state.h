/* What rank 0 knows of a run, and its decisions between rounds. A checkpoint holds all of it. No MPI and no I/O. */
#pragma once

#include "engine/stepper.h"
#include "run/stopping.h"
#include "store/writer.h"

typedef struct {
    bool in_round;
    int64_t warmup_steps; /* for each chain */
    int64_t repeated;     /* of those, the ones since the first freeze */
    bool has_frozen;
    double expected_draws; /* for each chain, as the method guessed at the freeze */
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
    json_t *epilogue; /* see run/postprocess.h */
    double seconds_before, began;
} Leader;

Leader *leader_new(const MethodContext *context, const Schema *schema, GError **error);
void leader_free(Leader *leader);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Leader, leader_free)

void leader_pack(Leader *leader, Pack *pack);

static inline bool leader_is_sampling(const Leader *leader)
{
    return leader->assignment.round.kind == ROUND_SAMPLING;
}

/* Adds up a finished round. Fails if a chain has run away, or too many calls gave NaN. */
bool leader_end_round(Leader *leader, GError **error);

/* The same check, strictly, for a run that is about to end. */
bool leader_check_nan_share(const Leader *leader, GError **error);

/* After a round of sampling and any confirmation: asks the method what it makes of the draws. */
void leader_review(Leader *leader);

typedef enum { NEXT_WARM_UP, NEXT_SAMPLE, NEXT_REWARM, NEXT_CONVERGED, NEXT_GIVE_UP } Next;
Next leader_decide(const Leader *leader);

/* After a restart, cuts the round under way down to what [stop] now allows. */
void leader_resume(Leader *leader);

/* Each of these begins a round. */
bool leader_plan(Leader *leader, GError **error);
void leader_extend(Leader *leader);

/* Counts the draws as warm-up from here on, and returns what the file must do to match. */
Demotion leader_demote(Leader *leader);

/* The draws for each chain that the run is expected to end with. */
double leader_forecast(const Leader *leader);

/* The room that the present round needs in the file, leaving aside the record. */
Capacity leader_capacity(Leader *leader, const Kernel *kernel);

/* Why the run has not converged, and what to try. */
char *leader_explain(const Leader *leader);

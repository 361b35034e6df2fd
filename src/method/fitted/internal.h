/* What the files of the fitted method share. */
#pragma once

#include "method/fitted/tail_probe.h"
#include "search/multistart.h"

typedef enum {
    FITTED_CLIMBING,
    FITTED_WALKING,
    FITTED_FITTING,
    FITTED_PROBING,
    FITTED_BURNING,
    FITTED_SAMPLING
} FittedStage;

/* What the importance weights have shown since the kernel was frozen. */
typedef struct {
    double proposals, log_evidence, error;
    double pareto_shape, largest_share;
} Findings;

typedef struct {
    FittedStage stage;
    bool has_walked; /* it fell back on Metropolis's burn-in */
    int rounds, rewarms, burn_ins;

    MoveRecord moves[MOVE_COUNT];                   /* in the last round of the fit */
    bool improving;                                 /* the last refit did much better than the one before */
    int stalls;                                     /* refits in a row that left the surrogates no better */
    double round_calls, fit_calls, discarded_calls; /* the last are among the fit's */
    double autocorrelation_time; /* transitions for each effective draw, as expected of the present proposal */
    double log_laplace_mass;
    MultistartProgress multistart;
    Findings findings;
} FittedProgress;

/* Precedes each mode's theta in FittedMethod.modes. */
typedef struct {
    double log_density;
    double is_summit; /* rather than a place where a climb or a walk stopped */
} ModeRecord;

typedef struct {
    Method method;
    FittedProgress progress;
    MoveSettings moves;
    GArray *modes;          /* doubles */
    Multistart *multistart; /* while climbing */
    Learner *learner;
    TailProbe tail_probe;

    Method *walk; /* while walking */
    MethodContext walk_context;
    Settings walk_settings;
} FittedMethod;

static inline size_t fitted_mode_length(const FittedMethod *fitted)
{
    return sizeof(ModeRecord) / sizeof(double) + fitted->method.context->target->dim;
}

static inline ModeRecord *fitted_mode(const FittedMethod *fitted, size_t index)
{
    return (ModeRecord *)&g_array_index(fitted->modes, double, (index * fitted_mode_length(fitted)));
}

/* The first mixture, with a component for each mode, and the walkers spread over those. Returns false if the climb gave
 * nothing to trust. */
bool fitted_seed_from_multistart(FittedMethod *fitted, Walker *walkers);

/* The first mixture, from where Metropolis's burn-in left the walkers. */
void fitted_seed_from_walk(FittedMethod *fitted, const Walker *walkers);

/* Joins modes that run into one another, as summits along one ridge do. */
void fitted_merge_modes(FittedMethod *fitted, const RoundStats *stats);

void fitted_gather_findings(FittedMethod *fitted, const RoundStats *stats, const Walker *walkers);
MethodResult fitted_result(const Method *method);
void fitted_describe(const Method *method, json_t *record);

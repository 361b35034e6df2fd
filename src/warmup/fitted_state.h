/* What the files of the fitted method share. */
#pragma once

#include "warmup/climb.h"
#include "warmup/learner.h"

typedef enum { FITTED_CLIMBING, FITTED_WALKING, FITTED_FITTING, FITTED_BURNING, FITTED_SAMPLING } FittedStage;

/* What the importance weights have shown since the kernel was frozen. */
typedef struct {
    double proposals, log_evidence, error;
    double pareto_shape, largest_share;
    double visits; /* noted states, which are counted by mode */
} Findings;

typedef struct {
    FittedStage stage;
    bool has_walked; /* it fell back on Metropolis's burn-in */
    int rounds, rewarms;
    double round_calls, fit_calls;
    double slowness; /* transitions for each effective draw, as expected of the present proposal */
    double log_laplace_mass;
    ClimbProgress climb;
    Findings findings;
} FittedProgress;

/* Precedes each mode's theta in FittedMethod.modes. */
typedef struct {
    double log_density;
    double is_summit; /* rather than a place where a climb or a walk stopped */
    double visits;
} ModeRecord;

typedef struct {
    Method method;
    FittedProgress progress;
    MoveSettings moves;
    GArray *modes; /* doubles */
    Climb *climb;  /* while climbing */
    Learner *learner;

    Method *walk; /* while walking */
    MethodContext walk_context;
    Settings walk_settings;
} FittedMethod;

static inline ModeRecord *fitted_mode(const FittedMethod *fitted, size_t index)
{
    const size_t length = sizeof(ModeRecord) / sizeof(double) + fitted->method.context->target->dim;
    return (ModeRecord *)&g_array_index(fitted->modes, double, index *length);
}

/* The first mixture, with a component for each mode, and the walkers spread over those. Returns false if the climb gave
 * nothing to trust. */
bool fitted_seed_from_climb(FittedMethod *fitted, Walker *walkers);

/* The first mixture, from where Metropolis's burn-in left the walkers. */
void fitted_seed_from_walk(FittedMethod *fitted, const Walker *walkers);

void fitted_gather_findings(FittedMethod *fitted, const Harvest *harvest, const Walker *walkers);
void fitted_describe(const Method *method, json_t *record);

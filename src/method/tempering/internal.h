/* What the files of the tempering method share. */
#pragma once

#include "method/nuts/warmup.h"
#include "method/tempering/rung_fit.h"

typedef enum {
    TEMPERING_NEW,
    TEMPERING_APPROACH, /* short rounds, while the rungs' mean log likelihoods still drift */
    TEMPERING_LEARN,    /* each round twice as long as the last */
    TEMPERING_SAMPLE,
} TemperingPhase;

/* Plain data, saved as it is. */
typedef struct {
    TemperingPhase phase;
    int rounds, rewarms;
    int64_t window, spent; /* sweeps of each chain: in a round, and in all of the warm-up */
    int64_t scouts;        /* draws from the prior that have looked for narrow modes */
    int scouting_rounds;
    double level; /* the coldest rung's mean of ln(likelihood / reference) in the last round */
    double target_acceptance;
    /* From the last round of warm-up, and then from all of the sampling: */
    double barrier, round_trips, fewest_trips;
    double log_mass, log_mass_error;
} TemperingProgress;

typedef struct {
    Method method;
    const RungTuner *tuner;
    Space *space;
    TemperingProgress progress;
    size_t rungs;
    double *betas;
    RungFit *fits;
    double *warm_widths;      /* each parameter's width in its own units, or 0 */
    double *centres, *widths; /* of the reference, in the tuner's space; NULL if every prior is proper */
    double *spreads;          /* likewise, of the starts that the config gives */
} TemperingMethod;

/* start.c: the first ladder, fits and reference. */
void tempering_start(TemperingMethod *self, Walker *walkers);

/* Sizes the reference to cover both the starts and the coldest rung's states. Returns whether it changed. */
bool tempering_fit_reference(TemperingMethod *self, const RungSamples *cold);

/* review.c */
double tempering_trips_wanted(const MethodContext *context);
void tempering_count_trips(TemperingMethod *self, const Walker *walkers);
Review tempering_review(Method *method, Walker *walkers, const Sampled *sampled, char **reason);
MethodResult tempering_result(const Method *method);
void tempering_describe(const Method *method, json_t *record);

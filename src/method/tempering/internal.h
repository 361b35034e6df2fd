/* What the files of the tempering method share. */
#pragma once

#include "method/nuts/warmup.h"
#include "method/tempering/kernel.h"
#include "model/space.h"
#include "numeric/metric.h"
#include "numeric/mixture.h"
#include "sampler/method.h"

/* The tuning of the kernel on one rung of a ladder. What is learned holds within a mode, however many there are. */
typedef struct {
    Mixture *mixture; /* for `fitted` and `metropolis` */
    Metric *metric;   /* for `nuts` */
    double step;
    double acceptance; /* of the moves that `step` sizes, in the last round */
    double jumps;      /* likewise, of independent proposals */
    bool met_wall;
} RungFit;

/* How the rungs are to move in a round. */
typedef struct {
    const MethodContext *context;
    const Space *space;
    bool sampling;
    double target_acceptance; /* for `nuts` */
} RungTerms;

/* The adaptation samples of one rung. Each sweep's moves follow one another. */
typedef struct {
    const RungSample **samples;
    size_t count;
    double spacing; /* the rung's moves for each sample */
} RungSamples;

typedef struct {
    const KernelType *kernel;
    SpaceKind space;
    /* `widths` is a first guess along each axis of the space. */
    void (*start)(RungFit *fit, const RungTerms *terms, const double *centre, const double *widths);
    /* Sets the moves in a sweep, and how much of the kernel's samples `learn` needs. */
    void (*plan)(const RungTerms *terms, TemperingTuning *tuning);
    void (*pack_tuning)(const RungFit *fit, const RungTerms *terms, Pack *writer);
    void (*learn)(RungFit *fit, const RungTerms *terms, const RungSamples *samples);
} RungTuner;

const RungTuner *rung_tuner(MethodChoice kernel);

RungFit rung_fit_copy(const RungFit *fit);
void rung_fit_clear(RungFit *fit);
void rung_fit_pack(RungFit *fit, size_t dim, Pack *pack);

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

/* ladder.c: the temperatures, and what the walkers' tallies say of them. */

/* Evenly spaced in ln(beta) after beta = 0, from where the likelihoods at the walkers' points begin to matter. Free
 * the result with g_free. `*rungs` comes in as the length wanted, or 0 to have it chosen. */
double *ladder_guess(const MethodContext *context, const Walker *walkers, size_t *rungs);

/* The share of swaps that failed between each rung and the next, over all chains, to be freed with g_free. */
double *ladder_rejections(const MethodContext *context, const Walker *walkers, size_t rungs);

/* The global communication barrier: the sum of rejection rates in the limit of many rungs. It bounds the rate of round
 * trips. */
double ladder_barrier(const double *rejections, size_t rungs);

/* The length that gives the most round trips for a call. */
size_t ladder_best_length(double barrier);

/* A ladder of `wanted` rungs whose swaps should all fail equally often, to be freed with g_free. */
double *ladder_respace(const double *betas, const double *rejections, size_t rungs, size_t wanted);

size_t ladder_nearest(const double *betas, size_t rungs, double beta);

/* ln of the integral of the target's density, by stepping stones (Xie and others 2011) that meet half-way between the
 * rungs. Its error comes from the scatter among the chains, and is NaN if they are too few. The priors must be proper.
 */
double ladder_log_mass(const MethodContext *context, const Walker *walkers, size_t rungs, double *error);

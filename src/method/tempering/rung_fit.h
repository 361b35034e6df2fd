/* The tuning of the kernel on one rung of a ladder. What is learned holds within a mode, however many there are. */
#pragma once

#include "method/tempering/kernel.h"
#include "model/space.h"
#include "numeric/metric.h"
#include "numeric/mixture.h"
#include "sampler/method.h"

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

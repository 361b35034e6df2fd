/* What the files of the fitted method share. */
#pragma once

#include "method/fitted/learner.h"
#include "search/bfgs.h"

/* Tests the surrogates where the posterior ends. A thin tail that bends away holds too little mass for the fit's rounds
 * to follow it, and chains that share the proposal would then all miss it together. Each parameter has two ends. One
 * stays open while its probes get further, or surprise the surrogates. */
typedef struct {
    int rounds;         /* since all ends were open */
    bool revised;       /* the surrogates, in any of them */
    bool reopened;      /* all ends, once some probe found hidden mass */
    size_t hidden;      /* probes of the last round that did */
    GArray *open;       /* size_t: twice the parameter's index, plus 1 for its upper end */
    GArray *asked;      /* size_t: the end of each point in the round */
    GArray *open_until; /* for each end, the round up to which it is probed whatever is found */
    DoubtedAxes doubted;
} TailProbe;

TailProbe tail_probe_new(void);
void tail_probe_clear(TailProbe *tail_probe);
void tail_probe_pack(TailProbe *tail_probe, Pack *pack);

void tail_probe_open(TailProbe *tail_probe, const Learner *learner);

/* Plans a round of probes on the surrogate posterior's ridge, far out towards each open end. Returns how many, or 0 if
 * there is nothing more to learn. */
size_t tail_probe_plan(TailProbe *tail_probe, Learner *learner, const MethodContext *context, Round *round);

/* Closes the ends that brought no news, and revises the surrogates after a surprise. */
void tail_probe_learn(TailProbe *tail_probe, Learner *learner, const MethodContext *context);

/* Whether the probes ran out of rounds while they were still finding mass that the surrogates hide. */
bool tail_probe_is_unfinished(const TailProbe *tail_probe);

/* Plans about `calls` probes of the corners of a rugged posterior that has no surrogate. Returns how many. */
size_t corner_probe_plan(Learner *learner, const MethodContext *context, double calls, Round *round);
void corner_probe_learn(Learner *learner, const MethodContext *context);

typedef struct {
    enum { RIDGE_CLIMBING, RIDGE_RESTARTING, RIDGE_RESTARTED } stage;
    Tilt tilt;
    double centre, width; /* of the posterior, in the direction of the tilt */
    double last_high;     /* widths from that centre, where the climb last stood high */
    double fall;          /* of that axis's log marginal density, from its top to where the climb stands */
    bool has_found;       /* with the step that it has just made */
    size_t asked, around; /* points in the round: its own, and then those around that step */
    Bfgs *bfgs;
} RidgeClimb;

/* Follows ridges beyond the known points with the likelihood's own gradients. */
typedef struct {
    Objective objective;
    double log_weight_limit; /* of importance; the proposal neglects a point above it */
    bool has_news;           /* since it was last opened */
    GArray *climbs;          /* RidgeClimbs that are moving */
    GArray *finds;           /* Points on their way that the proposal neglected */
} RidgeProbe;

RidgeProbe ridge_probe_new(const Target *target);
void ridge_probe_clear(RidgeProbe *probe);
void ridge_probe_pack(RidgeProbe *probe, Pack *pack);
void ridge_probe_open(RidgeProbe *probe, const Learner *learner);

/* Returns how many points it planned, or 0 once the climbs have ended. */
size_t ridge_probe_plan(RidgeProbe *probe, Learner *learner, Round *round);
void ridge_probe_learn(RidgeProbe *probe, Learner *learner);

/* Moves up to half of the chains to finds that the proposal still neglects. */
void ridge_probe_place_chains(const RidgeProbe *probe, const Learner *learner, Walker *walkers);

typedef enum {
    FITTED_NEW,
    FITTED_FITTING,
    FITTED_PROBING_CORNERS,
    FITTED_CHECKING,
    FITTED_PROBING,
    FITTED_PROBING_RIDGES,
    FITTED_BURNING,
    FITTED_SAMPLING
} FittedStage;

/* What the importance weights have shown since the kernel was frozen. */
typedef struct {
    double proposals, log_evidence, error;
    double pareto_shape, largest_share;
    double excess; /* the share of the mass above the weights' cap, as the chains show it */
} Findings;

typedef struct {
    FittedStage stage;
    bool lost; /* in some round the chains were stuck, or still climbing */
    int rounds, rewarms, burn_ins, resumptions, ridge_resumptions;

    MoveRecord moves[MOVE_COUNT];                   /* in the last round of the fit */
    bool improving;                                 /* the last refit did much better than the one before */
    int stalls;                                     /* refits in a row that left the surrogates no better */
    double round_calls, fit_calls, discarded_calls; /* the last are among the fit's */
    double autocorrelation_time; /* transitions for each effective draw, as expected of the present proposal */
    Findings findings;
} FittedProgress;

typedef struct {
    Method method;
    FittedProgress progress;
    MoveSettings moves;
    Learner *learner;
    TailProbe tail_probe;
    RidgeProbe ridge_probe;
} FittedMethod;

/* With a copula, redraws of single parameters take part of what independent proposals leave. */
void fitted_share_redraws(FittedMethod *fitted);
void fitted_share_moves(FittedMethod *fitted, double least_independent);
void fitted_tune_moves(FittedMethod *fitted, const RoundStats *stats);

bool fitted_check_widths(const FittedMethod *fitted, const Walker *walkers, GError **error);
/* A fit can widen without end, and chains that share it agree at any width. So each parameter with a flat prior is
 * moved far beyond the fit, both ways. */
GArray *fitted_far_points(const FittedMethod *fitted, const Point *from);
bool fitted_check_far_points(const FittedMethod *fitted, const Walker *walkers, GError **error);

void fitted_gather_findings(FittedMethod *fitted, const RoundStats *stats, const Walker *walkers);
MethodResult fitted_result(const Method *method);

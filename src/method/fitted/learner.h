/* Improves a proposal from round to round: the surrogates from the likelihood's values, and the mixture from the
 * weighted proposals, the chains' states and free draws from the surrogates. */
#pragma once

#include "method/fitted/kernel.h"
#include "numeric/weighted_points.h"
#include "sampler/method.h"

/* What the samples of one round of the fitted kernel show. */
typedef struct {
    double tried, acceptance;
    double jump; /* the mean squared jump along the worst axis, in variances: 2 for independent draws */
} MoveRecord;

typedef struct {
    WeightedPoints *proposals; /* the independent ones, weighted by importance */
    WeightedPoints *states;    /* where the chains stood */
    WeightedPoints *values;    /* every point that reached the likelihood, with its log density in place of a weight */
    GArray *far_points;        /* Points, each an independent proposal that a chain could start from */
    MoveRecord moves[MOVE_COUNT];
    double autocorrelation_time; /* transitions for each effective draw */
    double pareto_shape;         /* of the importance weights */
    /* The same for what the surrogates did not foresee of those, and the largest such as a share of all the weight. */
    double shape_of_misses, largest_miss;
    double log_mean_weight;
    double typical; /* the chains' mean log density */
    double spread;  /* its variance, over that of a normal posterior */
    double floor;   /* a log density below which the chains spend no time */
    double rise;    /* of the chains' mean log density, from the round's first half to its second */
} RoundStats;

/* The autocorrelation time is that which `proposal` would have; the round may have used a heated one. */
RoundStats *round_stats_new(const MethodContext *context, const Proposal *proposal, bool heated, const Walker *walkers);
void round_stats_free(RoundStats *stats);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(RoundStats, round_stats_free)

typedef struct {
    Proposal *proposal;
    Random random;
    WeightedPoints *proposals; /* of all rounds, the older ones weighing less */
    WeightedPoints *searched;  /* by a global search; they keep a share, so that no region is ever forgotten */
    WeightedPoints *values;    /* the newest points that reached the likelihood, with their log densities */
    Surrogate *surrogates[PROPOSAL_SURROGATES]; /* kept for further fitting even while not fit for use */
    double error;                               /* of the surrogates in use, on points that they were not fitted to */

    size_t tail_probe_values;    /* at the end of that store */
    double typical, floor, work; /* of the last refit */
    double log_mass;             /* of the posterior, roughly, from that round too */
    double autocorrelation_time; /* of the chains, when they last had no surrogate */
    double cold_log_mass;        /* what the proposal's would be once cooled */
    double clipped;              /* the share of the surrogate posterior that lies above the envelope */
    int failures;                /* refits in a row that gave no surrogate worth using */
    bool awaits_points;          /* a weighty mode has too few for a surrogate */
    const MethodContext *context;
} Learner;

Learner *learner_new(const MethodContext *context);
void learner_free(Learner *learner);
void learner_pack(Learner *learner, Pack *pack);

/* The first proposal. After a global search it has a copula too. */
void learner_seed(Learner *learner, const Point *anchor);

/* Keeps a round's points for the next refit. */
void learner_remember(Learner *learner, const RoundStats *stats);

/* `calls_at_stake` is how many calls a perfect proposal would save, and limits the arithmetic spent. */
void learner_refit(Learner *learner, const RoundStats *stats, double calls_at_stake);

/* After a global search, where surrogates often promise more than they give: the next refit drops them for good. */
void learner_distrust_surrogates(Learner *learner);

/* Refits the surrogates alone, for when values have joined the store between rounds. */
void learner_revise_surrogates(Learner *learner, double work);

/* Sets the heat and the envelope, and refits the mixture to free draws of any surrogates as well as to `real`. */
void learner_follow_surrogates(Learner *learner, const WeightedPoints *real);

/* While the fit goes on the proposal is heated, so that the surrogates get points from the tails too, where an error
 * would trap a chain. This is the same proposal, cooled for sampling. It shares the original's memory. */
Proposal learner_cold_proposal(const Learner *learner);

/* As the search found. */
bool learner_has_many_modes(const Learner *learner);

/* Whether the main surrogate is more than a quadratic. */
bool learner_is_curved(const Learner *learner);

/* The autocorrelation time that the surrogates' errors imply; infinite if there are none. */
double learner_expected_autocorrelation_time(const Learner *learner);

/* How many more points would let the surrogate take its next shape: a fitted quadratic, and then one that bends. */
double learner_points_wanted(const Learner *learner);

/* One that would move a normal posterior of this width well into its tail. */
static inline Tilt tilt_towards(size_t end, double width)
{
    const double widths = 4;
    return (Tilt){end / 2, (end % 2 ? widths : -widths) / width};
}

/* Whether the chains would spend time at this log density. */
static inline bool learner_is_high(const Learner *learner, double value)
{
    return value > learner->floor + 2;
}

/* The rows of the high values that lie furthest towards an end. Returns how many. */
size_t learner_outermost(const Learner *learner, size_t end, size_t most, size_t *rows);

/* For the learner's own files. */
bool learner_wants_surrogate(const Learner *learner);
/* From a mixture that is the summits' Laplace approximations. */
void learner_seed_surrogates(Learner *learner);
/* Weighs the copula against the mixture, by points that neither was fitted to. */
void learner_weigh_copula(Learner *learner, const WeightedPoints *unseen);
void learner_fit_copula(Learner *learner, const WeightedPoints *draws);

/* Gives each mode at least the weight that is safe for the mass that the search found there. */
void learner_protect_modes(Learner *learner);
void learner_fit_mixture(Learner *learner, const WeightedPoints *draws);

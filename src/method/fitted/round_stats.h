/* What the notes of one round of the fitted kernel show. */
#pragma once

#include "method/fitted/kernel.h"
#include "numeric/weighted_points.h"
#include "sampler/method.h"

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
    double largest_share;        /* of any one of them */
    double log_mean_weight;
    double floor; /* a log density below which the chains spend no time */
    double rise;  /* of the chains' mean log density, from the round's first half to its second */
} RoundStats;

/* The autocorrelation time is that which `proposal` would have; the round may have used a heated one. */
RoundStats *round_stats_new(const MethodContext *context, const Proposal *proposal, bool heated, const Walker *walkers);
void round_stats_free(RoundStats *stats);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(RoundStats, round_stats_free)

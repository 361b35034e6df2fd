/* What the notes of one round of the fitted kernel show. */
#pragma once

#include "method/fitted/kernel.h"
#include "sampler/method.h"
#include "numeric/weighted_points.h"

typedef struct {
    double tried, acceptance;
    double jump; /* the mean squared jump along the worst axis, in variances: 2 for independent draws */
} MoveRecord;

typedef struct {
    Swarm *proposals;   /* the independent ones, weighted by importance */
    Swarm *states;      /* where the chains stood */
    Swarm *values;      /* every point that reached the likelihood, with its log density in place of a weight */
    GArray *far_points; /* Points, each an independent proposal that a chain could start from */
    MoveRecord moves[MOVE_COUNT];
    double slowness;      /* transitions for each effective draw */
    double pareto_shape;  /* of the importance weights */
    double largest_share; /* of any one of them */
    double log_mean_weight;
    double floor; /* a log density below which the chains spend no time */
    double rise;  /* of the chains' mean log density, from the round's first half to its second */
} Harvest;

/* The slowness is that which `proposal` would have; the round may have used a heated one. */
Harvest *harvest_new(const MethodContext *context, const Proposal *proposal, bool heated, const Walker *walkers);
void harvest_free(Harvest *harvest);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Harvest, harvest_free)

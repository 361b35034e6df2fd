/* A normalised density that resembles the posterior, for bridge sampling. */
#pragma once

#include "model/target.h"
#include "numeric/metric.h"

typedef struct BridgeProposal BridgeProposal;

/* Fits `count` rows of theta, each worth `weight` independent draws. `metric`, which may be NULL, is a good guess at
 * their shape, and must outlive the result. NULL if the rows do not span the space. */
BridgeProposal *bridge_proposal_new(const Target *target, const double *thetas, size_t count, double weight,
                                    const Metric *metric, size_t most_components);

/* A normal density from the gradients at `count` rows of theta, which is exact for a normal posterior however few they
 * are. Evaluates them on this rank. NULL if that fails. */
BridgeProposal *bridge_proposal_from_gradients(Target *target, const double *thetas, size_t count);

void bridge_proposal_free(BridgeProposal *bridge);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(BridgeProposal, bridge_proposal_free)

/* The log density at `count` rows of theta, in the parameters' own units. */
void bridge_proposal_log_densities(const BridgeProposal *bridge, const double *thetas, size_t count,
                                   double *log_densities);

/* Fills rows of theta and their log densities. A draw that stands for no point of the posterior, being beyond one
 * period or lost to rounding at a bound, gets +INFINITY and some other theta. */
void bridge_proposal_draw(const BridgeProposal *bridge, Random *random, size_t count, double *thetas,
                          double *log_densities);

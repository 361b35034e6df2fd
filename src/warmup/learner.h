/* Improves a proposal from round to round: the surrogates from the likelihood's values, and the mixture from the
 * weighted proposals, the chains' states and free draws from the surrogates. */
#pragma once

#include "warmup/harvest.h"

typedef struct {
    Proposal *proposal;
    Random random;
    Swarm *proposals; /* of all rounds, the older ones weighing less */
    Swarm *values;    /* the newest points that reached the likelihood, with their log densities */
    Surrogate *surrogates[PROPOSAL_SURROGATES]; /* kept for further fitting even while not fit for use */
    double error;                               /* of the surrogates in use, on points that they were not fitted to */
    double clipped;                             /* the share of the surrogate posterior that lies above the envelope */
} Learner;

Learner *learner_new(const MethodContext *context);
void learner_free(Learner *learner);
void learner_pack(Learner *learner, Pack *pack);

/* Keeps a round's points for the next refit. */
void learner_remember(Learner *learner, const Harvest *harvest);

/* `calls_at_stake` is how many calls a perfect proposal would save, and limits the arithmetic spent. */
void learner_refit(Learner *learner, const Harvest *harvest, double calls_at_stake);

/* The slowness that the surrogates' errors imply; infinite if there are none. */
double learner_expected_slowness(const Learner *learner);

/* How many calls a first round needs for a surrogate to be fitted, or 0 if none will be. */
size_t learner_calls_wanted(const Target *target);

/* What the learner's files share. */
#pragma once

#include "warmup/learner.h"

enum {
    MOST_POINTS = 10000, /* in each store */
    HELD_OUT_EVERY = 6,
};

bool learner_wants_surrogate(const Target *target);

void learner_fit_mixture(Learner *learner, const Swarm *draws);

/* Sets the heat and the envelope, and refits the mixture to free draws of any surrogates as well as to `real`. */
void learner_follow_surrogates(Learner *learner, const Swarm *real);

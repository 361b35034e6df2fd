/* What the learner's files share. */
#pragma once

#include "method/fitted/learner.h"

enum {
    MOST_POINTS = 10000, /* in each store */
    HELD_OUT_EVERY = 6,
};

bool learner_wants_surrogate(const Target *target);

void learner_fit_mixture(Learner *learner, const WeightedPoints *draws);

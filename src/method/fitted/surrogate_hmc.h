/* Hamiltonian trajectories on a surrogate posterior. They cost no call, and follow a curved ridge or a long tail to
 * places that the mixture does not reach. */
#pragma once

#include "method/fitted/proposal.h"

/* Multiplies the density by exp(slope * x[axis]). */
typedef struct {
    size_t axis;
    double slope;
} Tilt;

/* One Metropolis step from x, reversible under the mixture times the lift and the tilt. `here` is x's weighing, and
 * moves with it. Returns the chance of acceptance that the leapfrog's error alone would give, to tune the step by, or
 * NaN. */
double surrogate_hmc(const Proposal *proposal, Tilt tilt, Random *random, double *x, Weighing *here);

/* About how many multiplications one leapfrog step takes. */
double hmc_step_cost(const Proposal *proposal);

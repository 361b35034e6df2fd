#pragma once

#include "method/fitted/proposal.h"

/* Looks for a plane with the possible points on one side and most impossible ones on the other. */
void surrogate_find_wall(Surrogate *surrogate, const double *possible, size_t possible_count, const double *impossible,
                         size_t impossible_count);

/* The same for a constraint in the prior, which costs no call to map. Surrogate HMC moves need a plane to bounce off.
 */
void surrogate_find_prior_wall(Surrogate *surrogate, const Proposal *proposal, Random *random);

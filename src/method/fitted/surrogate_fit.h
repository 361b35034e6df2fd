/* Fits a surrogate to the values that the likelihood gave, by preconditioned L-BFGS. */
#pragma once

#include "method/fitted/misfit.h"
#include "method/fitted/proposal.h"
#include "sampler/method.h"
#include "search/objective.h"

/* Turns a new surrogate, which has the posterior's shape, into one of the likelihood, by taking out the prior's slope
 * and curvature. `climbed` is what that shape is the Laplace approximation of, or NULL. */
void surrogate_remove_prior(Surrogate *surrogate, const Proposal *proposal, const Objective *climbed);

/* Raises or lowers it to the observations. */
void surrogate_match_level(Surrogate *surrogate, const Observations *observations);

/* Adds units that begin along the directions where the errors are largest. */
void surrogate_add_units(Surrogate *surrogate, size_t units, const Observations *observations, Random *random);

typedef struct {
    double passes;     /* about the most to make */
    double least_fall; /* in the error, for a pass to have been worth making */
    Overdue overdue;
} Effort;

/* Ends once the error at `held_out` stalls, and keeps the parameters that did best there. */
void surrogate_fit(Surrogate *surrogate, bool holds_quadratic, const Observations *training,
                   const Observations *held_out, Effort effort);

/* Looks for a plane with the possible points on one side and most impossible ones on the other. */
void surrogate_find_wall(Surrogate *surrogate, const double *possible, size_t possible_count, const double *impossible,
                         size_t impossible_count);

/* The same for a constraint in the prior, which costs no call to map. Surrogate HMC moves need a plane to bounce off.
 */
void surrogate_find_prior_wall(Surrogate *surrogate, const Proposal *proposal, Random *random);

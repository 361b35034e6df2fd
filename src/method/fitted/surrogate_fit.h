/* Fits a surrogate to the values that the likelihood gave, by Levenberg and Marquardt's method. */
#pragma once

#include "method/fitted/proposal.h"
#include "method/fitted/surrogate.h"
#include "numeric/random.h"

typedef struct {
    size_t count;
    const double *rows;
    const double *known;  /* the part of the log density that the surrogate leaves out */
    const double *values; /* the whole log density */
    double floor;         /* below this there is no mass, and it matters only that the surrogate is low too */
} Observations;

size_t surrogate_parameter_count(size_t dim, size_t units);

/* About how many multiplications one step of the fit takes. */
double surrogate_step_cost(size_t dim, size_t units, size_t observations);

/* Expresses the same function in the coordinates that this mean and Cholesky factor whiten. */
void surrogate_rebase(Surrogate *surrogate, const double *mean, const double *factor);

/* Adds units that as yet change nothing. */
void surrogate_grow(Surrogate *surrogate, size_t units, Random *random);

/* Takes at most `steps` steps, and keeps the parameters that did best on `held_out`. */
void surrogate_fit(Surrogate *surrogate, const Observations *training, const Observations *held_out, int steps);

/* The root mean square of the errors above the floor. */
double surrogate_error(const Surrogate *surrogate, const Observations *observations);

/* The same for any predicted log densities, after allowing for a constant. */
double prediction_error(const double *predictions, const Observations *observations);

/* Looks for a plane with the possible points on one side and most impossible ones on the other. */
void surrogate_find_wall(Surrogate *surrogate, const double *possible, size_t possible_count, const double *impossible,
                         size_t impossible_count);

/* The same for a constraint in the prior, which costs no call to map. Surrogate HMC moves need a plane to bounce off.
 */
void surrogate_find_prior_wall(Surrogate *surrogate, const Proposal *proposal, Random *random);

/* How far predicted log densities are from those that the likelihood gave. */
#pragma once

#include "method/fitted/surrogate.h"

typedef struct {
    size_t count;
    const double *rows;
    const double *known;  /* the part of the log density that the surrogate leaves out */
    const double *values; /* the whole log density */
    double floor;         /* below this there is no mass, and it matters only that the surrogate is low too */
} Observations;

/* The loss is the squared error, but grows more slowly far out, so that a jump in the likelihood does not rule a fit.
 */
typedef struct {
    double loss;
    double pull, stiffness; /* minus half of its derivative by the prediction, and half of its Gauss-Newton curvature */
} Misfit;

Misfit misfit_of(const Observations *observations, size_t i, double prediction);

/* The whole log densities that it predicts, to be freed with g_free. */
double *surrogate_predictions(const Surrogate *surrogate, const Observations *observations);

/* The root mean square of the errors above the floor. */
double surrogate_error(const Surrogate *surrogate, const Observations *observations);

/* The same for any predicted log densities, after allowing for a constant. */
double prediction_error(const double *predictions, const Observations *observations);

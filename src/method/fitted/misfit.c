#include "method/fitted/misfit.h"

#include <math.h>

#include "numeric/dense.h"

/* Compresses log densities below the floor. */
static double soften(double value, double floor, double *slope)
{
    const double softness = 2, depth = fmax(0, floor - value) / softness;
    *slope = 1 / (1 + depth);
    return depth > 0 ? floor - softness * log(1 + depth) : value;
}

Misfit misfit_of(const Observations *observations, size_t i, double prediction)
{
    double slope = 0;
    const double wanted = soften(observations->values[i], observations->floor, &slope);
    const double gap = wanted - soften(prediction, observations->floor, &slope);
    /* A prediction far from the points can be out by millions. */
    const double wild = 8, excess = fmax(1, fabs(gap) / wild);
    const double error = excess > 1 ? copysign(wild * (1 + log(excess)), gap) : gap, root = sqrt(1 + error * error);
    slope /= excess;
    return (Misfit){2 * (root - 1), error * slope / root, slope * slope / root};
}

double prediction_error(const double *predictions, const Observations *observations)
{
    g_autofree double *errors = dense_new(observations->count + 1);
    size_t count = 0;
    for (size_t i = 0; i < observations->count; i++)
        if (observations->values[i] > observations->floor)
            errors[count++] = observations->values[i] - predictions[i];
    const double offset = dense_median(errors, count);
    double loss = 0;
    for (size_t i = 0; i < observations->count; i++)
        loss += misfit_of(observations, i, predictions[i] + offset).loss;
    return sqrt(loss / count);
}

double *surrogate_predictions(const Surrogate *surrogate, const Observations *observations)
{
    double *predictions = dense_new(observations->count + 1);
    surrogate_values(surrogate, observations->rows, observations->count, predictions);
    for (size_t i = 0; i < observations->count; i++)
        predictions[i] += observations->known[i];
    return predictions;
}

double surrogate_error(const Surrogate *surrogate, const Observations *observations)
{
    g_autofree double *predictions = surrogate_predictions(surrogate, observations);
    return prediction_error(predictions, observations);
}

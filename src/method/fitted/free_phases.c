#include "method/fitted/free_phases.h"

#include "numeric/dense.h"
#include "numeric/marginals.h"
#include "numeric/moments.h"

/* An end begins at this normal score. That is an eighth of the mass, and so the most that redraws add to the calls. */
static const double END_SCORE = 1.15;
/* In radians. A phase that strays less on average has an amplitude some five standard deviations from zero. */
static const double LEAST_STRAY = 0.15;
/* Between its straying and an axis: a weak signal's amplitude gives 0.3. It must also pass so many standard errors. */
static const double LEAST_CORRELATION = 0.1, STANDARD_ERRORS = 2.5;

/* For each draw, the angle between the phase and its circular mean. */
static double *strays_of(const Axis *axis, size_t phase, const WeightedPoints *draws)
{
    double *strays = dense_new(weighted_count(draws)), cosine = 0, sine = 0;
    for (size_t i = 0; i < weighted_count(draws); i++) {
        strays[i] = 2 * M_PI * weighted_row(draws, i)[phase] / (axis->upper - axis->lower);
        cosine += weighted_weights(draws)[i] * cos(strays[i]);
        sine += weighted_weights(draws)[i] * sin(strays[i]);
    }
    const double mean = atan2(sine, cosine);
    for (size_t i = 0; i < weighted_count(draws); i++)
        strays[i] = fabs(remainder(strays[i] - mean, 2 * M_PI));
    return strays;
}

/* With the axis's normal score, which a long tail cannot dominate. */
static double correlation_with(size_t axis, const Marginals *marginals, const WeightedPoints *draws,
                               const double *strays)
{
    g_autoptr(Moments) moments = moments_new(2);
    for (size_t i = 0; i < weighted_count(draws); i++) {
        const double score = marginals_score(marginals, axis, weighted_row(draws, i)[axis], &(double){0});
        if (weighted_weights(draws)[i] > 0)
            moments_add(moments, (double[]){score, strays[i]}, weighted_weights(draws)[i]);
    }
    double covariance[4];
    moments_covariance(moments, covariance);
    return covariance[1] / sqrt(covariance[0] * covariance[3]);
}

void free_phases_find(const Space *space, const WeightedPoints *draws, GArray *found)
{
    const double total = weighted_total(draws), least = fmax(LEAST_CORRELATION, STANDARD_ERRORS / sqrt(total));
    g_autoptr(Marginals) marginals = NULL;
    g_array_set_size(found, 0);
    for (size_t phase = 0; phase < space->dim; phase++) {
        if (space->axes[phase].kind != AXIS_PERIODIC)
            continue;
        g_autofree double *strays = strays_of(&space->axes[phase], phase, draws);
        if (!(dense_dot(strays, weighted_weights(draws), weighted_count(draws)) > LEAST_STRAY * total))
            continue;
        marginals = marginals ?: marginals_fit(draws);
        double strongest = 0;
        size_t along = 0;
        for (size_t axis = 0; marginals && axis < space->dim; axis++) {
            const double correlation =
                space->axes[axis].kind == AXIS_PERIODIC ? 0 : correlation_with(axis, marginals, draws, strays);
            if (fabs(correlation) > fabs(strongest)) {
                strongest = correlation;
                along = axis;
            }
        }
        if (!(fabs(strongest) > least))
            continue;
        const double side = copysign(1, strongest), threshold = marginals_place(marginals, along, side * END_SCORE);
        const FreePhase free_phase = {phase, 2 * along + (side > 0), side * threshold};
        g_array_append_val(found, free_phase);
    }
}

#include "search/prior_range.h"

#include <gsl/gsl_cdf.h>

#include "numeric/dense.h"
#include "search/tuning.h"

enum { START_DRAWS = 32, FEWEST_DRAWS = 128, MOST_DRAWS = 2000 };
static const double BOX_DEVIATIONS = 6;

PriorRange prior_range_new(Target *target)
{
    return (PriorRange){target, space_new(target, SPACE_BOXED), dense_new(2 * target->dim)};
}

void prior_range_clear(PriorRange *range)
{
    FREE_ALL(range->space, range->box);
    marginals_free(range->marginals);
}

void prior_range_pack(PriorRange *range, Pack *pack)
{
    pack_doubles(pack, &range->box, 2 * range->target->dim);
    marginals_pack(&range->marginals, pack);
}

static void measure_box(PriorRange *range, const Point *anchor, const double *covariance, Random *random)
{
    const size_t dim = range->target->dim;
    g_autofree double *centre = dense_new(dim), *theta = dense_new(dim), *x = dense_new(dim), *reach = dense_new(dim);
    space_from_theta(range->space, anchor->theta, centre);
    for (int draw = 0; draw < START_DRAWS; draw++) {
        target_draw_start(range->target, random, theta);
        space_from_theta(range->space, theta, x);
        for (size_t i = 0; i < dim; i++)
            reach[i] = fmax(reach[i], fabs(x[i] - centre[i]));
    }
    for (size_t i = 0; i < dim; i++) {
        /* A mode may lie as far on the starts' other side. */
        const double half = fmax(2 * reach[i], covariance ? BOX_DEVIATIONS * sqrt(covariance[i * dim + i]) : 0);
        range->box[2 * i] = range->target->improper[i] ? centre[i] - half : -INFINITY;
        range->box[2 * i + 1] = range->target->improper[i] ? centre[i] + half : INFINITY;
    }
}

/* From [params] alone. Returns false if it overflowed. */
static bool draw_place(const PriorRange *range, Random *random, double *theta, double *x)
{
    target_draw_for_search(range->target, random, theta);
    space_from_theta(range->space, theta, x);
    bool finite = true;
    for (size_t i = 0; i < range->target->dim; i++) {
        const double *ends = range->box + 2 * i;
        x[i] = range->target->improper[i] ? ends[0] + random_uniform(random) * (ends[1] - ends[0]) : x[i];
        finite &= isfinite(square(x[i]));
    }
    return finite;
}

void prior_range_measure(PriorRange *range, const Point *anchor, const double *covariance, Random *random)
{
    const size_t dim = range->target->dim;
    measure_box(range, anchor, covariance, random);
    g_autoptr(WeightedPoints) draws = weighted_new(dim);
    g_autofree double *theta = dense_new(dim), *x = dense_new(dim);
    for (size_t left = CLAMP(PRIOR_NUMBERS / dim, FEWEST_DRAWS, MOST_DRAWS); left; left--)
        if (draw_place(range, random, theta, x))
            weighted_add(draws, x, 1);
    marginals_free(range->marginals);
    range->marginals = marginals_fit(draws);
}

double prior_range_log_density(const PriorRange *range, const double *x, double *theta)
{
    const double log_jacobian = space_to_theta(range->space, x, theta);
    for (size_t i = 0; i < range->target->dim; i++)
        if (!(x[i] > range->box[2 * i] && x[i] < range->box[2 * i + 1]))
            return -INFINITY;
    double log_prior = 0;
    target_log_priors(range->target, theta, 1, &log_prior);
    return log_prior + log_jacobian;
}

bool prior_range_draw(const PriorRange *range, Random *random, double *theta)
{
    g_autofree double *x = dense_new(range->target->dim);
    for (int tries = 0; tries < FREE_TRIES; tries++)
        if (draw_place(range, random, theta, x) && isfinite(prior_range_log_density(range, x, theta)))
            return true;
    return false;
}

double prior_range_quantile(const PriorRange *range, size_t axis, double share)
{
    const Axis *along = &range->space->axes[axis];
    return along->kind == AXIS_PERIODIC ? along->lower + share * (along->upper - along->lower)
                                        : marginals_place(range->marginals, axis, gsl_cdf_ugaussian_Pinv(share));
}

void prior_range_vary(const PriorRange *range, const double *theta, size_t axis, double share, GArray *thetas)
{
    const size_t dim = range->target->dim;
    double *x = g_newa(double, 2 * dim);
    space_from_theta(range->space, theta, x);
    x[axis] = prior_range_quantile(range, axis, share);
    space_to_theta(range->space, x, x + dim);
    g_array_append_vals(thetas, x + dim, dim);
}

double prior_range_share(const PriorRange *range, size_t axis, double x)
{
    const Axis *along = &range->space->axes[axis];
    return along->kind == AXIS_PERIODIC ? (x - along->lower) / (along->upper - along->lower)
                                        : gsl_cdf_ugaussian_P(marginals_score(range->marginals, axis, x, &(double){0}));
}

double prior_range_log_marginal(const PriorRange *range, size_t axis, double x)
{
    return range->space->axes[axis].kind == AXIS_PERIODIC ? 0 : marginals_log_density(range->marginals, axis, x);
}

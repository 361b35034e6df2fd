/* Tests that the posterior can be normalised. */
#include "method/fitted/internal.h"
#include "method/fitted/tuning.h"
#include "numeric/dense.h"
#include "sampler/window.h"

bool fitted_check_widths(const FittedMethod *fitted, const Walker *walkers, GError **error)
{
    const size_t dim = fitted->method.context->target->dim;
    g_autofree double *mean = dense_new(dim);
    g_autofree double *covariance = dense_new(dim * dim);
    mixture_moments(fitted->learner->proposal->mixture, 0, mean, covariance);
    g_autofree double *widths = covariance_runaway_widths(covariance, dim);
    return method_check_proper(fitted->method.context, walkers, widths, error);
}

GArray *fitted_far_points(const FittedMethod *fitted, const Point *from)
{
    const Proposal *proposal = fitted->learner->proposal;
    const size_t dim = proposal->target->dim;
    GArray *thetas = g_array_new(FALSE, FALSE, sizeof(double));
    g_autofree double *x = dense_new(dim), *covariance = dense_new(dim * dim), *theta = dense_new(dim);
    mixture_moments(proposal->mixture, -1, x, covariance);
    for (size_t end = 0; end < 2 * dim; end++) {
        const size_t i = end / 2;
        if (!proposal->target->improper[i])
            continue;
        space_from_theta(proposal->space, from->theta, x);
        const double reach = FAR_DEVIATIONS * sqrt(covariance[i * dim + i]);
        x[i] += (end % 2 ? 1 : -1) * (proposal->space->axes[i].kind == AXIS_PLAIN ? reach : fmin(reach, FAR_LOGARITHM));
        space_to_theta(proposal->space, x, theta);
        g_array_append_vals(thetas, theta, dim);
    }
    return thetas;
}

bool fitted_check_far_points(const FittedMethod *fitted, const Walker *walkers, GError **error)
{
    const MethodContext *context = fitted->method.context;
    const Proposal *proposal = fitted->learner->proposal;
    g_autofree double *x = dense_new(context->target->dim), *widths = dense_new(context->target->dim);
    const double level = proposal_locate_point(proposal, walkers->point, x);
    for (size_t end = 0, row = 0; end < 2 * context->target->dim; end++) {
        const Point *far = context->target->improper[end / 2] ? points_at(context->points, row++) : NULL;
        if (far && proposal_locate_point(proposal, far, x) > level - LEAST_FAR_FALL)
            widths[end / 2] = INFINITY;
    }
    return method_check_proper(context, walkers, widths, error);
}

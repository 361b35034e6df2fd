/* At the end of its range one parameter often leaves another without effect, as an empty segment does its rate. That
 * one then spreads over its prior, so the corner holds more mass than its narrow entrance suggests, and chains that
 * share a proposal may all miss it. Each probe moves an outermost point further out and redraws another parameter.
 * The refit gives weight to those that the proposal neglects. */
#include <string.h>

#include "method/fitted/internal.h"
#include "numeric/dense.h"

enum { STARTS = 8 };

static void move_to_corner(const Proposal *proposal, size_t end, Random *random, double *x)
{
    const size_t dim = proposal->space->dim, along = end / 2, freed = (along + 1 + random_below(random, dim - 1)) % dim;
    const Axis *axis = &proposal->space->axes[along];
    const double bound = end % 2 ? axis->upper : axis->lower;
    if (axis_is_boxed(axis) && random_uniform(random) < 0.5)
        x[along] += random_uniform(random) * (bound - x[along]);
    x[freed] = marginals_place(proposal->prior_marginals, freed, random_normal(random));
}

size_t corner_probe_plan(Learner *learner, const MethodContext *context, double calls, Round *round)
{
    const Proposal *proposal = learner->proposal;
    const size_t dim = context->target->dim, each = ceil(calls / (double)(2 * dim));
    if (!proposal->prior_marginals || proposal_has_surrogate(proposal) || dim < 2)
        return 0;
    g_autoptr(GArray) thetas = g_array_new(FALSE, FALSE, sizeof(double));
    g_autofree double *x = dense_new(dim), *theta = dense_new(dim);
    size_t starts[STARTS];
    for (size_t end = 0; end < 2 * dim; end++) {
        if (proposal->space->axes[end / 2].kind == AXIS_PERIODIC)
            continue;
        const size_t count = learner_outermost(learner, end, STARTS, starts);
        for (size_t p = 0; count && p < each; p++) {
            memcpy(x, weighted_row(learner->values, starts[p % count]), dim * sizeof *x);
            move_to_corner(proposal, end, &learner->random, x);
            space_to_theta(proposal->space, x, theta);
            g_array_append_vals(thetas, theta, dim);
        }
    }
    if (thetas->len)
        round_set_points(round, "fit", context, thetas);
    return thetas->len / dim;
}

void corner_probe_learn(Learner *learner, const MethodContext *context)
{
    g_autofree double *x = dense_new(context->target->dim);
    for (size_t row = 0; row < points_count(context->points); row++) {
        const Point *point = points_at(context->points, row);
        if (!isfinite(point_log_density(point)))
            continue;
        const double value = proposal_locate_point(learner->proposal, point, x);
        if (learner_is_high(learner, value))
            weighted_add(learner->values, x, value);
    }
}

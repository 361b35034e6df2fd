#include "search/objective.h"

#include <string.h>

#include "numeric/dense.h"

static int by_change_cost(const void *a, const void *b, void *costs)
{
    const double first = ((double *)costs)[*(const size_t *)a], second = ((double *)costs)[*(const size_t *)b];
    return (first > second) - (first < second);
}

Objective objective_new(const Target *target)
{
    GArray *sorted = g_array_new(FALSE, FALSE, sizeof(size_t));
    for (size_t i = 0; i < target->dim; i++)
        g_array_append_val(sorted, i);
    if (target->plugins)
        g_array_sort_with_data(sorted, by_change_cost, target->change_cost);
    return (Objective){
        space_new(target, SPACE_BOXED), 1, 1, 0.05, (size_t *)g_array_free(sorted, FALSE), target->point_size};
}

void objective_clear(Objective *objective)
{
    FREE_ALL(objective->space, objective->order);
}

double objective_value(const Objective *objective, const Point *point, double *x)
{
    if (!isfinite(point_log_density(point)))
        return -INFINITY;
    double *coordinates = x ? x : g_newa(double, objective->space->dim);
    const double log_jacobian = space_from_theta(objective->space, point->theta, coordinates);
    return point->log_likelihood + objective->prior_weight * point->log_prior +
           objective->volume_weight * log_jacobian + objective->tilt.slope * coordinates[objective->tilt.axis];
}

double objective_barrier(const Objective *objective, const double *x)
{
    double barrier = 0;
    for (size_t i = 0; i < objective->space->dim; i++) {
        const Axis *axis = &objective->space->axes[i];
        if (!axis_is_boxed(axis))
            continue;
        if (!axis_contains(axis, x[i]))
            return -INFINITY;
        barrier += log(x[i] - axis->lower) + log(axis->upper - x[i]);
    }
    return objective->volume_weight * barrier;
}

void objective_add_barrier(const Objective *objective, const double *x, double *gradient, double *curvature)
{
    const size_t dim = objective->space->dim;
    for (size_t i = 0; i < dim; i++) {
        const Axis *axis = &objective->space->axes[i];
        /* A periodic parameter has no walls, but can be no wider than its period. */
        if (curvature && axis->kind == AXIS_PERIODIC)
            curvature[i * dim + i] += objective->volume_weight * 12 / square(axis->upper - axis->lower);
        if (!axis_is_boxed(axis))
            continue;
        const double from_below = 1 / (x[i] - axis->lower), from_above = 1 / (axis->upper - x[i]);
        if (gradient)
            gradient[i] += objective->volume_weight * (from_below - from_above);
        if (curvature)
            curvature[i * dim + i] += objective->volume_weight * (square(from_below) + square(from_above));
    }
}

double objective_room(const Objective *objective, const double *x, const double *direction, bool either_way)
{
    double room = INFINITY;
    for (size_t i = 0; i < objective->space->dim; i++) {
        const Axis *axis = &objective->space->axes[i];
        const double below = x[i] - axis->lower, above = axis->upper - x[i];
        /* Exponentials and periods make nonsense of much longer steps too. */
        const double gap = axis->kind == AXIS_PERIODIC ? (axis->upper - axis->lower) / 2
                           : axis->kind != AXIS_PLAIN  ? 4
                           : either_way                ? fmin(below, above)
                           : direction[i] > 0          ? above
                                                       : below;
        room = fmin(room, gap / fabs(direction[i]));
    }
    return room;
}

void objective_difference(const Objective *objective, const double *a, const double *b, double *difference)
{
    for (size_t i = 0; i < objective->space->dim; i++) {
        const Axis *axis = &objective->space->axes[i];
        difference[i] = axis->kind == AXIS_PERIODIC ? remainder(a[i] - b[i], axis->upper - axis->lower) : a[i] - b[i];
    }
}

void objective_probe(const Objective *objective, const double *x, double size, const double *direction, GArray *thetas)
{
    const size_t dim = objective->space->dim;
    g_array_set_size(thetas, thetas->len + dim);
    double *theta = &g_array_index(thetas, double, thetas->len - dim);
    for (size_t i = 0; i < dim; i++)
        theta[i] = x[i] + size * direction[i];
    space_to_theta(objective->space, theta, theta);
}

static double promised_gain(const Objective *objective, const double *x, const double *gradient,
                            const double *curvature, const double *step)
{
    const size_t dim = objective->space->dim;
    g_autofree double *work = dense_new(dim);
    dense_apply(curvature, step, dim, dim, work);
    const double gain = dense_dot(gradient, step, dim) - dense_dot(work, step, dim) / 2;
    for (size_t i = 0; i < dim; i++)
        work[i] = x[i] + step[i];
    return gain + objective_barrier(objective, work) - objective_barrier(objective, x);
}

/* One Newton step on the model from `at`. Returns the gain that it expects, or NaN. */
static double newton_step(const Objective *objective, const double *at, const double *slope, const double *curvature,
                          double *change)
{
    const size_t dim = objective->space->dim;
    g_autofree double *system = dense_copy(curvature, dim * dim);
    g_autofree double *pull = dense_copy(slope, dim);
    objective_add_barrier(objective, at, pull, system);
    /* Coleman and Li's scaling, which lets the step slide along a wall rather than jam against it. */
    for (size_t i = 0; i < dim; i++) {
        const Axis *axis = &objective->space->axes[i];
        if (axis_is_boxed(axis))
            system[i * dim + i] += fabs(pull[i]) / (pull[i] > 0 ? axis->upper - at[i] : at[i] - axis->lower);
    }
    if (!dense_cholesky(system, dim))
        return NAN;
    memcpy(change, pull, dim * sizeof *change);
    dense_cholesky_solve(system, dim, change);
    return dense_dot(change, pull, dim) / 2;
}

double objective_step(const Objective *objective, const double *x, const double *gradient, const double *curvature,
                      double *step)
{
    const size_t dim = objective->space->dim;
    g_autofree double *at = dense_copy(x, dim);
    g_autofree double *slope = dense_copy(gradient, dim);
    g_autofree double *change = dense_new(dim);
    memset(step, 0, dim * sizeof *step);
    for (int iteration = 0; iteration < 40; iteration++) {
        if (!(newton_step(objective, at, slope, curvature, change) > 1e-3 * objective->tolerance))
            break;
        double share = 1;
        for (size_t i = 0; i < dim; i++) {
            const Axis *axis = &objective->space->axes[i];
            if (axis_is_boxed(axis))
                share =
                    fmin(share, 0.9 * (change[i] > 0 ? axis->upper - at[i] : at[i] - axis->lower) / fabs(change[i]));
        }
        for (size_t i = 0; i < dim; i++)
            at[i] = x[i] + (step[i] += share * change[i]);
        for (size_t i = 0; i < dim; i++)
            slope[i] = gradient[i] - dense_dot(curvature + i * dim, step, dim);
    }
    return promised_gain(objective, x, gradient, curvature, step);
}

static size_t in_order(const Objective *objective, size_t place)
{
    return objective->order ? objective->order[place] : place;
}

double *objective_axes(const Objective *objective, const double *x, const double *curvature, double *log_volume)
{
    const size_t dim = objective->space->dim;
    g_autofree double *axes = dense_copy(curvature, dim * dim), *factor = dense_new(dim * dim);
    objective_add_barrier(objective, x, NULL, axes);
    for (size_t i = 0; i < dim; i++)
        for (size_t j = 0; j < dim; j++)
            factor[i * dim + j] = axes[in_order(objective, i) * dim + in_order(objective, j)];
    if (!dense_cholesky(factor, dim))
        return NULL;
    dense_invert_lower(factor, dim);
    *log_volume = dense_log_diagonal(factor, dim);
    for (size_t i = 0; i < dim; i++)
        for (size_t j = 0; j < dim; j++)
            axes[i * dim + in_order(objective, j)] = factor[i * dim + j];
    return g_steal_pointer(&axes);
}

void objective_invert_axes(const Objective *objective, double *axes)
{
    const size_t dim = objective->space->dim;
    g_autofree double *factor = dense_new(dim * dim);
    for (size_t i = 0; i < dim; i++)
        for (size_t j = 0; j < dim; j++)
            factor[i * dim + j] = axes[i * dim + in_order(objective, j)];
    dense_invert_lower(factor, dim);
    for (size_t i = 0; i < dim; i++)
        memcpy(axes + in_order(objective, i) * dim, factor + i * dim, dim * sizeof *axes);
}

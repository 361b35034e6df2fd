#include "model/space.h"

#include <float.h>
#include <math.h>

static AxisKind axis_kind(const Column *column, SpaceKind kind)
{
    const bool has_lower = isfinite(column->lower), has_upper = isfinite(column->upper);
    if (column->periodic)
        return AXIS_PERIODIC;
    if (kind == SPACE_NATURAL || !(has_lower || has_upper))
        return AXIS_PLAIN;
    if (has_lower && has_upper)
        return kind == SPACE_UNBOUNDED ? AXIS_LOGIT : AXIS_PLAIN;
    return has_lower ? AXIS_ABOVE : AXIS_BELOW;
}

Space *space_new(const Target *target, SpaceKind kind)
{
    Space *space = g_malloc(sizeof(Space) + target->dim * sizeof(Axis));
    space->dim = target->dim;
    for (size_t i = 0; i < space->dim; i++) {
        const Column *column = &target->schema->columns[i];
        space->axes[i] = (Axis){axis_kind(column, kind), column->lower, column->upper,
                                column->periodic ? (column->lower + column->upper) / 2 : 0};
    }
    return space;
}

static double wrap_from(const Axis *axis, double start, double x)
{
    const double period = axis->upper - axis->lower;
    if (x >= start && x < start + period)
        return x;
    const double wrapped = x - period * floor((x - start) / period);
    return wrapped < start || wrapped >= start + period ? start : wrapped;
}

static double wrap_to_centre(const Axis *axis, double x)
{
    return wrap_from(axis, axis->centre - (axis->upper - axis->lower) / 2, x);
}

double space_to_theta(const Space *space, const double *x, double *theta)
{
    double log_jacobian = 0;
    for (size_t i = 0; i < space->dim; i++) {
        const Axis *axis = &space->axes[i];
        const double value = x[i];
        if (axis->kind == AXIS_PLAIN) {
            theta[i] = value;
        } else if (axis->kind == AXIS_PERIODIC) {
            theta[i] = wrap_from(axis, axis->lower, value);
        } else if (axis->kind == AXIS_LOGIT) {
            /* Measured from the nearer bound, where the digits are needed. */
            const double odds = exp(-fabs(value)), width = axis->upper - axis->lower, gap = width * odds / (1 + odds);
            theta[i] = value < 0 ? axis->lower + gap : axis->upper - gap;
            log_jacobian += log(width / ((1 + odds) * (1 + odds))) - fabs(value);
        } else {
            theta[i] = axis->kind == AXIS_ABOVE ? axis->lower + exp(value) : axis->upper - exp(value);
            log_jacobian += value;
        }
    }
    return log_jacobian;
}

static double log_gap(double from, double to)
{
    return log(fmax(to - from, DBL_MIN));
}

double space_from_theta(const Space *space, const double *theta, double *x)
{
    double log_jacobian = 0;
    for (size_t i = 0; i < space->dim; i++) {
        const Axis *axis = &space->axes[i];
        const double value = theta[i];
        if (axis->kind == AXIS_PLAIN) {
            x[i] = value;
        } else if (axis->kind == AXIS_PERIODIC) {
            x[i] = wrap_to_centre(axis, value);
        } else if (axis->kind == AXIS_LOGIT) {
            const double below = log_gap(axis->lower, value), above = log_gap(value, axis->upper);
            x[i] = below - above;
            log_jacobian += below + above - log(axis->upper - axis->lower);
        } else {
            x[i] = axis->kind == AXIS_ABOVE ? log_gap(axis->lower, value) : log_gap(value, axis->upper);
            log_jacobian += x[i];
        }
    }
    return log_jacobian;
}

static inline double slope(const Axis *axis, double theta)
{
    switch (axis->kind) {
    case AXIS_ABOVE:
        return theta - axis->lower;
    case AXIS_BELOW:
        return theta - axis->upper;
    case AXIS_LOGIT:
        return (theta - axis->lower) * (axis->upper - theta) / (axis->upper - axis->lower);
    default:
        return 1;
    }
}

void space_derivatives(const Space *space, const double *theta, double *slopes)
{
    for (size_t i = 0; i < space->dim; i++)
        slopes[i] = slope(&space->axes[i], theta[i]);
}

void space_pull_gradient(const Space *space, const double *theta, double *gradient)
{
    for (size_t i = 0; i < space->dim; i++) {
        const Axis *axis = &space->axes[i];
        if (axis->kind == AXIS_PLAIN || axis->kind == AXIS_PERIODIC)
            continue;
        const double from_jacobian =
            axis->kind == AXIS_LOGIT ? (axis->upper + axis->lower - 2 * theta[i]) / (axis->upper - axis->lower) : 1;
        gradient[i] = gradient[i] * slope(axis, theta[i]) + from_jacobian;
    }
}

void space_centre(Space *space, const double *rows, size_t count, size_t stride)
{
    for (size_t i = 0; i < space->dim; i++) {
        Axis *axis = &space->axes[i];
        if (axis->kind != AXIS_PERIODIC)
            continue;
        const double to_angle = 2 * M_PI / (axis->upper - axis->lower);
        double sine = 0, cosine = 0;
        for (size_t row = 0; row < count; row++) {
            const double angle = (rows[row * stride + i] - axis->lower) * to_angle;
            sine += sin(angle);
            cosine += cos(angle);
        }
        axis->centre = axis->lower + atan2(sine, cosine) / to_angle;
    }
}

bool space_wrap(const Space *space, double *x)
{
    bool inside = true;
    for (size_t i = 0; i < space->dim; i++) {
        if (space->axes[i].kind != AXIS_PERIODIC)
            continue;
        const double wrapped = wrap_to_centre(&space->axes[i], x[i]);
        inside &= wrapped == x[i];
        x[i] = wrapped;
    }
    return inside;
}

void space_pack(Space *space, Pack *pack)
{
    for (size_t i = 0; i < space->dim; i++)
        if (space->axes[i].kind == AXIS_PERIODIC)
            PACK(pack, space->axes[i].centre);
}

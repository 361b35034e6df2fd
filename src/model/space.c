#include "model/space.h"

#include <float.h>
#include <math.h>
#include <string.h>

#include "model/internal.h"
#include "numeric/dense.h"
#include "numeric/metric.h"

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

Space *space_new_separable(const Target *target, SpaceKind kind)
{
    Space *space = g_malloc0(sizeof(Space) + target->dim * sizeof(Axis));
    space->dim = target->dim;
    for (size_t i = 0; i < space->dim; i++) {
        const Column *column = &target->schema->columns[i];
        space->axes[i] = (Axis){axis_kind(column, kind), false, column->lower, column->upper,
                                column->periodic ? (column->lower + column->upper) / 2 : 0};
    }
    return space;
}

/* Whether a beta prior is infinite at an end of its range, which no wall can follow. */
static bool has_pole(const Parameter *parameter, size_t index)
{
    Node *const *shapes = (Node *const *)parameter->prior->operands->pdata + LAW_ARGUMENTS;
    for (size_t k = 0; k < 2 && g_str_equal(parameter->prior->law->distribution->name, "beta"); k++)
        if (node_is_constant(shapes[k]) && node_at(shapes[k], index) < 1)
            return true;
    return false;
}

Space *space_new(const Target *target, SpaceKind kind)
{
    Space *space = space_new_separable(target, kind);
    if (kind == SPACE_NATURAL)
        return space;
    space->hierarchy = target->hierarchy;
    /* A fitted proposal learns the likelihood more easily among walls, which the prior gives it for nothing. */
    const bool takes_gaps = kind == SPACE_UNBOUNDED || target->has_gradient;
    for (size_t p = 0; p < target->parts->parameters->len; p++) {
        const Parameter *parameter = target->parts->parameters->pdata[p];
        const bool is_ordered = takes_gaps && parameter->prior->is_ordered && !parameter->periodic;
        space->has_order |= is_ordered;
        for (size_t j = 0, i = parameter->first; j < parameter->symbol->value.length; j++, i++) {
            space->axes[i].follows = is_ordered && j;
            if (is_ordered || has_pole(parameter, j))
                space->axes[i].kind = axis_kind(&target->schema->columns[i], SPACE_UNBOUNDED);
        }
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

/* Returns ln |d theta / d u|. */
ALWAYS_INLINE double axis_to_theta(const Axis *axis, double u, double *theta)
{
    if (axis->kind == AXIS_PLAIN || axis->kind == AXIS_PERIODIC) {
        *theta = axis->kind == AXIS_PLAIN ? u : wrap_from(axis, axis->lower, u);
        return 0;
    }
    if (axis->kind != AXIS_LOGIT) {
        *theta = axis->kind == AXIS_ABOVE ? axis->lower + exp(u) : axis->upper - exp(u);
        return u;
    }
    /* Measured from the nearer bound, where the digits are needed. */
    const double odds = exp(-fabs(u)), width = axis->upper - axis->lower, gap = width * odds / (1 + odds);
    *theta = u < 0 ? axis->lower + gap : axis->upper - gap;
    return log(width / ((1 + odds) * (1 + odds))) - fabs(u);
}

static double log_gap(double from, double to)
{
    return log(fmax(to - from, DBL_MIN));
}

ALWAYS_INLINE double axis_from_theta(const Axis *axis, double theta, double *u)
{
    if (axis->kind == AXIS_PLAIN || axis->kind == AXIS_PERIODIC) {
        *u = axis->kind == AXIS_PLAIN ? theta : wrap_to_centre(axis, theta);
        return 0;
    }
    if (axis->kind != AXIS_LOGIT)
        return *u = axis->kind == AXIS_ABOVE ? log_gap(axis->lower, theta) : log_gap(theta, axis->upper);
    const double below = log_gap(axis->lower, theta), above = log_gap(theta, axis->upper);
    *u = below - above;
    return below + above - log(axis->upper - axis->lower);
}

/* d theta / d u */
ALWAYS_INLINE double slope(const Axis *axis, double theta)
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

/* The derivative of its logarithm by u. */
ALWAYS_INLINE double jacobian_slope(const Axis *axis, double theta)
{
    if (axis->kind == AXIS_LOGIT)
        return (axis->upper + axis->lower - 2 * theta) / (axis->upper - axis->lower);
    return axis->kind == AXIS_ABOVE || axis->kind == AXIS_BELOW;
}

ALWAYS_INLINE void pull_axes(const Space *space, size_t first, size_t end, const double *theta, double *gradient)
{
    for (size_t i = first; i < end; i++)
        if (space->axes[i].kind != AXIS_PLAIN)
            gradient[i] = gradient[i] * slope(&space->axes[i], theta[i]) + jacobian_slope(&space->axes[i], theta[i]);
}

/* Which way u goes as theta rises. */
static double direction(const Axis *axis)
{
    return axis->kind == AXIS_BELOW ? -1 : 1;
}

/* For an element that follows another: d u / d x, which is u less the other's. */
static double order_gap(const Space *space, const double *theta, size_t i)
{
    double own, previous;
    axis_from_theta(&space->axes[i], theta[i], &own);
    axis_from_theta(&space->axes[i], theta[i - 1], &previous);
    return own - previous;
}

static size_t level_count(const Space *space)
{
    return space->hierarchy ? space->hierarchy->count : 0;
}

/* NULL unless it is active. */
static Level *active_level(const Space *space, size_t index)
{
    Level *level = &space->hierarchy->levels[index];
    return level->active ? level : NULL;
}

/* Steps through the runs of axes that belong to no active level. Begin with a zeroed one. */
typedef struct {
    size_t first, end, next;
} Run;

static bool next_run(const Space *space, Run *run)
{
    run->first = run->next;
    run->end = run->next = space->dim;
    for (size_t l = 0; l < level_count(space); l++) {
        const Level *level = active_level(space, l);
        if (level && level->first >= run->first && level->first < run->end) {
            run->end = level->first;
            run->next = level->first + level->length;
        }
    }
    return run->first < space->dim;
}

VECTORISED double space_to_theta(const Space *space, const double *x, double *theta)
{
    double log_jacobian = 0;
    for (size_t i = 0; space->has_order && i < space->dim; i++) {
        const Axis *axis = &space->axes[i];
        log_jacobian += axis->follows ? x[i] : 0;
        theta[i] = axis->follows ? theta[i - 1] + direction(axis) * exp(x[i]) : x[i];
    }
    x = space->has_order ? theta : x;
    for (Run run = {0}; next_run(space, &run);)
        for (size_t i = run.first; i < run.end; i++)
            if (space->axes[i].kind == AXIS_PLAIN)
                theta[i] = x[i];
            else
                log_jacobian += axis_to_theta(&space->axes[i], x[i], &theta[i]);
    for (size_t l = 0; l < level_count(space); l++) {
        Level *level = active_level(space, l);
        if (!level)
            continue;
        log_jacobian += level_locate(level, theta);
        const double *z = x + level->first, *centres = level->centres, *widths = level->widths;
        const Axis *axes = space->axes + level->first;
        double *u = theta + level->first;
#pragma omp simd
        for (size_t j = 0; j < level->length; j++)
            u[j] = centres[j] + widths[j] * z[j];
        for (size_t j = 0; axes->kind != AXIS_PLAIN && j < level->length; j++)
            log_jacobian += axis_to_theta(&axes[j], u[j], &u[j]);
    }
    return log_jacobian;
}

double space_from_theta(const Space *space, const double *theta, double *x)
{
    double log_jacobian = 0;
    /* First, since x may be theta. */
    for (size_t l = 0; l < level_count(space); l++)
        log_jacobian += active_level(space, l) ? level_locate(active_level(space, l), theta) : 0;
    for (size_t i = 0; i < space->dim; i++)
        log_jacobian += axis_from_theta(&space->axes[i], theta[i], &x[i]);
    for (size_t i = space->dim; space->has_order && i-- > 0;)
        if (space->axes[i].follows)
            log_jacobian += x[i] = log_gap(0, direction(&space->axes[i]) * (x[i] - x[i - 1]));
    for (size_t l = 0; l < level_count(space); l++) {
        const Level *level = active_level(space, l);
        for (size_t j = 0; level && j < level->length; j++)
            x[level->first + j] = (x[level->first + j] - level->centres[j]) / level->widths[j];
    }
    return log_jacobian;
}

void space_derivatives(const Space *space, const double *theta, double *slopes)
{
    for (size_t i = 0; i < space->dim; i++)
        slopes[i] = slope(&space->axes[i], theta[i]) * (space->axes[i].follows ? order_gap(space, theta, i) : 1);
    for (size_t l = 0; l < level_count(space); l++) {
        Level *level = active_level(space, l);
        if (level)
            level_locate(level, theta);
        for (size_t j = 0; level && j < level->length; j++)
            slopes[level->first + j] *= level->widths[j];
    }
}

const double *space_locate_level(const Space *space, Level *level, const double *theta)
{
    level_locate(level, theta);
    const Axis *axes = space->axes + level->first;
    if (axes->kind == AXIS_PLAIN)
        return theta + level->first;
    for (size_t j = 0; j < level->length; j++)
        axis_from_theta(&axes[j], theta[level->first + j], &level->elements[j]);
    return level->elements;
}

VECTORISED void space_pull_gradient(const Space *space, const double *theta, double *gradient)
{
    for (size_t l = level_count(space); l-- > 0;) {
        Level *level = active_level(space, l);
        if (!level)
            continue;
        double *own = gradient + level->first;
        if (space->axes[level->first].kind != AXIS_PLAIN)
            pull_axes(space, level->first, level->first + level->length, theta, gradient);
        level_chain(level, theta, space_locate_level(space, level, theta), own, 1, gradient);
        const double *widths = level->widths;
#pragma omp simd
        for (size_t j = 0; j < level->length; j++)
            own[j] *= widths[j];
    }
    for (Run run = {0}; next_run(space, &run);)
        pull_axes(space, run.first, run.end, theta, gradient);
    for (size_t i = space->dim; space->has_order && i-- > 0;) {
        if (!space->axes[i].follows)
            continue;
        gradient[i - 1] += gradient[i];
        gradient[i] = gradient[i] * order_gap(space, theta, i) + 1;
    }
}

static void push_axes(const Space *space, size_t first, size_t end, const double *theta, double *gradient)
{
    for (size_t i = first; i < end; i++)
        gradient[i] = (gradient[i] - jacobian_slope(&space->axes[i], theta[i])) / slope(&space->axes[i], theta[i]);
}

void space_push_gradient(const Space *space, const double *theta, double *gradient)
{
    for (size_t i = 0; i < space->dim; i++) {
        if (!space->axes[i].follows)
            continue;
        gradient[i] = (gradient[i] - 1) / order_gap(space, theta, i);
        gradient[i - 1] -= gradient[i];
    }
    for (Run run = {0}; next_run(space, &run);)
        push_axes(space, run.first, run.end, theta, gradient);
    for (size_t l = 0; l < level_count(space); l++) {
        Level *level = active_level(space, l);
        if (!level)
            continue;
        const double *u = space_locate_level(space, level, theta);
        double *own = gradient + level->first;
        for (size_t j = 0; j < level->length; j++)
            own[j] /= level->widths[j];
        level_chain(level, theta, u, own, -1, gradient);
        push_axes(space, level->first, level->first + level->length, theta, gradient);
    }
}

void space_mark_parents(const Space *space, bool *marks)
{
    g_autofree bool *done = g_new0(bool, space->dim);
    for (bool found = true; found;) {
        found = false;
        for (size_t i = space->dim; i-- > 0;) {
            if (!marks[i] || done[i])
                continue;
            found = done[i] = true;
            if (space->axes[i].follows)
                marks[i - 1] = true;
            for (size_t l = 0; l < level_count(space); l++) {
                const Level *level = active_level(space, l);
                if (level && i >= level->first && i < level->first + level->length)
                    level_mark_parents(level, marks);
            }
        }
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

void space_wrap_boxes(const Space *space, double *x)
{
    for (size_t i = 0; i < space->dim; i++)
        if (axis_is_boxed(&space->axes[i]))
            x[i] = wrap_from(&space->axes[i], space->axes[i].lower, x[i]);
}

void space_pack(Space *space, Pack *pack)
{
    for (size_t i = 0; i < space->dim; i++)
        if (space->axes[i].kind == AXIS_PERIODIC)
            PACK(pack, space->axes[i].centre);
}

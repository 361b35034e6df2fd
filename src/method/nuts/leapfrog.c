#include "method/nuts/leapfrog.h"

#include <math.h>
#include <string.h>

#include "model/space.h"
#include "numeric/dense.h"

/* Errors in energy. A tuned step on a normal posterior exceeds the first less than once in 300. Once a step has to be
 * split, it may as well be split until it is likely to be accepted. */
static const double WHOLE_TOLERANCE = 2.5, SPLIT_TOLERANCE = 1;
static const double WALL_KINETIC_SHARE = 1e-3;

struct Leapfrog {
    size_t dim, quads, point_size;
    Space *space;
    /* The axes that are not plain, which are often few, as a space of their own, and where each belongs. */
    Space *bent;
    size_t *bent_index;
    bool is_coupled; /* so the axes cannot be mapped apart */
    double *work, *bent_in, *bent_out;
};

Leapfrog *leapfrog_new(const Target *target)
{
    const size_t dim = target->dim;
    Leapfrog *leapfrog = g_new(Leapfrog, 1);
    *leapfrog = (Leapfrog){
        .dim = dim,
        .quads = quad_padded(dim) / QUAD,
        .point_size = target->point_size,
        .space = space_new(target, SPACE_UNBOUNDED),
        .bent = g_malloc0(sizeof(Space) + dim * sizeof(Axis)),
        .bent_index = g_new(size_t, dim),
        .work = dense_new(quad_padded(dim)),
        .bent_in = dense_new(dim),
        .bent_out = dense_new(dim),
    };
    leapfrog->is_coupled = !space_is_separable(leapfrog->space);
    for (size_t i = 0; i < dim; i++)
        if (leapfrog->space->axes[i].kind != AXIS_PLAIN) {
            leapfrog->bent_index[leapfrog->bent->dim] = i;
            leapfrog->bent->axes[leapfrog->bent->dim++] = leapfrog->space->axes[i];
        }
    return leapfrog;
}

void leapfrog_free(Leapfrog *leapfrog)
{
    FREE_ALL(leapfrog->space, leapfrog->bent, leapfrog->bent_index, leapfrog->work, leapfrog->bent_in,
             leapfrog->bent_out, leapfrog);
}

ALWAYS_INLINE const Quad *stretch(Leapfrog *leapfrog, const Metric *metric, const Quad *values)
{
    if (metric_is_diagonal(metric))
        return values;
    metric_stretch(metric, (const double *)values, leapfrog->work);
    return (const Quad *)leapfrog->work;
}

/* Returns false if rounding put theta on a bound, where the density may be infinite, or on its prior's location. */
ALWAYS_INLINE bool find_theta(Leapfrog *leapfrog, const double *x, double *theta, double *log_jacobian)
{
    const size_t count = leapfrog->bent->dim, *index = leapfrog->bent_index;
    if (leapfrog->is_coupled) {
        *log_jacobian = space_to_theta(leapfrog->space, x, theta);
    } else {
        memcpy(theta, x, leapfrog->dim * sizeof *x);
        for (size_t i = 0; i < count; i++)
            leapfrog->bent_in[i] = x[index[i]];
        *log_jacobian = count ? space_to_theta(leapfrog->bent, leapfrog->bent_in, leapfrog->bent_out) : 0;
        for (size_t i = 0; i < count; i++)
            theta[index[i]] = leapfrog->bent_out[i];
    }
    bool inside = !leapfrog->is_coupled || hierarchy_is_resolved(leapfrog->space->hierarchy);
    for (size_t i = 0; i < count; i++)
        inside &= axis_contains(&leapfrog->bent->axes[i], theta[index[i]]);
    return inside;
}

ALWAYS_INLINE void find_force(Leapfrog *leapfrog, const Metric *metric, const Evaluation *result, Quad *force)
{
    const size_t count = leapfrog->is_coupled ? 0 : leapfrog->bent->dim, *index = leapfrog->bent_index;
    double *scaled = metric_is_diagonal(metric) ? (double *)force : leapfrog->work;
    const double *gradient = result->gradient, *scale = metric->scale;
    if (leapfrog->is_coupled) {
        gradient = memcpy(scaled, gradient, leapfrog->dim * sizeof *gradient);
        space_pull_gradient(leapfrog->space, result->point->theta, scaled);
    }
#pragma omp simd
    for (size_t i = 0; i < leapfrog->dim; i++)
        scaled[i] = scale[i] * gradient[i];
    for (size_t i = 0; i < count; i++) {
        leapfrog->bent_in[i] = result->point->theta[index[i]];
        leapfrog->bent_out[i] = gradient[index[i]];
    }
    if (count)
        space_pull_gradient(leapfrog->bent, leapfrog->bent_in, leapfrog->bent_out);
    for (size_t i = 0; i < count; i++)
        scaled[index[i]] = scale[index[i]] * leapfrog->bent_out[i];
    if (!metric_is_diagonal(metric))
        metric_pull(metric, scaled, (double *)force);
}

double leapfrog_enter(Leapfrog *leapfrog, const Metric *metric, const Evaluation *result, Quad *place)
{
    double *force = (double *)(place + FORCE * leapfrog->quads);
    find_force(leapfrog, metric, result, (Quad *)force);
    /* On a cusp. Any force that depends on the place alone keeps the leapfrog valid, and this one lets it leave. */
    if (!isfinite(dense_dot(force, force, leapfrog->dim)))
        memset(force, 0, leapfrog->quads * sizeof(Quad));
    return point_log_density(result->point) + space_from_theta(leapfrog->space, result->point->theta, (double *)place);
}

ALWAYS_INLINE double part_length(const Stride *stride)
{
    if (!stride->halvings && !stride->halvings_to_check)
        return stride->step;
    return ldexp(stride->halvings_to_check ? -stride->step : stride->step, -stride->halvings);
}

ALWAYS_INLINE Quad *phase(const Leapfrog *leapfrog, Quad *phases, int index)
{
    return phases + index * PHASE_SIZE * leapfrog->quads;
}

VECTORISED bool leapfrog_ask(Leapfrog *leapfrog, const Metric *metric, Stride *stride, Quad *phases, double *theta)
{
    const size_t quads = leapfrog->quads;
    const bool back = stride->halvings_to_check;
    Quad *to = phase(leapfrog, phases, back ? stride->spare : stride->to), *momentum = to + MOMENTUM * quads;
    const Quad *from = stride->parts_done ? to : phase(leapfrog, phases, back ? stride->to : stride->from);
    const double step = part_length(stride);
    for (size_t i = 0; i < quads; i++)
        momentum[i] = from[MOMENTUM * quads + i] + step / 2 * from[FORCE * quads + i];
    const Quad *velocity = stretch(leapfrog, metric, momentum), *scale = (const Quad *)metric->scale;
    const double drift = step / (1 + stride->curvature * step * step / 4);
    for (size_t i = 0; i < quads; i++)
        to[i] = from[i] + drift * scale[i] * velocity[i];
    stride->out_of_range = !find_theta(leapfrog, (const double *)to, theta, &stride->log_jacobian);
    return !stride->out_of_range;
}

/* The second half of a leapfrog step. Returns the kinetic energy. */
ALWAYS_INLINE double kick(Leapfrog *leapfrog, const Metric *metric, const Evaluation *result, double step, Quad *to)
{
    const size_t quads = leapfrog->quads;
    Quad *force = to + FORCE * quads, *momentum = to + MOMENTUM * quads, squares = {0};
    find_force(leapfrog, metric, result, force);
    for (size_t i = 0; i < quads; i++) {
        momentum[i] += step / 2 * force[i];
        squares += momentum[i] * momentum[i];
    }
    return quad_total(&squares) / 2;
}

/* Whether an attempt with this error stands, given the error of the one before. */
ALWAYS_INLINE bool stands(const Stride *stride, double error)
{
    if (stride->halvings == stride->most_halvings)
        return true;
    if (!stride->halvings)
        return fabs(error) <= WHOLE_TOLERANCE;
    /* An error that halving does not change is a true jump in the density. */
    return fabs(error) <= SPLIT_TOLERANCE || fabs(error - stride->coarser_error) <= SPLIT_TOLERANCE / 4;
}

/* `error` is NaN for an attempt that was abandoned. */
static StrideStatus after_failure(Stride *stride, double error, bool walled)
{
    const bool back = stride->halvings_to_check;
    /* Smaller parts would only meet the same wall. */
    if (walled && !stride->halvings)
        return back ? STRIDE_ONE_WAY : STRIDE_WALLED;
    if (!back && stride->halvings == stride->most_halvings)
        return walled ? STRIDE_WALLED : STRIDE_UNSTABLE;
    stride->coarser_error = error;
    stride->parts_done = 0;
    if (++stride->halvings != stride->halvings_to_check)
        return STRIDE_GOING;
    /* With as many parts as on the way out, the way back is the same path. */
    return stands(stride, stride->first_energy - stride->reached.energy) ? STRIDE_DONE : STRIDE_ONE_WAY;
}

VECTORISED StrideStatus leapfrog_tell(Leapfrog *leapfrog, const Metric *metric, Stride *stride, Quad *phases,
                                      const Evaluation *result, Point *held)
{
    const bool back = stride->halvings_to_check;
    const double log_density = point_log_density(result->point) + stride->log_jacobian;
    if (stride->out_of_range || !(log_density > -INFINITY))
        return after_failure(stride, NAN, !stride->out_of_range);
    Quad *to = phase(leapfrog, phases, back ? stride->spare : stride->to);
    const double kinetic = kick(leapfrog, metric, result, part_length(stride), to), energy = kinetic - log_density;
    const double error = energy - (back ? stride->reached.energy : stride->first_energy);
    /* A step that blows up gains speed too. A drop without it is a wall written as a large negative number. */
    if (!(error < DIVERGENT_ERROR))
        return after_failure(stride, NAN, kinetic < WALL_KINETIC_SHARE * error);
    if (++stride->parts_done < 1 << stride->halvings)
        return STRIDE_GOING;
    if (!stands(stride, error))
        return after_failure(stride, error, false);
    if (back)
        return STRIDE_ONE_WAY;
    stride->reached = (Energies){log_density, energy};
    if (!stride->halvings)
        return STRIDE_DONE;
    memcpy(held, result->point, leapfrog->point_size);
    stride->halvings_to_check = stride->halvings;
    stride->halvings = stride->parts_done = 0;
    return STRIDE_GOING;
}

bool leapfrog_laps(Leapfrog *leapfrog, const Metric *metric, const Quad *sum, double step)
{
    const double *velocity = (const double *)stretch(leapfrog, metric, sum);
    for (size_t i = 0; i < leapfrog->bent->dim; i++) {
        const Axis *axis = &leapfrog->bent->axes[i];
        const size_t at = leapfrog->bent_index[i];
        if (axis->kind == AXIS_PERIODIC && fabs(step * metric->scale[at] * velocity[at]) > axis->upper - axis->lower)
            return true;
    }
    return false;
}

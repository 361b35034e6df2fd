#include "method/fitted/surrogate_fit.h"

#include <math.h>

#include "numeric/dense.h"
#include "numeric/weighted_points.h"

/* Logistic regression by Newton's method, with the first `possible` rows on the positive side. */
static double *separate(const double *inputs, size_t count, size_t possible, size_t length)
{
    /* Keeps the wall soft where the points leave its place in doubt. */
    const double ridge = 0.001;
    double *plane = dense_new(length);
    g_autofree double *system = dense_new(length * length);
    g_autofree double *step = dense_new(length);
    g_autofree double *scaled = dense_new(count * length);
    for (int iteration = 0; iteration < 20; iteration++) {
        for (size_t j = 0; j < length; j++)
            step[j] = -ridge * plane[j];
        for (size_t i = 0; i < count; i++) {
            const double *input = inputs + i * length, chance = 1 / (1 + exp(-dense_dot(plane, input, length)));
            for (size_t j = 0; j < length; j++) {
                step[j] += ((i < possible) - chance) * input[j];
                scaled[i * length + j] = chance * (1 - chance) * input[j];
            }
        }
        dense_multiply_transposed(scaled, inputs, length, count, length, system);
        for (size_t j = 0; j < length; j++)
            system[j * length + j] += ridge;
        if (!dense_cholesky(system, length))
            break;
        dense_cholesky_solve(system, length, step);
        for (size_t j = 0; j < length; j++)
            plane[j] += step[j];
    }
    return plane;
}

/* A wall too far out costs a few calls, and one too far in hides mass, so it takes the far side of any gap. */
static void lean_outwards(double *plane, const double *impossible, size_t count, size_t length)
{
    double gap = INFINITY;
    for (size_t i = 0; i < count; i++)
        gap = fmin(gap, -dense_dot(plane, impossible + i * length, length));
    plane[length - 1] += 0.7 * fmax(gap, 0);
}

void surrogate_find_wall(Surrogate *surrogate, const double *possible, size_t possible_count, const double *impossible,
                         size_t impossible_count)
{
    const size_t length = surrogate->dim + 1, count = possible_count + impossible_count;
    g_clear_pointer(&surrogate->wall, g_free);
    if (impossible_count < length + count / 100)
        return;
    g_autofree double *inputs = dense_new(count * length);
    surrogate_whiten(surrogate, possible, possible_count, inputs);
    surrogate_whiten(surrogate, impossible, impossible_count, inputs + possible_count * length);
    surrogate->wall = separate(inputs, count, possible_count, length);

    size_t shut_out[2] = {0};
    for (size_t i = 0; i < count; i++)
        shut_out[i < possible_count] += !(surrogate_log_wall(surrogate, inputs + i * length) > -1);
    if (shut_out[1] > possible_count / 300 || shut_out[0] < impossible_count / 4)
        g_clear_pointer(&surrogate->wall, g_free);
    else
        lean_outwards(surrogate->wall, inputs + possible_count * length, impossible_count, length);
}

static bool is_in_box(const Space *space, const double *x)
{
    for (size_t i = 0; i < space->dim; i++)
        if (space->axes[i].kind == AXIS_PLAIN && !axis_contains(&space->axes[i], x[i]))
            return false;
    return true;
}

void surrogate_find_prior_wall(Surrogate *surrogate, const Proposal *proposal, Random *random)
{
    const int draws = 3000;
    const double stretch = 2; /* so that many draws pass a wall that only a tail meets */
    const size_t dim = surrogate->dim;
    g_autoptr(WeightedPoints) allowed = weighted_new(dim), refused = weighted_new(dim);
    g_autofree double *x = dense_new(dim);
    for (int d = 0; d < draws; d++) {
        mixture_draw(proposal->mixture, random, x);
        for (size_t i = 0; i < dim; i++)
            x[i] = surrogate->origin[i] + stretch * (x[i] - surrogate->origin[i]);
        space_wrap(proposal->space, x);
        if (!is_in_box(proposal->space, x))
            continue;
        Weighing weighing;
        proposal_weigh(proposal, x, 1, &weighing);
        weighted_add(isfinite(weighing.log_known) ? allowed : refused, x, 1);
    }
    surrogate_find_wall(surrogate, weighted_row(allowed, 0), weighted_count(allowed), weighted_row(refused, 0),
                        weighted_count(refused));
}

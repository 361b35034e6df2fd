#include "search/lbfgs.h"

#include <glib.h>
#include <math.h>
#include <string.h>

#include "numeric/dense.h"

enum { MEMORY = 12, MOST_STEPS = 20000, MOST_TRIALS = 40, QUIET_STEPS = 5, VECTORS = 6 + 2 * MEMORY };

/* Wolfe's conditions: a step gains at least this share of what its slope promised, and leaves at most this of it. */
static const double ENOUGH_GAIN = 1e-4, SLOPE_LEFT = 0.9;

struct Lbfgs {
    size_t dim;
    double tolerance, log_density;
    double slope, size, too_short, too_long, largest; /* along the line being searched */
    int steps, trials, quiet, pairs;
    double second_derivatives[MEMORY];
    double *x, *gradient, *direction, *trial;
    double *diagonal;      /* of the inverse curvature */
    double *tightness;     /* 1 / the longest step along each axis */
    double *moves, *falls; /* the last changes in x, and the falls in the gradient over them */
};

Lbfgs *lbfgs_new(size_t dim, const double *start, double tolerance)
{
    Lbfgs *lbfgs = g_new(Lbfgs, 1);
    double *memory = dense_new(VECTORS * dim);
    *lbfgs = (Lbfgs){dim,
                     tolerance,
                     -INFINITY,
                     INFINITY,
                     .x = memory,
                     memory + dim,
                     memory + 2 * dim,
                     memory + 3 * dim,
                     memory + 4 * dim,
                     memory + 5 * dim,
                     memory + 6 * dim,
                     memory + (6 + MEMORY) * dim};
    memcpy(lbfgs->trial, start, dim * sizeof *start);
    return lbfgs;
}

void lbfgs_free(Lbfgs *lbfgs)
{
    FREE_ALL(lbfgs->x, lbfgs);
}

void lbfgs_pack(Lbfgs **place, size_t dim, Pack *pack)
{
    if (!pack_presence(pack, *place))
        return;
    g_autofree double *origin = dense_new(dim);
    Lbfgs *lbfgs = *place = pack->reading ? lbfgs_new(dim, origin, 0) : *place;
    pack_memory(pack, lbfgs, offsetof(Lbfgs, x));
    pack_memory(pack, lbfgs->x, VECTORS * dim * sizeof(double));
}

void lbfgs_limit(Lbfgs *lbfgs, size_t axis, double longest)
{
    lbfgs->tightness[axis] = 1 / longest;
}

const double *lbfgs_ask(const Lbfgs *lbfgs)
{
    return lbfgs->trial;
}

double lbfgs_promise(const Lbfgs *lbfgs)
{
    return lbfgs->slope / 2;
}

const double *lbfgs_variances(const Lbfgs *lbfgs)
{
    return lbfgs->trials ? NULL : lbfgs->diagonal;
}

static void add_multiple(double *sum, double factor, const double *vector, size_t dim)
{
    for (size_t i = 0; i < dim; i++)
        sum[i] += factor * vector[i];
}

static void try_size(Lbfgs *lbfgs, double size)
{
    lbfgs->size = size = fmin(size, lbfgs->largest);
    memcpy(lbfgs->trial, lbfgs->x, lbfgs->dim * sizeof *lbfgs->x);
    add_multiple(lbfgs->trial, size, lbfgs->direction, lbfgs->dim);
}

/* Gilbert and Lemarechal (1989). Parameters differ in scale by many powers of ten, which one number cannot follow. */
static void update_diagonal(Lbfgs *lbfgs, const double *move, const double *fall, double second_derivative)
{
    double *diagonal = lbfgs->diagonal, weighted_fall = 0, weighted_move = 0;
    for (size_t i = 0; i < lbfgs->dim; i++) {
        weighted_fall += diagonal[i] * square(fall[i]);
        weighted_move += square(move[i]) / diagonal[i];
    }
    for (size_t i = 0; i < lbfgs->dim; i++) {
        const double kept = fmax(1 - square(move[i]) / diagonal[i] / weighted_move, 1e-6);
        diagonal[i] = second_derivative / (weighted_fall * kept / diagonal[i] + square(fall[i]));
    }
}

static void remember(Lbfgs *lbfgs, const double *gradient)
{
    const size_t dim = lbfgs->dim, slot = lbfgs->pairs++ % MEMORY;
    double *move = lbfgs->moves + slot * dim, *fall = lbfgs->falls + slot * dim;
    for (size_t i = 0; i < dim; i++) {
        move[i] = lbfgs->size * lbfgs->direction[i];
        fall[i] = lbfgs->gradient[i] - gradient[i];
    }
    lbfgs->second_derivatives[slot] = dense_dot(move, fall, dim);
    update_diagonal(lbfgs, move, fall, lbfgs->second_derivatives[slot]);
}

static void choose_direction(Lbfgs *lbfgs)
{
    const size_t dim = lbfgs->dim;
    const int oldest = MAX(0, lbfgs->pairs - MEMORY);
    double *direction = memcpy(lbfgs->direction, lbfgs->gradient, dim * sizeof(double)), shares[MEMORY] = {0};
    for (int pair = lbfgs->pairs; pair-- > oldest;) {
        const size_t slot = pair % MEMORY;
        shares[slot] = dense_dot(lbfgs->moves + slot * dim, direction, dim) / lbfgs->second_derivatives[slot];
        add_multiple(direction, -shares[slot], lbfgs->falls + slot * dim, dim);
    }
    for (size_t i = 0; i < dim; i++)
        direction[i] *= lbfgs->diagonal[i];
    for (int pair = oldest; pair < lbfgs->pairs; pair++) {
        const size_t slot = pair % MEMORY;
        const double excess = dense_dot(lbfgs->falls + slot * dim, direction, dim) / lbfgs->second_derivatives[slot];
        add_multiple(direction, shares[slot] - excess, lbfgs->moves + slot * dim, dim);
    }
    lbfgs->slope = dense_dot(direction, lbfgs->gradient, dim);
}

static bool take_step(Lbfgs *lbfgs, double log_density, const double *gradient)
{
    const size_t dim = lbfgs->dim;
    if (lbfgs->steps++) {
        /* A step that was cut short may have seen no curvature. */
        if (dense_dot(gradient, lbfgs->direction, dim) <= SLOPE_LEFT * lbfgs->slope)
            remember(lbfgs, gradient);
    } else {
        const double steepness = fmax(1, sqrt(dense_dot(gradient, gradient, dim)));
        for (size_t i = 0; i < dim; i++)
            lbfgs->diagonal[i] = 1 / steepness;
    }
    lbfgs->log_density = log_density;
    memcpy(lbfgs->x, lbfgs->trial, dim * sizeof *lbfgs->x);
    memcpy(lbfgs->gradient, gradient, dim * sizeof *gradient);
    choose_direction(lbfgs);
    lbfgs->quiet = lbfgs_promise(lbfgs) < lbfgs->tolerance ? lbfgs->quiet + 1 : 0;
    lbfgs->trials = 0;
    lbfgs->too_short = 0;
    lbfgs->too_long = lbfgs->largest = INFINITY;
    for (size_t i = 0; i < dim; i++)
        lbfgs->largest = fmin(lbfgs->largest, 1 / fabs(lbfgs->tightness[i] * lbfgs->direction[i]));
    try_size(lbfgs, 1);
    return lbfgs->slope > 0 && lbfgs->quiet < QUIET_STEPS && lbfgs->steps < MOST_STEPS;
}

bool lbfgs_tell(Lbfgs *lbfgs, double log_density, const double *gradient)
{
    const double slope = isfinite(log_density) ? dense_dot(gradient, lbfgs->direction, lbfgs->dim) : NAN;
    if (!lbfgs->steps)
        return isfinite(slope) && take_step(lbfgs, log_density, gradient);
    /* Near the top the gain is lost to rounding, and the slope is the better guide (Hager and Zhang 2005). */
    const double gain = log_density - lbfgs->log_density, rounding = 1e-14 * fabs(lbfgs->log_density);
    const bool gained =
        gain >= ENOUGH_GAIN * lbfgs->size * lbfgs->slope || (gain >= -rounding && slope > -SLOPE_LEFT * lbfgs->slope);
    if (!gained || !isfinite(slope))
        lbfgs->too_long = lbfgs->size;
    else if (slope > SLOPE_LEFT * lbfgs->slope && lbfgs->size < lbfgs->largest)
        lbfgs->too_short = lbfgs->size;
    else
        return take_step(lbfgs, log_density, gradient);
    try_size(lbfgs, isinf(lbfgs->too_long) ? 4 * lbfgs->size : (2 * lbfgs->too_short + lbfgs->too_long) / 3);
    return ++lbfgs->trials < MOST_TRIALS;
}

/* How a population's particles move. */
#include <string.h>

#include "numeric/dense.h"
#include "search/population.h"
#include "search/tuning.h"

enum { MOST_COMPONENTS = 4, NEIGHBOUR_TRIES = 8 };
/* Differences of full size jump between like modes (ter Braak 2006). */
static const double MODE_JUMP_SHARE = 0.1;
static const double SIZE_SCATTER = 0.7; /* in ln(size), since no one size suits every mode */
static const double SMALLEST_AXIS_STEP = 0.003;

static double prior_width(const Population *self, size_t axis)
{
    const PriorRange *range = &self->ground->range;
    return prior_range_quantile(range, axis, 0.75) - prior_range_quantile(range, axis, 0.25);
}

static void begin_mixture(Population *self)
{
    const size_t dim = self->space->dim;
    g_autofree double *mean = dense_new(dim), *scale = dense_new(dim * dim);
    for (size_t i = 0; i < dim; i++) {
        mean[i] = prior_range_quantile(&self->ground->range, i, 0.5);
        scale[i * dim + i] = fmin(fmax(square(prior_width(self, i) / 2), 1e-300), 1e300);
    }
    mixture_add(self->mixture, 1, 0, mean, scale);
}

void population_learn(Population *population, size_t first)
{
    const size_t dim = population->space->dim, count = population->live->len - first;
    const size_t stride = particle_size(population->ground->range.target) / sizeof(double);
    double *thetas = particle_at(population->live, first)->theta;
    space_centre(population->space, thetas, count, stride);
    weighted_free(population->donors);
    population->donors = weighted_new(dim);
    g_autofree double *x = dense_new(dim);
    for (size_t p = 0; p < count; p++) {
        space_from_theta(population->space, thetas + p * stride, x);
        weighted_add(population->donors, x, 1 / POINTS_FOR_A_DRAW);
    }
    if (!population->mixture->count)
        begin_mixture(population);
    for (size_t k = 0; k < population->mixture->count; k++)
        space_wrap(population->space, population->mixture->components[k].mean);
    mixture_prepare(population->mixture);
    mixture_fit(population->mixture, population->donors, MOST_COMPONENTS);
}

static const double *any_donor(Population *self)
{
    return weighted_row(self->donors, random_below(&self->random, weighted_count(self->donors)));
}

/* Half of the time the second is close to the first along some axis, and so likely to share its mode. */
static void choose_donors(Population *self, const double **a, const double **b)
{
    const size_t axis = random_below(&self->random, self->space->dim);
    *a = any_donor(self);
    *b = any_donor(self);
    for (int tries = random_uniform(&self->random) < 0.5 ? NEIGHBOUR_TRIES : 1; tries > 0; tries--) {
        const double *other = any_donor(self), gap = fabs(other[axis] - (*a)[axis]);
        if ((*b)[axis] == (*a)[axis] || (tries > 1 && gap > 0 && gap < fabs((*b)[axis] - (*a)[axis])))
            *b = other;
    }
}

static double random_size(Population *self, JumpKind kind)
{
    return self->progress.scales[kind] * exp(SIZE_SCATTER * random_normal(&self->random));
}

static void add_difference(Population *self, double *x)
{
    const double *a = NULL, *b = NULL;
    choose_donors(self, &a, &b);
    const double size = random_uniform(&self->random) < MODE_JUMP_SHARE ? 1 : random_size(self, JUMP_DIFFERENCE);
    const double sign = random_uniform(&self->random) < 0.5 ? 1 : -1;
    for (size_t i = 0; i < self->space->dim; i++)
        x[i] += sign * size * (a[i] - b[i]);
}

static void step_along(Population *self, size_t axis, double *x)
{
    const double *a = any_donor(self), *b = any_donor(self);
    const double width =
        a[axis] != b[axis] ? a[axis] - b[axis] : prior_width(self, axis) * random_normal(&self->random);
    /* The donors may span many modes along this axis, so now and then a step is far shorter. */
    const double shrinking = pow(SMALLEST_AXIS_STEP, pow(random_uniform(&self->random), 3));
    x[axis] += random_size(self, JUMP_FEW_AXES) * shrinking * width;
}

static double crank_nicolson(Population *self, const double *from, double *to)
{
    const Mixture *mixture = self->mixture;
    double distances[MOST_COMPONENTS], shares[2 * MOST_COMPONENTS];
    mixture_distances(mixture, from, 1, distances);
    const double before = mixture_shares(mixture, distances, shares);
    const size_t part = random_choice(&self->random, shares, 2 * mixture->count);
    const double size = fmin(1, random_size(self, JUMP_CRANK_NICOLSON));
    mixture_crank_nicolson(mixture, part, distances[part / 2], size, &self->random, from, to);
    if (!space_wrap(self->space, to))
        return -INFINITY;
    mixture_distances(mixture, to, 1, distances);
    return before - mixture_shares(mixture, distances, shares);
}

static double redraw(Population *self, size_t axis, double *x)
{
    const PriorRange *range = &self->ground->range;
    const double before = prior_range_log_marginal(range, axis, x[axis]);
    x[axis] = prior_range_quantile(range, axis, random_uniform(&self->random));
    return before - prior_range_log_marginal(range, axis, x[axis]);
}

/* One of the rugged axes, or the dimension if there is none. */
static size_t any_rugged_axis(Population *self)
{
    size_t chosen = self->space->dim;
    for (size_t i = 0, seen = 0; i < self->space->dim; i++)
        if (self->ground->scans[i].shape == AXIS_IS_RUGGED && !random_below(&self->random, ++seen))
            chosen = i;
    return chosen;
}

double population_propose(Population *population, Trail *trail, const double *from, double *to)
{
    Random *random = &population->random;
    const size_t dim = population->space->dim, rugged = any_rugged_axis(population);
    const bool redraws = random_uniform(random) < (rugged < dim ? RUGGED_REDRAW_SHARE : REDRAW_SHARE);
    const JumpKind kind = trail->kind = redraws ? JUMP_REDRAW : random_below(random, JUMP_REDRAW);
    trail->axis = redraws && random_uniform(random) < SHARE_ON_RUGGED_AXES ? rugged : dim;
    memcpy(to, from, dim * sizeof *to);
    if (kind == JUMP_CRANK_NICOLSON)
        return crank_nicolson(population, from, to);
    if (kind == JUMP_DIFFERENCE) {
        add_difference(population, to);
        return 0;
    }
    if (trail->axis < dim)
        return redraw(population, rugged, to);
    double hastings = 0;
    for (size_t axes = 1 + random_below(random, 2); axes > 0; axes--) {
        if (redraws)
            hastings += redraw(population, random_below(random, dim), to);
        else
            step_along(population, random_below(random, dim), to);
    }
    return hastings;
}

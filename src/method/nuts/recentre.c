/* Fits the hierarchy's coordinates to draws and their gradients. Like the metric, they minimise the Fisher divergence
 * from a standard normal: for each element, the sum over draws of (z + d ln pi / dz)^2. */
#include <string.h>

#include "method/nuts/internal.h"
#include "numeric/dense.h"
#include "numeric/moments.h"

/* One element's draws, a row of `count` for each member. */
typedef struct {
    size_t count;
    double *prior_precisions, *offsets, *locations, *gradients; /* 1 / tau^2, u - mu, mu, and by u */
} ElementDraws;

typedef struct {
    double precision, pull, loss;
} Site;

/* The best pull for one precision. */
VECTORISED static Site try_precision(const ElementDraws *draws, double precision, bool relative)
{
    const double *priors = draws->prior_precisions, *offsets = draws->offsets, *locations = draws->locations;
    const double *gradients = draws->gradients, anchor = relative ? 0 : precision;
    /* About a first guess, or the sums would cancel. */
    const double guess = (priors[0] + precision) * offsets[0] + gradients[0] + anchor * locations[0];
    double weights = 0, sum = 0, squares = 0;
#pragma omp simd reduction(+ : weights, sum, squares)
    for (size_t n = 0; n < draws->count; n++) {
        const double total = priors[n] + precision, weight = 1 / total;
        const double pull = total * offsets[n] + gradients[n] + anchor * locations[n] - guess;
        weights += weight;
        sum += weight * pull;
        squares += weight * pull * pull;
    }
    return (Site){precision, guess + sum / weights, squares - sum * sum / weights};
}

static Site fit_element(const ElementDraws *draws, bool relative)
{
    double least = INFINITY, most = 0;
    for (size_t n = 0; n < draws->count; n++) {
        least = fmin(least, draws->prior_precisions[n]);
        most = fmax(most, draws->prior_precisions[n]);
    }
    const double golden = (sqrt(5) - 1) / 2;
    /* Golden section. The bracket runs from `near` to `far`, with the best so far at its golden section nearer the
     * first. */
    double near = log(LEAST_DATA_SHARE * least), far = log(GREATEST_DATA_GAIN * most), at = far - golden * (far - near);
    Site best = try_precision(draws, exp(at), relative);
    while (fabs(far - near) > PRECISION_TOLERANCE) {
        const double next = near + golden * (far - near);
        const Site site = try_precision(draws, exp(next), relative);
        if (site.loss < best.loss) {
            best = site;
            near = at;
            at = next;
        } else {
            far = near;
            near = next;
        }
    }
    return isfinite(best.loss) ? best : (Site){0};
}

static ElementDraws element_draws(double *table, size_t element, size_t count)
{
    double *rows = table + 4 * element * count;
    return (ElementDraws){count, rows, rows + count, rows + 2 * count, rows + 3 * count};
}

/* The gradients hold the coordinates of the levels below fixed, so they carry what the data say through those. */
static double *tabulate(const Space *space, Level *level, const GradientSamples *natural, size_t count)
{
    const size_t dim = space->dim;
    double *table = dense_new(4 * level->length * count);
    g_autofree double *gradient = dense_new(dim);
    level->active = true;
    for (size_t n = 0; n < count; n++) {
        const size_t row = n * natural->count / count * dim;
        memcpy(gradient, natural->gradients + row, dim * sizeof *gradient);
        space_pull_gradient(space, natural->positions + row, gradient);
        const double *u = space_locate_level(space, level, natural->positions + row);
        for (size_t j = 0; j < level->length; j++) {
            const ElementDraws draws = element_draws(table, j, count);
            const double factor = level->formulas ? 1 : level->scales[j]; /* the data see tau u */
            draws.prior_precisions[n] = 1 / square(level->scales[j]);
            draws.offsets[n] = factor * u[j] - level->locations[j];
            draws.locations[n] = level->locations[j];
            draws.gradients[n] = gradient[level->first + j] / (factor * level->widths[j]);
        }
    }
    return table;
}

static void fit_level(const Space *space, Level *level, const GradientSamples *natural)
{
    const size_t count = MIN(natural->count, MOST_RECENTRING_DRAWS), length = level->length;
    g_autofree double *table = tabulate(space, level, natural, count);
    g_autofree Site *sites = g_new(Site, 2 * length);
    double losses[2] = {0}, share = 0;
    for (size_t j = 0; j < length; j++) {
        const ElementDraws draws = element_draws(table, j, count);
        for (int relative = 0; relative <= level->location_moves; relative++)
            losses[relative] += (sites[2 * j + relative] = fit_element(&draws, relative)).loss;
    }
    level->relative = level->location_moves && losses[1] < losses[0];
    for (size_t j = 0; j < length; j++) {
        const Site site = sites[2 * j + level->relative];
        level->precisions[j] = site.precision;
        level->pulls[j] = site.pull;
        for (size_t n = 0; n < count; n++)
            share += site.precision / (site.precision + element_draws(table, j, count).prior_precisions[n]);
    }
    share /= (double)(count * length);
    level->active = level->formulas ? share < CENTRED_SHARE : share > LEAST_MULTIPLIED_SHARE;
}

/* If the density has u only as tau u and in a standard normal prior, then its gradient by ln tau is the sum of
 * u (u + its gradient by u), but for tau's own prior. Returns whether some tau bears that out. */
static bool find_multiplier(const Target *target, Level *level, const GradientSamples *natural)
{
    const size_t dim = natural->dim, count = natural->count;
    g_autofree double *sums = dense_new(count), *pairs = dense_new(2 * count);
    for (size_t n = 0; n < count; n++)
        for (size_t at = n * dim + level->first, end = at + level->length; at < end; at++)
            sums[n] += natural->positions[at] * (natural->positions[at] + natural->gradients[at]);
    double least = MOST_UNEXPLAINED, means[2], spreads[2];
    for (size_t i = 0; i < dim; i++) {
        if (!hierarchy_may_multiply(target, i))
            continue;
        for (size_t n = 0; n < count; n++) {
            pairs[2 * n] = natural->positions[n * dim + i] * natural->gradients[n * dim + i];
            pairs[2 * n + 1] = pairs[2 * n] - sums[n];
        }
        column_moments(pairs, count, 2, means, spreads);
        if (spreads[1] < least * spreads[0]) {
            least = spreads[1] / spreads[0];
            level->multiplier = i;
        }
    }
    return least < MOST_UNEXPLAINED;
}

void nuts_recentre(NutsMethod *self, GradientSamples *pool)
{
    const Space *space = self->space;
    const size_t dim = pool->dim;
    if (!space->hierarchy)
        return;
    for (size_t row = 0; row < pool->count * dim; row += dim) {
        space_to_theta(space, pool->positions + row, pool->positions + row);
        space_push_gradient(space, pool->positions + row, pool->gradients + row);
    }
    for (size_t l = space->hierarchy->count; l-- > 0;) {
        Level *level = &space->hierarchy->levels[l];
        level->active &= level->formulas != NULL;
        if (level->formulas || find_multiplier(self->method.context->target, level, pool))
            fit_level(space, level, pool);
    }
    for (size_t row = 0; row < pool->count * dim; row += dim) {
        space_pull_gradient(space, pool->positions + row, pool->gradients + row);
        space_from_theta(space, pool->positions + row, pool->positions + row);
    }
    column_moments(pool->positions, pool->count, dim, self->mean, self->spread);
}

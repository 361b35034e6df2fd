/* Compares the chains of a NUTS warm-up: which have reached the typical set, which lag, and their pooled draws. */
#include <math.h>
#include <string.h>

#include "method/nuts/internal.h"
#include "numeric/dense.h"
#include "numeric/moments.h"

/* In ln(mass): one part in 20,000, and several times the noise in the estimate. The best of many chains is luckier. */
static double negligible_shortfall(const NutsMethod *self)
{
    const double usual_chains = 8;
    return 10 + 2 * sqrt(self->space->dim * fmax(1, log(self->method.context->chains) / log(usual_chains)));
}

bool nuts_chain_lags(const NutsMethod *self, int chain)
{
    return self->standings[chain].shortfall > negligible_shortfall(self);
}

int nuts_chains_abreast(const NutsMethod *self)
{
    int count = 0;
    for (int c = 0; c < self->method.context->chains; c++)
        count += !nuts_chain_lags(self, c);
    return count;
}

int nuts_best_chain(const NutsMethod *self)
{
    int best = 0;
    while (self->standings[best].shortfall > 0)
        best++;
    return best;
}

bool nuts_expects_walls(const NutsMethod *self)
{
    bool walled = self->method.context->target->has_walls;
    for (size_t i = 0; i < self->space->dim; i++)
        walled |= self->space->axes[i].kind == AXIS_PERIODIC;
    return walled;
}

double nuts_reach(const NutsMethod *self, const Walker *walkers)
{
    bool walled = nuts_expects_walls(self);
    for (int c = 0; c < self->method.context->chains; c++)
        walled |= nuts_tally(&walkers[c])->walls > 0;
    return walled ? WALLED_REACH : OPEN_REACH;
}

static void append_draws(GradientSamples *draws, const Walker *walker)
{
    const size_t dim = draws->dim;
    for (size_t k = 0; k < nuts_draw_count(walker, dim); k++, draws->count++) {
        const double *values = nuts_draw(walker, dim, k)->values;
        memcpy(draws->positions + draws->count * dim, values, dim * sizeof *values);
        memcpy(draws->gradients + draws->count * dim, values + dim, dim * sizeof *values);
    }
}

/* Returns the largest factor by which a scale changed. The step size's correction passes into the scales, which replace
 * it. */
static double refit_own_scales(NutsMethod *self, int chain, const Walker *walker)
{
    const size_t dim = self->space->dim;
    const double usual_step = self->progress.step_size, *widths = nuts_tally(walker)->vector;
    double *scales = self->own_scales + chain * dim, change = 1;
    g_autofree double *x = dense_new(dim);
    space_from_theta(self->space, walker->point->theta, x);
    for (size_t i = 0; i < dim; i++) {
        const double before = scales[i];
        scales[i] = isnormal(before * widths[i])
                        ? before * widths[i]
                        : fmax(before * self->step_sizes[chain] / usual_step, metric_least_scale(x[i]));
        change = fmax(change, fmax(scales[i] / before, before / scales[i]));
    }
    self->step_sizes[chain] = usual_step;
    return change;
}

void nuts_assess_chains(NutsMethod *self, const Walker *walkers)
{
    const int chains = self->method.context->chains;
    const bool walled = nuts_reach(self, walkers) == WALLED_REACH;
    double best = -INFINITY;
    for (int c = 0; c < chains; c++) {
        Standing *standing = &self->standings[c];
        const NutsTally *tally = nuts_tally(&walkers[c]);
        self->step_sizes[c] = tally->step_size;
        standing->gain = tally->level - standing->level;
        standing->level = tally->level;
        standing->mass = tally->level + tally->log_volumes[walled];
        standing->rescaling = self->metric ? 1 : refit_own_scales(self, c, &walkers[c]);
        best = fmax(best, standing->mass);
    }
    for (int c = 0; c < chains; c++)
        self->standings[c].shortfall = best - self->standings[c].mass;
}

/* At stationarity the sd of the log density is sqrt(dim / 2), so this much of a rise is more than chance. */
static bool catches_up(const NutsMethod *self, int chain)
{
    const Standing *standing = &self->standings[chain];
    return standing->gain > fmax(3 + 2 * sqrt(self->space->dim), CATCHING_UP * standing->shortfall);
}

bool nuts_chains_approaching(const NutsMethod *self)
{
    for (int c = 0; c < self->method.context->chains; c++)
        if (self->standings[c].rescaling > RAPID_RESCALING && !nuts_chain_lags(self, c))
            return self->progress.rounds < MOST_APPROACH_ROUNDS;
    return false;
}

void nuts_restart_laggards(NutsMethod *self, Walker *walkers, bool patient)
{
    const MethodContext *context = self->method.context;
    NutsProgress *progress = &self->progress;
    int donor = 0;
    progress->scattered = nuts_chains_abreast(self) < fmax(2, QUORUM_SHARE * context->chains);
    if (progress->scattered)
        return;
    for (int c = 0; c < context->chains; c++) {
        if (!nuts_chain_lags(self, c) || (patient && catches_up(self, c)))
            continue;
        do
            donor = (donor + 1) % context->chains;
        while (nuts_chain_lags(self, donor));
        memcpy(walkers[c].point, walkers[donor].point, context->target->point_size);
        self->step_sizes[c] = self->step_sizes[donor];
        self->standings[c].level = self->standings[donor].level;
        progress->least_shortfall = fmin(progress->least_shortfall, self->standings[c].shortfall);
        progress->restarted++;
    }
}

GradientSamples nuts_pool(NutsMethod *self, const Walker *walkers)
{
    const size_t dim = self->space->dim;
    const int chains = self->method.context->chains;
    size_t kept = 0;
    double least = INFINITY;
    for (int c = 0; c < chains; c++) {
        kept += nuts_draw_count(&walkers[c], dim);
        least = nuts_draw_count(&walkers[c], dim) ? fmin(least, self->standings[c].shortfall) : least;
    }
    GradientSamples pool = gradient_samples_new(dim, kept);
    pool.count = 0;
    for (int c = 0; c < chains; c++)
        if (!(self->standings[c].shortfall - least > negligible_shortfall(self)))
            append_draws(&pool, &walkers[c]);
    space_centre(self->space, pool.positions, pool.count, dim);
    for (size_t row = 0; row < pool.count; row++)
        space_wrap(self->space, pool.positions + row * dim);
    column_moments(pool.positions, pool.count, pool.dim, self->mean, self->spread);
    return pool;
}

bool nuts_chains_agree(const NutsMethod *self, const GradientSamples *pool, const Walker *walkers)
{
    const size_t dim = pool->dim;
    while (!nuts_draw_count(walkers, dim))
        walkers++;
    const size_t each = nuts_draw_count(walkers, dim), chains = pool->count / each;
    g_autofree double *mean = dense_new(dim), *spread = dense_new(dim), *within = dense_new(dim);
    for (size_t c = 0; c < chains; c++) {
        column_moments(pool->positions + c * each * dim, each, dim, mean, spread);
        for (size_t i = 0; i < dim; i++)
            within[i] += square(spread[i] / self->spread[i]) / chains;
    }
    for (size_t i = 0; i < dim; i++)
        if (!(within[i] > SHARED_VARIANCE))
            return false;
    return true;
}

/* Compares the chains of a NUTS warm-up: which have reached the typical set, which lag, and their pooled draws. */
#include <math.h>
#include <string.h>

#include "method/nuts/internal.h"
#include "numeric/dense.h"

/* In ln(mass): one part in 20,000, and several times the noise in the estimate. */
static double negligible_shortfall(size_t dim)
{
    return 10 + 2 * sqrt(dim);
}

bool nuts_chain_lags(const NutsMethod *self, int chain)
{
    return self->standings[chain].shortfall > negligible_shortfall(self->space->dim);
}

double nuts_reach(const NutsMethod *self, const Walker *walkers)
{
    bool walled = self->method.context->target->has_walls;
    for (size_t i = 0; i < self->space->dim; i++)
        walled |= self->space->axes[i].kind == AXIS_PERIODIC;
    for (int c = 0; c < self->method.context->chains; c++)
        walled |= nuts_tally(&walkers[c])->walls > 0;
    return walled ? WALLED_REACH : OPEN_REACH;
}

static void append_draws(GradientSamples *cloud, const Walker *walker)
{
    const size_t dim = cloud->dim;
    for (size_t k = 0; k < nuts_draw_count(walker, dim); k++, cloud->count++) {
        const double *values = nuts_draw(walker, dim, k)->values;
        memcpy(cloud->positions + cloud->count * dim, values, dim * sizeof *values);
        memcpy(cloud->gradients + cloud->count * dim, values + dim, dim * sizeof *values);
    }
}

/* The draws of one chain, or with -1 of all that do not lag. Periodic parameters are unwrapped about their mean. */
static GradientSamples gather(NutsMethod *self, const Walker *walkers, int chain)
{
    const size_t dim = self->space->dim;
    const int chains = self->method.context->chains;
    GradientSamples cloud = cloud_new(dim, nuts_draw_count(walkers, dim) * (chain < 0 ? chains : 1));
    cloud.count = 0;
    for (int c = MAX(chain, 0); c < (chain < 0 ? chains : chain + 1); c++)
        if (chain >= 0 || !nuts_chain_lags(self, c))
            append_draws(&cloud, &walkers[c]);
    space_centre(self->space, cloud.positions, cloud.count, dim);
    for (size_t row = 0; row < cloud.count; row++)
        space_wrap(self->space, cloud.positions + row * dim);
    return cloud;
}

static double mean_level(const Walker *walker, size_t dim)
{
    const size_t count = nuts_draw_count(walker, dim);
    double level = 0;
    for (size_t k = 0; k < count; k++)
        level += nuts_draw(walker, dim, k)->log_density / count;
    return level;
}

/* The volume that a chain's draws and gradients imply. Where it did not move, its step size is all there is to go by.
 */
static double log_volume(const GradientSamples *draws, const Metric *metric, double step_size, double reach)
{
    g_auto(GradientSamples) whitened = cloud_whitened(draws, metric);
    g_autofree double *widths = dense_new(draws->dim);
    for (size_t i = 0; i < draws->dim; i++)
        widths[i] = step_size;
    metric_fit_scales(&whitened, reach, widths);
    double total = metric_log_volume(metric);
    for (size_t i = 0; i < draws->dim; i++)
        total += log(widths[i]);
    return total;
}

/* Returns the largest factor by which a scale changed. The step size's correction passes into the scales, which replace
 * it. */
static double refit_own_scales(NutsMethod *self, int chain, const GradientSamples *draws, double reach)
{
    const size_t dim = draws->dim;
    double *scales = self->own_scales + chain * dim, change = 1;
    g_autofree double *before = dense_copy(scales, dim);
    const double usual_step = self->progress.step_size;
    for (size_t i = 0; i < dim; i++)
        scales[i] *= self->step_sizes[chain] / usual_step;
    metric_fit_scales(draws, reach, scales);
    for (size_t i = 0; i < dim; i++)
        change = fmax(change, fmax(scales[i] / before[i], before[i] / scales[i]));
    self->step_sizes[chain] = usual_step;
    return change;
}

void nuts_assess_chains(NutsMethod *self, const Walker *walkers)
{
    const size_t dim = self->space->dim;
    const int chains = self->method.context->chains;
    const double reach = nuts_reach(self, walkers);
    double best = -INFINITY;
    for (int c = 0; c < chains; c++) {
        Standing *standing = &self->standings[c];
        g_auto(GradientSamples) draws = gather(self, walkers, c);
        g_autoptr(Metric) own = self->metric ? NULL : metric_new(dim, self->own_scales + c * dim, 0, NULL, NULL);
        const double level = mean_level(&walkers[c], dim);
        self->step_sizes[c] = nuts_tally(&walkers[c])->step_size;
        standing->gain = level - standing->level;
        standing->level = level;
        standing->mass = level + log_volume(&draws, own ? own : self->metric, self->step_sizes[c],
                                            reach == WALLED_REACH ? reach : MASS_REACH);
        standing->rescaling = own ? refit_own_scales(self, c, &draws, reach) : 1;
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
    int donor = 0, quorum = 0;
    for (int c = 0; c < context->chains; c++)
        quorum += !nuts_chain_lags(self, c);
    progress->scattered = quorum < fmax(2, QUORUM_SHARE * context->chains);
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
    const GradientSamples pool = gather(self, walkers, -1);
    column_moments(pool.positions, pool.count, pool.dim, self->mean, self->spread);
    return pool;
}

bool nuts_chains_agree(const NutsMethod *self, const GradientSamples *pool, size_t chains)
{
    const size_t dim = pool->dim, each = pool->count / chains;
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

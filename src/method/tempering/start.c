/* A ladder's first guesses, and the reference that makes its hottest rung proper. */
#include <gsl/gsl_statistics_double.h>
#include <string.h>

#include "method/tempering/internal.h"
#include "numeric/dense.h"

/* The reference is this many times as wide as what it must cover. */
static const double REFERENCE_MARGIN = 3;
enum { PRIOR_DRAWS = 64 };

/* Robustly, since a prior may have no variance. */
static void measure_prior(const TemperingMethod *self, double *centre, double *widths)
{
    const MethodContext *context = self->method.context;
    const size_t dim = self->space->dim;
    Random random = random_stream(context->seed, RANDOM_STREAM_DRIVER - 200);
    g_autofree double *theta = dense_new(dim), *rows = dense_new(PRIOR_DRAWS * dim);
    double work[PRIOR_DRAWS];
    for (size_t d = 0; d < PRIOR_DRAWS; d++) {
        target_draw_prior(context->target, &random, theta);
        space_from_theta(self->space, theta, rows + d * dim);
    }
    for (size_t i = 0; i < dim; i++) {
        const double width = gsl_stats_mad(rows + i, dim, PRIOR_DRAWS, work);
        widths[i] = isnormal(square(width)) ? width : 1;
        centre[i] = gsl_stats_median(rows + i, dim, PRIOR_DRAWS);
    }
}

static void start_reference(TemperingMethod *self, const double *centre, const double *widths)
{
    const size_t dim = self->space->dim;
    self->spreads = dense_copy(widths, dim);
    self->centres = dense_copy(centre, dim);
    self->widths = dense_new(dim);
    for (size_t i = 0; i < dim; i++)
        self->widths[i] = REFERENCE_MARGIN * widths[i];
}

void tempering_start(TemperingMethod *self, Walker *walkers)
{
    const MethodContext *context = self->method.context;
    const size_t dim = self->space->dim;
    g_autofree double *centre = dense_new(dim), *prior = dense_new(dim), *widths = dense_new(dim);
    g_autofree double *slopes = dense_new(dim);
    measure_prior(self, centre, prior);
    if (memchr(context->target->improper, true, dim))
        start_reference(self, centre, prior);

    self->rungs = MAX(context->settings->sampler.rungs, 0);
    self->betas = ladder_guess(context, walkers, &self->rungs);
    self->fits = g_new(RungFit, self->rungs);
    space_derivatives(self->space, walkers->point->theta, slopes);
    const RungTerms terms = {context, self->space};
    for (size_t r = 0; r < self->rungs; r++) {
        for (size_t i = 0; i < dim; i++) {
            const double narrowing = square(prior[i] * slopes[i] / self->warm_widths[i]);
            widths[i] = prior[i] / (isnormal(narrowing) ? sqrt(1 + self->betas[r] * narrowing) : 1);
        }
        self->tuner->start(&self->fits[r], &terms, centre, widths);
    }
    for (int c = 0; c < context->chains; c++)
        tempering_rebuild(&walkers[c], context->target, NULL, self->rungs);
}

bool tempering_fit_reference(TemperingMethod *self, const RungSamples *cold)
{
    const size_t dim = self->space->dim;
    if (!self->widths)
        return false;
    g_autofree double *rows = dense_new(cold->count * dim);
    for (size_t n = 0; n < cold->count; n++)
        space_from_theta(self->space, cold->samples[n]->values, rows + n * dim);
    bool changed = false;
    for (size_t i = 0; i < dim; i++) {
        if (!self->method.context->target->improper[i])
            continue;
        /* Centred on the starts, so that a mode as far off on their other side is covered too. */
        const double reach = gsl_stats_sd_with_fixed_mean(rows + i, dim, cold->count, self->centres[i]);
        const double width = REFERENCE_MARGIN * fmax(self->spreads[i], reach);
        if (!(fabs(log2(width / self->widths[i])) < 0.5)) {
            changed = true;
            self->widths[i] = width;
        }
    }
    return changed;
}

#include "method/tempering/internal.h"

#include <gsl/gsl_cdf.h>

#include "method/fitted/kernel.h"
#include "method/metropolis/kernel.h"
#include "method/nuts/kernel.h"
#include "numeric/dense.h"
#include "numeric/mixture.h"
#include "sampler/metric_fit.h"

/* A fitted width may be at most this many times a move's length, since gradients do not show hard bounds. */
static const double REACH = 3;
enum {
    MOST_COMPONENTS = 24,
    MOST_REPEATS = 3,
    WARMUP_DEPTH = 6,
    SAMPLING_HALVINGS = 6,
    FEWEST_MOVES_FOR_METRIC = 8,
};

RungFit rung_fit_copy(const RungFit *fit)
{
    Pack writer = pack_writer();
    const size_t dim = fit->mixture ? fit->mixture->dim : fit->metric->dim;
    RungFit original = *fit, copy = {0};
    rung_fit_pack(&original, dim, &writer);
    g_autoptr(GBytes) bytes = pack_finish(&writer);
    Pack reader = pack_reader(bytes);
    rung_fit_pack(&copy, dim, &reader);
    return copy;
}

void rung_fit_clear(RungFit *fit)
{
    g_clear_pointer(&fit->mixture, mixture_free);
    g_clear_pointer(&fit->metric, metric_free);
}

void rung_fit_pack(RungFit *fit, size_t dim, Pack *pack)
{
    metric_pack(&fit->metric, pack);
    if (!fit->metric) {
        fit->mixture = fit->mixture ? fit->mixture : mixture_new(dim);
        mixture_pack(fit->mixture, pack);
    }
    PACK(pack, fit->step);
    PACK(pack, fit->acceptance);
    PACK(pack, fit->jumps);
    PACK(pack, fit->met_wall);
}

static double mean_acceptance(const RungSamples *samples)
{
    double total = 0;
    for (size_t n = 0; n < samples->count; n++)
        total += samples->samples[n]->acceptance;
    return total / (double)samples->count;
}

static void start_mixture(RungFit *fit, const RungTerms *terms, const double *centre, const double *widths)
{
    const size_t dim = terms->space->dim;
    g_autofree double *scale = dense_new(dim * dim);
    for (size_t i = 0; i < dim; i++)
        scale[i * dim + i] = square(widths[i]);
    *fit = (RungFit){.mixture = mixture_new(dim), .step = metropolis_best_step(dim) / 2, .jumps = 0.2};
    mixture_add(fit->mixture, 1, 0, centre, scale);
    mixture_prepare(fit->mixture);
}

/* Swaps are free, but each sweep stores a draw, and a random walk needs about `dim` steps to change much. */
static void plan_walks(const RungTerms *terms, TemperingTuning *tuning)
{
    tuning->moves = 1 + (int64_t)terms->space->dim / 6;
}

static void plan_fitted(const RungTerms *terms, TemperingTuning *tuning)
{
    plan_walks(terms, tuning);
    tuning->kept_length = sizeof(FittedSample) / sizeof(double);
}

static double log_volume(const Mixture *mixture)
{
    double total = 0;
    for (size_t k = 0; k < mixture->count; k++)
        total += mixture->components[k].weight * dense_log_diagonal(mixture->components[k].factor, mixture->dim);
    return total;
}

/* `tried` random-walk steps had the fit's acceptance. */
static void learn_mixture(RungFit *fit, const RungTerms *terms, const RungSamples *samples, double tried)
{
    const size_t dim = terms->space->dim;
    const double best = metropolis_best_acceptance(dim), size = (double)dim;
    const double draws_for_a_move = fit->jumps / 2 + 0.5 / size, weight = fmin(1, samples->spacing * draws_for_a_move);
    g_autoptr(WeightedPoints) states = weighted_new(dim);
    g_autofree double *x = dense_new(dim);
    /* A state that cannot move, as in a narrow mode, would shrink a component onto itself and then be jumped away from.
     */
    g_autoptr(GHashTable) repeats = g_hash_table_new(g_double_hash, g_double_equal);
    for (size_t n = 0; n < samples->count; n++) {
        double *theta = (double *)samples->samples[n]->values;
        const size_t seen = GPOINTER_TO_SIZE(g_hash_table_lookup(repeats, theta));
        g_hash_table_insert(repeats, theta, GSIZE_TO_POINTER(seen + 1));
        space_from_theta(terms->space, theta, x);
        if (seen < MOST_REPEATS)
            weighted_add(states, x, weight);
    }
    const double volume_before = log_volume(fit->mixture);
    mixture_fit(fit->mixture, states, MOST_COMPONENTS);
    /* The step is in the mixture's units, so its correction is less whatever the mixture has already made good. */
    const double correction = CLAMP((fit->acceptance + 0.01) / (best + 0.01), 0.05, 3);
    fit->step *= pow(correction, 0.8 * tried / (tried + 5)) * exp((volume_before - log_volume(fit->mixture)) / size);
    fit->step = fmin(fit->step, 1.5 * metropolis_best_step(dim));
}

static void learn_metropolis(RungFit *fit, const RungTerms *terms, const RungSamples *samples)
{
    fit->acceptance = mean_acceptance(samples);
    fit->jumps = 0;
    learn_mixture(fit, terms, samples, (double)samples->count);
}

static void learn_fitted(RungFit *fit, const RungTerms *terms, const RungSamples *samples)
{
    double tried[MOVE_COUNT] = {0}, accepted[MOVE_COUNT] = {0};
    for (size_t n = 0; n < samples->count; n++) {
        const FittedSample *sample = (const FittedSample *)(samples->samples[n]->values + terms->space->dim);
        tried[(int)sample->move]++;
        accepted[(int)sample->move] += sample->acceptance;
    }
    fit->acceptance = accepted[MOVE_WALK] / fmax(tried[MOVE_WALK], 1);
    fit->jumps = accepted[MOVE_INDEPENDENT] / fmax(tried[MOVE_INDEPENDENT], 1);
    learn_mixture(fit, terms, samples, tried[MOVE_WALK]);
}

static void pack_fitted(const RungFit *fit, const RungTerms *terms, Pack *writer)
{
    g_autoptr(Proposal) proposal = proposal_new(terms->context->target);
    mixture_free(proposal->mixture);
    proposal->mixture = mixture_copy(fit->mixture);
    proposal->modes = 1;
    /* Local moves always keep a good share: they alone serve a mode that the mixture has not seen. */
    const double independent = CLAMP(1.5 * fit->jumps, 0.1, 0.6);
    MoveSettings moves = {
        .shares = {[MOVE_INDEPENDENT] = independent,
                   [MOVE_LOCAL] = 0.4 * (1 - independent),
                   [MOVE_WALK] = 0.6 * (1 - independent)},
        .smallest_local = CLAMP(fit->step / (terms->sampling ? 10 : 100), 1e-4, 0.1),
        .local_steps = 1,
        .walk_size = fit->step,
        .most_samples = !terms->sampling,
    };
    fitted_pack(proposal, &moves, &(FastTuning){0}, writer);
}

/* The step has the components' mean shape. */
static void pack_metropolis(const RungFit *fit, const RungTerms *terms, Pack *writer)
{
    const size_t dim = terms->space->dim;
    MetropolisTuning tuning = {.space = SPACE_BOXED,
                               .shape = terms->context->settings->sampler.proposal,
                               .mode = WALK_FIXED,
                               .widths = dense_new(dim),
                               .factor = dense_new(dim * dim)};
    for (size_t k = 0; k < fit->mixture->count; k++)
        for (size_t i = 0; i < dim * dim; i++)
            tuning.factor[i] += fit->mixture->components[k].weight * fit->mixture->components[k].factor[i];
    for (size_t i = 0; i < dim; i++)
        tuning.widths[i] = fit->step;
    metropolis_tuning_pack(&tuning, dim, writer);
    metropolis_tuning_clear(&tuning);
}

static void start_nuts(RungFit *fit, const RungTerms *terms, const double *centre, const double *widths)
{
    (void)centre;
    const size_t dim = terms->space->dim;
    *fit = (RungFit){.metric = metric_new(dim, widths, 0, NULL, NULL), .step = pow((double)dim, -0.25) / 2};
}

/* At least two moves, since the metric is fitted to the differences between them. */
static void plan_nuts(const RungTerms *terms, TemperingTuning *tuning)
{
    tuning->moves = terms->sampling ? 1 : 2;
    tuning->kept_length = nuts_tally_length(terms->space->dim) + nuts_draw_length(terms->space->dim);
}

static void pack_nuts(const RungFit *fit, const RungTerms *terms, Pack *writer)
{
    const int depth = (int)terms->context->settings->sampler.max_depth;
    RungFit own = *fit;
    NutsTuning tuning = {.metric_count = 1,
                         .step_size_count = 1,
                         .metrics = &own.metric,
                         .step_sizes = &own.step,
                         .max_depth = terms->sampling ? depth : MIN(depth, WARMUP_DEPTH),
                         .most_halvings = terms->sampling ? SAMPLING_HALVINGS : 0,
                         .sample_every = !terms->sampling};
    nuts_tuning_pack(&tuning, writer);
}

/* The change in position and in gradient across each second move that went anywhere. In a normal mode these are related
 * as the positions and gradients themselves are, wherever the mode lies. */
static GradientSamples differences(const RungTerms *terms, const RungSamples *samples)
{
    const size_t dim = terms->space->dim, offset = dim + nuts_tally_length(dim);
    GradientSamples draws = gradient_samples_new(dim, samples->count / 2);
    draws.count = 0;
    for (size_t n = 0; n + 1 < samples->count; n += 2) {
        const double *from = ((const NutsDraw *)(samples->samples[n]->values + offset))->values;
        const double *to = ((const NutsDraw *)(samples->samples[n + 1]->values + offset))->values;
        double *position = draws.positions + draws.count * dim, *gradient = draws.gradients + draws.count * dim;
        for (size_t i = 0; i < dim; i++) {
            const Axis *axis = &terms->space->axes[i];
            const double change = to[i] - from[i];
            position[i] = axis->kind == AXIS_PERIODIC ? remainder(change, axis->upper - axis->lower) : change;
            gradient[i] = to[dim + i] - from[dim + i];
        }
        draws.count += dense_dot(position, position, dim) > 0;
    }
    return draws;
}

static void learn_nuts(RungFit *fit, const RungTerms *terms, const RungSamples *samples)
{
    const MethodContext *context = terms->context;
    const size_t dim = terms->space->dim;
    for (size_t n = 0; n < samples->count; n++)
        fit->met_wall |= ((const NutsTally *)(samples->samples[n]->values + dim))->walls > 0;
    fit->acceptance = mean_acceptance(samples);
    /* The acceptance is about 2 Phi(-c step^2). */
    const double ratio = gsl_cdf_ugaussian_Pinv(terms->target_acceptance / 2) /
                         gsl_cdf_ugaussian_Pinv(CLAMP(fit->acceptance, 1e-30, 1 - 1e-6) / 2);
    fit->step *= CLAMP(sqrt(ratio), 0.05, 2) / (fit->acceptance < 0.02 ? 10 : 1);

    g_auto(GradientSamples) draws = differences(terms, samples);
    if (draws.count >= FEWEST_MOVES_FOR_METRIC) {
        Metric *metric = metric_fit(&draws, context->settings->sampler.metric, REACH, fit->metric->scale);
        /* Keeps the step's size in the units of the gradient, which set its error. */
        g_auto(GradientSamples) before = gradient_samples_whitened(&draws, fit->metric),
                                after = gradient_samples_whitened(&draws, metric);
        const size_t length = draws.count * dim;
        const double change = sqrt(dense_dot(before.gradients, before.gradients, length) /
                                   dense_dot(after.gradients, after.gradients, length));
        fit->step *= isnormal(change) ? change : 1;
        metric_free(fit->metric);
        fit->metric = metric;
    }
    fit->step = fmin(fit->step, 1.5);
}

const RungTuner *rung_tuner(MethodChoice kernel)
{
    static const RungTuner TUNERS[] = {
        [METHOD_METROPOLIS] = {&kernel_metropolis, SPACE_BOXED, start_mixture, plan_walks, pack_metropolis,
                               learn_metropolis},
        [METHOD_FITTED] = {&kernel_fitted, SPACE_BOXED, start_mixture, plan_fitted, pack_fitted, learn_fitted},
        [METHOD_NUTS] = {&kernel_nuts, SPACE_UNBOUNDED, start_nuts, plan_nuts, pack_nuts, learn_nuts},
    };
    return &TUNERS[kernel];
}

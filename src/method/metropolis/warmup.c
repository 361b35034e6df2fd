#include "method/metropolis/warmup.h"

#include <string.h>

#include "method/metropolis/kernel.h"
#include "numeric/dense.h"
#include "plugin/plugins.h"
#include "sampler/window.h"

enum {
    MOST_PARAMETERS = 2000, /* the covariance is dense, and a random walk in more would never finish */
    SWEEPS = 16,            /* of the axes in a round, which can change a width a hundred-thousandfold */
    MOST_AXIS_ROUNDS = 40,
    MOST_WINDOWS = 14,
    MOST_REWARMS = 3,
    MOST_SAMPLES = 20000, /* in a round, over all chains */
};
static const double WINDOW_GROWTH = 1.3;

typedef enum { STAGE_NEW, STAGE_AXES, STAGE_WINDOWS, STAGE_FROZEN } BurnInStage;

typedef struct {
    BurnInStage stage;
    SpaceKind space;
    bool needs_axes;
    int rounds, rewarms, rescued;
    int64_t steps, burned;
    double size;                 /* of a step, in units of the covariance */
    double autocorrelation_time; /* steps for each effective draw */
} BurnInProgress;

typedef struct {
    Method method;
    BurnInProgress progress;
    double *mean, *covariance;
} Walk;

static bool adapts(const SamplerSettings *settings)
{
    return settings->adapt && settings->proposal != PROPOSAL_PLUGIN;
}

static bool check_settings(const MethodContext *context, GError **error)
{
    const Target *target = context->target;
    if (context->settings->sampler.proposal == PROPOSAL_PLUGIN &&
        !(target->plugins && plugins_have_proposal(target->plugins)))
        return fail_input(error, "proposal = plugin needs a plugin that defines mcmc_propose");
    if (target->dim > MOST_PARAMETERS)
        return fail_input(error, "without gradients the limit is %d parameters, and this model has %zu. Use NUTS.",
                          MOST_PARAMETERS, target->dim);
    return true;
}

static Method *walk_create(const MethodContext *context, GError **error)
{
    if (!check_settings(context, error))
        return NULL;
    const SamplerSettings *settings = &context->settings->sampler;
    const size_t dim = context->target->dim;
    const WarmStart *warm = context->warm;
    const bool has_scale = settings->scale != UNSET;
    Walk *walk = g_new(Walk, 1);
    *walk = (Walk){{&method_metropolis, context}, .mean = dense_new(dim), .covariance = dense_new(dim * dim)};
    walk->progress = (BurnInProgress){
        .space = has_scale || warm || !adapts(settings) ? SPACE_NATURAL : SPACE_BOXED,
        .size = has_scale ? settings->scale : metropolis_best_step(dim),
        .autocorrelation_time = 3.0 * dim + 2,
    };
    if (warm)
        memcpy(walk->covariance, warm->covariance, dim * dim * sizeof(double));
    for (size_t i = 0; i < dim; i++) {
        if (warm && warm->known[i])
            continue;
        walk->covariance[i * dim + i] = has_scale && !warm ? 1 : 0;
        walk->progress.needs_axes |= !has_scale || warm;
    }
    return &walk->method;
}

static void walk_destroy(Method *method)
{
    Walk *walk = (Walk *)method;
    FREE_ALL(walk->mean, walk->covariance, walk);
}

static void walk_pack(Method *method, Pack *pack)
{
    Walk *walk = (Walk *)method;
    const size_t dim = method->context->target->dim;
    PACK(pack, walk->progress);
    pack_memory(pack, walk->mean, dim * sizeof(double));
    pack_memory(pack, walk->covariance, dim * dim * sizeof(double));
}

/* A parameter with no given width gets a tenth of the spread of the starts. */
static void guess_missing_widths(Walk *walk, const Walker *walkers)
{
    const MethodContext *context = walk->method.context;
    const size_t dim = context->target->dim;
    g_autofree Space *space = space_new(context->target, walk->progress.space);
    g_autofree double *spreads = walkers_spread(context, walkers, space);
    for (size_t i = 0; i < dim; i++)
        if (walk->covariance[i * dim + i] == 0)
            walk->covariance[i * dim + i] = square(spreads[i] / 10);
}

static void plan_round(Walk *walk, Round *round, WalkMode mode, int64_t steps)
{
    const MethodContext *context = walk->method.context;
    const SamplerSettings *settings = &context->settings->sampler;
    const size_t dim = context->target->dim;
    const bool frozen = walk->progress.stage == STAGE_FROZEN;
    if (!frozen && settings->burn_in != UNSET)
        steps = MIN(steps, settings->burn_in - walk->progress.burned);

    MetropolisTuning tuning = {walk->progress.space, settings->proposal, mode, .widths = dense_new(dim)};
    if (!frozen && mode != WALK_TUNE_AXES)
        tuning.sample_every = CLAMP(steps * context->chains / MOST_SAMPLES, 1, MAX(steps / 8, 1));
    for (size_t i = 0; i < dim; i++)
        tuning.widths[i] = sqrt(walk->covariance[i * dim + i]);
    tuning.factor = mode == WALK_TUNE_AXES ? NULL : correlation_factor(walk->covariance, dim);
    for (size_t i = 0; i < dim; i++)
        tuning.widths[i] *= mode == WALK_TUNE_AXES ? metropolis_best_step(1) : walk->progress.size;
    if (adapts(settings) && mode != WALK_TUNE_AXES && (frozen || walk->progress.rounds))
        fast_tuning_set(&tuning.fast, context->target, walk->mean, walk->covariance);

    Pack pack = pack_writer();
    metropolis_tuning_pack(&tuning, dim, &pack);
    round_set(round, frozen ? ROUND_SAMPLING : ROUND_WARMUP, frozen ? "sampling" : "burn-in", &kernel_metropolis,
              &pack);
    round->steps = steps;
    round->samples_per_round = tuning.sample_every ? steps / tuning.sample_every * (1 + dim) : 0;
    metropolis_tuning_clear(&tuning);
    if (!frozen)
        walk->progress.burned += walk->progress.steps = steps;
}

static double pooled_scale(const Walk *walk, const Walker *walkers, size_t axis)
{
    const int chains = walk->method.context->chains;
    g_autofree double *logs = dense_new(chains);
    for (int c = 0; c < chains; c++)
        logs[c] = walkers[c].scratch[WALK_SCALES + axis];
    return exp(dense_median(logs, chains));
}

/* Infinite unless the parameter is periodic, when steps of any length may be accepted. */
static double period_of(const Walk *walk, size_t axis)
{
    const Column *column = &walk->method.context->target->schema->columns[axis];
    return column->periodic ? column->upper - column->lower : INFINITY;
}

/* Returns whether every width has settled. Widths that came with correlations are left alone. */
static bool learn_axes(Walk *walk, const Walker *walkers)
{
    const size_t dim = walk->method.context->target->dim;
    bool settled = true;
    for (size_t i = 0; i < dim; i++) {
        double *row = walk->covariance + i * dim;
        bool correlated = false;
        for (size_t j = 0; j < dim; j++)
            correlated |= j != i && row[j] != 0;
        const double scale = correlated ? 1 : pooled_scale(walk, walkers, i);
        const double widest = square(period_of(walk, i));
        row[i] = fmin(row[i] * scale * scale, widest);
        settled &= scale > 0.05 && (scale < 20 || row[i] == widest);
    }
    return settled;
}

/* Blends the window's covariance into the proposal. Returns whether it agreed with the last, to within its noise. */
static bool learn_covariance(Walk *walk, const Walker *walkers, const Window *window)
{
    const MethodContext *context = walk->method.context;
    const size_t dim = context->target->dim;
    BurnInProgress *progress = &walk->progress;
    double widest = 0;
    for (size_t i = 0; i < dim; i++)
        widest = fmax(widest, period_of(walk, i) / sqrt(walk->covariance[i * dim + i]));
    const double size = fmin(progress->size * pooled_scale(walk, walkers, 0), widest);
    const double effective = context->chains * progress->steps / (3.0 * dim + 2);
    const double share = effective / (effective + dim), implied = square(size / metropolis_best_step(dim));

    g_autofree double *blend = dense_new(dim * dim);
    for (size_t i = 0; i < dim * dim; i++)
        blend[i] = share * window->covariance[i] + (1 - share) * implied * walk->covariance[i];
    g_autofree double *ratios = dense_new(dim);
    progress->size = size;
    if (!covariance_ratios(walk->covariance, blend, dim, ratios))
        return false;

    /* The acceptance rate follows the step's mean square in the posterior's units, so that is kept. */
    double mean_ratio = 0;
    for (size_t i = 0; i < dim; i++)
        mean_ratio += ratios[i] / dim;
    progress->size *= sqrt(mean_ratio);
    progress->autocorrelation_time = (3.0 * dim + 2) * fmax(1, square(metropolis_best_step(dim) / progress->size));
    memcpy(walk->covariance, blend, dim * dim * sizeof *blend);
    memcpy(walk->mean, window->mean, dim * sizeof *blend);

    const double noise = square(1 + 2 * sqrt(dim / effective));
    return effective >= 6.0 * dim && ratios[0] > 1 / (1.3 * noise) && ratios[dim - 1] < 1.3 * noise;
}

/* Returns whether the burn-in could end here. */
static bool learn_window(Walk *walk, Walker *walkers)
{
    const MethodContext *context = walk->method.context;
    g_autofree Space *space = space_new(context->target, walk->progress.space);
    g_autoptr(Window) window = window_read(context, walkers, space);
    if (!window)
        return false;
    if (!adapts(&context->settings->sampler))
        return window->level;
    const bool learned = learn_covariance(walk, walkers, window);
    const int rescued = window_rescue_stragglers(window, context, walkers);
    walk->progress.rescued += rescued;
    return learned && window->level && !rescued;
}

static bool check_proper(const Walk *walk, const Walker *walkers, GError **error)
{
    const size_t dim = walk->method.context->target->dim;
    g_autofree double *widths = covariance_runaway_widths(walk->covariance, dim);
    return method_check_proper(walk->method.context, walkers, widths, error);
}

static int64_t next_window(const Walk *walk)
{
    const MethodContext *context = walk->method.context;
    const SamplerSettings *settings = &context->settings->sampler;
    if (!adapts(settings) && settings->burn_in != UNSET)
        return settings->burn_in;
    const int64_t shortest = MAX(100, 15 * (int64_t)context->target->dim);
    return walk->progress.rounds || walk->progress.rewarms ? WINDOW_GROWTH * walk->progress.steps : shortest;
}

static BurnInStage next_stage(Walk *walk, Walker *walkers)
{
    const SamplerSettings *settings = &walk->method.context->settings->sampler;
    BurnInProgress *progress = &walk->progress;
    switch (progress->stage) {
    case STAGE_NEW:
        guess_missing_widths(walk, walkers);
        return progress->needs_axes && adapts(settings) ? STAGE_AXES : STAGE_WINDOWS;
    case STAGE_AXES:
        return learn_axes(walk, walkers) || ++progress->rounds == MOST_AXIS_ROUNDS ? STAGE_WINDOWS : STAGE_AXES;
    case STAGE_WINDOWS: {
        const bool ready = learn_window(walk, walkers);
        const int most = progress->rewarms ? 3 : MOST_WINDOWS;
        return (++progress->rounds >= most || ready) && settings->burn_in == UNSET ? STAGE_FROZEN : STAGE_WINDOWS;
    }
    default:
        return STAGE_WINDOWS;
    }
}

static bool walk_plan(Method *method, Walker *walkers, Round *round, GError **error)
{
    Walk *walk = (Walk *)method;
    BurnInProgress *progress = &walk->progress;
    const SamplerSettings *settings = &method->context->settings->sampler;
    const BurnInStage before = progress->stage;
    progress->stage = next_stage(walk, walkers);
    if (settings->burn_in != UNSET && progress->burned >= settings->burn_in)
        progress->stage = STAGE_FROZEN;
    if (progress->stage != before && !(progress->stage == STAGE_FROZEN && before == STAGE_WINDOWS))
        progress->rounds = 0;
    if (!check_proper(walk, walkers, error))
        return false;

    if (progress->stage == STAGE_AXES)
        plan_round(walk, round, WALK_TUNE_AXES, SWEEPS * (int64_t)method->context->target->dim);
    else if (progress->stage == STAGE_WINDOWS)
        plan_round(walk, round, adapts(settings) ? WALK_TUNE_SIZE : WALK_FIXED, next_window(walk));
    else
        plan_round(walk, round, WALK_FIXED, ceil(fmin(progress->autocorrelation_time, progress->burned + 10.0)));
    return true;
}

static Review walk_review(Method *method, Walker *walkers G_GNUC_UNUSED, const Sampled *sampled, char **reason)
{
    BurnInProgress *progress = &((Walk *)method)->progress;
    const SamplerSettings *settings = &method->context->settings->sampler;
    const bool floundering = sampled->steps > 2 * progress->burned && !(sampled->progress > 0.1);
    if (!floundering || !adapts(settings) || settings->burn_in != UNSET || progress->rewarms == MOST_REWARMS)
        return REVIEW_TRUST;
    progress->rewarms++;
    progress->burned += sampled->steps;
    progress->steps = MAX(progress->steps, sampled->steps / 4);
    *reason = g_strdup("The chains mix far more slowly than the burn-in suggested.");
    return REVIEW_REWARM;
}

static void walk_describe(const Method *method, json_t *record)
{
    const int rescued = ((const Walk *)method)->progress.rescued;
    if (rescued)
        method_note(record,
                    "During burn-in, a chain left at a far lower density was moved to another's place (%d in all).",
                    rescued);
}

const MethodType method_metropolis = {
    "metropolis", walk_create, walk_destroy, walk_pack, walk_plan, walk_review, walk_describe,
};

/* Plans the rounds of a NUTS warm-up. Each phase lasts until its own test is passed, or for its share of `burn_in`. */
#include "method/nuts/warmup.h"

#include <gsl/gsl_statistics_double.h>
#include <math.h>
#include <string.h>

#include "method/nuts/internal.h"
#include "numeric/dense.h"

/* Whether there was one to take. A width in the parameter's own units says little near a bound. */
static bool take_warm_scale(const NutsMethod *self, size_t i, double slope, double *scale)
{
    const AxisKind kind = self->space->axes[i].kind;
    const double width = self->warm_widths[i] / fabs(slope);
    *scale = kind == AXIS_PLAIN || kind == AXIS_PERIODIC ? width : fmin(width, 1);
    return self->warm_widths[i] > 0 && isnormal(*scale);
}

/* Without a warm start, the spread of the starts is at least in the right units. */
static void guess_scales(NutsMethod *self, const Walker *walkers)
{
    const size_t dim = self->space->dim, chains = self->method.context->chains;
    g_autofree double *starts = dense_new(chains * dim), *work = dense_new(chains), *slopes = dense_new(chains * dim);
    for (size_t c = 0; c < chains; c++) {
        space_from_theta(self->space, walkers[c].point->theta, starts + c * dim);
        space_derivatives(self->space, walkers[c].point->theta, slopes + c * dim);
    }
    for (size_t i = 0; i < dim; i++) {
        const double spread = gsl_stats_mad(starts + i, dim, chains, work);
        for (size_t at = i; at < chains * dim; at += dim)
            if (!take_warm_scale(self, i, slopes[at], &self->own_scales[at]))
                self->own_scales[at] = isnormal(spread) ? spread : 1;
    }
}

/* A fitted proposal needs 1.5 densities for an effective draw where NUTS needs 4 gradients, but only on a nearly normal
 * posterior, which many rows and few parameters make likely. On cheaper formulas its own arithmetic eats the gain. */
bool nuts_yields_to_fitted(const Target *target, const SamplerSettings *settings)
{
    const size_t few_parameters = 8;
    const double many_operations = 60000;
    const bool asks_for_nuts = settings->metric != METRIC_AUTO || settings->target_acceptance != UNSET;
    return !target->calls_are_dear && !asks_for_nuts && target->dim <= few_parameters &&
           target->operations >= many_operations;
}

static Method *nuts_create(const MethodContext *context, GError **error)
{
    if (!context->target->has_gradient) {
        fail_input(error,
                   "method = nuts needs a gradient, and a plugin has no mcmc_loglike_grad. Add one, or leave the "
                   "method at auto.");
        return NULL;
    }
    const size_t dim = context->target->dim;
    const double acceptance = context->settings->sampler.target_acceptance;
    NutsMethod *self = g_new(NutsMethod, 1);
    *self = (NutsMethod){
        .method = {&method_nuts, context},
        .space = space_new(context->target, SPACE_UNBOUNDED),
        .progress = {.step_size = pow(dim, -0.25) / 2,
                     .target_acceptance = acceptance == UNSET ? USUAL_ACCEPTANCE : acceptance,
                     .least_shortfall = INFINITY},
        .warm_widths = method_warm_widths(context),
        .own_scales = dense_new(context->chains * dim),
        .step_sizes = dense_new(context->chains),
        .ascenders = g_new0(Ascender, context->chains),
        .standings = g_new0(Standing, context->chains),
        .mean = dense_new(dim),
        .spread = dense_new(dim),
        .unstable_at = dense_new(dim),
    };
    return &self->method;
}

static void nuts_destroy(Method *method)
{
    NutsMethod *self = (NutsMethod *)method;
    nuts_ascent_clear(self);
    FREE_ALL(self->space, self->ascenders);
    metric_free(self->metric);
    FREE_ALL(self->warm_widths, self->own_scales, self->step_sizes, self->standings, self->mean, self->spread,
             self->unstable_at, self);
}

static void nuts_pack(Method *method, Pack *pack)
{
    NutsMethod *self = (NutsMethod *)method;
    const size_t dim = self->space->dim, chains = method->context->chains;
    PACK(pack, self->progress);
    nuts_ascent_pack(self, pack);
    metric_pack(&self->metric, pack);
    pack_memory(pack, self->warm_widths, dim * sizeof(double));
    pack_doubles(pack, &self->own_scales, chains * dim);
    pack_memory(pack, self->step_sizes, chains * sizeof(double));
    pack_memory(pack, self->standings, chains * sizeof(Standing));
    pack_memory(pack, self->mean, dim * sizeof(double));
    pack_memory(pack, self->spread, dim * sizeof(double));
    pack_memory(pack, self->unstable_at, dim * sizeof(double));
}

/* What is left of a share of the user's burn_in, which only the first warm-up obeys. UNSET without one. */
static int64_t budget_left(const NutsMethod *self, double share)
{
    const int64_t burn_in = self->method.context->settings->sampler.burn_in;
    if (burn_in == UNSET || self->progress.caution || self->progress.relearned)
        return UNSET;
    return MAX((int64_t)(share * burn_in) - self->progress.spent, 0);
}

/* How many draws the last metric should rest on: more where a long run will repay them. */
static double draws_wanted(const NutsMethod *self)
{
    const double dim = self->space->dim, needed = method_effective_draws(self->method.context);
    const bool dense = self->method.context->settings->sampler.metric == METRIC_DENSE;
    const double repaid =
        fmin(fmax(fmin(4 * dim, needed / 28), needed / 100), fmax(USUAL_POOLED, USUAL_SAMPLED_DOUBLES / (4 * dim)));
    const double wanted = fmax(fmax(FEWEST_POOLED, dense ? 3 * dim : 0), repaid);
    return fmin(wanted, fmin(MOST_POOLED, MOST_SAMPLED_DOUBLES / (4 * dim)));
}

static void enter(NutsMethod *self, NutsPhase phase)
{
    self->progress.phase = phase;
    self->progress.rounds = 0;
    if (phase == NUTS_TUNE) {
        self->progress.curvature = nuts_curvature(self);
        self->progress.usual_steps = 0;
    }
}

static void share_metric(NutsMethod *self, Metric *metric)
{
    metric_free(self->metric);
    self->metric = metric;
    g_clear_pointer(&self->own_scales, g_free);
}

static Metric *fit_pool(const NutsMethod *self, const Walker *walkers, const GradientSamples *pool,
                        const double *fallback)
{
    const MethodContext *context = self->method.context;
    return metric_fit(pool, context->settings->sampler.metric, nuts_reach(self, walkers), fallback);
}

static void after_start(NutsMethod *self, const Walker *walkers)
{
    guess_scales(self, walkers);
    for (int c = 0; c < self->method.context->chains; c++) {
        self->step_sizes[c] = self->progress.step_size;
        self->standings[c].level = point_log_density(walkers[c].point);
    }
    const int64_t left = budget_left(self, LEARN_SHARE);
    const bool can_learn = left == UNSET || left >= APPROACH_STEPS;
    if (!can_learn)
        share_metric(self, metric_new(self->space->dim, self->own_scales, 0, NULL, NULL));
    enter(self, can_learn ? NUTS_APPROACH : NUTS_TUNE);
}

static bool has_room_to_learn(const NutsMethod *self)
{
    const int64_t left = budget_left(self, LEARN_SHARE);
    return left == UNSET || left >= FIRST_WINDOW;
}

static void after_approach(NutsMethod *self, const Walker *walkers)
{
    nuts_assess_chains(self, walkers);
    if (nuts_chains_approaching(self) && budget_left(self, APPROACH_SHARE) != 0)
        return;
    g_auto(GradientSamples) pool = nuts_pool(self, walkers);
    nuts_recentre(self, &pool);
    share_metric(self, fit_pool(self, walkers, &pool, self->own_scales + nuts_best_chain(self) * pool.dim));
    self->progress.window = FIRST_WINDOW;
    const bool together = pool.count == self->method.context->chains * nuts_draw_count(walkers, pool.dim);
    self->progress.curvature = together ? nuts_curvature(self) : 0;
    enter(self, has_room_to_learn(self) ? NUTS_LEARN : NUTS_TUNE);
}

/* Whether a first warm-up is running for as long as it needs. */
static bool may_plan_lengths(const NutsMethod *self)
{
    return budget_left(self, 1) == UNSET && !self->progress.caution && !self->progress.relearned;
}

static bool after_learning(NutsMethod *self, Walker *walkers, GError **error)
{
    NutsProgress *progress = &self->progress;
    const size_t dim = self->space->dim;
    nuts_assess_chains(self, walkers);
    g_auto(GradientSamples) pool = nuts_pool(self, walkers);
    const double old_loss = metric_loss(self->metric, &pool);
    nuts_recentre(self, &pool);
    Metric *metric = fit_pool(self, walkers, &pool, self->metric->scale);
    const double loss = metric_loss(metric, &pool), excess = old_loss / loss;
    share_metric(self, metric);

    const bool tired = progress->window >= LONGEST_WINDOW || progress->rounds >= MOST_LEARNING_ROUNDS;
    const bool improving = excess > POOR_LOSS && !tired;
    const bool together = nuts_chains_abreast(self) == self->method.context->chains;
    const bool agree = nuts_chains_agree(self, &pool, walkers);
    /* A chain is judged only once it has had a round with a fair metric. */
    progress->lagging_rounds = together ? 0 : progress->lagging_rounds + !improving;
    progress->scattered &= !together;
    if (progress->lagging_rounds >= FEWEST_LAGGING_ROUNDS || tired)
        nuts_restart_laggards(self, walkers, !tired && progress->lagging_rounds < MOST_LAGGING_ROUNDS);
    const double pooled = (double)progress->window * self->method.context->chains;
    const bool exact = excess < EXACT_LOSS && pooled >= fmax(FEWEST_FOR_EXACT, EXACT_DRAWS_A_PARAMETER * dim);
    const bool enough = exact || pooled >= draws_wanted(self);
    const bool done = enough && (tired || (together && agree && excess < SETTLED_LOSS));
    const double step_size = nuts_typical_step_size(self);
    if (!(together && agree && excess < FAIR_LOSS && may_plan_lengths(self)))
        progress->usual_steps = 0;
    else if (!progress->usual_steps)
        progress->usual_steps = nuts_usual_steps(self, walkers, step_size, step_size);
    progress->curvature = together && !improving ? nuts_curvature(self) : 0;
    if (budget_left(self, 1) == UNSET ? done : !has_room_to_learn(self)) {
        progress->step_size = step_size;
        enter(self, NUTS_TUNE);
    } else if (tired || (together && !improving)) {
        progress->window *= 2;
    }
    return improving || agree || nuts_check_ridge(self, loss, error);
}

static void after_tuning(NutsMethod *self, const Walker *walkers)
{
    NutsProgress *progress = &self->progress;
    const double past_size = progress->step_size;
    progress->step_size = nuts_better_step_size(self, walkers);
    const bool settled = fabs(log(progress->step_size / past_size)) < SETTLED_STEP;
    if (budget_left(self, 1) != UNSET || !(settled || progress->rounds >= MOST_TUNING_ROUNDS))
        return;
    if (may_plan_lengths(self))
        progress->usual_steps = nuts_usual_steps(self, walkers, past_size, progress->step_size);
    enter(self, NUTS_SAMPLE);
}

static void after_sampling(NutsMethod *self)
{
    for (int c = 0; c < self->method.context->chains; c++)
        self->step_sizes[c] = self->progress.step_size;
    self->progress.window = MAX(self->progress.window, FIRST_WINDOW);
    self->progress.usual_steps = 0;
    enter(self, NUTS_LEARN);
}

static int64_t steps_of_round(const NutsMethod *self)
{
    const MethodContext *context = self->method.context;
    const int64_t window = self->progress.window, to_learn = budget_left(self, LEARN_SHARE),
                  left = budget_left(self, 1);
    switch (self->progress.phase) {
    case NUTS_APPROACH:
        return APPROACH_STEPS;
    case NUTS_LEARN:
        return to_learn != UNSET && to_learn < 3 * window ? to_learn : window;
    case NUTS_TUNE:
        if (left != UNSET)
            return self->progress.rounds < 3 ? (left + 2) / 3 : left;
        return MAX((int64_t)(fmax(FEWEST_TUNING_DRAWS, draws_wanted(self) / 4) / context->chains), 5);
    default:
        return 2;
    }
}

/* Skips the start of the round, where the chains are still settling, and thins the rest to a bounded number. Of very
 * many chains, only some send their draws to the pool; the last round's best is among them. */
static void plan_samples(const NutsMethod *self, Round *round, NutsTuning *tuning)
{
    const size_t dim = self->space->dim;
    const int64_t most = MAX((int64_t)(2 * draws_wanted(self) / self->method.context->chains), FEWEST_SAMPLES);
    tuning->sample_after = self->metric ? round->steps / 8 : round->steps / 3;
    const int64_t eligible = round->steps - tuning->sample_after;
    tuning->sample_every = MAX((eligible + most - 1) / most, 1);
    tuning->summarised = eligible / tuning->sample_every;
    tuning->walled = nuts_expects_walls(self);
    const int chains = self->method.context->chains;
    const double room = fmax(draws_wanted(self), USUAL_SAMPLED_DOUBLES / (4.0 * dim));
    const int pooled = (int)fmin(fmax(ceil(room / (double)tuning->summarised), FEWEST_POOLED_CHAINS), chains);
    tuning->first_pooled = MIN(nuts_best_chain(self), chains - pooled);
    tuning->end_of_pooled = tuning->first_pooled + pooled;
    /* The last round's room is asked for at once, since more would mean copying the file. */
    const double draws = fmax((double)tuning->summarised * pooled, 1.5 * draws_wanted(self));
    round->samples_per_round += (size_t)(draws * (double)nuts_draw_length(dim) / chains) + 1;
}

static void plan_round(NutsMethod *self, Round *round)
{
    const MethodContext *context = self->method.context;
    NutsProgress *progress = &self->progress;
    const size_t dim = self->space->dim, chains = context->chains;
    const bool steered = progress->phase < NUTS_TUNE, sampling = progress->phase == NUTS_SAMPLE;
    NutsTuning tuning = {
        .metric_count = self->metric ? 1 : chains,
        .step_size_count = steered ? chains : 1,
        .step_sizes = steered ? self->step_sizes : &progress->step_size,
        .usual_steps = progress->usual_steps,
        .curvature = progress->curvature,
        .max_depth = (int)context->settings->sampler.max_depth,
        .steer_to = steered ? progress->target_acceptance : 0,
        .most_halvings = sampling ? FIRST_HALVINGS + progress->caution : 0,
    };
    if (steered && !progress->caution && !progress->relearned)
        tuning.max_depth =
            MIN(tuning.max_depth,
                progress->lagging_rounds ? LAGGING_DEPTH : APPROACH_DEPTH + (self->metric ? progress->rounds : 0));
    g_autoptr(GPtrArray) own = g_ptr_array_new_with_free_func((GDestroyNotify)metric_free);
    for (size_t c = 0; !self->metric && c < chains; c++)
        g_ptr_array_add(own, metric_new(dim, self->own_scales + c * dim, 0, NULL, NULL));
    tuning.metrics = self->metric ? &self->metric : (Metric **)own->pdata;

    round->steps = steps_of_round(self);
    round->samples_per_round = nuts_tally_length(dim);
    if (steered)
        plan_samples(self, round, &tuning);
    Pack writer = pack_writer();
    nuts_tuning_pack(&tuning, &writer);
    static const char *const activities[] = {
        [NUTS_APPROACH] = "approach", [NUTS_LEARN] = "metric", [NUTS_TUNE] = "step size", [NUTS_SAMPLE] = "sampling"};
    round_set(round, sampling ? ROUND_SAMPLING : ROUND_WARMUP, activities[progress->phase], &kernel_nuts, &writer);
    progress->spent += sampling ? 0 : round->steps;
}

static void begin_tally(NutsMethod *self)
{
    NutsProgress *progress = &self->progress;
    progress->transitions = progress->steps = progress->saturated = progress->walls = progress->unstable =
        progress->rounded = 0;
    progress->doubted = false;
    memset(self->unstable_at, 0, self->space->dim * sizeof(double));
}

static bool nuts_plan(Method *method, Walker *walkers, Round *round, GError **error)
{
    NutsMethod *self = (NutsMethod *)method;
    if (!method_check_proper(method->context, walkers, NULL, error))
        return false;
    self->progress.rounds++;
    switch (self->progress.phase) {
    case NUTS_NEW:
    case NUTS_ASCEND:
        if (nuts_ascend(self, walkers, round))
            return true;
        after_start(self, walkers);
        break;
    case NUTS_APPROACH:
        after_approach(self, walkers);
        break;
    case NUTS_LEARN:
        if (!after_learning(self, walkers, error))
            return false;
        break;
    case NUTS_TUNE:
        after_tuning(self, walkers);
        break;
    case NUTS_SAMPLE:
        after_sampling(self);
    }
    if (self->progress.phase == NUTS_TUNE && budget_left(self, 1) == 0)
        enter(self, NUTS_SAMPLE);
    begin_tally(self);
    plan_round(self, round);
    return true;
}

static MethodResult nuts_result(const Method *method)
{
    return (MethodResult){.metric = ((const NutsMethod *)method)->metric};
}

const MethodType method_nuts = {
    .name = "nuts",
    .create = nuts_create,
    .destroy = nuts_destroy,
    .pack = nuts_pack,
    .plan = nuts_plan,
    .review = nuts_review,
    .describe = nuts_describe,
    .result = nuts_result,
};

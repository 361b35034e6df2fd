#include "method/tempering/warmup.h"

#include <string.h>

#include "method/tempering/internal.h"
#include "numeric/dense.h"

static const double DEFAULT_ACCEPTANCE = 0.8, STUCK_ACCEPTANCE = 0.03;
static const double HOPELESS_REJECTION = 0.95;
/* The warm-up ends after a round with this share of the round trips that sampling needs. */
static const double WARMUP_TRIPS = 0.15;
enum {
    SMALL_MODEL = 16, /* up to here a mixture's jumps between modes are worth more than gradients */
    MOST_PARAMETERS_WITHOUT_GRADIENT = 200, /* every rung holds dense matrices */
    FEWEST_SWEEPS = 12,
    FEWEST_POOLED_SWEEPS = 160,
    LONGEST_WINDOW = 4096,
    MOST_APPROACH_ROUNDS = 60,
    FEWEST_LEARNING_ROUNDS = 3,
    /* A narrow mode may draw no state down the ladder in a whole run, yet its peak stands out among many draws from the
     * prior. In more dimensions they would all miss it. */
    SCOUTED_PARAMETERS = 10,
    SCOUTS_FOR_A_START = 10000,
    USUAL_STARTS = 32,
    SCOUTING_ROUNDS = 6,
    MOST_SAMPLES = 1200, /* on a rung in a round, and more with the dimension */
    MOST_SAMPLED_DOUBLES = 1 << 22,
};

MethodChoice tempering_kernel(const Target *target, const SamplerSettings *settings)
{
    if (settings->kernel != METHOD_AUTO)
        return settings->kernel;
    return target->has_gradient && target->dim > SMALL_MODEL ? METHOD_NUTS : METHOD_FITTED;
}

bool tempering_can_serve(const Target *target, const SamplerSettings *settings, GError **error)
{
    const bool by_gradient = tempering_kernel(target, settings) == METHOD_NUTS;
    if (by_gradient && !target->has_gradient)
        return fail_input(error, "kernel = nuts needs a gradient, and a plugin has no mcmc_loglike_grad. Add one, or "
                                 "leave the kernel at auto.");
    if (!by_gradient && target->dim > MOST_PARAMETERS_WITHOUT_GRADIENT)
        return fail_input(error, "tempering takes at most %d parameters unless kernel = nuts, and this model has %zu.",
                          MOST_PARAMETERS_WITHOUT_GRADIENT, target->dim);
    return settings->adapt ||
           fail_input(error, "adapt = no cannot serve tempering, where each rung must learn a step of its own.");
}

static Method *tempering_create(const MethodContext *context, GError **error)
{
    const SamplerSettings *settings = &context->settings->sampler;
    if (!tempering_can_serve(context->target, settings, error))
        return NULL;
    TemperingMethod *self = g_new0(TemperingMethod, 1);
    self->method = (Method){&method_tempering, context};
    self->tuner = rung_tuner(tempering_kernel(context->target, settings));
    self->space = space_new(context->target, self->tuner->space);
    self->warm_widths = method_warm_widths(context);
    self->progress = (TemperingProgress){
        .window = MAX(FEWEST_SWEEPS, FEWEST_POOLED_SWEEPS / context->chains),
        .level = -INFINITY,
        .target_acceptance = settings->target_acceptance == UNSET ? DEFAULT_ACCEPTANCE : settings->target_acceptance,
    };
    return &self->method;
}

static void drop_fits(TemperingMethod *self)
{
    for (size_t r = 0; r < self->rungs; r++)
        rung_fit_clear(&self->fits[r]);
    g_clear_pointer(&self->fits, g_free);
}

static void tempering_destroy(Method *method)
{
    TemperingMethod *self = (TemperingMethod *)method;
    drop_fits(self);
    FREE_ALL(self->space, self->betas, self->warm_widths, self->centres, self->widths, self->spreads, self);
}

static void tempering_pack(Method *method, Pack *pack)
{
    TemperingMethod *self = (TemperingMethod *)method;
    const size_t dim = self->space->dim;
    PACK(pack, self->progress);
    PACK(pack, self->rungs);
    pack_doubles(pack, &self->betas, self->rungs);
    if (pack->reading)
        self->fits = g_new0(RungFit, self->rungs);
    for (size_t r = 0; r < self->rungs; r++)
        rung_fit_pack(&self->fits[r], dim, pack);
    pack_doubles(pack, &self->warm_widths, dim);
    pack_doubles(pack, &self->centres, dim);
    pack_doubles(pack, &self->widths, dim);
    pack_doubles(pack, &self->spreads, dim);
}

static RungTerms terms_of(const TemperingMethod *self)
{
    return (RungTerms){self->method.context, self->space, self->progress.phase == TEMPERING_SAMPLE,
                       self->progress.target_acceptance};
}

static int64_t scouts_in_sweep(const TemperingMethod *self)
{
    const MethodContext *context = self->method.context;
    const int64_t given = context->settings->sampler.starts;
    const int64_t starts = given != UNSET ? given : self->space->dim <= SCOUTED_PARAMETERS ? USUAL_STARTS : 0;
    if (self->progress.scouting_rounds >= SCOUTING_ROUNDS || self->progress.phase != TEMPERING_APPROACH)
        return 0;
    return starts * SCOUTS_FOR_A_START / (SCOUTING_ROUNDS * self->progress.window * context->chains);
}

/* All of a round's tuning but the rungs' own. It borrows the method's arrays. */
static TemperingTuning outline(const TemperingMethod *self, int64_t sweeps)
{
    const RungTerms terms = terms_of(self);
    const size_t dim = self->space->dim;
    TemperingTuning tuning = {self->rungs, self->betas, .centres = self->centres, .widths = self->widths};
    g_strlcpy(tuning.kernel, self->tuner->kernel->name, sizeof tuning.kernel);
    self->tuner->plan(&terms, &tuning);
    if (terms.sampling)
        return tuning;
    const size_t samples =
        MIN(MOST_SAMPLES + 40 * dim, MOST_SAMPLED_DOUBLES / self->rungs / rung_sample_length(&tuning, dim));
    const int64_t most = MAX(1, (int64_t)samples / tuning.moves / self->method.context->chains);
    tuning.scouts = scouts_in_sweep(self);
    tuning.sample_after = sweeps / 4;
    tuning.sample_every = (sweeps - tuning.sample_after + most - 1) / most;
    return tuning;
}

/* Free its `samples` with g_free. */
static RungSamples gather_samples(const TemperingMethod *self, const Walker *walkers, size_t rung)
{
    const TemperingTuning tuning = outline(self, (int64_t)tempering_tally(walkers)->sweeps);
    const size_t length = rung_sample_length(&tuning, self->space->dim), moves = tuning.moves;
    const size_t chains = self->method.context->chains, sweeps = walkers->samples->len / (length * moves * self->rungs);
    RungSamples samples = {g_new(const RungSample *, chains *sweeps *moves), 0, (double)tuning.sample_every};
    for (size_t c = 0; c < chains; c++)
        for (size_t n = 0; n < sweeps * moves; n++) {
            const size_t index = (n / moves * self->rungs + rung) * moves + n % moves;
            samples.samples[samples.count++] =
                (const RungSample *)&g_array_index(walkers[c].samples, double, index *length);
        }
    return samples;
}

/* Returns whether every rung could move, under a reference that may stay. */
static bool learn_rungs(TemperingMethod *self, const Walker *walkers)
{
    const RungTerms terms = terms_of(self);
    bool well = true;
    for (size_t r = 0; r < self->rungs; r++) {
        const RungSamples samples = gather_samples(self, walkers, r);
        self->tuner->learn(&self->fits[r], &terms, &samples);
        well &= self->fits[r].acceptance + self->fits[r].jumps > STUCK_ACCEPTANCE;
        if (r + 1 == self->rungs)
            well &= !tempering_fit_reference(self, &samples);
        g_free((void *)samples.samples);
    }
    return well;
}

/* A scout of higher density than its walker replaces the colder rungs' states, where it can reach its mode. */
static void adopt_finds(const TemperingMethod *self, Walker *walkers)
{
    const Target *target = self->method.context->target;
    for (Walker *walker = walkers; walker < walkers + self->method.context->chains; walker++) {
        const Point *find = tempering_find(walker);
        if (!(point_log_density(find) > point_log_density(walker->point)))
            continue;
        memcpy(walker->point, find, target->point_size);
        for (size_t r = self->rungs / 2; r < self->rungs; r++)
            memcpy(tempering_rung_point(walker, target, r), find, target->point_size);
    }
}

/* Takes `betas`. Each new rung inherits the states and the fit of the nearest old one. */
static void change_ladder(TemperingMethod *self, Walker *walkers, double *betas, size_t rungs)
{
    g_autofree size_t *sources = g_new(size_t, rungs);
    RungFit *fits = g_new(RungFit, rungs);
    for (size_t r = 0; r < rungs; r++) {
        sources[r] = ladder_nearest(self->betas, self->rungs, betas[r]);
        fits[r] = rung_fit_copy(&self->fits[sources[r]]);
    }
    for (int c = 0; c < self->method.context->chains; c++)
        tempering_rebuild(&walkers[c], self->method.context->target, sources, rungs);
    drop_fits(self);
    g_free(self->betas);
    self->fits = fits;
    self->betas = betas;
    self->rungs = rungs;
}

/* Whether the coldest rung is no higher than chance allows above where it was in the last round. */
static bool has_levelled(TemperingMethod *self, const Walker *walkers)
{
    const MethodContext *context = self->method.context;
    const double before = self->progress.level;
    self->progress.level = 0;
    for (int c = 0; c < context->chains; c++)
        self->progress.level += tempering_rung_tally(&walkers[c], context->target, self->rungs - 1)->potential /
                                tempering_tally(&walkers[c])->sweeps / context->chains;
    return self->progress.level - before < 0.5 + 0.2 * sqrt((double)self->space->dim);
}

/* What is left of the user's burn_in, which only the first warm-up obeys. UNSET without one. */
static int64_t budget_left(const TemperingMethod *self)
{
    const int64_t burn_in = self->method.context->settings->sampler.burn_in;
    return burn_in == UNSET || self->progress.rewarms ? UNSET : MAX(burn_in - self->progress.spent, 0);
}

static void advance(TemperingMethod *self, bool settled)
{
    TemperingProgress *progress = &self->progress;
    progress->rounds++;
    if (progress->phase == TEMPERING_APPROACH && (!settled || scouts_in_sweep(self)) &&
        progress->rounds < MOST_APPROACH_ROUNDS)
        return;
    if (progress->phase == TEMPERING_APPROACH) {
        progress->phase = TEMPERING_LEARN;
        progress->rounds = 0;
    }
    const bool travelled = progress->round_trips >= WARMUP_TRIPS * tempering_trips_wanted(self->method.context);
    const bool done = settled && travelled && progress->rounds >= FEWEST_LEARNING_ROUNDS;
    if (budget_left(self) == UNSET && (done || progress->window >= LONGEST_WINDOW))
        progress->phase = TEMPERING_SAMPLE;
    else
        progress->window *= 2;
}

static void after_warming(TemperingMethod *self, Walker *walkers)
{
    const MethodContext *context = self->method.context;
    const int64_t given = context->settings->sampler.rungs;
    g_autofree double *rejections = ladder_rejections(context, walkers, self->rungs);
    bool settled = learn_rungs(self, walkers);
    settled &= has_levelled(self, walkers);
    for (size_t r = 0; given == UNSET && r + 1 < self->rungs; r++)
        settled &= rejections[r] < HOPELESS_REJECTION;
    tempering_count_trips(self, walkers);
    adopt_finds(self, walkers);
    advance(self, settled);
    /* Sampling keeps the rungs that were just fitted, whose states are already in balance. */
    if (self->progress.phase == TEMPERING_SAMPLE || budget_left(self) == 0) {
        change_ladder(self, walkers, dense_copy(self->betas, self->rungs), self->rungs);
        return;
    }
    const size_t rungs = given == UNSET ? ladder_best_length(self->progress.barrier) : (size_t)given;
    change_ladder(self, walkers, ladder_respace(self->betas, rejections, self->rungs, rungs), rungs);
}

static int64_t sweeps_of_round(const TemperingMethod *self)
{
    const int64_t window = self->progress.window, left = budget_left(self);
    /* A fresh state reaches the coldest rung about once in this many sweeps. */
    if (self->progress.phase == TEMPERING_SAMPLE)
        return (int64_t)(2 + 2 * self->progress.barrier);
    return left != UNSET && left < 2 * window ? left : window;
}

static void plan_round(TemperingMethod *self, Round *round)
{
    const RungTerms terms = terms_of(self);
    round->steps = sweeps_of_round(self);
    round->keep_scratch = true;
    TemperingTuning tuning = outline(self, round->steps);
    g_autoptr(GPtrArray) tunings = g_ptr_array_new_with_free_func((GDestroyNotify)g_bytes_unref);
    for (size_t r = 0; r < self->rungs; r++) {
        Pack writer = pack_writer();
        self->tuner->pack_tuning(&self->fits[r], &terms, &writer);
        g_ptr_array_add(tunings, pack_finish(&writer));
    }
    tuning.tunings = (GBytes **)tunings->pdata;
    Pack writer = pack_writer();
    tempering_tuning_pack(&tuning, self->space->dim, &writer);
    round_set(round, terms.sampling ? ROUND_SAMPLING : ROUND_WARMUP, terms.sampling ? "sampling" : "ladder",
              &kernel_tempering, &writer);
    if (terms.sampling)
        return;
    const size_t sampled = (round->steps - tuning.sample_after) / tuning.sample_every * tuning.moves;
    round->samples_per_round = sampled * self->rungs * rung_sample_length(&tuning, self->space->dim);
    self->progress.spent += round->steps;
    self->progress.scouts += tempering_blind_scouts(tuning.scouts) * round->steps * self->method.context->chains;
    self->progress.scouting_rounds++;
}

static bool tempering_plan(Method *method, Walker *walkers, Round *round, GError **error)
{
    TemperingMethod *self = (TemperingMethod *)method;
    TemperingProgress *progress = &self->progress;
    if (progress->phase == TEMPERING_NEW) {
        tempering_start(self, walkers);
        progress->phase = TEMPERING_APPROACH;
    } else if (progress->phase == TEMPERING_SAMPLE) {
        change_ladder(self, walkers, dense_copy(self->betas, self->rungs), self->rungs);
        progress->phase = TEMPERING_LEARN;
        progress->rounds = FEWEST_LEARNING_ROUNDS - 2;
    } else {
        after_warming(self, walkers);
    }
    if (!method_check_proper(method->context, walkers, self->widths, error))
        return false;
    if (budget_left(self) == 0)
        progress->phase = TEMPERING_SAMPLE;
    progress->round_trips = progress->fewest_trips = 0;
    progress->log_mass_error = NAN;
    plan_round(self, round);
    return true;
}

const MethodType method_tempering = {
    "tempering",    tempering_create, tempering_destroy,  tempering_pack,
    tempering_plan, tempering_review, tempering_describe, tempering_result,
};

#include "method/auto.h"

#include <string.h>

#include "method/centring.h"
#include "method/fitted/kernel.h"
#include "method/fitted/warmup.h"
#include "method/metropolis/kernel.h"
#include "method/metropolis/warmup.h"
#include "method/nuts/kernel.h"
#include "method/nuts/warmup.h"
#include "method/tempering/kernel.h"
#include "method/tempering/warmup.h"
#include "search/search.h"

/* Chains above this R-hat disagree; they are apart for good if three times the draws leave this much of its excess. */
static const double DISAGREEMENT = 1.05, LASTING_SHARE = 0.6;
/* Chains that cross so seldom as to need this many steps each are better served by another method. */
static const double ENDLESS_STEPS = 1e6;
/* Steps of `fitted` for an effective draw, for each parameter. A well-tuned random walk takes 3. */
static const double HOPELESS_STEPS = 200, SLOWER_THAN_NUTS = 10;
/* A fit that ends no better than this, and at least so slow in all, has met something other than one smooth peak. */
static const double ROUGH_STEPS = 2, FEWEST_ROUGH_STEPS = 8;
enum {
    /* With a gradient, climbs by differences cost little beside a run of NUTS up to the first of these. Up to the
     * second the axes are scanned once NUTS has found the bulk; beyond it no population could finish. */
    CLIMBED_PARAMETERS = 16,
    SCANNED_PARAMETERS = 100,
    WALLED_PARAMETERS = 30,  /* a trajectory that meets a wall is wasted, and up to here a fitted proposal does well */
    WEIGHED_PARAMETERS = 50, /* with more, one smooth peak may give a slow fit or heavy-tailed weights too */
};

const KernelType *const kernel_types[] = {&kernel_metropolis, &kernel_fitted, &kernel_nuts, &kernel_tempering, NULL};

static const MethodType *const TYPES[] = {
    [METHOD_METROPOLIS] = &method_metropolis,
    [METHOD_FITTED] = &method_fitted,
    [METHOD_NUTS] = &method_nuts,
    [METHOD_TEMPERING] = &method_tempering,
};

/* What the run has shown so far. */
typedef struct {
    bool several_modes, near_plateau; /* by a global search */
    bool fit_is_slow, chains_stay_apart;
} Observed;

typedef struct {
    bool started, searching, method_began;
    size_t distinct_starts;
    Observed observed;
    Sampled disagreement; /* when the chains were last seen apart; no steps if they are not */
} SamplerProgress;

typedef struct {
    Method method;
    MethodContext context; /* with the landscape */
    SamplerProgress progress;
    Starts starts;
    Centring centring;
    Search *search; /* or NULL */
    MethodChoice choice;
    Method *inner;
    Round waiting; /* NUTS's first round of sampling, during the scan */
} Sampler;

/* The first row that applies. */
static MethodChoice choose(const Target *target, const SamplerSettings *settings, Observed observed)
{
    const bool suits_nuts = target->has_gradient && !nuts_yields_to_fitted(target, settings) &&
                            !(target->has_walls && target->dim <= WALLED_PARAMETERS);
    const bool stuck = observed.chains_stay_apart || (observed.several_modes && observed.fit_is_slow);
    const struct {
        bool applies;
        MethodChoice method;
    } table[] = {
        {settings->method != METHOD_AUTO, settings->method},
        {stuck && tempering_can_serve(target, settings, NULL), METHOD_TEMPERING},
        {!suits_nuts, METHOD_FITTED},
        {(observed.several_modes || observed.near_plateau) && !observed.fit_is_slow, METHOD_FITTED},
        {true, METHOD_NUTS},
    };
    size_t row = 0;
    while (!table[row].applies)
        row++;
    return table[row].method;
}

bool sampler_has_trajectories(const Target *target, const SamplerSettings *settings)
{
    const MethodChoice choice = choose(target, settings, (Observed){0});
    return (choice == METHOD_TEMPERING ? tempering_kernel(target, settings) : choice) == METHOD_NUTS;
}

const char *sampler_method_name(const Method *sampler)
{
    return ((const Sampler *)sampler)->inner->type->name;
}

bool sampler_has_started(const Method *sampler)
{
    return ((const Sampler *)sampler)->progress.started && !sampler_is_scouting(sampler);
}

bool sampler_is_scouting(const Method *sampler)
{
    const Sampler *self = (const Sampler *)sampler;
    return self->progress.searching && self->choice == METHOD_NUTS && !self->waiting.tuning &&
           self->context.settings->sampler.method == METHOD_AUTO;
}

void sampler_foresee(const Method *sampler, Foresight *foresight)
{
    const Sampler *self = (const Sampler *)sampler;
    if (self->progress.searching)
        search_foresee(self->search, foresight);
}

static void begin_search(Sampler *self, bool climbs, SearchCause cause)
{
    g_clear_pointer(&self->search, search_free);
    self->context.landscape = NULL;
    self->search = search_new(&self->context, climbs, cause);
    self->progress.searching = true;
}

static Method *sampler_create(const MethodContext *context, GError **error)
{
    const SamplerSettings *settings = &context->settings->sampler;
    const size_t dim = context->target->dim;
    const bool asked = settings->search == SEARCH_GLOBAL;
    if (asked && dim > SEARCH_MOST_PARAMETERS) {
        fail_input(error, "search = global takes at most %d parameters, and this model has %zu.",
                   SEARCH_MOST_PARAMETERS, dim);
        return NULL;
    }
    g_autofree Sampler *self = g_new(Sampler, 1);
    *self = (Sampler){{&method_sampler, context}, *context, .choice = choose(context->target, settings, (Observed){0})};
    self->inner = TYPES[self->choice]->create(&self->context, error);
    if (!self->inner)
        return NULL;
    starts_init(&self->starts, context, RANDOM_STREAM_DRIVER - 100);
    self->starts.wanted = context->chains;
    starts_suggest(&self->starts, context->target, context->warm, 2 * (size_t)context->chains);
    centring_init(&self->centring, context, self->choice == METHOD_NUTS);
    if (asked || self->choice == METHOD_FITTED || (self->choice == METHOD_NUTS && dim <= CLIMBED_PARAMETERS))
        begin_search(self, true, asked ? CAUSE_ASKED : CAUSE_NONE);
    self->context.warm = NULL;
    return &((Sampler *)g_steal_pointer(&self))->method;
}

static void sampler_destroy(Method *method)
{
    Sampler *self = (Sampler *)method;
    self->inner->type->destroy(self->inner);
    starts_clear(&self->starts);
    centring_clear(&self->centring);
    g_clear_pointer(&self->search, search_free);
    round_clear(&self->waiting);
    g_free(self);
}

/* Starts a method afresh. It is known to serve. */
static void begin_method(Sampler *self, MethodChoice choice)
{
    self->inner->type->destroy(self->inner);
    self->choice = choice;
    self->inner = TYPES[choice]->create(&self->context, NULL);
    self->progress.disagreement = (Sampled){0};
    round_clear(&self->waiting);
}

static void sampler_pack(Method *method, Pack *pack)
{
    Sampler *self = (Sampler *)method;
    centring_pack(&self->centring, pack);
    MethodChoice choice = self->choice;
    PACK(pack, choice);
    if (choice != self->choice)
        begin_method(self, choice);
    const bool has_search = pack_presence(pack, self->search);
    if (has_search && !self->search)
        begin_search(self, false, CAUSE_NONE);
    if (has_search) {
        search_pack(self->search, pack);
        self->context.landscape = self->search->landscape;
    }
    PACK(pack, self->progress);
    if (!self->progress.started)
        starts_pack(&self->starts, self->context.target, pack);
    round_pack(&self->waiting, pack);
    self->inner->type->pack(self->inner, pack);
}

static bool has_searched_globally(const Sampler *self)
{
    return self->search && search_is_global(self->search);
}

/* Whether trouble can still be met by a global search. */
static bool may_search(const Sampler *self)
{
    const size_t most = self->choice == METHOD_NUTS ? SCANNED_PARAMETERS : SEARCH_MOST_PARAMETERS;
    return self->context.settings->sampler.search == SEARCH_AUTO && self->context.target->dim <= most &&
           (self->choice == METHOD_NUTS || self->choice == METHOD_FITTED) &&
           !(self->search && self->search->progress.cause);
}

static void follow_table(Sampler *self, bool afresh)
{
    const MethodChoice choice = choose(self->context.target, &self->context.settings->sampler, self->progress.observed);
    if (afresh || choice != self->choice)
        begin_method(self, choice);
}

static void end_search(Sampler *self, Walker *walkers)
{
    const Search *search = self->search;
    self->progress.searching = false;
    self->context.landscape = search->landscape;
    if (search_is_global(search)) {
        self->progress.observed.several_modes = search->landscape->summary.weighty > 1;
        self->progress.observed.near_plateau = search->progress.near;
    }
    follow_table(self, self->progress.method_began && (search_is_global(search) || search->progress.climbs));
    const GPtrArray *summits = search->multistart->modes;
    /* Under NUTS one chain is enough to keep the summit in view, and the rest look for themselves. */
    const int placed = search_is_global(search) || !summits->len ? 0
                       : self->choice == METHOD_FITTED
                           ? self->context.chains
                           : ((const Bfgs *)summits->pdata[0])->ascent.stage == BFGS_CONVERGED;
    for (int c = 0; c < placed; c++)
        memcpy(walkers[c].point, ((const Bfgs *)summits->pdata[c % summits->len])->point,
               self->context.target->point_size);
}

static bool check_summit(const Sampler *self, GError **error)
{
    const GPtrArray *summits = self->search->multistart->modes;
    MethodContext alone = self->context;
    alone.chains = 1;
    return !summits->len ||
           method_check_proper(&alone, &(Walker){.point = ((const Bfgs *)summits->pdata[0])->point}, NULL, error);
}

static bool fit_is_slow(const Sampler *self, double steps_for_a_parameter)
{
    return self->choice == METHOD_FITTED &&
           fitted_final_autocorrelation_time(self->inner) > steps_for_a_parameter * (double)self->context.target->dim;
}

/* Looks at the round that the method has planned. Returns whether something else must come first. */
static bool intervene(Sampler *self, Round *round)
{
    Observed *observed = &self->progress.observed;
    if (self->choice == METHOD_NUTS && round->kind == ROUND_SAMPLING && !self->search && may_search(self)) {
        begin_search(self, false, CAUSE_NONE);
        self->waiting = *round;
        *round = (Round){0};
        return true;
    }
    if (self->choice != METHOD_FITTED)
        return false;
    const double dim = (double)self->context.target->dim;
    const double tolerated = dim <= WEIGHED_PARAMETERS ? fmax(ROUGH_STEPS, FEWEST_ROUGH_STEPS / dim) : HOPELESS_STEPS;
    if (may_search(self) && (fitted_is_lost(self->inner) || fit_is_slow(self, tolerated))) {
        begin_search(self, true, CAUSE_CHAINS);
        return true;
    }
    observed->fit_is_slow |= fit_is_slow(self, observed->several_modes ? HOPELESS_STEPS : SLOWER_THAN_NUTS);
    follow_table(self, false);
    return self->choice != METHOD_FITTED;
}

static bool sampler_plan(Method *method, Walker *walkers, Round *round, GError **error)
{
    Sampler *self = (Sampler *)method;
    SamplerProgress *progress = &self->progress;
    const MethodContext *context = &self->context;
    if (!progress->started) {
        if (starts_plan(&self->starts, context, round))
            return true;
        if (!self->starts.found->len)
            return starts_fail(&self->starts, context->target, error);
        progress->started = true;
        progress->distinct_starts = MIN(self->starts.found->len, (size_t)context->chains);
        for (int c = 0; c < context->chains; c++)
            memcpy(walkers[c].point, starts_point(&self->starts, c % progress->distinct_starts),
                   context->target->point_size);
        g_free(g_array_steal(self->starts.found, NULL));
    }
    if (centring_plan(&self->centring, walkers, round))
        return true;
    do {
        round_clear(round);
        if (progress->searching && search_plan(self->search, walkers, round))
            return check_summit(self, error);
        if (progress->searching)
            end_search(self, walkers);
        if (self->waiting.tuning) {
            *round = self->waiting;
            self->waiting = (Round){0};
            return true;
        }
        progress->method_began = true;
        if (!self->inner->type->plan(self->inner, walkers, round, error))
            return false;
    } while (intervene(self, round));
    return true;
}

/* Chains that are merely slow show it in an R-hat that falls as they go. */
static bool will_not_cross(Sampler *self, const Sampled *sampled)
{
    /* Long enough for any tolerable kernel to cross one mode several times. */
    const int64_t patience = self->choice == METHOD_NUTS ? 300 : 500 + 100 * (int64_t)self->context.target->dim;
    Sampled *before = &self->progress.disagreement;
    if (!(sampled->rhat > DISAGREEMENT) || sampled->steps < patience) {
        *before = (Sampled){0};
        return false;
    }
    if (sampled->steps < 3 * before->steps)
        return false;
    const bool lasting = before->steps && sampled->rhat - 1 > LASTING_SHARE * (before->rhat - 1);
    const bool endless = before->steps && (double)sampled->steps > ENDLESS_STEPS * sampled->progress;
    *before = *sampled;
    return lasting || endless;
}

/* Takes the reason that came with the method's own verdict. */
static Review overrule(Review verdict, char **reason, char *instead)
{
    g_free(*reason);
    *reason = instead;
    return verdict;
}

static Review sampler_review(Method *method, Walker *walkers, const Sampled *sampled, char **reason)
{
    Sampler *self = (Sampler *)method;
    Method *inner = self->inner;
    const char *name = inner->type->name;
    const bool is_auto = self->context.settings->sampler.method == METHOD_AUTO;
    if ((*reason = centring_doubt(&self->centring, walkers)))
        return REVIEW_GIVE_UP;
    /* With one mode the trouble is its shape. Tempering would seem to converge, yet can miss a funnel's neck. */
    if (is_auto && fit_is_slow(self, HOPELESS_STEPS) && !(sampled->rhat <= DISAGREEMENT))
        return overrule(
            REVIEW_GIVE_UP, reason,
            g_strdup_printf("An effective draw would take some %.0f steps: the posterior's width or direction "
                            "changes too much from place to place. Give the likelihood a gradient, or if "
                            "it holds a hierarchy, move that to [params].",
                            fitted_final_autocorrelation_time(inner)));
    const Review verdict = inner->type->review ? inner->type->review(inner, walkers, sampled, reason) : REVIEW_TRUST;
    if (verdict == REVIEW_REWARM)
        self->progress.disagreement = (Sampled){0};
    const bool apart =
        verdict != REVIEW_GIVE_UP && is_auto && self->choice != METHOD_TEMPERING && will_not_cross(self, sampled);
    const bool heavy_tail =
        self->choice == METHOD_FITTED && verdict == REVIEW_DOUBT && self->context.target->dim <= WEIGHED_PARAMETERS;
    if (may_search(self) && (apart || heavy_tail)) {
        begin_search(self, self->choice == METHOD_FITTED, CAUSE_CHAINS);
        return overrule(
            REVIEW_REWARM, reason,
            g_strdup_printf("%s, so the run searches globally.",
                            apart ? "The chains stayed apart" : "The importance weights have a heavy tail"));
    }
    self->progress.observed.chains_stay_apart |= apart;
    follow_table(self, false);
    if (self->choice == METHOD_TEMPERING && apart)
        return overrule(
            REVIEW_REWARM, reason,
            g_strdup_printf("Under `%s` the chains stayed apart, with an R-hat of %.2f, so the run moves to "
                            "tempering.",
                            name, sampled->rhat));
    /* The draws are still worth having, so the run ends only when they are as many as were asked for. */
    char *doubt = has_searched_globally(self) && verdict == REVIEW_TRUST ? search_doubt(self->search, walkers) : NULL;
    return doubt ? overrule(sampled->progress >= 1 ? REVIEW_GIVE_UP : REVIEW_DOUBT, reason, doubt) : verdict;
}

static void sampler_describe(const Method *method, json_t *record)
{
    const Sampler *self = (const Sampler *)method;
    if (self->progress.started && self->progress.distinct_starts < (size_t)self->context.chains &&
        !has_searched_globally(self))
        method_note(record, "Only %zu distinct starts had a finite density, so some chains began together.",
                    self->progress.distinct_starts);
    centring_describe(&self->centring, record);
    if (self->search)
        search_describe(self->search, record);
    if (self->inner->type->describe)
        self->inner->type->describe(self->inner, record);
}

static MethodResult sampler_result(const Method *method)
{
    const Sampler *self = (const Sampler *)method;
    MethodResult result = self->inner->type->result ? self->inner->type->result(self->inner) : (MethodResult){0};
    result.modes_unlisted |= self->context.landscape && self->context.landscape->summary.weighty > 1;
    return result;
}

const MethodType method_sampler = {
    "sampler",    sampler_create, sampler_destroy,  sampler_pack,
    sampler_plan, sampler_review, sampler_describe, sampler_result,
};

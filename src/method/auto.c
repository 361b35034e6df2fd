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
#include "numeric/weighted_points.h"
#include "search/mode_clusters.h"
#include "search/multistart.h"

/* Chains above this R-hat disagree; they are apart for good if three times the draws leave this much of its excess. */
static const double DISAGREEMENT = 1.05, LASTING_SHARE = 0.6;
/* Chains that cross so seldom as to need this many steps each are better served by tempering. */
static const double ENDLESS_STEPS = 1e6;
/* Steps for an effective draw, for each parameter. A well-tuned random walk takes 3. */
static const double HOPELESS_AUTOCORRELATION_TIME = 200;
enum {
    SCOUTED_PARAMETERS = 16, /* up to here a climb by differences costs little beside a run of NUTS */
    SCOUTING_STARTS = 32,
    MOST_FITTED_MODES = 48, /* with more, a mixture is slow to fit and has seldom found them all */
    STARTS_FOR_EACH_MODE = 16,
};

const KernelType *const kernel_types[] = {&kernel_metropolis, &kernel_fitted, &kernel_nuts, &kernel_tempering, NULL};

static const MethodType *const TYPES[] = {
    [METHOD_METROPOLIS] = &method_metropolis,
    [METHOD_FITTED] = &method_fitted,
    [METHOD_NUTS] = &method_nuts,
    [METHOD_TEMPERING] = &method_tempering,
};

typedef struct {
    bool pending, probing_valleys;
    MultistartProgress progress;
    double log_mass; /* of the heaviest mode */
    size_t modes;
} Scouting;

typedef struct {
    Method method;
    Starts starts;
    bool started;
    size_t distinct_starts;
    Centring centring;
    MethodChoice choice;
    Method *inner;

    /* Under `auto`: */
    Multistart *multistart; /* while it scouts for the modes that NUTS's few chains could miss */
    Scouting scouting;
    Sampled disagreement;   /* when the chains were last seen apart; no steps if they are not */
    bool chains_stay_apart; /* so the next plan is tempering's */
    Settings settings;      /* the user's, but for the number of starts */
    MethodContext context;  /* with those settings and no warm start */
} Sampler;

static MethodChoice choose(const Target *target, const SamplerSettings *settings)
{
    /* A trajectory that meets a wall is wasted, and up to here a fitted proposal does well without gradients. */
    const size_t small = 30;
    if (settings->method != METHOD_AUTO)
        return settings->method;
    const bool walled = target->has_walls && target->dim <= small;
    return !target->has_gradient || walled || nuts_yields_to_fitted(target, settings) ? METHOD_FITTED : METHOD_NUTS;
}

bool sampler_has_trajectories(const Target *target, const SamplerSettings *settings)
{
    const MethodChoice choice = choose(target, settings);
    return (choice == METHOD_TEMPERING ? tempering_kernel(target, settings) : choice) == METHOD_NUTS;
}

const char *sampler_method_name(const Method *sampler)
{
    return ((const Sampler *)sampler)->inner->type->name;
}

bool sampler_has_started(const Method *sampler)
{
    const Sampler *self = (const Sampler *)sampler;
    return self->started && !self->scouting.pending;
}

bool sampler_is_scouting(const Method *sampler)
{
    return ((const Sampler *)sampler)->scouting.pending;
}

static void begin_scouting(Sampler *sampler)
{
    const MethodContext *context = sampler->method.context;
    const bool asked = context->settings->sampler.starts != UNSET;
    if (context->settings->sampler.method != METHOD_AUTO || sampler->choice != METHOD_NUTS ||
        context->target->dim > SCOUTED_PARAMETERS)
        return;
    if (!asked && !(context->warm && context->warm->draws))
        sampler->settings.sampler.starts = SCOUTING_STARTS;
    sampler->context.warm = context->warm;
    sampler->multistart = multistart_new(&sampler->context, RANDOM_STREAM_DRIVER - 101);
    sampler->context.warm = NULL;
    sampler->scouting.pending = true;
}

/* To a method that is known to serve. */
static void change_method(Sampler *sampler, MethodChoice choice)
{
    sampler->inner->type->destroy(sampler->inner);
    sampler->choice = choice;
    if (choice == METHOD_TEMPERING)
        sampler->settings.sampler.starts = sampler->method.context->settings->sampler.starts;
    sampler->inner = TYPES[choice]->create(&sampler->context, NULL);
}

static Method *sampler_create(const MethodContext *context, GError **error)
{
    const MethodChoice choice = choose(context->target, &context->settings->sampler);
    Method *inner = TYPES[choice]->create(context, error);
    if (!inner)
        return NULL;
    Sampler *sampler = g_new(Sampler, 1);
    *sampler = (Sampler){.method = {&method_sampler, context}, .choice = choice, .inner = inner};
    starts_init(&sampler->starts, context, RANDOM_STREAM_DRIVER - 100);
    sampler->starts.wanted = context->chains;
    starts_suggest(&sampler->starts, context->target, context->warm, 2 * (size_t)context->chains);
    sampler->settings = *context->settings;
    sampler->context =
        (MethodContext){context->target, &sampler->settings, context->seed, context->chains, .points = context->points};
    centring_init(&sampler->centring, context, choice == METHOD_NUTS);
    begin_scouting(sampler);
    return &sampler->method;
}

static void sampler_destroy(Method *method)
{
    Sampler *sampler = (Sampler *)method;
    sampler->inner->type->destroy(sampler->inner);
    starts_clear(&sampler->starts);
    centring_clear(&sampler->centring);
    g_clear_pointer(&sampler->multistart, multistart_free);
    g_free(sampler);
}

static void sampler_pack(Method *method, Pack *pack)
{
    Sampler *sampler = (Sampler *)method;
    PACK(pack, sampler->started);
    PACK(pack, sampler->distinct_starts);
    if (!sampler->started)
        starts_pack(&sampler->starts, method->context->target, pack);
    centring_pack(&sampler->centring, pack);
    PACK(pack, sampler->scouting);
    PACK(pack, sampler->disagreement);
    PACK(pack, sampler->chains_stay_apart);
    PACK(pack, sampler->settings.sampler.starts);
    if (!sampler->scouting.pending)
        g_clear_pointer(&sampler->multistart, multistart_free);
    else if (sampler->multistart)
        multistart_pack(sampler->multistart, pack);
    MethodChoice choice = sampler->choice;
    PACK(pack, choice);
    if (choice != sampler->choice && (choice == METHOD_FITTED || choice == METHOD_TEMPERING))
        change_method(sampler, choice);
    sampler->inner->type->pack(sampler->inner, pack);
}

static bool may_temper(const Sampler *sampler)
{
    const SamplerSettings *settings = &sampler->settings.sampler;
    g_autoptr(GError) objection = NULL;
    return settings->method == METHOD_AUTO && sampler->choice != METHOD_TEMPERING &&
           tempering_can_serve(sampler->context.target, settings, &objection);
}

/* Plans the probes between the summits that matter, or with no `round` counts the modes that those showed. */
static size_t compare_summits(const Multistart *multistart, Round *round)
{
    const MethodContext *context = multistart->context;
    const double negligible = 7,
                 least = bfgs_log_mass(multistart->modes->pdata[0], &multistart->objective) - negligible;
    g_autoptr(WeightedPoints) tops = weighted_new(context->target->dim);
    for (unsigned m = 0; m < multistart->modes->len; m++) {
        const Bfgs *mode = multistart->modes->pdata[m];
        if (!m || (mode->ascent.stage == BFGS_CONVERGED && bfgs_log_mass(mode, &multistart->objective) > least))
            weighted_add(tops, mode->point->theta, point_log_density(mode->point));
    }
    g_autoptr(ModeClusters) clusters =
        mode_clusters_new(context->target, weighted_row(tops, 0), weighted_weights(tops), weighted_count(tops));
    g_autoptr(GArray) probes = mode_clusters_probes(clusters);
    if (round && probes->len)
        round_set_points(round, "climb", context, probes);
    g_autoptr(json_t) modes = round ? NULL : mode_clusters_list(clusters, context->points);
    return round ? probes->len : json_array_size(modes);
}

/* NUTS cannot weigh one mode against another. */
static void end_scouting(Sampler *sampler)
{
    const Multistart *multistart = sampler->multistart;
    Scouting *scouting = &sampler->scouting;
    *scouting = (Scouting){.progress = multistart->progress,
                           .log_mass = bfgs_log_mass(multistart->modes->pdata[0], &multistart->objective),
                           .modes = compare_summits(multistart, NULL)};
    g_clear_pointer(&sampler->multistart, multistart_free);
    if (scouting->modes < 2)
        return;
    /* The same stream and no fewer starts, so that `fitted` finds these modes again. */
    sampler->settings.sampler.starts =
        (int64_t)MAX(scouting->progress.launched, STARTS_FOR_EACH_MODE * scouting->modes);
    /* Where most starts find a mode of their own, they stand on a ridge or among countless modes. */
    const bool countless = 2 * scouting->modes > MAX(scouting->progress.launched, SCOUTING_STARTS);
    change_method(sampler, countless ? METHOD_TEMPERING : METHOD_FITTED);
}

static bool fit_is_hopeless(const Sampler *sampler)
{
    return sampler->choice == METHOD_FITTED && fitted_final_autocorrelation_time(sampler->inner) >
                                                   HOPELESS_AUTOCORRELATION_TIME * (double)sampler->context.target->dim;
}

static bool sampler_plan(Method *method, Walker *walkers, Round *round, GError **error)
{
    Sampler *sampler = (Sampler *)method;
    if (!sampler->started) {
        if (starts_plan(&sampler->starts, method->context, round))
            return true;
        if (!sampler->starts.found->len)
            return starts_fail(&sampler->starts, method->context->target, error);
        sampler->started = true;
        sampler->distinct_starts = MIN(sampler->starts.found->len, (size_t)method->context->chains);
        for (int c = 0; c < method->context->chains; c++)
            memcpy(walkers[c].point, starts_point(&sampler->starts, c % sampler->distinct_starts),
                   method->context->target->point_size);
    }
    if (centring_plan(&sampler->centring, walkers, round))
        return true;
    if (sampler->multistart) {
        bool *probing = &sampler->scouting.probing_valleys;
        if (!*probing && (multistart_plan(sampler->multistart, walkers, round) ||
                          (*probing = compare_summits(sampler->multistart, round))))
            return true;
        end_scouting(sampler);
    }
    if (sampler->chains_stay_apart && sampler->choice != METHOD_TEMPERING)
        change_method(sampler, METHOD_TEMPERING);
    if (!sampler->inner->type->plan(sampler->inner, walkers, round, error))
        return false;
    if (sampler->choice != METHOD_FITTED || !may_temper(sampler))
        return true;
    const size_t summits = fitted_summits(sampler->inner);
    if (summits <= (fit_is_hopeless(sampler) ? 1 : MOST_FITTED_MODES))
        return true;
    sampler->scouting.modes = summits;
    change_method(sampler, METHOD_TEMPERING);
    round_clear(round);
    return sampler->inner->type->plan(sampler->inner, walkers, round, error);
}

/* Chains that are merely slow show it in an R-hat that falls as they go. */
static bool will_not_cross(Sampler *sampler, const Sampled *sampled)
{
    /* Long enough for any tolerable kernel to cross one mode several times. */
    const int64_t patience = sampler->choice == METHOD_NUTS ? 300 : 500 + 100 * (int64_t)sampler->context.target->dim;
    Sampled *before = &sampler->disagreement;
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

static Review sampler_review(Method *method, Walker *walkers, const Sampled *sampled, char **reason)
{
    Sampler *sampler = (Sampler *)method;
    Method *inner = sampler->inner;
    /* With one mode the trouble is its shape. Tempering would seem to converge, yet can miss a funnel's neck. */
    if (may_temper(sampler) && fit_is_hopeless(sampler) && !(sampled->rhat <= DISAGREEMENT)) {
        *reason = g_strdup_printf(
            "An effective draw would take some %.0f steps: the posterior's width changes too much from place to place, "
            "as in a funnel. Write a hierarchical model non-centred, or give the likelihood a gradient.",
            fitted_final_autocorrelation_time(inner));
        return REVIEW_GIVE_UP;
    }
    const Review verdict = inner->type->review ? inner->type->review(inner, walkers, sampled, reason) : REVIEW_TRUST;
    if (verdict == REVIEW_GIVE_UP || !may_temper(sampler) || !will_not_cross(sampler, sampled)) {
        if (verdict == REVIEW_REWARM)
            sampler->disagreement = (Sampled){0};
        return verdict;
    }
    sampler->chains_stay_apart = true;
    g_free(*reason);
    *reason =
        g_strdup_printf("Under `%s` the chains stayed apart, with an R-hat of %.2f, so the run moves to tempering.",
                        inner->type->name, sampled->rhat);
    return REVIEW_REWARM;
}

static void sampler_describe(const Method *method, json_t *record)
{
    const Sampler *sampler = (const Sampler *)method;
    if (sampler->started && sampler->distinct_starts < (size_t)method->context->chains)
        method_note(record, "Only %zu distinct starts had a finite density, so some chains began together.",
                    sampler->distinct_starts);
    centring_describe(&sampler->centring, record);
    if (sampler->scouting.modes > 1)
        method_note(record, "A first search found %zu summits, so the run uses `%s` to weigh them.",
                    sampler->scouting.modes, sampler->inner->type->name);
    else if (sampler->choice == METHOD_NUTS)
        multistart_describe(&sampler->scouting.progress, sampler->scouting.log_mass, record);
    if (sampler->inner->type->describe)
        sampler->inner->type->describe(sampler->inner, record);
}

static MethodResult sampler_result(const Method *method)
{
    const Method *inner = ((const Sampler *)method)->inner;
    return inner->type->result ? inner->type->result(inner) : (MethodResult){0};
}

const MethodType method_sampler = {
    "sampler",    sampler_create, sampler_destroy,  sampler_pack,
    sampler_plan, sampler_review, sampler_describe, sampler_result,
};

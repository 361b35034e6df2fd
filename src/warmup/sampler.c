#include "warmup/sampler.h"

#include <string.h>

#include "warmup/fitted_method.h"
#include "warmup/metropolis_method.h"
#include "warmup/nuts_method.h"
#include "warmup/starts.h"

static const MethodType *const TYPES[] = {
    [METHOD_METROPOLIS] = &method_metropolis,
    [METHOD_FITTED] = &method_fitted,
    [METHOD_NUTS] = &method_nuts,
    [METHOD_TEMPERING] = &method_metropolis,
};

typedef struct {
    Method method;
    Starts starts;
    bool started;
    size_t distinct_starts;
    MethodChoice choice;
    Method *inner;
} Sampler;

static MethodChoice choose(const Target *target, MethodChoice asked)
{
    /* A trajectory that meets a wall is wasted, and up to here a fitted proposal does well without gradients. */
    const size_t small = 30;
    if (asked != METHOD_AUTO)
        return asked;
    return target->has_gradient && !(target->has_walls && target->dim <= small) ? METHOD_NUTS : METHOD_FITTED;
}

bool sampler_has_trajectories(const Target *target, const SamplerSettings *settings)
{
    return choose(target, settings->method == METHOD_TEMPERING ? settings->kernel : settings->method) == METHOD_NUTS;
}

const char *sampler_method_name(const Method *sampler)
{
    return ((const Sampler *)sampler)->inner->type->name;
}

bool sampler_has_started(const Method *sampler)
{
    return ((const Sampler *)sampler)->started;
}

static Method *sampler_create(const MethodContext *context, GError **error)
{
    const MethodChoice choice = choose(context->target, context->settings->sampler.method);
    Method *inner = TYPES[choice]->create(context, error);
    if (!inner)
        return NULL;
    Sampler *sampler = g_new(Sampler, 1);
    *sampler = (Sampler){.method = {&method_sampler, context}, .choice = choice, .inner = inner};
    starts_init(&sampler->starts, context, RANDOM_STREAM_LEADER - 100);
    sampler->starts.wanted = context->chains;
    starts_suggest(&sampler->starts, context->target, context->hint, 2 * (size_t)context->chains);
    return &sampler->method;
}

static void sampler_destroy(Method *method)
{
    Sampler *sampler = (Sampler *)method;
    sampler->inner->type->destroy(sampler->inner);
    starts_clear(&sampler->starts);
    g_free(sampler);
}

static void sampler_pack(Method *method, Pack *pack)
{
    Sampler *sampler = (Sampler *)method;
    PACK(pack, sampler->started);
    PACK(pack, sampler->distinct_starts);
    if (!sampler->started)
        starts_pack(&sampler->starts, method->context->target, pack);
    sampler->inner->type->pack(sampler->inner, pack);
}

static void place_walkers(Sampler *sampler, Walker *walkers)
{
    const MethodContext *context = sampler->method.context;
    sampler->started = true;
    sampler->distinct_starts = MIN(sampler->starts.found->len, (size_t)context->chains);
    for (int c = 0; c < context->chains; c++) {
        const Point *start = starts_point(&sampler->starts, c % sampler->distinct_starts);
        memcpy(walkers[c].point, start, context->target->point_size);
        g_array_set_size(walkers[c].notes, 0);
    }
}

static bool sampler_plan(Method *method, Walker *walkers, Round *round, GError **error)
{
    Sampler *sampler = (Sampler *)method;
    if (!sampler->started) {
        if (starts_plan(&sampler->starts, method->context, walkers, round))
            return true;
        if (!sampler->starts.found->len)
            return starts_fail(&sampler->starts, method->context->target, error);
        place_walkers(sampler, walkers);
    }
    return sampler->inner->type->plan(sampler->inner, walkers, round, error);
}

static Review sampler_review(Method *method, Walker *walkers, const Sampled *sampled, char **reason)
{
    Method *inner = ((Sampler *)method)->inner;
    return inner->type->review ? inner->type->review(inner, walkers, sampled, reason) : REVIEW_TRUST;
}

static void sampler_describe(const Method *method, json_t *record)
{
    const Sampler *sampler = (const Sampler *)method;
    if (sampler->started && sampler->distinct_starts < (size_t)method->context->chains)
        method_note(record, "Only %zu distinct starts had a finite density, so some chains began together.",
                    sampler->distinct_starts);
    if (sampler->inner->type->describe)
        sampler->inner->type->describe(sampler->inner, record);
}

const MethodType method_sampler = {
    "sampler", sampler_create, sampler_destroy, sampler_pack, sampler_plan, sampler_review, sampler_describe,
};

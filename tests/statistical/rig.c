#include "rig.h"

#include "check.h"
#include "method/auto.h"

/* Each subject has a seed of its own, so that they do not all share one run of luck. */
static uint64_t seed_of(const Subject *subject)
{
    return g_str_hash(subject->name);
}

static void require(bool succeeded, GError *const *error)
{
    if (!succeeded)
        fail_msg("%s", (*error)->message);
}

Rig *rig_open(const Subject *subject)
{
    Rig *rig = g_new(Rig, 1);
    g_autoptr(GError) error = NULL;
    g_autofree char *text = g_strconcat(subject->specimen->config, subject->settings, NULL);
    *rig = (Rig){subject, config_parse(text, "specimen.ini", NULL, &error)};
    require(rig->config, &error);
    rig->config->callback = subject->specimen->callback;
    rig->target = target_open(&team_of_one, rig->config, NULL, &error);
    require(rig->target, &error);
    rig->random = random_stream(~seed_of(subject), 0);
    rig->chains = chains_new(rig->target, seed_of(subject), RIG_CHAINS);
    rig->stepper = stepper_new(rig->target, NULL, RIG_CHAINS);
    subject->tune(rig);
    return rig;
}

void rig_free(Rig *rig)
{
    round_clear(&rig->assignment.round);
    stepper_free(rig->stepper);
    chains_free(rig->chains, RIG_CHAINS);
    target_free(rig->target);
    config_free(rig->config);
    g_free(rig);
}

static void run_round(Rig *rig, bool keep_scratch)
{
    g_autoptr(GError) error = NULL;
    for (int c = 0; c < RIG_CHAINS; c++)
        chain_begin_round(&rig->chains[c], keep_scratch);
    stepper_begin(rig->stepper, &rig->assignment, rig->chains);
    for (size_t count = 0; !stepper_is_done(rig->stepper);) {
        stepper_ask_batch(rig->stepper, &count);
        require(stepper_evaluate_batch(rig->stepper, &error), &error);
    }
}

void rig_warm_up(Rig *rig)
{
    g_autoptr(Points) points = points_new(rig->target);
    const MethodContext context = {rig->target, &rig->config->settings, seed_of(rig->subject), RIG_CHAINS,
                                   .points = points};
    Round *round = &rig->assignment.round;
    g_autoptr(GError) error = NULL;
    Method *method = method_sampler.create(&context, &error);
    require(method, &error);
    do {
        round_clear(round);
        *round = (Round){0};
        Walker *walkers = chains_lend_walkers(rig->chains, RIG_CHAINS);
        require(method_sampler.plan(method, walkers, round, &error), &error);
        chains_take_walkers(rig->chains, RIG_CHAINS, walkers);
        if (round->kind == ROUND_SEARCH)
            require(points_evaluate_here(points, rig->target, 0, points_count(points), &error), &error);
        run_round(rig, round->keep_scratch);
    } while (round->kind != ROUND_SAMPLING);
    method_sampler.destroy(method);
}

void rig_scatter(Rig *rig)
{
    Evaluation batch[RIG_CHAINS];
    for (int c = 0; c < RIG_CHAINS; c++) {
        Walker *walker = &rig->chains[c].walker;
        walker_resize_scratch(walker, 0);
        rig->subject->specimen->draw(&rig->random, walker->point->theta);
        batch[c] = (Evaluation){.point = walker->point, .likelihood_weight = 1, .chain = c};
    }
    g_autoptr(GError) error = NULL;
    require(target_evaluate(rig->target, batch, RIG_CHAINS, &error), &error);
}

void rig_advance(Rig *rig, int64_t transitions)
{
    rig->assignment.round.steps = transitions;
    run_round(rig, true);
}

void rig_features(const Rig *rig, double features[RIG_CHAINS][MOST_FEATURES])
{
    for (int c = 0; c < RIG_CHAINS; c++)
        rig->subject->specimen->features(rig->chains[c].walker.point->theta, features[c]);
}

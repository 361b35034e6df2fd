#include "method/fitted/learner.h"

/* Multiplications that the fit may spend for each call that it could save, and in all in one refit. */
static const double WORK_FOR_A_CALL = 1e6, MOST_WORK = 6e10;

Learner *learner_new(const MethodContext *context)
{
    const size_t dim = context->target->dim;
    Learner *learner = g_new(Learner, 1);
    *learner = (Learner){proposal_new(context->target), random_stream(context->seed, RANDOM_STREAM_DRIVER - 102),
                         weighted_new(dim), weighted_new(dim), .error = INFINITY};
    return learner;
}

void learner_free(Learner *learner)
{
    proposal_free(learner->proposal);
    weighted_free(learner->proposals);
    weighted_free(learner->values);
    for (int region = 0; region < PROPOSAL_SURROGATES; region++)
        surrogate_free(learner->surrogates[region]);
    g_free(learner);
}

void learner_pack(Learner *learner, Pack *pack)
{
    proposal_pack(learner->proposal, pack);
    PACK(pack, learner->random);
    weighted_pack(learner->proposals, pack);
    weighted_pack(learner->values, pack);
    for (int region = 0; region < PROPOSAL_SURROGATES; region++)
        surrogate_pack(&learner->surrogates[region], learner->proposal->target->dim, pack);
    PACK(pack, learner->error);
    PACK(pack, learner->tail_probe_values);
    PACK(pack, learner->floor);
    PACK(pack, learner->work);
    PACK(pack, learner->cold_log_mass);
    PACK(pack, learner->clipped);
    PACK(pack, learner->awaits_points);
}

bool learner_is_curved(const Learner *learner)
{
    return learner->surrogates[0] && learner->surrogates[0]->units;
}

static void keep_newest(WeightedPoints *points, size_t most)
{
    /* Whole cycles go, so that a point is held out always or never. */
    const size_t excess =
        weighted_count(points) > most ? (weighted_count(points) - most) / HELD_OUT_EVERY * HELD_OUT_EVERY : 0;
    g_array_remove_range(points->rows, 0, excess * points->dim);
    g_array_remove_range(points->weights, 0, excess);
}

void learner_remember(Learner *learner, const RoundStats *stats)
{
    const double ageing = 0.7;
    learner->tail_probe_values = 0;
    for (size_t i = 0; i < weighted_count(learner->proposals); i++)
        weighted_weights(learner->proposals)[i] *= ageing;
    weighted_append(learner->proposals, stats->proposals, 1);
    weighted_thin(learner->proposals, MOST_POINTS, &learner->random);
    for (size_t i = 0; learner_wants_surrogate(learner->proposal->target) && i < weighted_count(stats->values); i++)
        weighted_add(learner->values, weighted_row(stats->values, i), weighted_weights(stats->values)[i]);
    keep_newest(learner->values, MOST_POINTS);
}

void learner_merge_modes(Learner *learner, int kept, int merged)
{
    Proposal *proposal = learner->proposal;
    for (size_t k = 0; k < proposal->mixture->count; k++) {
        int *mode = &proposal->mixture->components[k].mode;
        *mode = *mode == merged ? kept : *mode - (*mode > merged);
    }
    proposal->modes--;
    for (int region = 1; region < PROPOSAL_SURROGATES; region++) {
        g_clear_pointer(&learner->surrogates[region], surrogate_free);
        g_clear_pointer(&proposal->surrogates[region], surrogate_free);
    }
}

void learner_refit(Learner *learner, const RoundStats *stats, double calls_at_stake)
{
    Proposal *proposal = learner->proposal;
    /* A posterior that needs units also has tails, which cost more than any round so far has shown. */
    learner->work = fmin(WORK_FOR_A_CALL * calls_at_stake * (learner_is_curved(learner) ? 3 : 1), MOST_WORK);
    learner->floor = stats->floor;
    g_autoptr(WeightedPoints) real = weighted_new(proposal->target->dim);
    /* Where importance sampling works, the states only repeat its points, and lag behind it between modes. */
    const double from_states = weighted_total(stats->states), from_proposals = weighted_total(stats->proposals);
    weighted_append(real, stats->states, from_states / (from_states + 2 * from_proposals));
    weighted_thin(real, MOST_POINTS, &learner->random);
    weighted_append(real, learner->proposals, 1);

    /* A mixture that free draws have shaped knows more than the calls alone can tell it. */
    if (!(learner->error < 0.7))
        learner_fit_mixture(learner, real);
    if (learner_wants_surrogate(proposal->target))
        learner_revise_surrogates(learner);
    learner_follow_surrogates(learner, real);
}

double learner_expected_autocorrelation_time(const Learner *learner)
{
    /* Measured over many posteriors; it is mostly the rare large errors that slow a chain. */
    return 1.25 * exp(2.2 * learner->error) * (1 + 2 * learner->clipped);
}

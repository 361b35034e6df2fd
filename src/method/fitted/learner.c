#include "method/fitted/learner.h"

#include <gsl/gsl_sort.h>

#include "method/fitted/surrogate_size.h"
#include "method/fitted/tuning.h"
#include "numeric/dense.h"
#include "search/landscape.h"

Learner *learner_new(const MethodContext *context)
{
    const size_t dim = context->target->dim;
    Learner *learner = g_new(Learner, 1);
    *learner = (Learner){proposal_new(context->target),
                         random_stream(context->seed, RANDOM_STREAM_DRIVER - 102),
                         weighted_new(dim),
                         weighted_new(dim),
                         weighted_new(dim),
                         .error = INFINITY,
                         .context = context};
    return learner;
}

void learner_free(Learner *learner)
{
    proposal_free(learner->proposal);
    weighted_free(learner->proposals);
    weighted_free(learner->searched);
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
    weighted_pack(learner->searched, pack);
    weighted_pack(learner->values, pack);
    for (int region = 0; region < PROPOSAL_SURROGATES; region++)
        surrogate_pack(&learner->surrogates[region], learner->proposal->target->dim, pack);
    PACK(pack, learner->error);
    PACK(pack, learner->tail_probe_values);
    PACK(pack, learner->typical);
    PACK(pack, learner->floor);
    PACK(pack, learner->work);
    PACK(pack, learner->log_mass);
    PACK(pack, learner->autocorrelation_time);
    PACK(pack, learner->cold_log_mass);
    PACK(pack, learner->clipped);
    PACK(pack, learner->failures);
    PACK(pack, learner->awaits_points);
}

bool learner_has_many_modes(const Learner *learner)
{
    return learner->context->landscape->summary.many_modes;
}

bool learner_is_curved(const Learner *learner)
{
    return learner->surrogates[0] && learner->surrogates[0]->units;
}

/* A formula costs about as little as a surrogate of it would. */
bool learner_wants_surrogate(const Learner *learner)
{
    return learner->proposal->target->calls_are_dear && learner->failures < MOST_FAILURES;
}

size_t learner_outermost(const Learner *learner, size_t end, size_t most, size_t *rows)
{
    const WeightedPoints *known = learner->values;
    g_autofree double *reaches = dense_new(weighted_count(known));
    size_t high = 0;
    for (size_t i = 0; i < weighted_count(known); i++) {
        const bool is_high = learner_is_high(learner, weighted_weights(known)[i]);
        reaches[i] = is_high ? reach_towards(end, weighted_row(known, i)) : -INFINITY;
        high += is_high;
    }
    gsl_sort_largest_index(rows, MIN(most, high), reaches, 1, weighted_count(known));
    return MIN(most, high);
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
    const double ageing = learner->proposal->marginals ? AGEING_IF_RUGGED : AGEING;
    const bool keeps_values = learner->proposal->marginals || learner_wants_surrogate(learner);
    learner->tail_probe_values = 0;
    for (size_t i = 0; i < weighted_count(learner->proposals); i++)
        weighted_weights(learner->proposals)[i] *= ageing;
    weighted_append(learner->proposals, stats->proposals, 1);
    weighted_thin(learner->proposals, MOST_POINTS, &learner->random);
    for (size_t i = 0; keeps_values && i < weighted_count(stats->values); i++)
        weighted_add(learner->values, weighted_row(stats->values, i), weighted_weights(stats->values)[i]);
    keep_newest(learner->values, surrogate_most_values(learner->values->dim));
}

void learner_seed(Learner *learner, const Point *anchor)
{
    const Landscape *landscape = learner->context->landscape;
    Proposal *proposal = learner->proposal;
    const WeightedPoints *points = landscape->points;
    for (size_t i = 0; i < proposal->space->dim; i++)
        proposal->space->axes[i].centre = landscape->space->axes[i].centre;
    mixture_free(proposal->mixture);
    proposal->mixture = mixture_copy(landscape->mixture);
    proposal->modes = landscape->summary.modes;
    /* One surrogate for separate peaks would fit the heaviest, and screen the light ones out. */
    proposal->shares_surrogate = landscape->summary.peaks < 2;
    proposal->symmetry = landscape->summary.symmetry;
    proposal->copula_share = weighted_count(points) ? 0.5 : 0;
    learner_protect_modes(learner);
    const double each = weighted_total(points) / (double)weighted_count(points);
    if (!weighted_count(points)) {
        learner_seed_surrogates(learner);
        return;
    }
    for (size_t p = 0; p < weighted_count(points); p++)
        weighted_add(learner->searched, weighted_row(points, p), each);
    weighted_append(learner->proposals, learner->searched, 1);
    weighted_append(learner->proposals, points, 1);
    for (size_t p = 0; p < weighted_count(points); p++)
        weighted_add(learner->values, weighted_row(points, p), g_array_index(landscape->log_densities, double, p));
    PriorRange range = prior_range_new(proposal->target);
    prior_range_measure(&range, anchor, NULL, &learner->random);
    proposal->prior_marginals = g_steal_pointer(&range.marginals);
    prior_range_clear(&range);
    learner->failures = landscape->summary.many_modes ? MOST_FAILURES : 0;
    learner_fit_copula(learner, learner->proposals);
}

/* A chain sticks wherever the posterior is far above the proposal, however little mass is there. So every known point
 * of that kind joins the fit, with more weight than its mass would give it. */
static void add_neglected(const Learner *learner, WeightedPoints *real)
{
    const WeightedPoints *values = learner->values;
    const size_t count = weighted_count(values);
    g_autofree Weighing *weighings = g_new(Weighing, count);
    proposal_weigh(learner->proposal, weighted_row(values, 0), count, weighings);
    g_autoptr(WeightedPoints) neglected = weighted_new(values->dim);
    for (size_t i = 0; i < count; i++) {
        const double excess =
            weighted_weights(values)[i] - learner->log_mass - weighings[i].log_mixture - log(NEGLECT_RATIO);
        if (excess > 0 && isfinite(excess))
            weighted_add(neglected, weighted_row(values, i), fmin(excess, MOST_NEGLECT));
    }
    weighted_append(real, neglected, fmin(1, NEGLECTED_SHARE * weighted_total(real) / weighted_total(neglected)));
}

void learner_distrust_surrogates(Learner *learner)
{
    if (!learner->proposal->marginals)
        return;
    learner->failures = MOST_FAILURES;
    learner->error = INFINITY;
}

static double impossible_share(const WeightedPoints *values)
{
    double count = 0;
    for (size_t i = 0; i < weighted_count(values); i++)
        count += !isfinite(weighted_weights(values)[i]);
    return count / (double)weighted_count(values);
}

void learner_refit(Learner *learner, const RoundStats *stats, double calls_at_stake)
{
    Proposal *proposal = learner->proposal;
    learner->work = WORK_FOR_A_CALL * calls_at_stake;
    learner->typical = stats->typical;
    learner->floor = stats->floor;
    if (!proposal_has_surrogate(proposal))
        learner->autocorrelation_time = stats->autocorrelation_time;
    /* A surrogate's error is measured where the likelihood is finite, and says nothing of walls that it cannot learn.
     */
    if (proposal_has_surrogate(proposal) && stats->moves[MOVE_INDEPENDENT].acceptance < USELESS_ACCEPTANCE &&
        impossible_share(stats->values) > WALLED_SHARE)
        learner_distrust_surrogates(learner);
    g_autoptr(WeightedPoints) real = weighted_new(proposal->target->dim);
    /* Where importance sampling works, the states only repeat its points, and lag behind it between modes. */
    const double from_states = weighted_total(stats->states), from_proposals = weighted_total(stats->proposals);
    weighted_append(real, stats->states, from_states / (from_states + 2 * from_proposals));
    weighted_thin(real, MOST_POINTS, &learner->random);
    if (proposal->marginals) {
        g_autoptr(WeightedPoints) unseen = weighted_new(real->dim);
        weighted_append(unseen, real, 1);
        weighted_append(unseen, stats->proposals, 1);
        learner_weigh_copula(learner, unseen);
    }
    weighted_append(real, learner->proposals, 1);
    free_phases_find(proposal->space, real, proposal->free_phases);
    const double searched_share = learner_has_many_modes(learner) ? SEARCHED_SHARE_AMONG_MODES : SEARCHED_SHARE;
    weighted_append(real, learner->searched, searched_share * weighted_total(real) / weighted_total(learner->searched));

    learner->log_mass = stats->log_mean_weight - exchange_log_orders(&proposal->symmetry) - log(proposal->envelope);
    for (int pass = 0; proposal->marginals && !(learner->error < SHAPING_ERROR) && pass < NEGLECT_PASSES; pass++) {
        learner_fit_mixture(learner, real);
        add_neglected(learner, real);
    }
    /* A mixture that free draws have shaped knows more than the calls alone can tell it. */
    if (!(learner->error < SHAPING_ERROR))
        learner_fit_mixture(learner, real);
    if (learner_wants_surrogate(learner))
        learner_revise_surrogates(learner, learner->work);
    /* Climbs also end apart on one curved ridge, and a wide posterior has too few points to learn it piece by piece. */
    if (surrogate_is_wide(real->dim) && !proposal->shares_surrogate && !(learner->error < ROUGH_ERROR)) {
        proposal->shares_surrogate = true;
        learner->error = INFINITY;
        for (int region = 1; region < PROPOSAL_SURROGATES; region++)
            g_clear_pointer(&learner->surrogates[region], surrogate_free);
    }
    for (int region = 0; !isfinite(learner->error) && region < PROPOSAL_SURROGATES; region++)
        g_clear_pointer(&proposal->surrogates[region], surrogate_free);
    learner->failures = proposal->marginals && !isfinite(learner->error) ? learner->failures + 1 : 0;
    learner_follow_surrogates(learner, real);
}

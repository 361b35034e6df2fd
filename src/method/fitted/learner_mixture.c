/* Shapes the mixture to the surrogate posterior, from draws that cost no call. */
#include <gsl/gsl_sort.h>
#include <string.h>

#include "method/fitted/learner.h"
#include "method/fitted/proposal.h"
#include "method/fitted/surrogate_size.h"
#include "method/fitted/tuning.h"
#include "numeric/dense.h"
#include "numeric/mixture.h"
#include "search/landscape.h"

static double draw_cost(const Proposal *proposal)
{
    const double dim = proposal->target->dim,
                 components = proposal->mixture->count + (proposal->marginals ? proposal->scores->count + 2 : 0);
    const double units = proposal->surrogates[0] ? proposal->surrogates[0]->units : 0;
    /* Random numbers, logarithms and priors count as the multiplications that would take as long. */
    return (components + 3) * dim * dim + 3 * units * dim + 250 * dim + 250 * components + 1500;
}

/* Sets the surrogate posterior's mass from draws of the mixture, and gives those their log importance weights. */
static void weigh_draws(Proposal *proposal, WeightedPoints *draws)
{
    const size_t count = weighted_count(draws);
    g_autofree Weighing *weighings = g_new(Weighing, count);
    proposal->log_mass = 0;
    proposal_weigh(proposal, weighted_row(draws, 0), count, weighings);
    size_t covered = 0;
    double *log_weights = weighted_weights(draws);
    for (size_t i = 0; i < count; i++)
        if (proposal_surrogate(proposal, weighings[i].mode))
            log_weights[covered++] = weighings[i].log_ratio;
    /* Far from its points a surrogate may rise again, and one draw there must not set the scale for all. */
    const size_t most_wild = MIN(covered, 1 + covered / 500);
    g_autofree double *largest = dense_new(most_wild);
    gsl_sort_largest(largest, most_wild, log_weights, 1, covered);
    const double cap = covered ? largest[most_wild - 1] + 2 : INFINITY;
    for (size_t i = 0; i < covered; i++)
        log_weights[i] = fmin(log_weights[i], cap);
    const double log_mass = log_sum_exp(log_weights, covered) - log(covered);
    proposal->log_mass = isfinite(log_mass) ? log_mass : proposal->ceiling;
    for (size_t i = 0; i < count; i++)
        log_weights[i] = proposal_surrogate(proposal, weighings[i].mode)
                             ? fmin(weighings[i].log_ratio, cap) - proposal->log_mass
                             : weighings[i].log_ratio;
}

Proposal learner_cold_proposal(const Learner *learner)
{
    Proposal cold = *learner->proposal;
    /* A little stays where the surrogate is rough, as errors grow towards the tails. */
    cold.heat *= fmin(1.2 * learner->error, 0.3);
    cold.log_mass = learner->cold_log_mass;
    const double usual_weight = cold.log_mass + log(cold.envelope) + exchange_log_orders(&cold.symmetry) -
                                cold.heat * (cold.ceiling - learner->typical);
    cold.log_cap = proposal_has_surrogate(&cold) ? usual_weight + log(WEIGHT_CAP) : INFINITY;
    return cold;
}

static WeightedPoints *explore_surrogates(Learner *learner, size_t count)
{
    WeightedPoints *draws = weighted_new(learner->proposal->target->dim);
    g_array_set_size(draws->rows, count * draws->dim);
    g_array_set_size(draws->weights, count);
    for (size_t i = 0; i < count; i++)
        proposal_draw_unthinned(learner->proposal, &learner->random, weighted_row(draws, i));
    Proposal cold = learner_cold_proposal(learner);
    weigh_draws(&cold, draws);
    learner->cold_log_mass = cold.log_mass;
    weigh_draws(learner->proposal, draws);
    return draws;
}

/* How many free draws a mixture is fitted to. */
static size_t enough_points(size_t dim)
{
    return CLAMP(40 * dim * dim, 2000, MOST_POINTS);
}

/* Short chains on the surrogate posterior from points of `starts`, which also tune the leapfrog. */
static WeightedPoints *hmc_particles(Learner *learner, const WeightedPoints *starts, double work)
{
    const int length = 16;
    const double aim = 0.85, leapfrogs_by_step = 3;
    Proposal *proposal = learner->proposal;
    WeightedPoints *particles = weighted_new(starts->dim);
    g_autofree double *x = dense_new(starts->dim);
    double hmc_moves = 0;

    while (work > 0 && weighted_count(particles) < enough_points(starts->dim)) {
        const size_t start = random_choice(&learner->random, weighted_weights(starts), weighted_count(starts));
        memcpy(x, weighted_row(starts, start), starts->dim * sizeof *x);
        Weighing here;
        proposal_weigh(proposal, x, 1, &here);
        const bool can_use_hmc = here.lift > 0 && proposal_surrogate(proposal, here.mode);
        for (int step = 0; step < length; step++) {
            work -= draw_cost(proposal) + fmin(leapfrogs_by_step / proposal->hmc_step, 200) * hmc_step_cost(proposal);
            if (!can_use_hmc)
                continue;
            const double before = here.log_mixture,
                         accuracy = surrogate_hmc(proposal, (Tilt){0}, &learner->random, x, &here);
            if (!isnan(accuracy)) {
                const double tuned = proposal->hmc_step * exp((accuracy - aim) / sqrt(++hmc_moves + 4));
                proposal->hmc_step = CLAMP(tuned, 0.01, 0.8);
            }
            weighted_add(particles, x, here.log_mixture != before ? 0.6 : 0.1);
        }
    }
    return particles;
}

/* The lowest envelope that leaves little above it, within what a draw may cost. */
static void choose_envelope(Learner *learner, const WeightedPoints *posterior)
{
    Proposal *proposal = learner->proposal;
    const size_t count = weighted_count(posterior);
    const double most = CLAMP(WORK_FOR_A_DRAW / draw_cost(proposal), 2, 256);
    const double total = weighted_total(posterior);
    g_autofree Weighing *weighings = g_new(Weighing, count);
    proposal_weigh(proposal, weighted_row(posterior, 0), count, weighings);
    for (proposal->envelope = fmin(4, most);; proposal->envelope = fmin(most, proposal->envelope * 1.3)) {
        learner->clipped = 0;
        for (size_t i = 0; i < count; i++)
            if (weighings[i].lift > proposal->envelope)
                learner->clipped +=
                    weighted_weights(posterior)[i] / total * (1 - proposal->envelope / weighings[i].lift);
        if (learner->clipped < HARDLY_CLIPPED || proposal->envelope >= most)
            break;
    }
}

static size_t most_components(const Learner *learner)
{
    const double dim = learner->proposal->target->dim;
    /* Some are kept back for the tails that the tail probe finds. */
    const double useful = (learner->tail_probe_values ? 7 : 4) * dim;
    return learner->proposal->modes + CLAMP(fmin(6000 / (dim * dim), useful), 1, MOST_COMPONENTS);
}

void learner_weigh_copula(Learner *learner, const WeightedPoints *unseen)
{
    const int iterations = 20;
    Proposal *proposal = learner->proposal;
    const size_t count = weighted_count(unseen);
    g_autofree Weighing *weighings = g_new(Weighing, count);
    proposal_weigh(proposal, weighted_row(unseen, 0), count, weighings);
    const double before = proposal->copula_share, total = weighted_total(unseen);
    for (int iteration = 0; iteration < iterations; iteration++) {
        const double odds = proposal->copula_share / (1 - proposal->copula_share) * (1 - before) / before;
        double share = 0;
        for (size_t i = 0; i < count; i++) {
            const double others = fmin(1, (1 - before) * exp(weighings[i].log_components - weighings[i].log_mixture));
            share += weighted_weights(unseen)[i] / total * odds * (1 - others) / (odds * (1 - others) + others);
        }
        proposal->copula_share = fmin(fmax(share, LEAST_SHARE), 1 - 2 * LEAST_SHARE);
    }
}

void learner_fit_copula(Learner *learner, const WeightedPoints *draws)
{
    Proposal *proposal = learner->proposal;
    const size_t dim = draws->dim;
    Marginals *marginals = marginals_fit(draws);
    if (!marginals)
        return;
    marginals_free(proposal->marginals);
    proposal->marginals = marginals;
    g_autoptr(WeightedPoints) scores = weighted_new(dim);
    g_autofree double *row = dense_new(dim), *identity = dense_identity(dim);
    if (!proposal->scores->count) {
        mixture_add(proposal->scores, 1, 0, row, identity);
        mixture_prepare(proposal->scores);
    }
    for (size_t i = 0; i < weighted_count(draws); i++) {
        marginals_scores(marginals, weighted_row(draws, i), row);
        weighted_add(scores, row, weighted_weights(draws)[i]);
    }
    mixture_fit(proposal->scores, scores, most_components(learner) - proposal->modes);
}

void learner_protect_modes(Learner *learner)
{
    Proposal *proposal = learner->proposal;
    const GArray *shares = learner->context->landscape->shares;
    if (learner_has_many_modes(learner))
        return;
    for (int mode = 0; mode < (int)shares->len; mode++) {
        const double safe = LIGHT_MODE_EXCESS * g_array_index(shares, double, mode) / (1 - proposal->copula_share);
        const double weight = mixture_mode_weight(proposal->mixture, mode);
        mixture_weigh_mode(proposal->mixture, mode, fmax(weight, fmin(safe, LIGHT_MODE_WEIGHT)));
    }
    mixture_prepare(proposal->mixture);
}

void learner_fit_mixture(Learner *learner, const WeightedPoints *draws)
{
    mixture_fit(learner->proposal->mixture, draws, most_components(learner));
    learner_protect_modes(learner);
    if (learner->proposal->marginals)
        learner_fit_copula(learner, draws);
}

/* Draws of the surrogate posterior: by importance, which weighs the modes, and by surrogate HMC, which finds the tails.
 */
static WeightedPoints *sample_surrogates(Learner *learner, const WeightedPoints *real)
{
    const double work = WORK_FOR_FREE_DRAWS;
    Proposal *proposal = learner->proposal;
    WeightedPoints *draws =
        explore_surrogates(learner, CLAMP(work / draw_cost(proposal), 3000, 2 * enough_points(real->dim)));
    weighted_from_log_weights(draws);
    weighted_thin(draws, enough_points(real->dim) / 2, &learner->random);
    const bool is_quadratic =
        !proposal->surrogates[0] || !(proposal->surrogates[0]->units || proposal->surrogates[0]->flattening > 0.02);
    g_autoptr(WeightedPoints) particles = hmc_particles(
        learner, weighted_total(draws) > weighted_total(real) ? draws : real, is_quadratic ? work / 10 : 2 * work);
    weighted_append(draws, particles, 1);
    return draws;
}

/* The tail probe's points that have some log density, weighing far more than the little mass that they stand for. */
static void add_tail_probe(const Learner *learner, WeightedPoints *points)
{
    const double share = 0.15, weight = share * weighted_total(points) / MAX(learner->tail_probe_values, 1);
    const size_t count = weighted_count(learner->values);
    for (size_t i = count - learner->tail_probe_values; i < count; i++)
        if (weighted_weights(learner->values)[i] > learner->floor + 1)
            weighted_add(points, weighted_row(learner->values, i), weight);
}

/* Where a mode has no surrogate, free draws only repeat the mixture's errors. Returns a fit to the calls alone, or NULL
 * if there is no such mode. */
static Mixture *fit_for_unscreened_modes(const Learner *learner, const WeightedPoints *real)
{
    const Proposal *proposal = learner->proposal;
    for (int mode = 0; mode < proposal->modes; mode++)
        if (!proposal_surrogate(proposal, mode)) {
            Mixture *mixture = mixture_copy(proposal->mixture);
            mixture_fit(mixture, real, most_components(learner));
            return mixture;
        }
    return NULL;
}

/* Takes every mode's weight from that fit, and the shapes of those modes too. */
static void restore_unscreened_modes(Learner *learner, const Mixture *by_calls)
{
    Proposal *proposal = learner->proposal;
    for (int mode = 0; mode < proposal->modes; mode++) {
        if (!proposal_surrogate(proposal, mode))
            mixture_take_mode(proposal->mixture, mode, by_calls);
        mixture_weigh_mode(proposal->mixture, mode, mixture_mode_weight(by_calls, mode));
    }
    mixture_prepare(proposal->mixture);
    learner_protect_modes(learner);
}

/* Refits the mixture to the surrogate posterior as well, for as long as thinning it would waste much. */
void learner_follow_surrogates(Learner *learner, const WeightedPoints *real)
{
    Proposal *proposal = learner->proposal;
    proposal->envelope = 1;
    proposal->heat = 0;
    if (!proposal_has_surrogate(proposal) || !(weighted_total(real) > 0))
        return;
    /* Enough heat to lower the typical log density by about its own spread, and little where tails are heavy. */
    const double dim = real->dim, flattening = proposal->surrogates[0] ? proposal->surrogates[0]->flattening : 0;
    proposal->heat = fmin(1 / (1 + sqrt(dim / 2)), 0.35) * CLAMP(1 - flattening * dim, 0, 1);
    /* If the last refit could not bring the envelope within what a draw may cost, another will not either. */
    const bool was_at_limit = learner->clipped >= HARDLY_CLIPPED;
    g_autoptr(Mixture) by_calls = fit_for_unscreened_modes(learner, real);
    for (int pass = 0;; pass++) {
        if (by_calls)
            restore_unscreened_modes(learner, by_calls);
        g_autoptr(WeightedPoints) draws = sample_surrogates(learner, real);
        choose_envelope(learner, draws);
        const bool serves = proposal->envelope <= CHEAP_ENVELOPE || (was_at_limit && learner->clipped < LITTLE_CLIPPED);
        /* In many dimensions no mixture catches up, and surrogate HMC does the work. */
        const bool lags = learner->clipped > MUCH_CLIPPED && !surrogate_is_wide(real->dim) && pass < MOST_FOLLOWINGS;
        if (pass ? serves || !lags : serves && !learner->tail_probe_values)
            break;
        /* Errors in the surrogate make its draws worth less. */
        g_autoptr(WeightedPoints) all = weighted_new(real->dim);
        weighted_append(all, draws, exp(-square(learner->error)));
        weighted_append(all, real, 1);
        add_tail_probe(learner, all);
        weighted_thin(all, enough_points(real->dim), &learner->random);
        learner_fit_mixture(learner, all);
    }
}

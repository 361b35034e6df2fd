#include "method/fitted/warmup.h"

#include <string.h>

#include "method/fitted/internal.h"
#include "method/fitted/surrogate_size.h"
#include "method/fitted/tuning.h"
#include "method/metropolis/kernel.h"
#include "numeric/dense.h"
#include "numeric/pareto.h"
#include "search/search.h"

static Method *fitted_create(const MethodContext *context, GError **error)
{
    if (context->target->dim > SEARCH_MOST_PARAMETERS) {
        fail_input(error,
                   "method `fitted` takes at most %d parameters, and this model has %zu. Give the likelihood a "
                   "gradient, for NUTS, or set method = metropolis.",
                   SEARCH_MOST_PARAMETERS, context->target->dim);
        return NULL;
    }
    FittedMethod *fitted = g_new0(FittedMethod, 1);
    fitted->method = (Method){&method_fitted, context};
    fitted->learner = learner_new(context);
    fitted->tail_probe = tail_probe_new();
    fitted->ridge_probe = ridge_probe_new(context->target);
    fitted->moves = (MoveSettings){{0.8, 0.15, 0.05}, 0.1, 1, 0, metropolis_best_step(context->target->dim)};
    fitted->progress.autocorrelation_time = INFINITY;
    return &fitted->method;
}

static void fitted_destroy(Method *method)
{
    FittedMethod *fitted = (FittedMethod *)method;
    learner_free(fitted->learner);
    tail_probe_clear(&fitted->tail_probe);
    ridge_probe_clear(&fitted->ridge_probe);
    g_free(fitted);
}

static void fitted_method_pack(Method *method, Pack *pack)
{
    FittedMethod *fitted = (FittedMethod *)method;
    PACK(pack, fitted->progress);
    PACK(pack, fitted->moves);
    learner_pack(fitted->learner, pack);
    tail_probe_pack(&fitted->tail_probe, pack);
    ridge_probe_pack(&fitted->ridge_probe, pack);
}

static int64_t points_for_a_call(const Target *target)
{
    return 1 + (int64_t)fast_moves_affordable(target);
}

static void plan_round(FittedMethod *fitted, Round *round, RoundKind kind, const char *activity, int64_t steps)
{
    const MethodContext *context = fitted->method.context;
    const size_t dim = context->target->dim;
    Proposal *proposal = fitted->learner->proposal;
    g_autofree double *mean = dense_new(dim);
    g_autofree double *covariance = dense_new(dim * dim);
    mixture_moments(proposal->mixture, 0, mean, covariance);
    FastTuning fast = {0};
    /* Fast moves give a surrogate cheap points. Otherwise they help only where full moves are often refused. */
    const bool is_fitting = fitted->progress.stage == FITTED_FITTING;
    if (is_fitting || fitted->progress.autocorrelation_time > 3)
        fast_tuning_set(&fast, context->target, mean, covariance);
    fitted->moves.samples_fast_moves = is_fitting;
    fitted->moves.most_samples =
        is_fitting ? steps * points_for_a_call(context->target) : MAX(4, MOST_SAMPLES / context->chains);

    Pack pack = pack_writer();
    fitted_pack(proposal, &fitted->moves, &fast, &pack);
    fast_tuning_clear(&fast);
    round_set(round, kind, activity, &kernel_fitted, &pack);
    round->steps = steps;
    round->tuning_is_final = fitted->progress.stage == FITTED_BURNING;
    const int64_t samples =
        round->tuning_is_final ? MIN(steps, fitted->moves.most_samples) : fitted->moves.most_samples;
    round->samples_per_round = samples * fitted_sample_length(context->target);
}

static double first_round_calls(const MethodContext *context)
{
    const size_t dim = context->target->dim;
    const double points = (double)points_for_a_call(context->target);
    return fmax(CLAMP(60.0 * dim, FIRST_CALLS / 2.0, FIRST_CALLS), FIRST_POINTS_FOR_AN_AXIS * dim / points);
}

/* Every round waits for its slowest call, so many chains gather at once what a surrogate needs to bend. */
static double first_points_wanted(const FittedMethod *fitted)
{
    const MethodContext *context = fitted->method.context;
    return learner_wants_surrogate(fitted->learner)
               ? fmin(surrogate_values_to_bend(context->target->dim), MOST_FIRST_STEPS * context->chains)
               : 0;
}

static void plan_fit(FittedMethod *fitted, Round *round)
{
    const MethodContext *context = fitted->method.context;
    FittedProgress *progress = &fitted->progress;
    const double dim = (double)context->target->dim, points = (double)points_for_a_call(context->target);
    const double first = first_round_calls(context);
    const double wanted = progress->rounds ? learner_points_wanted(fitted->learner) : first_points_wanted(fitted);
    progress->round_calls = progress->rounds ? fmin(1.4 * progress->round_calls, MOST_SAMPLES / points) : first;
    /* A surrogate that promises far more than the chains have shown needs only a trial. */
    const double promised = learner_expected_autocorrelation_time(fitted->learner);
    if (!wanted && fitted->learner->error < ROUGH_ERROR && progress->autocorrelation_time > UNTRIED_GAIN * promised)
        progress->round_calls = fmin(progress->round_calls, fmax(FIRST_CALLS, first / 2));
    const double calls = fmax(progress->round_calls, fmin(wanted, MOST_SAMPLED_NUMBERS / dim) / points);
    const int64_t steps = MAX(4, ceil(calls / context->chains));
    /* Local moves give points that nearly repeat each other, and a surrogate learns little from those. */
    if (calls > progress->round_calls)
        fitted_share_moves(fitted, COLLECTING_SHARE);
    fitted->moves.doubted.count = 0;
    progress->stage = FITTED_FITTING;
    progress->rounds++;
    progress->fit_calls += steps * context->chains;
    plan_round(fitted, round, ROUND_WARMUP, "fit", steps);
}

static void plan_corner_probe(FittedMethod *fitted, Round *round)
{
    FittedProgress *progress = &fitted->progress;
    const size_t probes =
        corner_probe_plan(fitted->learner, fitted->method.context, CORNER_SHARE * progress->round_calls, round);
    progress->stage = FITTED_PROBING_CORNERS;
    progress->fit_calls += probes;
    if (!probes)
        plan_fit(fitted, round);
}

/* Chains that share a proposal can agree and all be wrong, so each begins again from its own far point. */
static void disperse(FittedMethod *fitted, const RoundStats *stats, Walker *walkers)
{
    const MethodContext *context = fitted->method.context;
    const Proposal *proposal = fitted->learner->proposal;
    const size_t count = stats->far_points->len, size = context->target->point_size;
    g_autofree double *x = dense_new(context->target->dim);
    for (int c = 0; count && c < context->chains; c++) {
        double best = -INFINITY;
        /* Of a few, the lowest that is not absurdly low, and in this chain's mode if any is. */
        for (int attempt = 0; attempt < 2 + 2 * MIN(proposal->modes, 8); attempt++) {
            const Point *point =
                (const Point *)(stats->far_points->data + random_below(&fitted->learner->random, count) * size);
            const double log_density = proposal_locate_point(proposal, point, x);
            Weighing weighing;
            proposal_weigh(proposal, x, 1, &weighing);
            const double score = stats->floor - log_density + (weighing.mode == c % proposal->modes ? 1e6 : 0);
            if (log_density > stats->floor && score > best) {
                best = score;
                memcpy(walkers[c].point, point, size);
            }
        }
    }
}

/* Ten times the steps in which a chain forgets its start by a factor of e, were it autoregressive. */
static int64_t steps_to_forget(double autocorrelation_time)
{
    const double time = fmax(autocorrelation_time, BEST_AUTOCORRELATION_TIME);
    return ceil(1 + 10 / log((time + 1) / (time - 1)));
}

static void plan_burn_in(FittedMethod *fitted, Round *round)
{
    const int64_t given = fitted->method.context->settings->sampler.burn_in;
    fitted->moves.doubted = fitted->tail_probe.doubted;
    for (int move = 0; fitted->moves.doubted.count && move < MOVE_COUNT; move++)
        fitted->moves.shares[move] += DOUBTED_SHARE * ((move == MOVE_WALK) - fitted->moves.shares[move]);
    *fitted->learner->proposal = learner_cold_proposal(fitted->learner);
    fitted->progress.stage = FITTED_BURNING;
    fitted->progress.burn_ins = 1;
    plan_round(fitted, round, ROUND_WARMUP, "burn-in",
               given != UNSET ? given : steps_to_forget(fitted->progress.autocorrelation_time));
}

static void plan_ridge_probe(FittedMethod *fitted, Walker *walkers, Round *round)
{
    FittedProgress *progress = &fitted->progress;
    RidgeProbe *probe = &fitted->ridge_probe;
    const size_t probes = ridge_probe_plan(probe, fitted->learner, round);
    progress->stage = FITTED_PROBING_RIDGES;
    progress->fit_calls += probes;
    if (probes)
        return;
    /* Chains that stand on what was found teach the fit its shape, or else show that they cannot leave it. */
    ridge_probe_place_chains(probe, fitted->learner, walkers);
    if (probe->has_news && progress->ridge_resumptions++ < MOST_RIDGE_RESUMPTIONS)
        plan_fit(fitted, round);
    else
        plan_burn_in(fitted, round);
}

static void plan_tail_probe(FittedMethod *fitted, Walker *walkers, Round *round)
{
    const size_t probes = tail_probe_plan(&fitted->tail_probe, fitted->learner, fitted->method.context, round);
    fitted->progress.stage = FITTED_PROBING;
    fitted->progress.fit_calls += probes;
    if (probes)
        return;
    if (fitted->tail_probe.revised) {
        learner_follow_surrogates(fitted->learner, fitted->learner->proposals);
        fitted_share_moves(fitted, 0);
    }
    if (tail_probe_is_unfinished(&fitted->tail_probe) && fitted->progress.resumptions++ < MOST_RESUMPTIONS) {
        plan_fit(fitted, round);
        return;
    }
    ridge_probe_open(&fitted->ridge_probe, fitted->learner);
    plan_ridge_probe(fitted, walkers, round);
}

/* A chain that began at a point where it sticks has not yet forgotten its start. */
static bool needs_more_burn_in(const FittedMethod *fitted, const Walker *walkers)
{
    const MethodContext *context = fitted->method.context;
    const size_t length = fitted_sample_length(context->target);
    const int most_burn_ins = 5;
    int stuck = 0;
    for (int c = 0; c < context->chains; c++) {
        double long_moves = 0;
        for (size_t at = 0; at < walkers[c].samples->len; at += length) {
            const FittedSample *sample = (const FittedSample *)&g_array_index(walkers[c].samples, double, at);
            long_moves += sample->move != MOVE_WALK ? sample->acceptance : 0;
        }
        stuck += long_moves < 1.5;
    }
    return stuck > context->chains / 100 && fitted->progress.burn_ins < most_burn_ins &&
           context->settings->sampler.burn_in == UNSET;
}

static void plan_after_burn_in(FittedMethod *fitted, const Walker *walkers, Round *round)
{
    FittedProgress *progress = &fitted->progress;
    if (needs_more_burn_in(fitted, walkers)) {
        plan_round(fitted, round, ROUND_WARMUP, "burn-in",
                   ++progress->burn_ins * ceil(3 * progress->autocorrelation_time));
        return;
    }
    progress->stage = FITTED_SAMPLING;
    progress->findings = (Findings){0};
    plan_round(fitted, round, ROUND_SAMPLING, "sampling", ceil(progress->autocorrelation_time));
}

static void refit(FittedMethod *fitted, const RoundStats *stats)
{
    const double effective = method_effective_draws(fitted->method.context);
    learner_remember(fitted->learner, stats);
    const double error_before = fitted->learner->error,
                 autocorrelation_time_before = fitted->progress.autocorrelation_time;
    learner_refit(fitted->learner, stats,
                  fmin(autocorrelation_time_before, 2 * stats->autocorrelation_time) * effective +
                      fitted->progress.fit_calls);
    fitted_tune_moves(fitted, stats);
    /* The new proposal is untried, so its promise is believed only so far, unless it is a fine fit to points that
     * covered the posterior. */
    const bool is_believed = fitted->learner->proposal->shares_surrogate && fitted->learner->error < FINE_ERROR &&
                             stats->moves[MOVE_INDEPENDENT].acceptance > COVERING_ACCEPTANCE;
    const double expected = learner_expected_autocorrelation_time(fitted->learner);
    fitted->progress.autocorrelation_time =
        isfinite(expected)
            ? CLAMP(expected, is_believed ? 1 : stats->autocorrelation_time / 1.6, 2 * stats->autocorrelation_time)
            : stats->autocorrelation_time;
    const bool stalled = isfinite(expected) && fitted->learner->error > 0.9 * error_before;
    fitted->progress.stalls = stalled ? fitted->progress.stalls + 1 : 0;
    fitted->progress.improving = fitted->learner->error < 0.87 * error_before ||
                                 fitted->progress.autocorrelation_time < 0.75 * autocorrelation_time_before;
}

/* A quadratic that errs this much has missed a bend. Chains stick at its tips, far longer than the bulk suggests. */
static bool must_try_bending(const Learner *learner)
{
    return isfinite(learner->error) && learner->error > ROUGH_ERROR && learner_points_wanted(learner) > 0 &&
           !surrogate_could_bend(learner->values->dim, weighted_count(learner->values));
}

/* Whether another round is unlikely to pay for itself. */
static bool is_fitted(const FittedMethod *fitted, const RoundStats *stats)
{
    const FittedProgress *progress = &fitted->progress;
    const MethodContext *context = fitted->method.context;
    const double wanted = learner_points_wanted(fitted->learner) / (double)points_for_a_call(context->target);
    const double share_saved_by_a_round = wanted > 0             ? 0.8
                                          : progress->improving  ? 0.6
                                          : progress->stalls < 2 ? 0.3
                                                                 : 0.05;
    const double effective = method_effective_draws(context);
    const double saving =
        share_saved_by_a_round * (progress->autocorrelation_time - BEST_AUTOCORRELATION_TIME) * effective;
    const bool settled = stats->rise < 0.5 + 0.5 * sqrt(context->target->dim);
    const bool spent =
        progress->fit_calls - progress->discarded_calls > 1.2 * progress->autocorrelation_time * effective;
    const bool worthwhile = saving > fmax(wanted, 1.4 * progress->round_calls) ||
                            (fitted->learner->awaits_points && progress->round_calls < effective / 2);
    return progress->rounds >= MOST_FIT_ROUNDS ||
           (settled && (spent || !worthwhile) && !must_try_bending(fitted->learner));
}

/* The chains are still climbing, or stuck: the climb has not found where the mass is. */
static bool is_lost(const FittedMethod *fitted, const RoundStats *stats)
{
    const MoveRecord *moves = stats->moves;
    const bool stuck = moves[MOVE_LOCAL].acceptance + moves[MOVE_WALK].acceptance < 0.02;
    const bool rising = stats->rise > 2 + sqrt(fitted->method.context->target->dim);
    const bool crawling = stats->autocorrelation_time > CRAWLING_STEPS * (double)fitted->method.context->target->dim;
    return stuck || ((rising || crawling) && fitted->progress.rounds > 1);
}

static bool plan_after_fit(FittedMethod *fitted, Walker *walkers, Round *round, GError **error)
{
    const Proposal cold = learner_cold_proposal(fitted->learner);
    g_autoptr(RoundStats) stats =
        round_stats_new(fitted->method.context, &cold, fitted->learner->proposal->heat > 0, walkers);
    fitted->progress.lost |= is_lost(fitted, stats);
    refit(fitted, stats);
    if (!fitted_check_widths(fitted, walkers, error))
        return false;
    if (fitted->progress.stage != FITTED_FITTING || !is_fitted(fitted, stats)) {
        plan_corner_probe(fitted, round);
        return true;
    }
    disperse(fitted, stats, walkers);
    tail_probe_open(&fitted->tail_probe, fitted->learner);
    g_autoptr(GArray) thetas = fitted_far_points(fitted, walkers->point);
    fitted->progress.stage = FITTED_CHECKING;
    if (thetas->len)
        round_set_points(round, "fit", fitted->method.context, thetas);
    else
        plan_tail_probe(fitted, walkers, round);
    return true;
}

static bool fitted_plan(Method *method, Walker *walkers, Round *round, GError **error)
{
    FittedMethod *fitted = (FittedMethod *)method;
    switch (fitted->progress.stage) {
    case FITTED_NEW:
        if (!method->context->landscape->mixture->count)
            return fail_running(error,
                                "the search found no width for the posterior. Check that the likelihood depends on "
                                "every parameter with a flat prior, or set method = metropolis.");
        learner_seed(fitted->learner, walkers->point);
        fitted_share_redraws(fitted);
        plan_fit(fitted, round);
        return true;
    case FITTED_PROBING_CORNERS:
        corner_probe_learn(fitted->learner, method->context);
        plan_fit(fitted, round);
        return true;
    case FITTED_CHECKING:
        if (!fitted_check_far_points(fitted, walkers, error))
            return false;
        plan_tail_probe(fitted, walkers, round);
        return true;
    case FITTED_PROBING:
        tail_probe_learn(&fitted->tail_probe, fitted->learner, method->context);
        plan_tail_probe(fitted, walkers, round);
        return true;
    case FITTED_PROBING_RIDGES:
        ridge_probe_learn(&fitted->ridge_probe, fitted->learner);
        plan_ridge_probe(fitted, walkers, round);
        return true;
    case FITTED_BURNING:
        plan_after_burn_in(fitted, walkers, round);
        return true;
    default:
        return plan_after_fit(fitted, walkers, round, error);
    }
}

/* A neck holds mass that neither a mixture nor a step of one size can enter, so the chains would agree without it.
 * A peak beside a plateau spreads the log density too, but is soon fitted. */
static bool is_funnel(const FittedMethod *fitted, const RoundStats *stats)
{
    const MethodContext *context = fitted->method.context;
    return stats->spread > FUNNEL_SPREAD && !(fitted->learner->error < ROUGH_ERROR) &&
           fitted->progress.fit_calls > FUNNEL_FIT_CALLS * (double)context->target->dim;
}

static Review fitted_review(Method *method, Walker *walkers, const Sampled *sampled, char **reason)
{
    FittedMethod *fitted = (FittedMethod *)method;
    FittedProgress *progress = &fitted->progress;
    g_autoptr(RoundStats) stats = round_stats_new(method->context, fitted->learner->proposal, false, walkers);
    fitted_gather_findings(fitted, stats, walkers);

    if (is_funnel(fitted, stats) && (sampled->progress >= 1 || sampled->ess > FUNNEL_DRAWS)) {
        *reason = g_strdup("The posterior's width changes too much from place to place, as in a funnel, and its narrow "
                           "end would be missed. Give the likelihood a gradient, or if it holds a hierarchy, move that "
                           "to [params].");
        return REVIEW_GIVE_UP;
    }
    /* A heavy tail counts only if it holds weight: the shape alone is blind to scale. */
    const bool missed = stats->shape_of_misses > PARETO_SHAPE_LIMIT &&
                        fmin(stats->largest_miss, progress->findings.largest_share) > 0.03;
    const double spent = (double)sampled->steps * method->context->chains,
                 remaining = spent / sampled->progress - spent;
    const double planned = progress->autocorrelation_time * method_effective_draws(method->context);
    const bool slow = !(remaining < 3 * planned + progress->fit_calls + spent) && spent >= progress->discarded_calls;
    if ((slow || (missed && progress->rewarms < 2 && sampled->progress < 0.5)) && progress->rewarms < MOST_REWARMS) {
        if (progress->rewarms++ || method->context->landscape->summary.weighty > 1)
            learner_distrust_surrogates(fitted->learner);
        progress->fit_calls += spent;
        progress->discarded_calls += spent;
        progress->rounds = MIN(progress->rounds, MOST_FIT_ROUNDS - 2);
        progress->resumptions = 0;
        *reason = g_strdup(missed ? "The proposal has missed part of the posterior."
                                  : "The chains mix more slowly than the fit promised.");
        return REVIEW_REWARM;
    }
    const double longer = 3;
    if (missed && !(sampled->progress >= longer)) {
        *reason = g_strdup(
            "The proposal's importance weights have a heavy tail, a sign of a region that it seldom reaches, so "
            "the run must be three times as long as the stopping rule asks.");
        return REVIEW_DOUBT;
    }
    /* A long warm-up can end on one lucky round, and is repeated until a run happens to meet no trap. */
    const Proposal *proposal = fitted->learner->proposal;
    if (proposal->marginals && !proposal_has_surrogate(proposal) && spent < progress->fit_calls) {
        *reason = g_strdup("The proposal was hard to fit, so the run must sample for as long as it warmed up.");
        return REVIEW_DOUBT;
    }
    return REVIEW_TRUST;
}

FittedBytes fitted_most_bytes(const Target *target)
{
    const double dim = (double)target->dim, values = (double)surrogate_most_values(target->dim);
    const double samples = fmax(MOST_SAMPLES, fmin(values, MOST_SAMPLED_NUMBERS / dim));
    return (FittedBytes){sizeof(double) * (dim + 1) * (values + MOST_POINTS),
                         sizeof(double) * samples * (double)fitted_sample_length(target)};
}

const MethodType method_fitted = {
    "fitted", fitted_create, fitted_destroy, fitted_method_pack, fitted_plan, fitted_review, NULL, fitted_result,
};

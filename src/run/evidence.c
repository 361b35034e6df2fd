#include "run/evidence.h"

#include <gsl/gsl_statistics_double.h>

#include "evidence/bridge.h"
#include "evidence/bridge_proposal.h"
#include "method/metropolis/fast_moves.h"
#include "method/nuts/kernel.h"
#include "numeric/dense.h"

static const double SHARE_OF_CALLS = 0.03;
static const double GOOD_ERROR = 0.015; /* no further calls are spent on a method's own estimate below this */
/* Beyond this so few points carry an estimate that its error is no more certain than itself. */
static const double LARGEST_ERROR = 0.3;
static const double DISAGREEMENT = 5; /* standard errors */
static const double PRIOR_ERROR = 0.005;
static const double CLOSE_PROPOSAL =
    0.3; /* the scatter of ln(posterior / bridge proposal) that a fit to draws would leave */
/* An exact fit leaves no scatter, but says nothing of tails that no draw reached. */
static const double LEAST_ERROR = 0.001;
enum {
    MOST_FOR_GRADIENTS = 64, /* parameters; that fit costs their cube */
    SPARE_GRADIENTS = 24,
    FEWEST_PROPOSALS = 60,
    MOST_PROPOSALS = 20000,
    FEWEST_DRAWS = 100,
    MOST_DRAWS = 4000,
    DRAW_COST = 5,        /* reading, whitening and proposing a draw, in calls of a quick formula */
    FREE_NUMBERS = 60000, /* draws times parameters that take a millisecond or two */
    MOST_NUMBERS = 1 << 23,
    CALLS_FOR_A_COMPONENT = 10000, /* fitting one takes about as long as 3% of so many quick calls */
    MOST_COMPONENTS = 24,
    FIRST_PRIOR_DRAWS = 1024,
    MOST_PRIOR_DRAWS = 1 << 20,
};

static json_t *G_GNUC_PRINTF(1, 2) excuse(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *text = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    g_autofree char *valid = g_utf8_make_valid(text, MIN((gssize)strlen(text), 1000));
    return json_pack("{s:s}", "reason", valid);
}

/* Full calls. A transition makes one, and then perhaps many of the fast parts alone. */
static double calls_made(const FinalDraws *final)
{
    const Tally *total = &final->session->state->course.total;
    const int64_t calls = tally_calls(total);
    return (double)(has_fast_parameters(final->session->target) ? MIN(calls, total->transitions) : calls);
}

static size_t calls_allowed(const FinalDraws *final)
{
    const size_t most = MIN(MOST_PROPOSALS, MOST_NUMBERS / MAX(final->session->target->dim, 1));
    return MAX(FEWEST_PROPOSALS, MIN((size_t)(SHARE_OF_CALLS * calls_made(final)), most));
}

static GArray *rows_new(size_t count, size_t dim)
{
    return g_array_set_size(g_array_new(FALSE, FALSE, sizeof(double)), count * dim);
}

/* The metric that the run was sampled with, if any. It rests on gradients, and so knows more than the draws can. */
static Metric *sampling_metric(const RunState *state)
{
    const Round *round = &state->assignment.round;
    if (!g_str_equal(round->kernel, kernel_nuts.name))
        return NULL;
    NutsTuning tuning = {0};
    Pack pack = pack_reader(round->tuning);
    nuts_tuning_pack(&tuning, &pack);
    Metric *metric = g_steal_pointer(&tuning.metrics[0]);
    nuts_tuning_clear(&tuning);
    return metric;
}

/* ln(posterior / bridge proposal) at each draw, to be freed with g_free. */
static double *log_ratios(const BridgeProposal *bridge, const Excerpt *draws)
{
    const size_t count = draws->chains * draws->each;
    double *ratios = dense_new(count);
    bridge_proposal_log_densities(bridge, draws->thetas, count, ratios);
    for (size_t d = 0; d < count; d++)
        ratios[d] = draws->log_densities[d] - ratios[d];
    return ratios;
}

/* A normal bridge proposal of a posterior that is all but normal; otherwise NULL. */
static BridgeProposal *try_gradients(FinalDraws *final, const Excerpt *draws)
{
    Target *target = final->session->target;
    const size_t count = 2 * target->dim + SPARE_GRADIENTS, all = draws->chains * draws->each;
    if (target->calls_are_dear || !target->has_gradient || target->dim > MOST_FOR_GRADIENTS || 2 * count > all)
        return NULL;
    final->calls += (int64_t)count;
    g_autoptr(BridgeProposal) bridge = bridge_proposal_from_gradients(target, draws->thetas, count);
    if (!bridge)
        return NULL;
    const Excerpt others = {1, count, draws->thetas + (all - count) * target->dim, draws->log_densities + all - count};
    g_autofree double *ratios = log_ratios(bridge, &others);
    return gsl_stats_sd(ratios, 1, count) < CLOSE_PROPOSAL ? g_steal_pointer(&bridge) : NULL;
}

static BridgeProposal *fit_bridge_proposal(FinalDraws *final, const Excerpt *draws)
{
    BridgeProposal *normal = try_gradients(final, draws);
    if (normal)
        return normal;
    Metric *metric = sampling_metric(final->session->state);
    const size_t components = metric ? 1 : MIN(1 + (size_t)calls_made(final) / CALLS_FOR_A_COMPONENT, MOST_COMPONENTS);
    return bridge_proposal_new(final->session->target, draws->thetas, draws->chains * draws->each, draws->weight,
                               metric, components);
}

static LogEstimate bridge_with(FinalDraws *final, const BridgeProposal *bridge, const Excerpt *draws, size_t proposals,
                               GError **error)
{
    const MethodContext *context = &final->session->state->context;
    Random random = random_stream(context->seed, RANDOM_STREAM_DRIVER - 300);
    g_autoptr(GArray) thetas = rows_new(proposals, context->target->dim);
    g_autofree double *proposed = dense_new(proposals);
    bridge_proposal_draw(bridge, &random, proposals, (double *)thetas->data, proposed);
    g_autofree double *at_proposals = final_draws_probe(final, thetas, NULL, error);
    if (!at_proposals)
        return (LogEstimate){NAN, NAN};
    for (size_t p = 0; p < proposals; p++)
        at_proposals[p] -= proposed[p];
    g_autofree double *at_draws = log_ratios(bridge, draws);
    return bridge_estimate(at_draws, draws->chains, draws->each, at_proposals, proposals);
}

/* The early draws shape the bridge proposal and the later ones cross the bridge, or the estimate would be too low. */
static LogEstimate bridge(FinalDraws *final, GError **error)
{
    const Target *target = final->session->target;
    /* Rank 0 does this arithmetic alone, while the run's was shared among as many ranks as its chains could fill. */
    const size_t sharers = MAX(1, final->session->header.chains / 8), allowed = calls_allowed(final);
    const size_t affordable =
        MAX(FREE_NUMBERS / MAX(target->dim, 1), allowed / sharers / (target->calls_are_dear ? 1 : DRAW_COST));
    const size_t wanted = CLAMP(affordable, FEWEST_DRAWS, MOST_DRAWS);
    g_auto(Excerpt) early = {0}, late = {0};
    if (!final_draws_read(final, wanted, 0, 0.5, &early, error) ||
        !final_draws_read(final, wanted, 0.5, 1, &late, error))
        return (LogEstimate){NAN, NAN};
    g_autoptr(BridgeProposal) bridge = fit_bridge_proposal(final, &early);
    if (!bridge)
        return (LogEstimate){NAN, NAN};
    const size_t left = (size_t)fdim((double)allowed, (double) final->calls);
    const size_t proposals = MAX(FEWEST_PROPOSALS, target->calls_are_dear ? left : MIN(left, affordable));
    return bridge_with(final, bridge, &late, proposals, error);
}

static GArray *draw_priors(Target *target, Random *random, size_t count)
{
    GArray *thetas = rows_new(count, target->dim);
    for (size_t d = 0; d < count; d++)
        target_draw_prior(target, random, &g_array_index(thetas, double, d * target->dim));
    return thetas;
}

/* The mean of exp([prior] terms) over [params]. `error_beside` is that of the integral which it will divide. */
static LogEstimate prior_mass(FinalDraws *final, double error_beside, GError **error)
{
    const MethodContext *context = &final->session->state->context;
    Target *target = context->target;
    Random random = random_stream(context->seed, RANDOM_STREAM_DRIVER - 301);
    if (target->prior_needs_plugins) {
        g_autoptr(GArray) thetas = draw_priors(target, &random, calls_allowed(final));
        g_autofree double *log_terms = final_draws_probe(final, thetas, target_log_joint_prior, error);
        return log_terms ? log_mean_estimate(log_terms, calls_allowed(final)) : (LogEstimate){NAN, NAN};
    }
    /* The goal is eased as the draws come to take a noticeable time. */
    const double operations = target->operations + 50.0 * (double)target->dim, free_operations = 1e7;
    const double most = fmin(MOST_PRIOR_DRAWS, fmax(100 * free_operations / operations, calls_made(final)));
    g_autoptr(GArray) log_terms = g_array_new(FALSE, FALSE, sizeof(double));
    for (size_t count = FIRST_PRIOR_DRAWS;; count *= 2) {
        while (log_terms->len < count) {
            g_autoptr(GArray) thetas = draw_priors(target, &random, FIRST_PRIOR_DRAWS);
            double batch[FIRST_PRIOR_DRAWS];
            target_log_joint_priors(target, (const double *)thetas->data, FIRST_PRIOR_DRAWS, batch);
            g_array_append_vals(log_terms, batch, FIRST_PRIOR_DRAWS);
        }
        const LogEstimate mass = log_mean_estimate((const double *)log_terms->data, count);
        const double goal = (double)count * operations < free_operations ? PRIOR_ERROR : GOOD_ERROR;
        if ((isfinite(mass.value) && mass.error <= fmax(goal, error_beside / 2)) || (double)count >= most)
            return mass;
    }
}

static bool is_sound(LogEstimate estimate)
{
    return isfinite(estimate.value) && estimate.error <= LARGEST_ERROR;
}

/* Both rest on the same chains, so their errors are taken to go together. */
static LogEstimate combine(LogEstimate a, LogEstimate b)
{
    const double share_of_b = square(a.error / hypot(a.error, b.error));
    return (LogEstimate){a.value + share_of_b * (b.value - a.value), a.error + share_of_b * (b.error - a.error)};
}

static json_t *normalise(FinalDraws *final, LogEstimate mass, const char *method)
{
    g_autoptr(GError) error = NULL;
    const LogEstimate prior =
        final->session->target->has_joint_prior ? prior_mass(final, mass.error, &error) : (LogEstimate){0, 0};
    if (error)
        return excuse("[prior] could not be normalised: %s", error->message);
    if (!is_sound(prior))
        return excuse("[prior] could not be normalised, because it allows too few draws from [params]. Narrow the "
                      "priors there towards what it allows.");
    return json_pack("{s:f, s:f, s:s}", "value", mass.value - prior.value, "error",
                     fmax(hypot(mass.error, prior.error), LEAST_ERROR), "method", method);
}

json_t *evidence_find(FinalDraws *final, const json_t *log_mass)
{
    const Target *target = final->session->target;
    for (size_t i = 0; i < target->dim; i++)
        if (target->improper[i])
            return excuse("the prior of %s is improper, so the evidence has no scale. Give it a proper one.",
                          target->schema->columns[i].name);
    const LogEstimate own = {json_to_double(json_object_get(log_mass, "value")),
                             json_to_double(json_object_get(log_mass, "error"))};
    const char *method = json_string_value(json_object_get(log_mass, "method"));
    if (own.error <= GOOD_ERROR)
        return normalise(final, own, method);
    if (final->session->state->course.assessment.draws < FEWEST_FROM_A_CHAIN)
        return excuse("the chains are too short.");

    g_autoptr(GError) error = NULL;
    LogEstimate bridged = bridge(final, &error);
    if (is_sound(own) && is_sound(bridged)) {
        /* A bridge cannot see a region that the chains slighted, so it can improve on the method only so far. */
        bridged.error = hypot(bridged.error, own.error / 3);
        if (fabs(own.value - bridged.value) > DISAGREEMENT * hypot(own.error, bridged.error))
            return excuse("%s and bridge sampling disagree by %.2g, far beyond their errors. The chains may have "
                          "missed a mode: raise `starts` in [sampler], or `ess` in [stop].",
                          method, fabs(own.value - bridged.value));
        g_autofree char *both = g_strdup_printf("%s and bridge sampling", method);
        return normalise(final, combine(own, bridged), both);
    }
    if (is_sound(own) || is_sound(bridged))
        return is_sound(own) ? normalise(final, own, method) : normalise(final, bridged, "bridge sampling");
    return error
               ? excuse("bridge sampling failed: %s", error->message)
               : excuse("bridge sampling found too little overlap between the posterior and a density fitted to it. "
                        "A higher `ess` in [stop] gives it more to work with; `method = tempering` needs no overlap.");
}

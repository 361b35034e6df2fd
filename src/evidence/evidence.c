#include "evidence/final_draws.h"

#include <gsl/gsl_statistics_double.h>

#include "evidence/bridge.h"
#include "evidence/bridge_proposal.h"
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

static size_t calls_allowed(const FinalDraws *final)
{
    const size_t most = MIN(MOST_PROPOSALS, MOST_NUMBERS / MAX(final->context->target->dim, 1));
    return MAX(FEWEST_PROPOSALS, MIN((size_t)(SHARE_OF_CALLS * final->full_calls), most));
}

static GArray *rows_new(size_t count, size_t dim)
{
    return g_array_set_size(g_array_new(FALSE, FALSE, sizeof(double)), count * dim);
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
    Target *target = final->context->target;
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
    /* A metric rests on gradients, and so knows more than the draws can. */
    const Metric *metric = final->result.metric;
    const size_t components = metric ? 1 : MIN(1 + (size_t) final->full_calls / CALLS_FOR_A_COMPONENT, MOST_COMPONENTS);
    return bridge_proposal_new(final->context->target, draws->thetas, draws->chains * draws->each, draws->weight,
                               metric, components);
}

static LogEstimate bridge_with(FinalDraws *final, const BridgeProposal *bridge, const Excerpt *draws, size_t proposals,
                               GError **error)
{
    const MethodContext *context = final->context;
    Random random = random_stream(context->seed, RANDOM_STREAM_DRIVER - 300);
    g_autoptr(GArray) thetas = rows_new(proposals, context->target->dim);
    g_autofree double *proposed = dense_new(proposals);
    bridge_proposal_draw(bridge, &random, proposals, (double *)thetas->data, proposed);
    g_autoptr(Points) points = final->evaluate(final, thetas, false, error);
    if (!points)
        return (LogEstimate){NAN, NAN};
    for (size_t p = 0; p < proposals; p++)
        proposed[p] = point_log_density(points_at(points, p)) - proposed[p];
    g_autofree double *at_draws = log_ratios(bridge, draws);
    return bridge_estimate(at_draws, draws->chains, draws->each, proposed, proposals);
}

/* The early draws shape the bridge proposal and the later ones cross the bridge, or the estimate would be too low. */
static LogEstimate bridge(FinalDraws *final, GError **error)
{
    const Target *target = final->context->target;
    /* Rank 0 does this arithmetic alone, while the run's was shared among as many ranks as its chains could fill. */
    const size_t sharers = MAX(1, final->context->chains / 8), allowed = calls_allowed(final);
    const size_t affordable =
        MAX(FREE_NUMBERS / MAX(target->dim, 1), allowed / sharers / (target->calls_are_dear ? 1 : DRAW_COST));
    const size_t wanted = CLAMP(affordable, FEWEST_DRAWS, MOST_DRAWS);
    g_auto(Excerpt) early = {0}, late = {0};
    if (!final->read(final, wanted, 0, 0.5, &early, error) || !final->read(final, wanted, 0.5, 1, &late, error))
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

static double evaluated_joint_prior(const Target *target, const Point *point)
{
    return isfinite(point_log_density(point)) ? target_log_joint_prior(target, point) : -INFINITY;
}

/* The [prior] terms at FIRST_PRIOR_DRAWS points, without a call of the likelihood. */
static bool log_joint_priors(FinalDraws *final, const GArray *thetas, double *log_terms, GError **error)
{
    Target *target = final->context->target;
    if (!target->prior_needs_plugins) {
        target_log_joint_priors(target, (const double *)thetas->data, FIRST_PRIOR_DRAWS, log_terms);
        return true;
    }
    g_autoptr(Points) points = final->evaluate(final, thetas, true, error);
    for (size_t d = 0; points && d < FIRST_PRIOR_DRAWS; d++)
        log_terms[d] = evaluated_joint_prior(target, points_at(points, d));
    return points;
}

/* The mean of exp([prior] terms) over [params]. `error_beside` is that of the integral which it will divide. */
static LogEstimate prior_mass(FinalDraws *final, double error_beside, GError **error)
{
    const MethodContext *context = final->context;
    Target *target = context->target;
    Random random = random_stream(context->seed, RANDOM_STREAM_DRIVER - 301);
    if (target->prior_needs_plugins && !plugins_have_prior(target->plugins)) {
        g_autoptr(GArray) thetas = draw_priors(target, &random, calls_allowed(final));
        g_autoptr(Points) points = final->evaluate(final, thetas, false, error);
        if (!points)
            return (LogEstimate){NAN, NAN};
        g_autofree double *log_terms = dense_new(points_count(points));
        for (size_t p = 0; p < points_count(points); p++)
            log_terms[p] = evaluated_joint_prior(target, points_at(points, p));
        return log_mean_estimate(log_terms, points_count(points));
    }
    /* The goal is eased as the draws come to take a noticeable time. */
    const double operations = target->operations + 50.0 * (double)target->dim, free_operations = 1e7;
    const double most = fmin(MOST_PRIOR_DRAWS, fmax(100 * free_operations / operations, final->full_calls));
    g_autoptr(GArray) log_terms = g_array_new(FALSE, FALSE, sizeof(double));
    for (size_t count = FIRST_PRIOR_DRAWS;; count *= 2) {
        while (log_terms->len < count) {
            g_autoptr(GArray) thetas = draw_priors(target, &random, FIRST_PRIOR_DRAWS);
            double batch[FIRST_PRIOR_DRAWS];
            if (!log_joint_priors(final, thetas, batch, error))
                return (LogEstimate){NAN, NAN};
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
        final->context->target->has_joint_prior ? prior_mass(final, mass.error, &error) : (LogEstimate){0, 0};
    if (error)
        return excuse("[prior] could not be normalised: %s", error->message);
    if (!is_sound(prior))
        return excuse("[prior] could not be normalised, because it allows too few draws from [params]. Narrow the "
                      "priors there towards what it allows.");
    return json_pack("{s:f, s:f, s:s}", "value", mass.value - prior.value, "error",
                     fmax(hypot(mass.error, prior.error), LEAST_ERROR), "method", method);
}

json_t *evidence_find(FinalDraws *final)
{
    const Target *target = final->context->target;
    if (target->lacks_constants)
        return excuse("a Stan program need not normalise its density. If yours does, priors included, set "
                      "`normalized = yes` in [stan].");
    for (size_t i = 0; i < target->dim && !target->stan; i++)
        if (target->improper[i])
            return excuse("the prior of %s is improper, so the evidence has no scale. Give it a proper one.",
                          target->schema->columns[i].name);
    const char *method = final->result.estimator;
    const LogEstimate own = {method ? final->result.log_mass : NAN, method ? final->result.log_mass_error : NAN};
    if (own.error <= GOOD_ERROR)
        return normalise(final, own, method);
    const Variable *omitted = schema_omitted_parameter(target->schema);
    if (omitted)
        return excuse("bridge sampling needs the draws of %s, which `omit` in [run] leaves out.", omitted->name);
    if (final->draws < FEWEST_FROM_A_CHAIN)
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

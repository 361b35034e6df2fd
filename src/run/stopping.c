#include "run/stopping.h"

#include <float.h>

#include "numeric/dense.h"
#include "sampler/method.h"

/* Fewer draws than the first in each of a few chains say nothing about how they mix. Many chains say it together, but
 * below the second even independent draws often miss the usual goal for R-hat. */
enum { FEWEST_DRAWS = 50, FEWEST_OF_MANY_CHAINS = 40, FEWEST_IN_ALL = 2048 };
enum { FEWEST_MORE = 4 }; /* in a round; with a rank for each chain, each costs the time of a call */

/* One batch-means ESS errs by about the first share, and the lowest of many is about the second share of the truth. */
static const double BATCH_ERROR = 0.1, LENIENCY = 0.75;

static const Worst FLAWLESS = {.rhat = 0, .ess = INFINITY};

Assessment assessment_none(void)
{
    const Worst unknown = {.rhat = NAN, .ess = NAN};
    return (Assessment){
        .moments = unknown, .omitted = FLAWLESS, .confirmed = unknown, .r_minus_1 = NAN, .calibration = 1};
}

/* NaN is worse than any number. */
static void worst_add(Worst *worst, size_t column, double rhat, double ess)
{
    if (!isnan(worst->rhat) && !(rhat <= worst->rhat)) {
        worst->rhat = rhat;
        worst->rhat_column = column;
    }
    if (!isnan(worst->ess) && !(ess >= worst->ess)) {
        worst->ess = ess;
        worst->ess_column = column;
    }
}

void assessment_gather(Assessment *assessment, const Target *target, int64_t draws, const Mixing *columns)
{
    assessment->draws = draws;
    assessment->moments = assessment->omitted = FLAWLESS;
    double omitted_count = 0;
    for (size_t column = 0; column < schema_columns_through(target->schema, ROLE_DERIVED); column++) {
        const Mixing mixing = columns[column];
        /* Whether an undefined derived quantity is exempt shows only in its draws. */
        const Variable *variable = schema_variable_of(target->schema, column);
        const bool is_omitted = variable->place == PLACE_NOWHERE;
        if (variable->generated || (isnan(mixing.rhat) && (column >= target->dim || is_omitted)))
            continue;
        worst_add(&assessment->moments, column, mixing.rhat, mixing.ess);
        if (is_omitted)
            worst_add(&assessment->omitted, column, mixing.rhat, mixing.ess);
        omitted_count += is_omitted;
    }
    if (omitted_count > 1)
        assessment->omitted.ess /= fmax(LENIENCY, 1 - BATCH_ERROR * sqrt(2 * log(omitted_count)));
}

void assessment_confirm(Assessment *assessment, const Target *target, const Estimate *estimates)
{
    assessment->confirmed_draws = assessment->draws;
    /* The R-hat of the moments has a test of its own. */
    assessment->confirmed = (Worst){.ess = assessment->omitted.ess, .ess_column = assessment->omitted.ess_column};
    assessment->r_minus_1 = NAN;
    for (size_t column = 0; column < schema_columns_through(target->schema, ROLE_DERIVED); column++) {
        const Estimate *estimate = &estimates[column];
        const Variable *variable = schema_variable_of(target->schema, column);
        if (variable->generated || variable->place == PLACE_NOWHERE)
            continue;
        if (column < target->dim || !(estimate->constant || estimate->not_finite))
            worst_add(&assessment->confirmed, column, estimate->rhat, estimate->ess);
    }
    const double ratio = assessment->confirmed.ess / assessment->moments.ess;
    /* Until the chains roughly agree, the ratio is noise. */
    assessment->calibration = isfinite(ratio) && assessment->confirmed.rhat < 1.1 ? CLAMP(ratio, 0.4, 2) : 1;
}

/* Near a bound the mass within a distance goes as a power of it. Two quantiles give that power. */
static double share_within_rounding(double bound, double outer_quantile, double inner_quantile)
{
    const double outer_share = 0.025, inner_share = 0.16, spacing = fmax(DBL_EPSILON / 2 * fabs(bound), DBL_MIN);
    const double outer = fmax(fabs(outer_quantile - bound), spacing), inner = fmax(fabs(inner_quantile - bound), outer);
    return outer_share * pow(spacing / outer, log(inner_share / outer_share) / (log(inner) - log(outer)));
}

char *stopping_rounding_loss(const Assessment *assessment, const Target *target, const Estimate *estimates)
{
    const double tolerated = 0.005;      /* below the Monte Carlo error of a tail at the default ESS */
    const double fewest_effective = 200; /* for those quantiles to mean something */
    const double fewest_spacings = 2;    /* of doubles in a standard deviation; rounding then adds 1% to it */
    for (size_t end = 0; assessment_is_confirmed(assessment) && end < 2 * target->dim; end++) {
        const Column *column = &target->schema->columns[end / 2];
        const Estimate *estimate = &estimates[end / 2];
        if (estimate->ess > fewest_effective && estimate->sd < fewest_spacings * DBL_EPSILON * fabs(estimate->mean))
            return method_advise_offset(column->name, estimate->mean);
        const double bound = end % 2 ? column->upper : column->lower;
        if (isfinite(bound) && !column->periodic && estimate->ess > fewest_effective &&
            share_within_rounding(bound, estimate->interval95[end % 2], estimate->interval68[end % 2]) > tolerated)
            return g_strdup_printf(
                "%s has mass within rounding of the bound at %.15g, which no draw can reach. Use a "
                "prior with less weight there, or sample the logarithm of the distance from that bound.",
                column->name, bound);
    }
    return NULL;
}

Worst assessment_worst(const Assessment *assessment)
{
    if (assessment_is_confirmed(assessment))
        return assessment->confirmed;
    Worst worst = assessment->moments;
    worst.ess *= assessment->calibration;
    return worst;
}

bool stopping_wants_confirmation(const Assessment *assessment, const StopSettings *stop)
{
    const double ess = assessment->moments.ess * fmax(assessment->calibration, 1);
    const bool promising =
        assessment->draws >= stop->min_draws && assessment->moments.rhat <= stop->rhat && ess >= LENIENCY * stop->ess;
    /* The first round is short, and shows how the tails mix before the long rounds are planned. */
    return promising || !assessment->confirmed_draws;
}

bool stopping_is_put_off(Assessment *assessment, const StopSettings *stop, const Estimate *estimate)
{
    /* A wider miss may mean trouble, which the method must hear of. */
    const double shortfall = fmax(stop->ess / estimate->ess, (estimate->rhat - 1) / (stop->rhat - 1)), widest = 2;
    if (!(shortfall > 1 && shortfall < widest && isfinite(estimate->ess)))
        return false;
    assessment->calibration = stop->ess / shortfall / assessment->moments.ess;
    return true;
}

/* The rule but for R-1. */
static bool has_mixed(const Assessment *assessment, const StopSettings *stop)
{
    return assessment_is_confirmed(assessment) && assessment->draws >= stop->min_draws &&
           assessment->moments.rhat <= stop->rhat && assessment->confirmed.rhat <= stop->rhat &&
           assessment->confirmed.ess >= stop->ess;
}

bool stopping_check_chains(const StopSettings *stop, int chains, GError **error)
{
    return chains > 1 || stop->r_minus_1 == UNSET ||
           fail_input(error, "r_minus_1 in [stop] compares chains, and this run has only one");
}

bool stopping_lacks_r_minus_1(const Assessment *assessment, const StopSettings *stop)
{
    return stop->r_minus_1 != UNSET && isnan(assessment->r_minus_1) && has_mixed(assessment, stop);
}

bool stopping_is_met(const Assessment *assessment, const StopSettings *stop)
{
    return has_mixed(assessment, stop) && (stop->r_minus_1 == UNSET || assessment->r_minus_1 <= stop->r_minus_1);
}

double stopping_forecast(const Assessment *assessment, const StopSettings *stop)
{
    const Worst worst = assessment_worst(assessment);
    if (isnan(worst.rhat) || isnan(worst.ess) || isnan(assessment->moments.rhat))
        return INFINITY;
    /* Each of these falls in proportion to the draws. */
    const double rhat = fmax(worst.rhat, assessment->moments.rhat);
    double factor = fmax(stop->ess / worst.ess, (square(rhat) - 1) / (square(stop->rhat) - 1));
    if (stop->r_minus_1 != UNSET && assessment_is_confirmed(assessment))
        factor = fmax(factor, assessment->r_minus_1 / stop->r_minus_1);
    return factor * assessment->draws;
}

int64_t stopping_first_goal(double guess, int chains)
{
    const int64_t fewest = CLAMP(FEWEST_IN_ALL / chains, FEWEST_OF_MANY_CHAINS, FEWEST_DRAWS);
    return (int64_t)CLAMP(guess / 4, FEWEST_DRAWS, 1e5) * fewest / FEWEST_DRAWS;
}

int64_t stopping_next_goal(const Assessment *assessment, const StopSettings *stop, bool calls_are_dear)
{
    const double draws = assessment->draws, forecast = stopping_forecast(assessment, stop);
    /* Dear calls are best spent creeping up on the goal; where they are cheap, a second confirmation costs more than
     * overshooting does. A forecast from few draws is rough, and errs on the long side. */
    const double aim = calls_are_dear ? draws + 0.7 * (forecast - draws) : 1.04 * forecast;
    const double least = calls_are_dear ? 1.04 : 1.08, most = calls_are_dear || !isfinite(forecast) ? 2 : 4;
    return fmax(CLAMP(fmax(aim, stop->min_draws), least * draws, most * draws), draws + FEWEST_MORE);
}

/* Ends a line. Without draws, no chain can be named. */
static void name_odd_chain(GString *text, const char *joint, const Estimate *estimate)
{
    if (!estimate->not_finite)
        g_string_append_printf(text, "%s chain %d differs most from the others", joint, estimate->odd_chain);
    g_string_append(text, ".\n");
}

static void explain_disagreement(GString *text, const Assessment *assessment, const Target *target, bool by_moments,
                                 const Estimate *estimates)
{
    const size_t column = by_moments ? assessment->moments.rhat_column : assessment->confirmed.rhat_column;
    const char *name = target->schema->columns[column].name;
    const double rhat = by_moments ? assessment->moments.rhat : assessment->confirmed.rhat;
    g_string_append_printf(text, "%sR-hat of %s is %.3f", by_moments ? "The classic Gelman-Rubin " : "", name, rhat);
    name_odd_chain(text, ", and", &estimates[column]);
    if (column < target->dim && target->improper[column] && rhat > 1.1)
        g_string_append_printf(text, "If the data do not hold %s, the posterior is improper: give it a proper prior. ",
                               name);
    g_string_append(text, rhat > 1.2 ? "Chains this far apart are in separate modes or stuck: look at `mcmc-mpi plot "
                                       "trace`, then try `method = tempering` or narrower priors."
                                     : "Raise max_draws in [stop] and run the same command again to continue.");
}

char *stopping_explain(const Assessment *assessment, const StopSettings *stop, int64_t spent, const Target *target,
                       const Estimate *estimates)
{
    GString *text = g_string_new(NULL);
    const Worst worst = assessment->confirmed;
    const Column *columns = target->schema->columns;
    if (isnan(worst.rhat) || isnan(worst.ess)) {
        const size_t column = isnan(worst.rhat) ? worst.rhat_column : worst.ess_column;
        g_string_printf(text,
                        "R-hat or ESS of %s is undefined: the draws are too few, or chain %d has not moved.\nRaise "
                        "max_draws in [stop]; with a fixed proposal, try a smaller scale.",
                        columns[column].name, estimates[column].odd_chain);
    } else if (worst.rhat > stop->rhat || assessment->moments.rhat > stop->rhat) {
        explain_disagreement(text, assessment, target, worst.rhat <= stop->rhat, estimates);
    } else {
        if (worst.ess < stop->ess) {
            g_string_printf(text, "The ESS of %s is %.0f, short of %.0f", columns[worst.ess_column].name, worst.ess,
                            stop->ess);
            name_odd_chain(text, ";", &estimates[worst.ess_column]);
        } else if (assessment->draws >= stop->min_draws) {
            g_string_printf(text, "R-1 is %.3g, above %g.\n", assessment->r_minus_1, stop->r_minus_1);
        }
        const double forecast = fmax(stopping_forecast(assessment, stop), stop->min_draws);
        g_string_append(text, "Raise max_draws in [stop]");
        if (isfinite(forecast))
            g_string_append_printf(text, " past %.0f", forecast + (double)spent);
        g_string_append(text, " and run the same command again to continue.");
    }
    return g_string_free(text, FALSE);
}

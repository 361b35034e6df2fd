/* Decides whether NUTS's draws can be trusted, and explains its divergences. */
#include <float.h>
#include <math.h>

#include "method/nuts/internal.h"
#include "numeric/dense.h"

bool nuts_check_ridge(const NutsMethod *self, double loss, GError **error)
{
    const Target *target = self->method.context->target;
    const Metric *metric = self->metric;
    const size_t rank = metric->rank;
    if (!rank || metric->widths[rank - 1] < THINNEST_RIDGE * metric->widths[0] || loss < RUNAWAY_LOSS)
        return true;
    const double *along = metric->directions + (rank - 1) * metric->padded;
    size_t first = 0, second = 1;
    for (size_t i = 1; i < metric->dim; i++) {
        second = fabs(along[i]) > fabs(along[first]) ? first : fabs(along[i]) > fabs(along[second]) ? i : second;
        first = fabs(along[i]) > fabs(along[first]) ? i : first;
    }
    if (!target->improper[first] || !target->improper[second])
        return true;
    return fail_running(error,
                        "the posterior looks improper: %s and %s run off together, so the likelihood holds only a "
                        "combination of them. Give one a proper prior, or fix it to a number.",
                        target->schema->columns[MIN(first, second)].name,
                        target->schema->columns[MAX(first, second)].name);
}

static void add_tallies(NutsMethod *self, const Walker *walkers)
{
    NutsProgress *progress = &self->progress;
    for (int c = 0; c < self->method.context->chains; c++) {
        if (!walkers[c].samples->len)
            continue;
        const NutsTally *tally = nuts_tally(&walkers[c]);
        progress->transitions += tally->transitions;
        progress->steps += tally->steps;
        progress->saturated += tally->saturated;
        progress->walls += tally->walls;
        progress->unstable += tally->unstable;
        progress->rounded += tally->rounded;
        for (size_t i = 0; i < self->space->dim; i++)
            self->unstable_at[i] += tally->vector[i];
    }
}

/* Where the divergences happen, if one parameter stands out by more than chance. */
typedef struct {
    ptrdiff_t parameter; /* or -1 */
    double value;
    bool is_low;
} Whereabouts;

static Whereabouts locate_divergences(const NutsMethod *self)
{
    const size_t dim = self->space->dim;
    const double count = self->progress.unstable;
    g_autofree double *x = dense_new(dim), *theta = dense_new(dim);
    double largest = fmax(0.5, (2 + sqrt(2 * log(dim))) / sqrt(count));
    ptrdiff_t found = -1;
    for (size_t i = 0; i < dim; i++) {
        x[i] = self->unstable_at[i] / count;
        const double offset = fabs(x[i] - self->mean[i]) / self->spread[i];
        if (isfinite(offset) && offset > largest && self->space->axes[i].kind != AXIS_PERIODIC) {
            largest = offset;
            found = (ptrdiff_t)i;
        }
    }
    if (found < 0)
        return (Whereabouts){.parameter = -1};
    space_to_theta(self->space, x, theta);
    return (Whereabouts){found, theta[found],
                         (x[found] < self->mean[found]) != (self->space->axes[found].kind == AXIS_BELOW)};
}

static const Column *column_of(const NutsMethod *self, size_t parameter)
{
    return &self->method.context->target->schema->columns[parameter];
}

static char *count_divergences(const NutsMethod *self)
{
    const Whereabouts where = locate_divergences(self);
    GString *text = g_string_new(NULL);
    g_string_printf(text, "%.0f of %.0f transitions diverged", self->progress.unstable, self->progress.transitions);
    if (where.parameter >= 0)
        g_string_append_printf(text, ", mostly where %s is %s (near %.3g)", column_of(self, where.parameter)->name,
                               where.is_low ? "low" : "high", where.value);
    return g_string_free(text, FALSE);
}

/* NULL unless a parameter is too fine for a double's digits. */
static char *blame_rounding(const NutsMethod *self, const Walker *walkers)
{
    const size_t dim = self->space->dim;
    const Point *point = walkers->point;
    g_autofree double *slopes = dense_new(dim);
    space_derivatives(self->space, point->theta, slopes);
    for (size_t i = 0; i < dim; i++)
        if (fabs(slopes[i]) * self->metric->scale[i] < FEWEST_DIGITS * fabs(point->theta[i]))
            return method_advise_offset(column_of(self, i)->name, point->theta[i]);
    return NULL;
}

static char *blame_divergences(const NutsMethod *self)
{
    const Target *target = self->method.context->target;
    const Whereabouts where = locate_divergences(self);
    const Column *column = column_of(self, MAX(where.parameter, 0));
    const double bound = where.is_low ? column->lower : column->upper;
    if (where.parameter >= 0 && isfinite(bound) &&
        fabs(where.value - bound) < fmax(sqrt(FEWEST_DIGITS) * fabs(bound), sqrt(DBL_MIN)))
        return g_strdup_printf("It has mass within rounding of the bound at %.15g. Sample the logarithm of the "
                               "distance from that bound instead.",
                               bound);
    if (hierarchy_is_active(target->hierarchy) && 2 * self->progress.rounded > self->progress.unstable)
        return g_strdup(UNRESOLVED_ADVICE);
    if (where.parameter < 0)
        return g_strdup_printf("No one parameter marks the place. Look for a cusp or a pole in the density%s.",
                               target->plugins ? ", and test the plugin's gradient with `mcmc-mpi check`" : "");
    if (target_may_be_scale(target, where.parameter))
        return g_strdup_printf("If %s is the scale of other parameters, that is a funnel: %s.", column->name,
                               target->stan ? "declare them with <offset=..., multiplier=...>, which non-centres them"
                                            : "give them their priors in [params], where they are non-centred for you");
    return g_strdup_printf("It narrows there faster than any one step size can follow. Use parameters whose widths "
                           "depend less on %s.",
                           column->name);
}

static Review review_divergences(NutsMethod *self, const Walker *walkers, const Sampled *sampled, char **reason)
{
    NutsProgress *progress = &self->progress;
    const double final_ess = fmax(method_effective_draws(self->method.context), sampled->ess);
    const bool can_slow_down = progress->target_acceptance < HIGHEST_ACCEPTANCE;
    /* Only a sure excess is worth the draws so far, and it is cheaper to begin again as soon as one is forecast. */
    const double surely = progress->unstable - SURE_EXCESS * sqrt(progress->unstable);
    if (!(surely * (can_slow_down ? fmax(final_ess / sampled->ess, 1) : 1) > TAIL_ERROR * sqrt(final_ess)))
        return REVIEW_TRUST;
    progress->doubted = true;
    g_autofree char *what = count_divergences(self);
    if (!can_slow_down) {
        g_autofree char *rounding = blame_rounding(self, walkers), *cause = blame_divergences(self);
        *reason =
            g_strdup_printf("%s, even at a target acceptance of %.3g, so part of the posterior is being missed. %s",
                            what, progress->target_acceptance, rounding ? rounding : cause);
        return REVIEW_GIVE_UP;
    }
    progress->caution++;
    progress->target_acceptance = 1 - (1 - progress->target_acceptance) / CAUTION_FACTOR;
    *reason = g_strdup_printf("%s, so the target acceptance rises to %.3g.", what, progress->target_acceptance);
    return REVIEW_REWARM;
}

static Review review_mixing(NutsMethod *self, const Walker *walkers, const Sampled *sampled, char **reason)
{
    NutsProgress *progress = &self->progress;
    if (sampled->steps < MAX(PATIENCE * progress->window, FEWEST_PATIENT_STEPS) || sampled->rhat < UNMIXED_RHAT)
        return REVIEW_TRUST;
    const bool saturated = progress->saturated > NOTABLE_SATURATION * progress->transitions;
    if (progress->relearned < (saturated ? 1 : MOST_RELEARNING)) {
        progress->relearned++;
        progress->window *= 2;
        *reason = g_strdup("The chains were not mixing.");
        return REVIEW_REWARM;
    }
    if (!saturated && sampled->steps < HOPELESS_STEPS)
        return REVIEW_TRUST;
    if ((*reason = blame_rounding(self, walkers)))
        return REVIEW_GIVE_UP;
    *reason =
        g_strdup(saturated ? "The chains do not mix, and their trajectories reach max_depth without turning back. "
                             "Some combination of parameters may be held neither by the data nor by a prior."
                           : "The chains do not cross to one another's ground, so more draws would not help.");
    return REVIEW_GIVE_UP;
}

Review nuts_review(Method *method, Walker *walkers, const Sampled *sampled, char **reason)
{
    NutsMethod *self = (NutsMethod *)method;
    add_tallies(self, walkers);
    double highest = -INFINITY;
    for (int c = 0; c < method->context->chains; c++)
        highest = fmax(highest, point_log_density(walkers[c].point));
    if (fabs(highest) * DBL_EPSILON > COARSEST_LOG_DENSITY) {
        *reason = g_strdup_printf("The log density is near %.3g, so its changes are lost in rounding. Drop any huge "
                                  "constant from it. If it has none, the chains never found the posterior, so give "
                                  "them better starts.",
                                  highest);
        return REVIEW_GIVE_UP;
    }
    const Review verdict = review_divergences(self, walkers, sampled, reason);
    return verdict == REVIEW_TRUST ? review_mixing(self, walkers, sampled, reason) : verdict;
}

static void describe_divergences(const NutsMethod *self, json_t *record)
{
    const NutsProgress *progress = &self->progress;
    g_autofree char *what = progress->unstable > 0 ? count_divergences(self) : NULL;
    if (what)
        method_note(record, "%s.%s", what,
                    progress->doubted ? "" : " So few hide about as little as the Monte Carlo error.");
    if (progress->walls > 0)
        method_note(
            record,
            "%.0f trajectories ended at an edge where the density drops to zero. They are stored as divergences, "
            "but do not bias the draws.",
            progress->walls);
}

void nuts_describe(const Method *method, json_t *record)
{
    const NutsMethod *self = (const NutsMethod *)method;
    const NutsProgress *progress = &self->progress;
    if (progress->restarted)
        method_note(
            record,
            "The warm-up restarted %d %s from the others' positions. The posterior mass around %s was estimated "
            "at 1e-%.0f of theirs, or less.",
            progress->restarted, progress->restarted == 1 ? "chain" : "chains",
            progress->restarted == 1 ? "it" : "them", fmin(floor(progress->least_shortfall / M_LN10), 300));
    if (progress->scattered)
        method_note(record, "Most chains stopped far below the best one, so the posterior may have modes that none "
                            "has found. They were left where they were.");
    if (progress->phase != NUTS_SAMPLE)
        return;
    describe_divergences(self, record);
    if (progress->saturated > NOTABLE_SATURATION * progress->transitions)
        method_note(record, "%.0f%% of trajectories were cut short by max_depth. That costs time, not accuracy.",
                    100 * progress->saturated / progress->transitions);
    const size_t rank = self->metric->rank;
    const char *shape = rank == self->metric->dim          ? "dense"
                        : metric_is_diagonal(self->metric) ? "diagonal"
                                                           : "low_rank";
    json_object_set_new(record, "nuts",
                        json_pack("{s:s, s:I, s:I, s:o, s:f}", "metric", shape, "rank", (json_int_t)rank, "edges",
                                  (json_int_t)self->metric->edge_count, "step_size",
                                  json_from_double(progress->step_size), "target_acceptance",
                                  progress->target_acceptance));
}

/* Decides whether NUTS's draws can be trusted, and explains its divergences. */
#include <math.h>

#include "method/nuts/internal.h"
#include "numeric/dense.h"

static const double UNMIXED_RHAT = 1.3; /* about three effective draws in each chain */
static const double NOTABLE_SATURATION = 0.2;
/* A metric this elongated has run out of digits. With this loss, the draws are still a hundred times longer. */
static const double THINNEST_RIDGE = 1e6, RUNAWAY_LOSS = 1e4;
enum {
    MOST_RELEARNING = 2,
    PATIENCE = 10, /* windows of sampling before slow mixing is blamed on the warm-up */
    FEWEST_PATIENT_STEPS = 500,
    HOPELESS_STEPS = 20000, /* chains that are unmixed by then would need about a million */
};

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
        for (size_t i = 0; i < self->space->dim; i++)
            self->unstable_at[i] += tally->unstable_at[i];
    }
}

/* ", mostly where tau is small (near 0.2)", if one parameter stands out by more than chance. */
static char *locate_divergences(const NutsMethod *self)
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
        return g_strdup("");
    space_to_theta(self->space, x, theta);
    const bool low = (x[found] < self->mean[found]) != (self->space->axes[found].kind == AXIS_BELOW);
    return g_strdup_printf(", mostly where %s is %s (near %.3g)",
                           self->method.context->target->schema->columns[found].name, low ? "low" : "high",
                           theta[found]);
}

static char *count_divergences(const NutsMethod *self)
{
    g_autofree char *where = locate_divergences(self);
    return g_strdup_printf("%.0f of %.0f transitions diverged%s", self->progress.unstable, self->progress.transitions,
                           where);
}

static Review review_divergences(NutsMethod *self, const Sampled *sampled, char **reason)
{
    NutsProgress *progress = &self->progress;
    const double final_ess = fmax(method_effective_draws(self->method.context), sampled->ess);
    const double allowed = TAIL_ERROR * sqrt(final_ess), count = progress->unstable;
    const bool can_slow_down = progress->target_acceptance < HIGHEST_ACCEPTANCE;
    /* It is cheaper to begin again as soon as the count is sure to end too high. */
    const double forecast = (count - 2 * sqrt(count)) * final_ess / sampled->ess;
    if (count <= allowed && !(can_slow_down && forecast > allowed))
        return REVIEW_TRUST;
    progress->doubted = true;
    g_autofree char *what = count_divergences(self);
    if (!can_slow_down) {
        *reason = g_strdup_printf(
            "%s, even at a target acceptance of %.3g, so part of the posterior is being missed. It narrows there "
            "faster than any one step size can follow. If a scale parameter is the cause, write a = normal(mu, tau) as "
            "z = normal(0, 1), with a = mu + tau * z in [model].",
            what, progress->target_acceptance);
        return REVIEW_GIVE_UP;
    }
    progress->caution++;
    progress->target_acceptance = 1 - (1 - progress->target_acceptance) / CAUTION_FACTOR;
    *reason = g_strdup_printf("%s, so the target acceptance rises to %.3g.", what, progress->target_acceptance);
    return REVIEW_REWARM;
}

static Review review_mixing(NutsMethod *self, const Sampled *sampled, char **reason)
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
    const Review verdict = review_divergences(self, sampled, reason);
    return verdict == REVIEW_TRUST ? review_mixing(self, sampled, reason) : verdict;
}

static void describe_divergences(const NutsMethod *self, json_t *record)
{
    const NutsProgress *progress = &self->progress;
    g_autofree char *what = progress->unstable > 0 ? count_divergences(self) : NULL;
    if (what)
        method_note(record, "%s.%s", what, progress->doubted ? "" : " So few hide less than the Monte Carlo error.");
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
    if (progress->phase != NUTS_SAMPLE)
        return;
    describe_divergences(self, record);
    if (progress->saturated > NOTABLE_SATURATION * progress->transitions)
        method_note(record, "%.0f%% of trajectories were cut short by max_depth. That costs time, not accuracy.",
                    100 * progress->saturated / progress->transitions);
    const size_t rank = self->metric->rank;
    const char *shape = rank == self->metric->dim ? "dense" : rank ? "low_rank" : "diagonal";
    json_object_set_new(record, "nuts",
                        json_pack("{s:s, s:I, s:o, s:f}", "metric", shape, "rank", (json_int_t)rank, "step_size",
                                  json_from_double(progress->step_size), "target_acceptance",
                                  progress->target_acceptance));
}

#include "check/trial.h"

#include <float.h>
#include <string.h>

#include "base/clock.h"
#include "sampler/starts.h"

enum {
    MOST_STARTS = 8,
    LEAST_STARTS = 2,
    LEAST_REFUSALS = 100, /* by the likelihood, before giving up on a start */
    LONG_VECTOR = 100,    /* beyond this, elements are not tried one by one */
    GRADIENT_POINTS = 2,
};

/* A login node is shared: past these times a step settles for what it has. */
static const double STEP_SECONDS = 5, TIMING_SECONDS = 0.02;

/* Sums in threads round differently from call to call. Anything larger is the likelihood's own noise. */
static const double ROUNDING_ABSOLUTE = 1e-6, ROUNDING_RELATIVE = 1e-12;

/* Relative. Two differences that agree to the first, and miss the gradient by the second, convict it. */
static const double DIFFERENCES_AGREE = 1e-4, GRADIENT_DISAGREES = 1e-3;

typedef struct {
    Target *target;
    Trial *trial;
    Starts starts; /* those found are sorted, best first */
    Point *probe;
    double *gradient;
} Bench;

static const Point *start_at(const Bench *bench, size_t index)
{
    return starts_point(&bench->starts, index);
}

static const char *name_of(const Bench *bench, size_t column)
{
    return bench->target->schema->columns[column].name;
}

static char *format_point(const Bench *bench, const Point *point)
{
    return schema_format_point(bench->target->schema, point->theta, bench->target->dim);
}

static bool evaluate_probe(Bench *bench, double *gradient, Outcome *outcome, GError **error)
{
    Evaluation evaluation = {.point = bench->probe, .gradient = gradient, .likelihood_weight = 1, .chain = -1};
    const bool evaluated = target_evaluate(bench->target, &evaluation, 1, error);
    if (outcome)
        *outcome = evaluation.outcome;
    return evaluated;
}

static void reset_probe(Bench *bench, const Point *point)
{
    memcpy(bench->probe, point, bench->target->point_size);
}

static void forget(Bench *bench)
{
    if (bench->target->plugins)
        plugins_forget(bench->target->plugins);
}

static int best_first(const void *a, const void *b)
{
    const double first = point_log_density(a), second = point_log_density(b);
    return (first < second) - (first > second);
}

static bool find_starts(Bench *bench, GError **error)
{
    Starts *starts = &bench->starts;
    const double deadline = clock_seconds() + STEP_SECONDS;
    starts->wanted = MOST_STARTS;
    for (bool seen_nan = false; starts_needed(starts, bench->target);) {
        if (clock_seconds() > deadline && (starts->found->len >= LEAST_STARTS || starts->allowed >= LEAST_REFUSALS))
            break;
        Outcome outcome;
        starts_draw(starts, bench->target, bench->probe->theta);
        if (!evaluate_probe(bench, NULL, &outcome, error))
            return false;
        starts_take(starts, bench->probe, outcome);
        g_autofree char *point = outcome == OUTCOME_NAN && !seen_nan ? format_point(bench, bench->probe) : NULL;
        if (point)
            g_ptr_array_add(bench->trial->doubts,
                            g_strdup_printf("the density is NaN, which counts as impossible, at %s", point));
        seen_nan |= outcome == OUTCOME_NAN;
    }
    if (!starts->found->len)
        return starts_fail(starts, bench->target, error);
    g_array_sort(starts->found, best_first);
    bench->trial->drawn = (size_t)starts->drawn;
    bench->trial->finite = starts->found->len;
    bench->trial->best_log_density = point_log_density(start_at(bench, 0));
    return true;
}

static bool exceeds_rounding(double a, double b)
{
    return !(fabs(a - b) <= ROUNDING_ABSOLUTE + ROUNDING_RELATIVE * fabs(a));
}

/* As one batch and in another order, which exposes a plugin that remembers its last call or mixes up its points. */
static bool try_repeating(Bench *bench, GError **error)
{
    const size_t count = bench->trial->finite, size = bench->target->point_size;
    g_autofree char *copies = g_memdup2(start_at(bench, 0), count * size);
    Evaluation batch[MOST_STARTS];
    for (size_t i = 0; i < count; i++)
        batch[i] = (Evaluation){.point = (Point *)(copies + i * size), .likelihood_weight = 1, .chain = -1};
    forget(bench);
    if (!target_evaluate(bench->target, batch, count, error))
        return false;
    bool same_bits = true;
    for (size_t i = 0; i < count; i++) {
        const double first = start_at(bench, i)->log_likelihood, second = batch[i].point->log_likelihood;
        same_bits &= first == second;
        if (exceeds_rounding(first, second)) {
            g_autofree char *point = format_point(bench, batch[i].point);
            g_ptr_array_add(
                bench->trial->faults,
                g_strdup_printf("the likelihood is not repeatable: it gave %.17g and then %.17g at %s\nLook "
                                "for random numbers, unset variables, or state kept between calls",
                                first, second, point));
            return true;
        }
    }
    if (!same_bits)
        g_ptr_array_add(bench->trial->doubts,
                        g_strdup("the likelihood is repeatable only up to rounding, so a seed will "
                                 "not give the same draws twice"));
    return true;
}

/* Sets `slope` by central differences, and `blur` to what rounding alone may add to it. */
static bool difference(Bench *bench, const Point *at, size_t column, double step, double *slope, double *blur,
                       GError **error)
{
    double ends[2], densities[2];
    for (int side = 0; side < 2; side++) {
        reset_probe(bench, at);
        ends[side] = bench->probe->theta[column] += side ? step : -step;
        if (!evaluate_probe(bench, NULL, NULL, error))
            return false;
        densities[side] = point_log_density(bench->probe);
    }
    *slope = (densities[1] - densities[0]) / (ends[1] - ends[0]);
    *blur = 100 * DBL_EPSILON * (fabs(at->log_prior) + fabs(at->log_likelihood)) / step;
    return true;
}

/* No one step suits every likelihood, so they shrink until two in a row agree. */
static bool try_derivative(Bench *bench, const Point *at, size_t column, bool *convicted, GError **error)
{
    const double claimed = bench->gradient[column];
    const double span =
        fabs(start_at(bench, 0)->theta[column] - start_at(bench, bench->trial->finite - 1)->theta[column]);
    const double scale = span > 0 ? span : fabs(at->theta[column]) + DBL_MIN;
    double previous = NAN, settled = NAN;
    for (int digits = 3; digits <= 8; digits++) {
        double slope, blur;
        if (!difference(bench, at, column, scale * pow(10, -digits), &slope, &blur, error))
            return false;
        if (isfinite(slope) && fabs(slope - claimed) <= GRADIENT_DISAGREES * fabs(slope) + (isnan(settled) ? blur : 0))
            return true;
        if (isfinite(slope) && isnan(settled) && fabs(slope - previous) <= DIFFERENCES_AGREE * fabs(slope) + blur)
            settled = slope;
        previous = slope;
    }
    if (isnan(settled))
        return true;
    *convicted = true;
    g_autofree char *point = format_point(bench, at);
    g_ptr_array_add(
        bench->trial->faults,
        g_strdup_printf("the gradient disagrees with finite differences for %s: with the prior's share, it is "
                        "%.8g and they give %.8g, at %s",
                        name_of(bench, column), claimed, settled, point));
    return true;
}

static bool try_gradient(Bench *bench, GError **error)
{
    const double deadline = clock_seconds() + STEP_SECONDS;
    bool convicted = false;
    for (size_t i = 0; i < MIN(bench->trial->finite, GRADIENT_POINTS) && !convicted && clock_seconds() < deadline;
         i++) {
        const Point *at = start_at(bench, i);
        reset_probe(bench, at);
        if (!evaluate_probe(bench, bench->gradient, NULL, error))
            return false;
        if (exceeds_rounding(at->log_likelihood, bench->probe->log_likelihood)) {
            g_autofree char *point = format_point(bench, at);
            g_ptr_array_add(bench->trial->faults,
                            g_strdup_printf("the log likelihood is %.17g alone but %.17g with its gradient, at %s",
                                            at->log_likelihood, bench->probe->log_likelihood, point));
            return true;
        }
        for (size_t column = 0; column < bench->target->dim && !convicted; column++)
            if (!try_derivative(bench, at, column, &convicted, error))
                return false;
    }
    return true;
}

/* Whether a derived value or a term differs between the probe and `base`, apart from the priors of [params]. */
static bool differs_in_a_term(Bench *bench, const Point *base)
{
    const size_t width = bench->target->schema->column_count;
    g_autofree double *rows = g_new(double, 2 * width);
    target_describe(bench->target, base, 1, rows, width);
    target_describe(bench->target, bench->probe, 1, rows + width, width);
    const ptrdiff_t total = schema_find_statistic(bench->target->schema, "log_prior"),
                    own = schema_find_statistic(bench->target->schema, "log_prior_params");
    for (size_t c = bench->target->dim; c < width; c++) {
        const double before = rows[c], after = rows[width + c];
        if (before != after && !(isnan(before) && isnan(after)) && (ptrdiff_t)c != total && (ptrdiff_t)c != own)
            return true;
    }
    return false;
}

/* A hyperparameter acts through the priors alone: what the probe's move gains depends on where the others stand. */
static bool is_coupled_by_priors(Bench *bench, const Point *base, const double *elsewhere, size_t first, size_t count)
{
    const size_t dim = bench->target->dim;
    g_autofree double *corners = g_new(double, 4 * dim);
    for (size_t corner = 0; corner < 4; corner++) {
        double *theta = memcpy(corners + corner * dim, corner < 2 ? base->theta : elsewhere, dim * sizeof *theta);
        memcpy(theta + first, (corner % 2 ? bench->probe : base)->theta + first, count * sizeof *theta);
    }
    double priors[4];
    target_log_priors(bench->target, corners, 4, priors);
    return exceeds_rounding(priors[0] + priors[3], priors[1] + priors[2]);
}

/* Moves `count` columns to a fresh draw, from each start in turn, until something changes. */
static bool try_moving(Bench *bench, size_t first, size_t count, bool *matters, GError **error)
{
    g_autofree double *goal = g_new(double, bench->target->dim);
    *matters = false;
    for (size_t i = 0; i < bench->trial->finite && !*matters; i++) {
        const Point *base = start_at(bench, i);
        target_draw_start(bench->target, &bench->starts.random, goal);
        reset_probe(bench, base);
        memcpy(bench->probe->theta + first, goal + first, count * sizeof *goal);
        if (!evaluate_probe(bench, NULL, NULL, error))
            return false;
        *matters =
            bench->probe->log_likelihood != base->log_likelihood || differs_in_a_term(bench, base) ||
            is_coupled_by_priors(bench, base, start_at(bench, (i + 1) % bench->trial->finite)->theta, first, count);
    }
    return true;
}

/* In a formula, an element without data of its own is normal: a county with no houses. */
static bool try_parameters(Bench *bench, GError **error)
{
    const Target *target = bench->target;
    for (size_t first = 0, count; first < target->dim; first += count) {
        const Variable *variable = &target->schema->variables[target->schema->columns[first].variable];
        count = target->plugins && variable->length <= LONG_VECTOR ? 1 : variable->length;
        bool matters;
        if (!try_moving(bench, first, count, &matters, error))
            return false;
        if (matters)
            continue;
        const bool improper = target->improper[first];
        g_ptr_array_add(
            improper ? bench->trial->faults : bench->trial->doubts,
            g_strdup_printf("the parameter %s changes nothing at the points tried, so its posterior would be %s",
                            count == 1 ? name_of(bench, first) : variable->name, improper ? "improper" : "its prior"));
    }
    return true;
}

/* Every point is new, if only just, since a plugin may keep results of its own. */
static bool evaluate_fresh_batch(Bench *bench, size_t done, size_t count, GError **error)
{
    Target *target = bench->target;
    g_autofree char *points = g_malloc(count * target->point_size);
    g_autofree double *gradients = g_new(double, count * target->dim);
    g_autofree Evaluation *batch = g_new(Evaluation, count);
    for (size_t i = 0; i < count; i++) {
        const Point *start = start_at(bench, (done + i) % MAX(bench->trial->finite, 1));
        Point *point = memcpy(points + i * target->point_size, start, target->point_size);
        for (size_t c = 0; c < target->dim; c++)
            point->theta[c] *= 1 - 4 * DBL_EPSILON * (double)(done + i + 1);
        batch[i] = (Evaluation){point, target->has_gradient ? gradients + i * target->dim : NULL, 1, .chain = -1};
    }
    forget(bench);
    return target_evaluate(target, batch, count, error);
}

/* Last of all, once the plugins' first calls, which may load or compile, are behind them. */
static bool time_calls(Bench *bench, GError **error)
{
    const Plugins *plugins = bench->target->plugins;
    const size_t count = plugins ? plugins_count(plugins) : 0;
    g_autofree PluginTally *before = g_new(PluginTally, count);
    for (size_t i = 0; i < count; i++)
        before[i] = plugins_tally(plugins, i);
    const double started = clock_seconds();
    size_t done = 0;
    while (done < LEAST_STARTS || clock_seconds() < started + TIMING_SECONDS) {
        const size_t size = plugins ? MIN(plugins_batch_size_now(plugins), MOST_STARTS) : bench->target->batch_size;
        if (!evaluate_fresh_batch(bench, done, size, error))
            return false;
        done += size;
    }
    bench->trial->seconds = (clock_seconds() - started) / (double)done;
    bench->trial->plugin_seconds = g_new(double, count);
    for (size_t i = 0; i < count; i++) {
        const PluginTally after = plugins_tally(plugins, i);
        bench->trial->plugin_seconds[i] =
            (after.seconds - before[i].seconds) / (double)MAX(after.calls - before[i].calls, 1);
    }
    return true;
}

static bool try_plugins(Bench *bench, GError **error)
{
    Plugins *plugins = bench->target->plugins;
    if (!try_repeating(bench, error))
        return false;
    if (plugins_have_proposal(plugins)) {
        plugins_propose(plugins, &bench->starts.random, start_at(bench, 0)->theta, bench->probe->theta);
        if (!evaluate_probe(bench, NULL, NULL, error))
            return false;
    }
    return !bench->target->has_gradient || bench->trial->faults->len || try_gradient(bench, error);
}

Trial *trial_run(Target *target, uint64_t seed, GError **error)
{
    g_autoptr(Trial) trial = g_new0(Trial, 1);
    trial->faults = g_ptr_array_new_with_free_func(g_free);
    trial->doubts = g_ptr_array_new_with_free_func(g_free);
    g_autofree Point *probe = g_malloc0(target->point_size);
    g_autofree double *gradient = g_new(double, target->dim);
    Bench bench = {target, trial, .probe = probe, .gradient = gradient};
    starts_init(&bench.starts, &(MethodContext){.target = target, .seed = seed}, RANDOM_STREAM_DRIVER);
    const bool done = find_starts(&bench, error) && (!target->plugins || try_plugins(&bench, error)) &&
                      try_parameters(&bench, error) && time_calls(&bench, error);
    starts_clear(&bench.starts);
    return done ? g_steal_pointer(&trial) : NULL;
}

void trial_free(Trial *trial)
{
    g_ptr_array_unref(trial->faults);
    g_ptr_array_unref(trial->doubts);
    g_free(trial->plugin_seconds);
    g_free(trial);
}

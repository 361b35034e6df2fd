#include "run/internal.h"

#include "method/auto.h"
#include "numeric/dense.h"
#include "run/record.h"
#include "run/restart.h"
#include "stats/sort.h"

/* Smaller changes in a log density are rounding, as from another compiler or CPU. */
static const double ROUNDING = 0.01, LOG_DENSITY_PRECISION = 1e-9;

/* A derived quantity may move by this share of its spread, which is below the Monte Carlo error of its mean. */
static const double SPREAD_SHARE = 0.01;

/* And by this share of its value: hundreds of roundings, yet a tenth of a millisecond in a GPS time. A constant has no
 * spread to make room, so it gets enough for a long sum or a solver. */
static const double DERIVED_PRECISION = 1e-13, CONSTANT_PRECISION = 1e-9;

/* A likelihood that differs by more than this from one call to the next is noisy. Threads that sum in another order, or
 * a solver that starts from its last answer, stay far below it. */
static const double NOISE = 1e-3;

enum {
    REPEATED_POINTS = 8,
    REPEATED_CHAINS = 3, /* fewer, since they all stand where the mass is */
    MOST_CHAINS = 64,
    MOST_DRAWS = 20000, /* among which the tails are sought */
    MOST_VALUES = 1 << 22,
    OTHER_COLUMNS = 8, /* derived quantities and terms whose tails are tried, besides all the parameters' */
    OBLIQUE_DIRECTIONS = 8,
};

/* Some of the file's draws, in the columns of the target's schema: [column][draw]. */
typedef struct {
    size_t width, count;
    double *values;
    bool *chosen;
} Candidates;

static void choose_extremes(Candidates *candidates, const double *scores)
{
    size_t lowest = 0, highest = 0;
    for (size_t d = 0; d < candidates->count; d++) {
        lowest = scores[d] < scores[lowest] ? d : lowest;
        highest = scores[d] > scores[highest] ? d : highest;
    }
    candidates->chosen[lowest] = candidates->chosen[highest] = true;
}

/* An edit that leaves the bulk alone, such as a new cut, shows at the edges of the draws. */
static void choose_tails(Candidates *candidates, size_t dim)
{
    const size_t count = candidates->count, width = candidates->width;
    for (size_t column = 0; column < width; column++)
        if (column < dim + OTHER_COLUMNS / 2 || column + OTHER_COLUMNS / 2 >= width)
            choose_extremes(candidates, candidates->values + column * count);
    Random random = random_stream(0, 0);
    for (int direction = 0; direction < OBLIQUE_DIRECTIONS; direction++) {
        g_autofree double *scores = dense_new(count);
        for (size_t i = 0; i < dim; i++) {
            const double *values = candidates->values + i * count;
            double spread = 0;
            for (size_t d = 0; d < count; d++)
                spread = fmax(spread, fabs(values[d] - values[0]));
            const double weight = spread > 0 ? random_normal(&random) / spread : 0;
            for (size_t d = 0; d < count; d++)
                scores[d] += weight * (values[d] - values[0]);
        }
        choose_extremes(candidates, scores);
    }
}

/* The tails of the posterior's draws or, while there are none, the last of the warm-up's. */
static bool add_stored_rows(Reader *reader, const Target *target, GArray *rows, GError **error)
{
    const size_t width = target->schema->column_count;
    const DrawKind kind = reader_draws(reader, DRAWS_POSTERIOR) ? DRAWS_POSTERIOR : DRAWS_WARMUP;
    const int chains = MIN(reader_header(reader)->chains, MOST_CHAINS);
    const int64_t stored = reader_draws(reader, kind), room = MIN(MOST_DRAWS, MOST_VALUES / width) / chains + 1;
    const int64_t draws = MIN(stored, kind == DRAWS_WARMUP ? 1 : room);
    if (!draws || schema_omitted_parameter(target->schema))
        return true;
    g_autofree double *values = dense_new(width * chains * draws);
    g_autofree bool *chosen = g_new0(bool, chains *draws);
    Candidates candidates = {width, chains * draws, values, chosen};
    if (!reader_read(reader, (Block){kind, 0, width, 0, chains, stored - draws, draws}, values, error))
        return false;
    choose_tails(&candidates, target->dim);
    for (size_t d = 0; d < candidates.count; d++)
        for (size_t column = 0; chosen[d] && column < width; column++)
            g_array_append_val(rows, values[column * candidates.count + d]);
    return true;
}

static bool is_same(double before, double now, double tolerance, double precision)
{
    return before == now || (isnan(before) && isnan(now)) ||
           (isfinite(before) && fabs(before - now) <= tolerance + precision * fabs(before));
}

/* By quartiles, so that one wild draw does not excuse an edit at all the others. */
typedef struct {
    double median, width;
    bool is_constant; /* but for rounding */
} Spread;

static Spread find_spread(const double *values, size_t count, size_t stride)
{
    g_autofree double *sorted = dense_new(count);
    size_t finite = 0;
    for (size_t row = 0; row < count; row++)
        if (isfinite(values[row * stride]))
            sorted[finite++] = values[row * stride];
    if (!finite)
        return (Spread){0};
    sort_in_place(sorted, finite);
    return (Spread){sorted[finite / 2], sorted[3 * finite / 4] - sorted[finite / 4],
                    is_same(sorted[0], sorted[finite - 1], 0, DERIVED_PRECISION)};
}

static bool is_same_derived(double before, double now, Spread spread)
{
    return is_same(before, now, SPREAD_SHARE * fmax(spread.width, fabs(before - spread.median)),
                   spread.is_constant ? CONSTANT_PRECISION : DERIVED_PRECISION);
}

/* What differs between the saved rows and the same points evaluated now, or NULL. */
static char *find_change(Target *target, const double *saved, size_t count, const Points *points)
{
    const Schema *schema = target->schema;
    const size_t width = schema->column_count;
    const size_t derived_end = schema_columns_through(schema, ROLE_DERIVED);
    g_autofree double *fresh = dense_new(count * width);
    for (size_t row = 0; row < count; row++)
        target_describe(target, points_at(points, row), 1, fresh + row * width, width);
    /* Backwards, so that a term is named rather than the total. */
    for (size_t column = width; column-- > target->dim;) {
        if (schema_variable_of(schema, column)->generated || schema_variable_of(schema, column)->place == PLACE_NOWHERE)
            continue;
        const Spread spread = count ? find_spread(saved + column, count, width) : (Spread){0};
        for (size_t row = 0; row < count; row++) {
            const double before = saved[row * width + column], now = fresh[row * width + column];
            if (column < derived_end ? is_same_derived(before, now, spread)
                                     : is_same(before, now, ROUNDING, LOG_DENSITY_PRECISION))
                continue;
            g_autofree char *point = schema_format_point(schema, saved + row * width, target->dim);
            return g_strdup_printf("the likelihood has changed. %s was %.15g and is now %.15g at %s",
                                   schema->columns[column].name, before, now, point);
        }
    }
    return NULL;
}

/* Draws cannot show that a cut has been lifted, but the points that it refused can. `count` draws come first, then the
 * walls beside them, and from `first_start` the refused starts. */
static char *find_opening(const Target *target, size_t count, size_t first_start, const Points *points)
{
    const double negligible = 12; /* so far below every draw, a wall may have been mere overflow */
    /* A peak may lie beyond the starts, whatever their density. But a solver can be fickle so far out. */
    const size_t enough = MAX(2, (points_count(points) - first_start) / 2);
    size_t opened = 0;
    double lowest = INFINITY;
    for (size_t row = 0; row < points_count(points); row++) {
        const Point *point = points_at(points, row);
        opened += row >= first_start && isfinite(point_log_density(point));
        if (row < count) {
            lowest = fmin(lowest, point_log_density(point));
        } else if (point_log_density(point) > lowest - negligible || opened == enough) {
            g_autofree char *place = schema_format_point(target->schema, point->theta, target->dim);
            return g_strdup_printf("the likelihood has changed. It refused this point, and now allows it: %s", place);
        }
    }
    return NULL;
}

static void add_row(Target *target, const Point *point, GArray *rows)
{
    const size_t width = target->schema->column_count;
    g_array_set_size(rows, rows->len + width);
    target_describe(target, point, 1, &g_array_index(rows, double, rows->len - width), width);
}

/* For a run without draws: where the chains stand or, before they have starts, what the search has evaluated. */
static void add_unstored_rows(const RunState *state, GArray *rows)
{
    Target *target = state->context.target;
    const Points *search = state->context.points;
    if (sampler_has_started(state->method)) {
        for (int c = 0; c < state->context.chains; c++)
            add_row(target, state->chains[c].walker.point, rows);
        return;
    }
    for (size_t row = 0, added = 0; row < points_count(search) && added < REPEATED_POINTS; row++)
        if (points_is_evaluated(search, row) && isfinite(point_log_density(points_at(search, row)))) {
            add_row(target, points_at(search, row), rows);
            added++;
        }
}

static void add_refused(Points *points, const json_t *refused)
{
    g_autoptr(GArray) thetas = record_walls(refused, points->target->dim);
    points_add(points, (const double *)thetas->data, thetas->len / points->target->dim);
}

bool recheck_likelihood(Scheduler *scheduler, const RunState *state, Interrupt *interrupt, GError **error)
{
    Target *target = state->context.target;
    const char *path = state->context.settings->run.output;
    const size_t width = target->schema->column_count;
    g_autoptr(Reader) reader = reader_open(path, error);
    g_autoptr(GArray) rows = g_array_new(FALSE, FALSE, sizeof(double));
    if (!reader || !add_stored_rows(reader, target, rows, error))
        return false;
    if (!rows->len)
        add_unstored_rows(state, rows);
    const double *saved = (const double *)rows->data;
    const size_t count = rows->len / width;

    g_autoptr(Points) points = points_new(target);
    for (size_t row = 0; row < count; row++)
        points_add(points, saved + row * width, 1);
    add_refused(points, state->walls);
    const size_t first_start = points_count(points);
    g_autoptr(json_t) refused_starts = run_state_refused_starts(state);
    add_refused(points, refused_starts);
    if (!evaluate_points(scheduler, points, &(Supervisor){0}, interrupt, error))
        return false;
    if (*interrupt)
        return true;
    g_autofree char *change =
        find_change(target, saved, count, points) ?: find_opening(target, count, first_start, points);
    return !change || restart_refuse(reader, path, change, error);
}

bool recheck_repeatable(Scheduler *scheduler, RunState *state, const Supervisor *supervisor, Interrupt *interrupt,
                        GError **error)
{
    const Target *target = state->context.target;
    const Points *first = state->context.points;
    const bool at_starts = state->assignment.round.kind == ROUND_SEARCH;
    bool *repeats = at_starts ? &state->course.repeats_at_starts : &state->course.repeats_at_chains;
    if (!target->plugins || *repeats)
        return true;
    g_autoptr(Points) second = points_new(target);
    second->afresh = true;
    const Point *before[REPEATED_POINTS];
    size_t count = 0;
    const size_t rows = at_starts ? points_count(first) : (size_t)MIN(state->context.chains, REPEATED_CHAINS);
    for (size_t row = 0; row < rows && count < REPEATED_POINTS; row++) {
        before[count] = at_starts ? points_at(first, row) : state->chains[row].walker.point;
        if (isfinite(point_log_density(before[count])))
            points_add(second, before[count++]->theta, 1);
    }
    if (!evaluate_points(scheduler, second, supervisor, interrupt, error) || *interrupt)
        return !*error;
    for (size_t row = 0; row < count; row++) {
        const double then = before[row]->log_likelihood, now = points_at(second, row)->log_likelihood;
        /* A call that fails now and then is the business of on_error. */
        if (is_same(then, now, NOISE, LOG_DENSITY_PRECISION) || points_outcome(second, row) > OUTCOME_NAN)
            continue;
        g_autofree char *point = schema_format_point(target->schema, before[row]->theta, target->dim);
        return fail_input(error,
                          "the likelihood is not repeatable: it gave %.17g and then %.17g at %s\nThe chains would "
                          "settle on its luckiest values. Look for random numbers, unset variables, state kept between "
                          "calls, or data that differ between ranks; give a simulation the same seed at every call.",
                          then, now, point);
    }
    tally_add_points(&state->course.total, second);
    *repeats = count > 0 || !at_starts;
    return true;
}

#include "maximize/maximize.h"

#include <float.h>
#include <string.h>

#include "base/clock.h"
#include "numeric/dense.h"
#include "run/warm_start.h"
#include "stan/stan.h"

/* The default number of starts, or one for each rank if that is more. Large models have fewer modes worth the name. */
enum { USUAL_STARTS = 32, STARTS_WITH_GRADIENTS = 8 };

enum { MOST_WITHOUT_GRADIENT = 500, MOST_BASINS = 16 };

/* Log densities this close are one maximum, and a smaller gain than this is not worth a word. */
static const double SAME_LOG_DENSITY = 0.005;

/* About what a climb leaves ungained. */
static const double NO_LOSS = 1e-4;

/* A spike falls by this much within this share of its parameter's value. */
static const double SPIKE_FALL = 0.5, SPIKE_STEP = 1e-12;

void maximum_clear(Maximum *maximum)
{
    top_clear(&maximum->top);
    FREE_ALL(maximum->row, maximum->on_bound);
    newton_clear(&maximum->newton);
    g_clear_pointer(&maximum->others, g_array_unref);
    profile_clear(&maximum->profile);
    g_clear_pointer(&maximum->target, target_free);
}

static double slack(const Top *top)
{
    return SAME_LOG_DENSITY + 6 * top->jitter;
}

static int by_falling_log_density(const void *a, const void *b)
{
    const double first = ((const Top *)a)->log_density, second = ((const Top *)b)->log_density;
    return (first < second) - (first > second);
}

/* Goes on from each basin to its highest point. Sets `*basin` to that of the highest. */
static bool finish_climbs(Evaluations *pool, const Basins *search, Maximum *maximum, const Basin **basin)
{
    const size_t count = MIN(search->basins->len, MOST_BASINS);
    const Basin *basins = (const Basin *)search->basins->data;
    LocalStart origins[MOST_BASINS];
    for (size_t b = 0; b < count; b++)
        origins[b] = (LocalStart){basins[b].theta, NULL, basins[b].curvature, search->jitter};
    GArray *others = maximum->others = g_array_new(FALSE, FALSE, sizeof(Top));
    g_array_set_clear_func(others, (GDestroyNotify)top_clear);
    Top *tops = (Top *)g_array_set_size(others, count)->data;
    if (!local_search(pool, origins, count, tops))
        return false;
    size_t best = 0;
    for (size_t b = 1; b < count; b++)
        best = tops[b].log_density > tops[best].log_density ? b : best;
    *basin = &basins[best];
    g_array_sort(others, by_falling_log_density);
    maximum->top = tops[0];
    tops[0].point = NULL;
    for (size_t t = count; t--;)
        if (!t || !tops[t].converged || tops[t - 1].log_density - tops[t].log_density < slack(&tops[t]))
            g_array_remove_index(others, t);
    return true;
}

static bool has_met_higher(const Evaluations *pool, const Top *top)
{
    return pool_objective(pool, pool->highest) > top->log_density + slack(top);
}

/* The search drops a peak with little mass, and a profile may cross into a higher basin. */
static bool climb_from_highest(Evaluations *pool, const Basin *basin, Top *top)
{
    g_autofree double *theta = dense_copy(pool->highest->theta, pool->context.target->dim);
    basin_pull_inside(basin, pool->context.target, NULL, theta);
    const LocalStart origin = {theta, NULL, basin->curvature, top->jitter};
    top_clear(top);
    if (!local_search(pool, &origin, 1, top))
        return false;
    if (has_met_higher(pool, top)) {
        memcpy(top->point, pool->highest, pool->context.target->point_size);
        top->log_density = pool_objective(pool, top->point);
        top->converged = false;
    }
    return true;
}

/* A parameter is on a bound if it has come most of the way from the summit of mass, and loses nothing by going on. */
static bool settle_on_bounds(Evaluations *pool, const Basin *basin, Top *top, bool *on_bound)
{
    const Target *target = pool->context.target;
    const double *theta = top->point->theta, lowest = top->log_density - NO_LOSS - 4 * top->jitter;
    g_autofree double *nearer = dense_new(target->dim), *log_densities = dense_new(target->dim);
    g_autofree double *bounds = dense_new(target->dim);
    for (size_t i = 0; i < target->dim; i++) {
        const double gap = gap_to_bound(&target->schema->columns[i], theta[i], &bounds[i]);
        nearer[i] = gap < 0.5 * fabs(basin->theta[i] - bounds[i]) ? bounds[i] + 1e-3 * (theta[i] - bounds[i]) : NAN;
    }
    if (!pool_vary(pool, theta, nearer, log_densities))
        return false;
    g_autoptr(GArray) thetas = thetas_new();
    double *settled = thetas_add(thetas, theta, target->dim);
    for (size_t i = 0; i < target->dim; i++) {
        on_bound[i] = log_densities[i] >= lowest;
        settled[i] = on_bound[i] ? bounds[i] : theta[i];
    }
    if (!pool_probe(pool, thetas, false))
        return false;
    if (pool_objective(pool, pool_point(pool, 0)) >= lowest) {
        top->log_density = pool_objective(pool, pool_point(pool, 0));
        memcpy(top->point, pool_point(pool, 0), target->point_size);
    }
    return true;
}

/* The log densities a step below and above the top along one parameter. On a bound, the top stands in for the outside.
 */
static bool look_both_ways(Evaluations *pool, const Top *top, size_t axis, double step, double *sides)
{
    const Target *target = pool->context.target;
    const Column *column = &target->schema->columns[axis];
    const double value = top->point->theta[axis];
    g_autoptr(GArray) thetas = thetas_new();
    thetas_add(thetas, top->point->theta, target->dim)[axis] -= value == column->lower ? 0 : step;
    thetas_add(thetas, top->point->theta, target->dim)[axis] += value == column->upper ? 0 : step;
    if (!pool_probe(pool, thetas, false))
        return false;
    for (size_t side = 0; side < 2; side++)
        sides[side] = pool_objective(pool, pool_point(pool, side));
    return true;
}

/* A peak may be narrow only because its parameter is tiny. Then some shorter step finds it level on both sides. */
static bool has_level_top(Evaluations *pool, const Top *top, size_t axis, double step, bool *level)
{
    const double shortest = fmax(SPIKE_STEP * fabs(top->point->theta[axis]), DBL_MIN), shrinking = 10;
    double sides[2] = {-INFINITY, -INFINITY};
    while ((step /= shrinking) > shortest && fmin(sides[0], sides[1]) < top->log_density - SPIKE_FALL - slack(top))
        if (!look_both_ways(pool, top, axis, step, sides))
            return false;
    *level = fmin(sides[0], sides[1]) >= top->log_density - SPIKE_FALL - slack(top) &&
             fmax(sides[0], sides[1]) < top->log_density + NO_LOSS + 4 * top->jitter;
    return true;
}

/* A climb up an infinite spike ends where the digits run out. There even the smallest change loses much, either way. */
static bool find_spike(Evaluations *pool, const Basins *search, Maximum *maximum)
{
    const size_t dim = maximum->target->dim;
    const double *theta = maximum->top.point->theta;
    const double fallen = maximum->top.log_density - SPIKE_FALL - slack(&maximum->top);
    g_autofree double *steps = dense_new(dim), *values = dense_new(dim), *log_densities = dense_new(2 * dim);
    for (size_t i = 0; i < dim; i++)
        steps[i] = i < NEWTON_MOST_PARAMETERS ? SPIKE_STEP * (fabs(theta[i]) + 0.01 * search->widths[i]) : NAN;
    for (int side = 0; side < 2; side++) {
        for (size_t i = 0; i < dim; i++)
            values[i] = theta[i] + (side ? steps[i] : -steps[i]);
        if (!pool_vary(pool, theta, values, log_densities + side * dim))
            return false;
    }
    maximum->spike = -1;
    for (size_t i = 0; i < dim && maximum->spike < 0; i++) {
        const double higher = fmax(log_densities[i], log_densities[dim + i]);
        bool level = !(isfinite(higher) && higher < fallen);
        if (!level && !has_level_top(pool, &maximum->top, i, steps[i], &level))
            return false;
        maximum->spike = level ? -1 : (ptrdiff_t)i;
    }
    return true;
}

/* A slow rise without end looks level from close by. The pool keeps any higher point, which reopens the climb. */
static bool look_further_out(Evaluations *pool, const Top *top)
{
    const size_t dim = pool->context.target->dim;
    g_autofree double *values = dense_new(dim), *log_densities = dense_new(dim);
    for (size_t i = 0; i < dim; i++)
        values[i] = 2 * top->point->theta[i];
    g_autoptr(GArray) thetas = thetas_new();
    thetas_add(thetas, values, dim);
    return pool_probe(pool, thetas, false) && pool_vary(pool, top->point->theta, values, log_densities);
}

static bool examine(Evaluations *pool, const Basins *search, const Basin *basin, Maximum *maximum)
{
    Top *top = &maximum->top;
    Newton *newton = &maximum->newton;
    newton_clear(newton);
    if ((has_met_higher(pool, top) && !climb_from_highest(pool, basin, top)) ||
        !settle_on_bounds(pool, basin, top, maximum->on_bound) || !find_spike(pool, search, maximum))
        return false;
    if (maximum->spike >= 0) {
        top->converged = false;
        return true;
    }
    if (!newton_measure(pool, search, basin, maximum->on_bound, top, newton))
        return false;
    if (newton->errors)
        top->converged = newton->gain_left < slack(top) + maximum->target->dim * top->jitter;
    return newton->status != NEWTON_FLAT || look_further_out(pool, top);
}

static bool find(Evaluations *pool, const ProfileRequest *request, Maximum *maximum)
{
    const int most_attempts = 3;
    g_auto(Basins) search = {0};
    const Basin *basin = NULL;
    if (!basins_find(pool, &search) || !finish_climbs(pool, &search, maximum, &basin))
        return false;
    maximum->starts = search.starts;
    maximum->populations = search.populations;
    maximum->on_bound = g_new0(bool, maximum->target->dim);
    const Summit summit = {&search, basin, &maximum->top, &maximum->newton};
    int attempts = 0;
    do {
        if (!examine(pool, &search, basin, maximum) ||
            (request->name && maximum->spike < 0 && !profile_trace(pool, request, summit, &maximum->profile)))
            return false;
    } while (maximum->spike < 0 && has_met_higher(pool, &maximum->top) && ++attempts < most_attempts);
    maximum->top.converged &= !has_met_higher(pool, &maximum->top);
    maximum->tally = pool->tally;
    maximum->row = dense_new(maximum->target->schema->column_count);
    target_describe(maximum->target, maximum->top.point, 1, maximum->row, 0);
    return true;
}

typedef struct {
    MethodContext context;
    const MaximizeRequest *request;
    Maximum *maximum;
} MaximizeJob;

static bool lead(Scheduler *scheduler, void *data, GError **error)
{
    const MaximizeJob *job = data;
    MethodContext context = job->context;
    g_autoptr(WarmStart) warm = NULL;
    if (!warm_start_load(&context.settings->sampler, context.target, &warm, error))
        return false;
    const int64_t seed = context.settings->run.seed;
    const uint64_t otherwise = context.target->stan ? STAN_DEFAULT_SEED : g_random_int() >> 1;
    context.seed = job->maximum->seed = seed != UNSET ? (uint64_t)seed : otherwise;
    context.warm = warm;
    g_autoptr(Points) points = context.points = points_new(context.target);
    g_autofree Point *highest = g_malloc0(context.target->point_size);
    highest->log_prior = -INFINITY;
    Evaluations pool = {context, scheduler, !job->request->likelihood_only, .highest = highest, clock_seconds(), error};
    return find(&pool, &job->request->profile, job->maximum);
}

bool maximize(Comm *comm, const Config *config, const MaximizeRequest *request, Maximum *maximum, GError **error)
{
    if (request->likelihood_only && stan_is_declared(config))
        return fail_input(
            error, "--likelihood cannot serve a Stan program, which does not tell its likelihood from its prior");
    const Team *team = &comm->team;
    Target *target = target_open(team, config, store_read_dataset, error);
    *maximum = (Maximum){target, request->likelihood_only};
    if (!target || (request->profile.name && !profile_check(&request->profile, target, &maximum->profile, error)))
        return false;
    if (!target->has_gradient && target->dim > MOST_WITHOUT_GRADIENT)
        return fail_input(error, "without a gradient, maximize takes at most %d parameters, and this model has %zu",
                          MOST_WITHOUT_GRADIENT, target->dim);

    Settings settings = config->settings;
    const int chains = MAX(USUAL_STARTS, team->size);
    if (settings.sampler.starts == UNSET)
        settings.sampler.starts = local_search_uses_gradients(target) ? MAX(STARTS_WITH_GRADIENTS, team->size) : chains;
    return scheduler_lead(comm, target, lead, &(MaximizeJob){{target, &settings, .chains = chains}, request, maximum},
                          error);
}

#include "maximize/basins.h"

#include "maximize/narrow.h"
#include "numeric/dense.h"
#include "sampler/window.h"
#include "search/search.h"

/* A tenth as far from a bound as the summit of mass is, a parameter counts as close to it. */
static const double CLOSE = 0.1;

double gap_to_bound(const Column *column, double value, double *bound)
{
    *bound = value - column->lower < column->upper - value ? column->lower : column->upper;
    return column->periodic ? INFINITY : fabs(value - *bound);
}

void basin_pull_inside(const Basin *basin, const Target *target, const bool *held, double *theta)
{
    for (size_t i = 0; i < target->dim; i++) {
        double bound = 0;
        const double gap = gap_to_bound(&target->schema->columns[i], theta[i], &bound);
        if (!(held && held[i]) && gap < CLOSE * fabs(basin->theta[i] - bound))
            theta[i] = basin->theta[i];
    }
}

void basins_clear(Basins *search)
{
    for (unsigned b = 0; search->basins && b < search->basins->len; b++) {
        g_free(g_array_index(search->basins, Basin, b).theta);
        g_free(g_array_index(search->basins, Basin, b).curvature);
    }
    g_clear_pointer(&search->basins, g_array_unref);
    g_clear_pointer(&search->widths, g_free);
}

static bool find_starts(Evaluations *pool, Starts *starts)
{
    for (Round round = {0}; starts_plan(starts, &pool->context, &round);)
        if (!pool_run(pool))
            return false;
    return starts->found->len || starts_fail(starts, pool->context.target, pool->error);
}

static void add_summit(Basins *search, const Multistart *multistart, const Bfgs *summit)
{
    const size_t dim = summit->dim;
    const Basin basin = {dense_copy(summit->point->theta, dim), dense_copy(summit->curvature, dim * dim)};
    objective_add_barrier(&multistart->objective, summit->x, NULL, basin.curvature);
    g_array_append_val(search->basins, basin);
}

/* Of four values at `places`, scaled so that noise keeps its size. */
static double third_difference(const double *places, const double *values)
{
    double weights[4] = {1, 1, 1, 1};
    for (int i = 0; i < 4; i++)
        for (int j = 1; j < 4; j++)
            weights[i] /= places[i] - places[(i + j) % 4];
    return dense_dot(weights, values, 4) / sqrt(dense_dot(weights, weights, 4));
}

/* A BFGS run's own figure is taken at the summit, where a kink passes for noise. This takes third differences along a
 * short line beside it, at about the spacing of a gradient's differences. Even spacing could alias periodic noise. */
static bool measure_jitter(Evaluations *pool, const Multistart *multistart, double *jitter)
{
    enum { DIFFERENCES = 9, POINTS = DIFFERENCES + 3 };
    const double offset = 0.3, spacing = 0.002;
    const Bfgs *summit = multistart->modes->pdata[0];
    const size_t dim = summit->dim;
    double log_volume = 0, sizes[DIFFERENCES], log_densities[POINTS], places[POINTS];
    for (int k = 0; k < POINTS; k++)
        places[k] = spacing * (k + fmod(k * k * M_SQRT2, 1) / 2);
    g_autofree double *axes = objective_axes(&multistart->objective, summit->x, summit->curvature, &log_volume);
    g_autofree double *direction = dense_new(dim);
    for (size_t i = 0; axes && i < dim * dim; i++)
        direction[i % dim] += axes[i] / sqrt(dim);
    g_autoptr(GArray) thetas = thetas_new();
    for (int k = 0; k < 2 * POINTS; k++)
        objective_probe(&multistart->objective, summit->x, (k < POINTS ? offset : -offset) + places[k % POINTS],
                        direction, thetas);
    if (!pool_probe(pool, thetas, false))
        return false;
    /* One side may lie beyond a constraint. */
    const size_t first = isfinite(pool_objective(pool, pool_point(pool, POINTS / 2))) ? 0 : POINTS;
    for (size_t k = 0; k < POINTS; k++)
        log_densities[k] = pool_objective(pool, pool_point(pool, first + k));
    size_t count = 0;
    for (size_t k = 0; k < DIFFERENCES; k++) {
        sizes[count] = fabs(third_difference(places + k, log_densities + k));
        count += isfinite(sizes[count]);
    }
    /* For normal noise, their median is two thirds of its size. */
    *jitter = count ? dense_median(sizes, count) * 1.5 : 0;
    return true;
}

static bool climb_by_differences(Evaluations *pool, Walker *walkers, Basins *search)
{
    const bool asked = pool->context.settings->sampler.search == SEARCH_GLOBAL;
    g_autoptr(Search) shared = search_new(&pool->context, true, asked ? CAUSE_ASKED : CAUSE_NONE);
    Multistart *multistart = shared->multistart;
    multistart->objective.prior_weight = pool->prior_weight;
    for (Round round = {0}; search_plan(shared, walkers, &round);)
        if (!pool_run(pool))
            return false;
    search->starts = multistart->progress.launched;
    search->populations = shared->population_count;
    for (unsigned m = 0; m < multistart->modes->len; m++)
        add_summit(search, multistart, multistart->modes->pdata[m]);
    return measure_jitter(pool, multistart, &search->jitter);
}

static bool climb_by_gradients(Evaluations *pool, const Starts *starts, Basins *search)
{
    const double same_log_density = 0.02;
    const size_t count = search->starts = MIN(starts->found->len, (size_t)pool->context.settings->sampler.starts);
    g_autofree LocalStart *origins = g_new(LocalStart, count);
    g_autofree Top *tops = g_new(Top, count);
    for (size_t s = 0; s < count; s++)
        origins[s] = (LocalStart){starts_point(starts, s)->theta, .for_mass = true};
    const bool healthy = local_search(pool, origins, count, tops);
    for (size_t s = 0; s < count; s++) {
        bool known = false;
        for (size_t earlier = 0; earlier < s; earlier++)
            known |= fabs(tops[s].log_density - tops[earlier].log_density) < same_log_density;
        if (!known)
            g_array_append_vals(search->basins, &(Basin){dense_copy(tops[s].point->theta, pool->context.target->dim)},
                                1);
        top_clear(&tops[s]);
    }
    return healthy;
}

/* Returns the walkers' spreads. */
static double *place_walkers(const MethodContext *context, const Starts *starts, char *points, Walker *walkers)
{
    const size_t size = context->target->point_size;
    for (int c = 0; c < context->chains; c++)
        walkers[c] =
            (Walker){c, .point = memcpy(points + c * size, starts_point(starts, c % starts->found->len), size)};
    g_autofree Space *natural = space_new(context->target, SPACE_NATURAL);
    return walkers_spread(context, walkers, natural);
}

static bool climb_from(Evaluations *pool, Starts *starts, Basins *search)
{
    const MethodContext *context = &pool->context;
    g_autofree char *points = g_malloc(context->chains * context->target->point_size);
    g_autofree Walker *walkers = g_new(Walker, context->chains);
    const bool by_gradients = local_search_uses_gradients(context->target);
    g_autofree double *spreads = place_walkers(context, starts, points, walkers);
    if (!by_gradients && !narrow_starts(pool, spreads, starts->found))
        return false;
    search->widths = place_walkers(context, starts, points, walkers);
    return by_gradients ? climb_by_gradients(pool, starts, search) : climb_by_differences(pool, walkers, search);
}

bool basins_find(Evaluations *pool, Basins *search)
{
    const MethodContext *context = &pool->context;
    *search = (Basins){g_array_new(FALSE, FALSE, sizeof(Basin))};
    Starts starts;
    starts_init(&starts, context, RANDOM_STREAM_DRIVER - 200);
    starts.wanted = MAX(context->chains, context->settings->sampler.starts);
    starts_suggest(&starts, context->target, context->warm, 2 * starts.wanted);
    const bool healthy = find_starts(pool, &starts) && climb_from(pool, &starts, search);
    starts_clear(&starts);
    return healthy;
}

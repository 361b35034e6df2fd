#include "maximize/basins.h"

#include <string.h>

#include "numeric/dense.h"
#include "search/multistart.h"
#include "sampler/window.h"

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

void search_clear(Search *search)
{
    for (unsigned b = 0; search->basins && b < search->basins->len; b++) {
        g_free(g_array_index(search->basins, Basin, b).theta);
        g_free(g_array_index(search->basins, Basin, b).curvature);
    }
    g_clear_pointer(&search->basins, g_array_unref);
    g_clear_pointer(&search->widths, g_free);
}

static bool find_starts(Pool *pool, Starts *starts)
{
    for (Round round = {0}; starts_plan(starts, &pool->context, pool->walkers, &round);)
        if (!pool_run(pool, &round))
            return false;
    return starts->found->len || starts_fail(starts, pool->context.target, pool->error);
}

static void add_summit(Search *search, const Climb *climb, const Climber *summit)
{
    const size_t dim = summit->dim;
    const Basin basin = {dense_copy(summit->point->theta, dim), dense_copy(summit->curvature, dim * dim)};
    terrain_add_barrier(&climb->terrain, summit->x, NULL, basin.curvature);
    g_array_append_val(search->basins, basin);
}

/* A climber's own figure is taken at the summit, where a kink passes for noise. This takes third differences along a
 * short line beside it, at the spacing of a gradient's differences. */
static bool measure_jitter(Pool *pool, const Climb *climb, double *jitter)
{
    enum { DIFFERENCES = 9, POINTS = DIFFERENCES + 3 };
    const double offset = 0.3, spacing = 0.002;
    const Climber *summit = climb->modes->pdata[0];
    const size_t dim = summit->dim;
    double log_volume = 0, sizes[DIFFERENCES], heights[POINTS];
    g_autofree double *axes = terrain_axes(&climb->terrain, summit->x, summit->curvature, &log_volume);
    g_autofree double *direction = dense_new(dim);
    for (size_t i = 0; axes && i < dim * dim; i++)
        direction[i % dim] += axes[i] / sqrt(dim);
    g_autoptr(GArray) thetas = thetas_new();
    for (int k = 0; k < 2 * POINTS; k++)
        terrain_probe(&climb->terrain, summit->x, (k < POINTS ? offset : -offset) + k * spacing, direction, thetas);
    if (!pool_probe(pool, thetas, false))
        return false;
    /* One side may lie beyond a constraint. */
    const size_t first = isfinite(pool_height(pool, pool_point(pool, POINTS / 2))) ? 0 : POINTS;
    for (size_t k = 0; k < POINTS; k++)
        heights[k] = pool_height(pool, pool_point(pool, first + k));
    size_t count = 0;
    for (const double *h = heights; h < heights + DIFFERENCES; h++) {
        sizes[count] = fabs(h[3] - 3 * h[2] + 3 * h[1] - h[0]);
        count += isfinite(sizes[count]);
    }
    /* For normal noise, their median is three times its size. */
    *jitter = count ? dense_median(sizes, count) / 3 : 0;
    return true;
}

static bool climb_by_differences(Pool *pool, Search *search)
{
    Climb *climb = climb_new(&pool->context, RANDOM_STREAM_LEADER - 201);
    climb->terrain.prior_weight = pool->prior_weight;
    bool healthy = true;
    for (Round round = {0}; healthy && climb_plan(climb, pool->walkers, &round);)
        healthy = pool_run(pool, &round);
    search->starts = climb->progress.launched;
    for (unsigned m = 0; m < climb->modes->len; m++)
        add_summit(search, climb, climb->modes->pdata[m]);
    healthy = healthy && measure_jitter(pool, climb, &search->jitter);
    climb_free(climb);
    return healthy;
}

static bool climb_by_gradients(Pool *pool, const Starts *starts, Search *search)
{
    const double same_height = 0.02;
    const size_t count = search->starts = MIN(starts->found->len, (size_t)pool->context.settings->sampler.starts);
    g_autofree Quest *quests = g_new(Quest, count);
    g_autofree Top *tops = g_new(Top, count);
    for (size_t s = 0; s < count; s++)
        quests[s] = (Quest){starts_point(starts, s)->theta, .for_mass = true};
    const bool healthy = seek(pool, quests, count, tops);
    for (size_t s = 0; s < count; s++) {
        bool known = false;
        for (size_t earlier = 0; earlier < s; earlier++)
            known |= fabs(tops[s].height - tops[earlier].height) < same_height;
        if (!known)
            g_array_append_vals(search->basins, &(Basin){dense_copy(tops[s].point->theta, pool->context.target->dim)},
                                1);
        top_clear(&tops[s]);
    }
    return healthy;
}

static bool climb_from(Pool *pool, const Starts *starts, Search *search)
{
    const MethodContext *context = &pool->context;
    for (int c = 0; c < context->chains; c++)
        memcpy(pool->walkers[c].point, starts_point(starts, c % starts->found->len), context->target->point_size);
    g_autofree Space *natural = space_new(context->target, SPACE_NATURAL);
    search->widths = walkers_spread(context, pool->walkers, natural);
    return seekers_use_gradients(context->target) ? climb_by_gradients(pool, starts, search)
                                                  : climb_by_differences(pool, search);
}

bool search_run(Pool *pool, Search *search)
{
    const MethodContext *context = &pool->context;
    *search = (Search){g_array_new(FALSE, FALSE, sizeof(Basin))};
    Starts starts;
    starts_init(&starts, context, RANDOM_STREAM_LEADER - 200);
    starts.wanted = MAX(context->chains, context->settings->sampler.starts);
    starts_suggest(&starts, context->target, context->hint, 2 * starts.wanted);
    const bool healthy = find_starts(pool, &starts) && climb_from(pool, &starts, search);
    starts_clear(&starts);
    return healthy;
}

#include "maximize/local_search.h"

#include <string.h>

#include "search/cma_es.h"
#include "search/lbfgs.h"
#include "maximize/slice.h"
#include "numeric/dense.h"
#include "search/bfgs.h"

enum { MOST_BY_DIFFERENCES = 30 };

/* The weight of the barrier at the bounds, which is also how much height each bound that holds the maximum can cost. */
static const double FAINT_BARRIER = 1e-6;

/* The gains at which each way ends. L-BFGS expects far too little on a ridge, and its calls are cheap. */
static const double CLIMBER_TOLERANCE = 1e-6, EVOLUTION_TOLERANCE = 1e-5, LBFGS_TOLERANCE = 1e-11;

/* One that stalls while expecting less than this is at the top for all practical purposes. */
static const double NEGLIGIBLE_GAIN = 0.005;

typedef struct {
    Pool *pool;
    const Quest *quest;
    Top *top;
    Slice *slice;
    Terrain terrain;
    double score; /* of the top, barrier included */
    bool started, met_wall;
    size_t asked;
    Target stand_in; /* for the climber, which sees the free parameters alone */

    /* At most one is at work. */
    Lbfgs *lbfgs;
    Climber *climber;
    Evolution *evolution;
} Seeker;

bool seekers_use_gradients(const Target *target)
{
    return target->has_gradient && target->dim > (target->has_walls ? 2 : 1) * MOST_BY_DIFFERENCES;
}

void top_clear(Top *top)
{
    g_clear_pointer(&top->point, g_free);
}

static Seeker seeker_open(Pool *pool, const Quest *quest, Top *top)
{
    const Target *target = pool->context.target;
    const SpaceKind kind = seekers_use_gradients(target) ? SPACE_UNBOUNDED : SPACE_BOXED;
    Slice *slice = slice_new(target, kind, quest->theta, quest->held);
    *top = (Top){g_malloc0(target->point_size), -INFINITY, quest->jitter};
    const Terrain terrain = {slice->space, pool->prior_weight, quest->for_mass ? 1 : FAINT_BARRIER, CLIMBER_TOLERANCE};
    return (Seeker){pool,
                    quest,
                    top,
                    slice,
                    terrain,
                    -INFINITY,
                    .stand_in = {.dim = slice->dim, .point_size = sizeof(Point) + slice->dim * sizeof(double)}};
}

static void seeker_close(Seeker *seeker)
{
    g_clear_pointer(&seeker->lbfgs, lbfgs_free);
    g_clear_pointer(&seeker->climber, climber_free);
    g_clear_pointer(&seeker->evolution, evolution_free);
    slice_free(seeker->slice);
}

static void ask(Seeker *seeker, GArray *thetas)
{
    const Slice *slice = seeker->slice;
    const size_t before = thetas->len;
    if (!seeker->started) {
        thetas_add(thetas, slice->theta, slice->full_dim);
    } else if (seeker->lbfgs) {
        slice_add_place(slice, lbfgs_ask(seeker->lbfgs), thetas);
    } else if (seeker->climber) {
        g_autoptr(GArray) rows = thetas_new();
        climber_ask(seeker->climber, &seeker->terrain, rows);
        for (size_t first = 0; first < rows->len; first += slice->dim)
            slice_add_values(slice, &g_array_index(rows, double, first), thetas);
    } else if (seeker->evolution) {
        evolution_ask(seeker->evolution);
        for (size_t r = 0; r < seeker->evolution->size; r++)
            slice_add_place(slice, seeker->evolution->rows + r * slice->dim, thetas);
    }
    seeker->asked = (thetas->len - before) / slice->full_dim;
}

/* Keeps the point if it is the best so far. Returns its height with the Jacobian's share. */
static double consider(Seeker *seeker, const Point *point)
{
    const double height = pool_height(seeker->pool, point);
    seeker->met_wall |= !isfinite(height);
    if (!isfinite(height))
        return -INFINITY;
    g_autofree double *x = dense_new(seeker->slice->dim);
    const double score = height + seeker->terrain.volume_weight * slice_locate(seeker->slice, point->theta, x);
    if (score > seeker->score) {
        seeker->score = score;
        seeker->top->height = height;
        memcpy(seeker->top->point, point, seeker->pool->context.target->point_size);
    }
    return score;
}

static Point *reduce(const Seeker *seeker, const Point *point)
{
    Point *reduced = g_memdup2(point, seeker->stand_in.point_size);
    slice_take(seeker->slice, point->theta, reduced->theta);
    return reduced;
}

static void start(Seeker *seeker)
{
    const Slice *slice = seeker->slice;
    seeker->started = true;
    seeker->top->converged = !slice->dim;
    if (!slice->dim || !isfinite(seeker->top->height))
        return;
    g_autofree Point *point = reduce(seeker, seeker->top->point);
    if (seekers_use_gradients(seeker->pool->context.target)) {
        space_from_theta(slice->space, point->theta, point->theta);
        seeker->lbfgs = lbfgs_new(slice->dim, point->theta, seeker->quest->for_mass ? 1e-6 : LBFGS_TOLERANCE);
    } else {
        g_autofree double *curvature = slice_take_matrix(slice, seeker->quest->curvature);
        seeker->climber = climber_new(&seeker->terrain, &seeker->stand_in, point, curvature, false);
        seeker->climber->ascent.jitter = seeker->quest->jitter;
    }
}

static void tell_lbfgs(Seeker *seeker, size_t row, double score)
{
    const Slice *slice = seeker->slice;
    const double weight = seeker->terrain.volume_weight;
    g_autofree double *values = dense_new(slice->dim), *gradient = dense_new(slice->dim);
    slice_take(slice, pool_point(seeker->pool, row)->theta, values);
    slice_take(slice, pool_gradient(seeker->pool, row), gradient);
    /* space_pull_gradient gives the Jacobian a weight of 1. */
    for (size_t i = 0; i < slice->dim; i++)
        gradient[i] /= weight;
    space_pull_gradient(slice->space, values, gradient);
    for (size_t i = 0; i < slice->dim; i++)
        gradient[i] *= weight;
    if (lbfgs_tell(seeker->lbfgs, score, gradient))
        return;
    seeker->top->converged = lbfgs_promise(seeker->lbfgs) < NEGLIGIBLE_GAIN;
    g_clear_pointer(&seeker->lbfgs, lbfgs_free);
}

static void start_evolution(Seeker *seeker)
{
    const size_t dim = seeker->slice->dim;
    g_autofree double *factor = slice_take_matrix(seeker->slice, seeker->quest->curvature);
    /* Along a level ridge the curvature is singular. */
    for (size_t i = 0; i < dim; i++)
        factor[i * dim + i] *= 1 + 1e-6;
    if (!dense_invert_symmetric(factor, dim) || !dense_cholesky(factor, dim))
        return;
    /* At this width a child lies about one standard deviation from its parents. */
    for (size_t i = 0; i < dim * dim; i++)
        factor[i] /= sqrt(dim);
    g_autofree double *x = dense_new(dim);
    slice_locate(seeker->slice, seeker->top->point->theta, x);
    seeker->evolution = evolution_new(dim, x, factor, EVOLUTION_TOLERANCE + 2 * seeker->top->jitter,
                                      random_stream(seeker->pool->context.seed, RANDOM_STREAM_LEADER - 202));
}

static void tell_climber(Seeker *seeker, size_t first_row)
{
    Climber *climber = seeker->climber;
    const Ascent *ascent = &climber->ascent;
    const bool was_searching = ascent->stage == CLIMBER_SEARCHING;
    g_autoptr(GPtrArray) results = g_ptr_array_new_with_free_func(g_free);
    for (size_t r = 0; r < seeker->asked; r++)
        g_ptr_array_add(results, reduce(seeker, pool_point(seeker->pool, first_row + r)));
    climber_tell(climber, &seeker->terrain, &seeker->stand_in, (const Point *const *)results->pdata, seeker->asked);
    /* A line search that overshoots says nothing of where the top is; a difference that meets a wall does. */
    seeker->met_wall &= !was_searching || ascent->stage != CLIMBER_SLOPING;
    if (ascent->stage == CLIMBER_ARRIVED)
        climber_confirm(climber, &seeker->terrain);
    if (climber_is_moving(climber))
        return;
    const double jitter = seeker->top->jitter;
    const bool arrived = ascent->stage == CLIMBER_SUMMIT || ascent->promise < NEGLIGIBLE_GAIN + climber->dim * jitter;
    const bool on_kink = ascent->jitter > 10 * jitter + CLIMBER_TOLERANCE;
    seeker->top->converged = arrived && !seeker->met_wall && !on_kink;
    g_clear_pointer(&seeker->climber, climber_free);
    if (!seeker->top->converged)
        start_evolution(seeker);
}

static void tell(Seeker *seeker, size_t first_row)
{
    g_autofree double *scores = dense_new(seeker->asked + 1);
    for (size_t r = 0; r < seeker->asked; r++)
        scores[r] = consider(seeker, pool_point(seeker->pool, first_row + r));
    if (!seeker->started) {
        start(seeker);
    } else if (seeker->lbfgs) {
        tell_lbfgs(seeker, first_row, scores[0]);
    } else if (seeker->climber) {
        tell_climber(seeker, first_row);
    } else if (seeker->evolution && !evolution_tell(seeker->evolution, scores)) {
        seeker->top->converged = seeker->evolution->converged;
        g_clear_pointer(&seeker->evolution, evolution_free);
    }
}

static bool is_at_work(const Seeker *seeker)
{
    return !seeker->started || seeker->lbfgs || seeker->climber || seeker->evolution;
}

bool seek(Pool *pool, const Quest *quests, size_t count, Top *tops)
{
    g_autofree Seeker *seekers = g_new(Seeker, count);
    for (size_t s = 0; s < count; s++)
        seekers[s] = seeker_open(pool, &quests[s], &tops[s]);
    g_autoptr(GArray) thetas = thetas_new();
    bool healthy = true;
    for (bool working = count; working && healthy;) {
        working = false;
        g_array_set_size(thetas, 0);
        for (size_t s = 0; s < count; s++)
            ask(&seekers[s], thetas);
        healthy = pool_probe(pool, thetas, seekers_use_gradients(pool->context.target));
        for (size_t s = 0, row = 0; healthy && s < count; row += seekers[s++].asked) {
            tell(&seekers[s], row);
            working |= is_at_work(&seekers[s]);
        }
    }
    for (size_t s = 0; s < count; s++)
        seeker_close(&seekers[s]);
    return healthy;
}

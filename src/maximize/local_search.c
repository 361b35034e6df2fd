#include "maximize/local_search.h"

#include <string.h>

#include "numeric/dense.h"
#include "search/bfgs.h"
#include "search/cma_es.h"
#include "search/lbfgs.h"

enum { MOST_BY_DIFFERENCES = 30 };

/* The weight of the barrier at the bounds, which is also how much log density each bound that holds the maximum can
 * cost. */
static const double FAINT_BARRIER = 1e-6;

/* The gains at which each way ends. L-BFGS expects far too little on a ridge, and its calls are cheap. */
static const double BFGS_TOLERANCE = 1e-6, CMA_ES_TOLERANCE = 1e-5, LBFGS_TOLERANCE = 1e-11;

/* One that stalls while expecting less than this is at the top for all practical purposes. */
static const double NEGLIGIBLE_GAIN = 0.005;

typedef struct {
    Evaluations *pool;
    const LocalStart *origin;
    Top *top;
    Subspace *subspace;
    Objective objective;
    double score; /* of the top, barrier included */
    bool started, met_wall;
    size_t asked;

    /* At most one is at work. */
    Lbfgs *lbfgs;
    Bfgs *bfgs;
    CmaEs *cma_es;
} LocalSearch;

bool local_search_uses_gradients(const Target *target)
{
    return target->has_gradient && target->dim > (target->has_walls ? 2 : 1) * MOST_BY_DIFFERENCES;
}

void top_clear(Top *top)
{
    g_clear_pointer(&top->point, g_free);
}

static LocalSearch local_search_open(Evaluations *pool, const LocalStart *origin, Top *top)
{
    const Target *target = pool->context.target;
    const SpaceKind kind = local_search_uses_gradients(target) ? SPACE_UNBOUNDED : SPACE_BOXED;
    Subspace *subspace = subspace_new(target, kind, origin->theta, origin->held);
    *top = (Top){g_malloc0(target->point_size), -INFINITY, origin->jitter};
    const Objective objective = {subspace->space, pool->prior_weight, origin->for_mass ? 1 : FAINT_BARRIER,
                                 BFGS_TOLERANCE, .point_size = sizeof(Point) + subspace->dim * sizeof(double)};
    return (LocalSearch){pool, origin, top, subspace, objective, -INFINITY};
}

static void local_search_close(LocalSearch *local)
{
    g_clear_pointer(&local->lbfgs, lbfgs_free);
    g_clear_pointer(&local->bfgs, bfgs_free);
    g_clear_pointer(&local->cma_es, cma_es_free);
    subspace_free(local->subspace);
}

static void ask(LocalSearch *local, GArray *thetas)
{
    const Subspace *subspace = local->subspace;
    const size_t before = thetas->len;
    if (!local->started) {
        thetas_add(thetas, subspace->theta, subspace->full_dim);
    } else if (local->lbfgs) {
        subspace_add_place(subspace, lbfgs_ask(local->lbfgs), thetas);
    } else if (local->bfgs) {
        g_autoptr(GArray) rows = thetas_new();
        bfgs_ask(local->bfgs, &local->objective, rows);
        for (size_t first = 0; first < rows->len; first += subspace->dim)
            subspace_add_values(subspace, &g_array_index(rows, double, first), thetas);
    } else if (local->cma_es) {
        cma_es_ask(local->cma_es);
        for (size_t r = 0; r < local->cma_es->size; r++)
            subspace_add_place(subspace, local->cma_es->rows + r * subspace->dim, thetas);
    }
    local->asked = (thetas->len - before) / subspace->full_dim;
}

/* Keeps the point if it is the best so far. Returns its log density with the Jacobian's share. */
static double consider(LocalSearch *local, const Point *point)
{
    const double log_density = pool_objective(local->pool, point);
    local->met_wall |= !isfinite(log_density);
    if (!isfinite(log_density))
        return -INFINITY;
    g_autofree double *x = dense_new(local->subspace->dim);
    const double score =
        log_density + local->objective.volume_weight * subspace_locate(local->subspace, point->theta, x);
    if (score > local->score) {
        local->score = score;
        local->top->log_density = log_density;
        memcpy(local->top->point, point, local->pool->context.target->point_size);
    }
    return score;
}

static Point *reduce(const LocalSearch *local, const Point *point)
{
    Point *reduced = g_memdup2(point, local->objective.point_size);
    subspace_take(local->subspace, point->theta, reduced->theta);
    return reduced;
}

static void start(LocalSearch *local)
{
    const Subspace *subspace = local->subspace;
    local->started = true;
    local->top->converged = !subspace->dim;
    if (!subspace->dim || !isfinite(local->top->log_density))
        return;
    g_autofree Point *point = reduce(local, local->top->point);
    if (local_search_uses_gradients(local->pool->context.target)) {
        space_from_theta(subspace->space, point->theta, point->theta);
        local->lbfgs = lbfgs_new(subspace->dim, point->theta, local->origin->for_mass ? 1e-6 : LBFGS_TOLERANCE);
    } else {
        g_autofree double *curvature = subspace_take_matrix(subspace, local->origin->curvature);
        local->bfgs = bfgs_new(&local->objective, point, curvature, false);
        local->bfgs->ascent.jitter = local->origin->jitter;
    }
}

static void tell_lbfgs(LocalSearch *local, size_t row, double score)
{
    const Subspace *subspace = local->subspace;
    const double weight = local->objective.volume_weight;
    g_autofree double *values = dense_new(subspace->dim), *gradient = dense_new(subspace->dim);
    subspace_take(subspace, pool_point(local->pool, row)->theta, values);
    pool_gradient(local->pool, row, subspace, gradient);
    /* space_pull_gradient gives the Jacobian a weight of 1. */
    for (size_t i = 0; i < subspace->dim; i++)
        gradient[i] /= weight;
    space_pull_gradient(subspace->space, values, gradient);
    for (size_t i = 0; i < subspace->dim; i++)
        gradient[i] *= weight;
    if (lbfgs_tell(local->lbfgs, score, gradient))
        return;
    local->top->converged = lbfgs_promise(local->lbfgs) < NEGLIGIBLE_GAIN;
    g_clear_pointer(&local->lbfgs, lbfgs_free);
}

static void start_cma_es(LocalSearch *local)
{
    const size_t dim = local->subspace->dim;
    g_autofree double *factor = subspace_take_matrix(local->subspace, local->origin->curvature);
    /* Along a level ridge the curvature is singular. */
    for (size_t i = 0; i < dim; i++)
        factor[i * dim + i] *= 1 + 1e-6;
    if (!dense_invert_symmetric(factor, dim) || !dense_cholesky(factor, dim))
        return;
    /* At this width a child lies about one standard deviation from its parents. */
    for (size_t i = 0; i < dim * dim; i++)
        factor[i] /= sqrt(dim);
    g_autofree double *x = dense_new(dim);
    subspace_locate(local->subspace, local->top->point->theta, x);
    local->cma_es = cma_es_new(dim, x, factor, CMA_ES_TOLERANCE + 2 * local->top->jitter,
                               random_stream(local->pool->context.seed, RANDOM_STREAM_DRIVER - 202));
}

static void tell_bfgs(LocalSearch *local, size_t first_row)
{
    Bfgs *bfgs = local->bfgs;
    const Ascent *ascent = &bfgs->ascent;
    const bool was_searching = ascent->stage == BFGS_LINE_SEARCH;
    g_autoptr(GPtrArray) results = g_ptr_array_new_with_free_func(g_free);
    for (size_t r = 0; r < local->asked; r++)
        g_ptr_array_add(results, reduce(local, pool_point(local->pool, first_row + r)));
    bfgs_tell(bfgs, &local->objective, (const Point *const *)results->pdata, local->asked);
    /* A line search that overshoots says nothing of where the top is; a difference that meets a wall does. */
    local->met_wall &= !was_searching || ascent->stage != BFGS_GRADIENT;
    if (ascent->stage == BFGS_ARRIVED)
        bfgs_confirm(bfgs, &local->objective);
    if (bfgs_is_moving(bfgs))
        return;
    const double jitter = local->top->jitter;
    const bool arrived = ascent->stage == BFGS_CONVERGED || ascent->promise < NEGLIGIBLE_GAIN + bfgs->dim * jitter;
    const bool on_kink = ascent->jitter > 10 * jitter + BFGS_TOLERANCE;
    local->top->converged = arrived && !local->met_wall && !on_kink;
    g_clear_pointer(&local->bfgs, bfgs_free);
    if (!local->top->converged)
        start_cma_es(local);
}

static void tell(LocalSearch *local, size_t first_row)
{
    g_autofree double *scores = dense_new(local->asked + 1);
    for (size_t r = 0; r < local->asked; r++)
        scores[r] = consider(local, pool_point(local->pool, first_row + r));
    if (!local->started) {
        start(local);
    } else if (local->lbfgs) {
        tell_lbfgs(local, first_row, scores[0]);
    } else if (local->bfgs) {
        tell_bfgs(local, first_row);
    } else if (local->cma_es && !cma_es_tell(local->cma_es, scores)) {
        local->top->converged = local->cma_es->converged;
        g_clear_pointer(&local->cma_es, cma_es_free);
    }
}

bool local_search(Evaluations *pool, const LocalStart *origins, size_t count, Top *tops)
{
    g_autofree LocalSearch *searches = g_new(LocalSearch, count);
    for (size_t s = 0; s < count; s++)
        searches[s] = local_search_open(pool, &origins[s], &tops[s]);
    g_autoptr(GArray) thetas = thetas_new();
    bool healthy = true;
    for (bool working = count; working && healthy;) {
        working = false;
        g_array_set_size(thetas, 0);
        for (size_t s = 0; s < count; s++)
            ask(&searches[s], thetas);
        healthy = pool_probe(pool, thetas, local_search_uses_gradients(pool->context.target));
        for (size_t s = 0, row = 0; healthy && s < count; row += searches[s++].asked) {
            tell(&searches[s], row);
            working |= searches[s].lbfgs || searches[s].bfgs || searches[s].cma_es;
        }
    }
    for (size_t s = 0; s < count; s++)
        local_search_close(&searches[s]);
    return healthy;
}

#include "maximize/pool.h"

#include <inttypes.h>
#include <string.h>

#include "base/clock.h"
#include "base/log.h"
#include "numeric/dense.h"

static const double SECONDS_BETWEEN_LINES = 30;

/* Beside this weight on the likelihood, the prior's part of a gradient is lost to rounding. */
static const double OVERWHELMING = 0x1p200;

GArray *thetas_new(void)
{
    return g_array_new(FALSE, FALSE, sizeof(double));
}

double *thetas_add(GArray *thetas, const double *theta, size_t dim)
{
    g_array_append_vals(thetas, theta, dim);
    return &g_array_index(thetas, double, thetas->len - dim);
}

double pool_objective(const Evaluations *pool, const Point *point)
{
    return isfinite(point_log_density(point)) ? point->log_likelihood + pool->prior_weight * point->log_prior
                                              : -INFINITY;
}

void pool_gradient(const Evaluations *pool, size_t row, const Subspace *subspace, double *gradient)
{
    subspace_take(subspace, points_gradient(pool->context.points, row), gradient);
    for (size_t i = 0; i < subspace->dim; i++)
        gradient[i] /= pool->context.points->likelihood_weight;
}

bool pool_run(Evaluations *pool)
{
    if (!evaluate_points(pool->scheduler, pool->context.points, &(Supervisor){0}, NULL, pool->error))
        return false;
    tally_add_points(&pool->tally, pool->context.points);
    for (size_t row = 0; row < points_count(pool->context.points); row++)
        if (pool_objective(pool, pool_point(pool, row)) > pool_objective(pool, pool->highest))
            memcpy(pool->highest, pool_point(pool, row), pool->context.target->point_size);
    if (clock_seconds() < pool->last_line + SECONDS_BETWEEN_LINES)
        return true;
    pool->last_line = clock_seconds();
    log_note("%" PRId64 " calls; the highest so far is %.4f", tally_calls(&pool->tally),
             pool_objective(pool, pool->highest));
    return true;
}

bool pool_probe(Evaluations *pool, GArray *thetas, bool with_gradients)
{
    Points *points = pool->context.points;
    points_reset(points);
    points->with_gradients = with_gradients;
    points->likelihood_weight = pool->prior_weight > 0 ? 1 : OVERWHELMING;
    points_add(points, (const double *)thetas->data, thetas->len / pool->context.target->dim);
    return pool_run(pool);
}

bool pool_vary(Evaluations *pool, const double *theta, const double *values, double *log_densities)
{
    const size_t dim = pool->context.target->dim, most_numbers = 1 << 20;
    g_autoptr(GArray) thetas = thetas_new();
    for (size_t first = 0, end = 0; first < dim; first = end) {
        for (g_array_set_size(thetas, 0); end < dim && thetas->len < most_numbers; end++)
            if (!isnan(values[end]))
                thetas_add(thetas, theta, dim)[end] = values[end];
        if (!pool_probe(pool, thetas, false))
            return false;
        for (size_t i = first, row = 0; i < end; i++)
            log_densities[i] = isnan(values[i]) ? NAN : pool_objective(pool, pool_point(pool, row++));
    }
    return true;
}

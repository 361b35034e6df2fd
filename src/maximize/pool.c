#include "maximize/pool.h"

#include <inttypes.h>
#include <string.h>

#include "base/clock.h"
#include "base/log.h"
#include "numeric/dense.h"
#include "sampler/probe.h"
#include "sampler/starts.h"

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

Evaluations pool_open(MethodContext context, Scheduler *scheduler, double prior_weight, GError **error)
{
    Evaluations pool = {context, scheduler, prior_weight, chains_new(context.target, context.seed, context.chains)};
    pool.walkers = chains_lend_walkers(pool.chains, context.chains);
    pool.gradient = dense_new(context.target->dim);
    pool.highest = g_malloc0(context.target->point_size);
    pool.highest->log_prior = -INFINITY;
    pool.next_line = clock_seconds() + SECONDS_BETWEEN_LINES;
    pool.error = error;
    return pool;
}

void pool_close(Evaluations *pool)
{
    chains_free(pool->chains, pool->context.chains);
    g_free(pool->walkers);
    g_free(pool->gradient);
    g_free(pool->highest);
}

double pool_objective(const Evaluations *pool, const Point *point)
{
    return isfinite(point_log_density(point)) ? point->log_likelihood + pool->prior_weight * point->log_prior
                                              : -INFINITY;
}

const Point *pool_point(const Evaluations *pool, size_t row)
{
    const MethodContext *context = &pool->context;
    const double *gradient = NULL;
    return pool->with_gradients ? slope_result(context->target, pool->walkers, context->chains, row, &gradient)
                                : probe_result(context->target, pool->walkers, context->chains, row, NULL);
}

static double likelihood_weight(const Evaluations *pool)
{
    return pool->prior_weight > 0 ? 1 : OVERWHELMING;
}

const double *pool_gradient(Evaluations *pool, size_t row)
{
    const double *gradient = NULL, scale = 1 / likelihood_weight(pool);
    slope_result(pool->context.target, pool->walkers, pool->context.chains, row, &gradient);
    for (size_t i = 0; i < pool->context.target->dim; i++)
        pool->gradient[i] = scale * gradient[i];
    return pool->gradient;
}

static void take_stock(Evaluations *pool, size_t rows)
{
    for (int c = 0; c < pool->context.chains; c++) {
        pool->walkers[c] = pool->chains[c].walker;
        tally_add(&pool->tally, &pool->chains[c].round);
    }
    for (size_t row = 0; row < rows; row++)
        if (pool_objective(pool, pool_point(pool, row)) > pool_objective(pool, pool->highest))
            memcpy(pool->highest, pool_point(pool, row), pool->context.target->point_size);
    if (clock_seconds() < pool->next_line)
        return;
    pool->next_line = clock_seconds() + SECONDS_BETWEEN_LINES;
    log_note("%" PRId64 " calls; the highest so far is %.4f", tally_calls(&pool->tally),
             pool_objective(pool, pool->highest));
}

bool pool_run(Evaluations *pool, Round *round)
{
    Assignment assignment = {*round};
    *round = (Round){0};
    for (int c = 0; c < pool->context.chains; c++)
        chain_begin_round(&pool->chains[c], false);
    pool->with_gradients = g_str_equal(assignment.round.kernel, kernel_gradient.name);
    const size_t rows = assignment.round.total_steps;
    Interrupt interrupt = INTERRUPT_NONE;
    const bool done =
        scheduler_run(pool->scheduler, &assignment, pool->chains, &(Supervisor){0}, &interrupt, pool->error) &&
        (!interrupt || fail_running(pool->error, "stopped: %s", interrupt_explain(interrupt)));
    round_clear(&assignment.round);
    if (done)
        take_stock(pool, rows);
    return done;
}

bool pool_probe(Evaluations *pool, GArray *thetas, bool with_gradients)
{
    Round round = {0};
    if (with_gradients) {
        Pack tuning = pack_writer();
        slope_pack(&tuning, pool->context.chains, thetas, likelihood_weight(pool));
        round_set(&round, ROUND_SEARCH, "slopes", &kernel_gradient, &tuning);
        round.total_steps = thetas->len / pool->context.target->dim;
    } else {
        round_set_probes(&round, "probes", &pool->context, thetas);
    }
    return pool_run(pool, &round);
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

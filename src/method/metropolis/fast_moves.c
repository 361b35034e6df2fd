/* Moves of the cheap parameters alone. */
#include <string.h>

#include "method/metropolis/kernel.h"
#include "numeric/dense.h"

/* A parameter is fast if moving it costs under this share of a full call. */
static const double FAST_COST = 0.1;
/* The fast moves after a full one may together cost this share of it. */
static const double BUDGET = 0.1;

struct FastMoves {
    const Space *space;
    const FastTuning *tuning;
    size_t count, size;
    size_t *parameters;
    double *factor; /* the lower Cholesky factor of the fast parameters' conditional covariance */
    double *x, *offset, *pull, *white, *step;
};

static bool is_slow(const Target *target, size_t parameter)
{
    return target->change_cost[parameter] > FAST_COST;
}

/* Returns how many there are, and the cost of the dearest. */
static size_t count_fast(const Target *target, double *cost)
{
    size_t size = 0;
    *cost = 0;
    for (size_t i = 0; target->plugins && i < target->dim; i++) {
        if (is_slow(target, i))
            continue;
        *cost = fmax(*cost, target->change_cost[i]);
        size++;
    }
    /* Parameters that no plugin sees are no reason to depart from the plain kernel. */
    return *cost > 0 && size < target->dim ? size : 0;
}

bool has_fast_parameters(const Target *target)
{
    double cost = 0;
    return count_fast(target, &cost);
}

size_t fast_moves_affordable(const Target *target)
{
    double cost = 0;
    const size_t size = count_fast(target, &cost);
    return size ? (size_t)fmin(BUDGET / cost, 2.0 * (double)size) : 0;
}

void fast_tuning_set(FastTuning *tuning, const Target *target, const double *mean, const double *covariance)
{
    const size_t dim = target->dim;
    fast_tuning_clear(tuning);
    if (!has_fast_parameters(target))
        return;
    g_autofree double *precision = dense_copy(covariance, dim * dim);
    if (!dense_invert_symmetric(precision, dim))
        return;
    tuning->mean = dense_copy(mean, dim);
    tuning->precision = g_steal_pointer(&precision);
}

void fast_tuning_pack(FastTuning *tuning, size_t dim, Pack *pack)
{
    pack_doubles(pack, &tuning->mean, dim);
    pack_doubles(pack, &tuning->precision, dim * dim);
}

void fast_tuning_clear(FastTuning *tuning)
{
    g_clear_pointer(&tuning->mean, g_free);
    g_clear_pointer(&tuning->precision, g_free);
}

/* A cheap parameter stays out if its coordinate would drag a slow one along, as a hierarchy's scale does its elements.
 * Returns how many are left. */
static size_t find_movable(const Target *target, const Space *space, size_t *parameters)
{
    g_autofree bool *held = g_new(bool, target->dim);
    for (size_t i = 0; i < target->dim; i++)
        held[i] = is_slow(target, i);
    space_mark_parents(space, held);
    size_t size = 0;
    for (size_t i = 0; i < target->dim; i++)
        if (!held[i])
            parameters[size++] = i;
    return size;
}

FastMoves *fast_moves_new(const Target *target, const Space *space, const FastTuning *tuning)
{
    if (!tuning->mean)
        return NULL;
    const size_t dim = target->dim;
    FastMoves *moves = g_new(FastMoves, 1);
    *moves = (FastMoves){space,
                         tuning,
                         .parameters = g_new0(size_t, dim),
                         .x = dense_new(dim),
                         dense_new(dim),
                         dense_new(dim),
                         dense_new(dim),
                         dense_new(dim)};
    const size_t size = moves->size = find_movable(target, space, moves->parameters);
    moves->factor = dense_new(size * size);
    for (size_t i = 0; i < size; i++)
        for (size_t j = 0; j < size; j++)
            moves->factor[i * size + j] = tuning->precision[moves->parameters[i] * dim + moves->parameters[j]];
    if (size && dense_invert_symmetric(moves->factor, size) && dense_cholesky(moves->factor, size))
        moves->count = fast_moves_affordable(target);
    return moves;
}

void fast_moves_free(FastMoves *moves)
{
    if (!moves)
        return;
    FREE_ALL(moves->parameters, moves->factor, moves->x, moves->offset, moves->pull, moves->white, moves->step, moves);
}

size_t fast_moves_count(const FastMoves *moves)
{
    return moves ? moves->count : 0;
}

/* The fast parameters' offset from their conditional mean, in units in which their conditional covariance is 1. */
static void whiten(FastMoves *moves)
{
    const size_t dim = moves->space->dim;
    for (size_t i = 0; i < dim; i++)
        moves->offset[i] = moves->x[i] - moves->tuning->mean[i];
    for (size_t i = 0; i < moves->size; i++)
        moves->pull[i] = dense_dot(moves->tuning->precision + moves->parameters[i] * dim, moves->offset, dim);
    dense_apply_transposed(moves->factor, moves->pull, moves->size, moves->size, moves->white);
}

double fast_moves_propose(FastMoves *moves, Walker *walker, double *theta)
{
    const size_t size = moves->size;
    Random *random = &walker->random;
    double log_correction = -space_from_theta(moves->space, walker->point->theta, moves->x);
    whiten(moves);

    /* Crank-Nicolson steps go far where the approximation holds, and random-walk steps work where it does not. */
    const bool plain = random_uniform(random) < 0.25;
    const double walk = metropolis_best_step(size);
    const double noise = plain ? walk : fmin(1, pow(fmin(walk, 1) / 2, 1.3 * random_uniform(random) - 0.3));
    const double keep = plain ? 1 : sqrt(1 - noise * noise);
    for (size_t i = 0; i < size; i++) {
        const double before = moves->white[i], after = keep * before + noise * random_normal(random);
        log_correction += plain ? 0 : (after * after - before * before) / 2;
        moves->white[i] = after - before;
    }
    dense_apply(moves->factor, moves->white, size, size, moves->step);
    for (size_t i = 0; i < size; i++)
        moves->x[moves->parameters[i]] += moves->step[i];
    const bool within_period = space_wrap(moves->space, moves->x);
    log_correction += space_to_theta(moves->space, moves->x, moves->offset);

    /* The slow parameters must stay bit-identical, or their plugins would be called again. */
    memcpy(theta, walker->point->theta, moves->space->dim * sizeof *theta);
    for (size_t i = 0; i < size; i++)
        theta[moves->parameters[i]] = moves->offset[moves->parameters[i]];
    return plain || within_period ? log_correction : -INFINITY;
}

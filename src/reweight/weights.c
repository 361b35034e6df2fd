/* From importance weights to draws of equal weight.
 *
 * The chains are laid end to end, resampled systematically in that order, and cut up again. A heavy draw thus becomes a
 * run of repeats, as in a chain that stayed put, and the usual ESS and MCSE count what the weights cost. Resampling
 * each chain apart would give the chains equal shares, whatever their weights. */
#include "reweight/internal.h"

#include "numeric/dense.h"
#include "numeric/pareto.h"
#include "stats/estimate.h"

enum { BATCHES = 32 };

/* Chance alone raises R-hat by about one over the effective draws in a chain. */
static const double ESS_FOR_A_CHAIN = 400;

/* Draws without weight say nothing of the tail, and are left out of the fit. */
static double smooth(double *log_weights, size_t count, size_t *allowed)
{
    g_autofree double *finite = dense_new(count);
    *allowed = 0;
    for (size_t i = 0; i < count; i++)
        if (isfinite(log_weights[i]))
            finite[(*allowed)++] = log_weights[i];
    const double shape = pareto_smooth(finite, *allowed);
    for (size_t i = 0, next = 0; i < count; i++)
        if (isfinite(log_weights[i]))
            log_weights[i] = finite[next++];
    return shape;
}

/* The weights have a mean of 1, so this error is relative. */
static double batch_error(const double *weights, size_t count)
{
    double squares = 0;
    for (size_t batch = 0; batch < BATCHES; batch++) {
        double excess = 0;
        for (size_t i = count * batch / BATCHES; i < count * (batch + 1) / BATCHES; i++)
            excess += weights[i] - 1;
        squares += square(excess);
    }
    return sqrt(squares * BATCHES / (BATCHES - 1)) / (double)count;
}

/* Kish's figure ignores the chains' autocorrelation, and that of the new log density may miss a heavy draw. */
static double effective_draws(const Score *scores, const double *weights, const size_t *ends, size_t chains,
                              size_t length)
{
    const size_t count = chains * length;
    g_autofree double *densities = dense_new(count);
    for (size_t i = 0, next = 0; i < count; i++)
        while (next < ends[i])
            densities[next++] = scores[i].log_density;
    g_autoptr(Estimator) estimator = estimator_new(chains, length);
    const Estimate estimate = estimator_run(estimator, densities, &(Column){.lower = -INFINITY, .upper = INFINITY});
    return fmin(square((double)count) / dense_dot(weights, weights, count), estimate.ess_bulk);
}

/* As many as the run had, unless that leaves them too little each. */
static size_t count_chains(size_t most, size_t draws, double ess)
{
    size_t chosen = most;
    for (size_t chains = most; chains >= 2 && ess < ESS_FOR_A_CHAIN * (double)chosen; chains--)
        chosen = draws % chains ? chosen : chains;
    return chosen;
}

Weights weights_resample(const Score *scores, size_t chains, size_t length, Random *random, size_t *ends)
{
    const size_t count = chains * length;
    g_autofree double *weights = dense_new(count);
    for (size_t i = 0; i < count; i++)
        weights[i] = scores[i].log_weight;
    size_t allowed = 0;
    Weights result = {smooth(weights, count, &allowed), PARETO_SHAPE_LIMIT};
    if (!allowed)
        return result;
    /* Few draws need a lighter tail (Vehtari and others 2024). */
    result.shape_limit = CLAMP(1 - 1 / log10((double)allowed + 1), 0.5, PARETO_SHAPE_LIMIT);
    result.log_mean = log_sum_exp(weights, count) - log((double)count);

    double reached = random_uniform(random);
    size_t last_allowed = 0;
    for (size_t i = 0; i < count; i++) {
        weights[i] = exp(weights[i] - result.log_mean);
        reached += weights[i];
        ends[i] = MIN((size_t)reached, count);
        last_allowed = weights[i] > 0 ? i : last_allowed;
    }
    for (size_t i = last_allowed; i < count; i++) /* the sum may round to just short */
        ends[i] = count;
    result.log_mean_error = batch_error(weights, count);
    result.ess = effective_draws(scores, weights, ends, chains, length);
    result.chains = count_chains(chains, count, result.ess);
    return result;
}

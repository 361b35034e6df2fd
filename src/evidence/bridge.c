#include "evidence/bridge.h"

#include <gsl/gsl_statistics_double.h>
#include <math.h>

#include "numeric/dense.h"
#include "stats/estimate.h"

static const double TOLERANCE = 1e-5;
enum { MOST_ITERATIONS = 200 };

LogEstimate log_mean_estimate(const double *log_values, size_t count)
{
    const double log_sum = log_sum_exp(log_values, count);
    double squares = 0;
    for (size_t i = 0; i < count; i++)
        squares += exp(2 * (log_values[i] - log_sum));
    return (LogEstimate){log_sum - log((double)count), sqrt(fdim(squares, 1 / (double)count))};
}

/* Fills each point's chance of having come from the other sample, and returns their mean. `side` is 1 for the draws. */
static double weigh(const double *log_ratios, size_t count, double log_odds, double side, double *chances)
{
    double total = 0;
    for (size_t i = 0; i < count; i++)
        total += chances[i] = 1 / (1 + exp(side * (log_ratios[i] + log_odds)));
    return total / (double)count;
}

LogEstimate bridge_estimate(const double *at_draws, size_t chains, size_t draws, const double *at_proposals,
                            size_t proposals)
{
    const size_t count = chains * draws;
    const double log_sizes = log((double)count / (double)proposals);
    g_autofree double *of_draws = dense_copy(at_draws, count), *of_proposals = dense_new(proposals);
    double value = dense_median(of_draws, count), change = INFINITY, proposals_mean = 0, draws_mean = 0;
    for (int iteration = 0; iteration < MOST_ITERATIONS && fabs(change) > TOLERANCE; iteration++) {
        draws_mean = weigh(at_draws, count, log_sizes - value, 1, of_draws);
        proposals_mean = weigh(at_proposals, proposals, log_sizes - value, -1, of_proposals);
        change = log(proposals_mean / draws_mean) - log_sizes;
        value += change;
    }
    if (!(fabs(change) <= TOLERANCE))
        return (LogEstimate){NAN, NAN};

    /* Fruehwirth-Schnatter (2004), with the draws' autocorrelation. */
    g_autoptr(Estimator) estimator = estimator_new(chains, draws);
    const Estimate estimate = estimator_run(estimator, of_draws, &(Column){.lower = -INFINITY, .upper = INFINITY});
    const double from_draws = fmax(estimate.mcse, estimate.sd / sqrt((double)count)) / draws_mean;
    const double from_proposals = gsl_stats_sd(of_proposals, 1, proposals) / sqrt((double)proposals) / proposals_mean;
    return (LogEstimate){value, hypot(from_draws, from_proposals)};
}

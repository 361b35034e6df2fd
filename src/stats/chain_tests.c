#include "stats/chain_tests.h"

#include <glib.h>
#include <gsl/gsl_cdf.h>
#include <gsl/gsl_statistics_double.h>
#include <math.h>

#include "numeric/dense.h"
#include "stats/autocovariance.h"
#include "stats/location.h"
#include "stats/sort.h"

#define UPPER_LIMIT_PROBABILITY 0.975
#define CHI_SQUARED_DEGREES 4e5 /* beyond this denominator, R takes an F distribution for a chi-squared */

#define RAFTERY_QUANTILE 0.025
#define RAFTERY_ACCURACY 0.005
#define RAFTERY_PROBABILITY 0.95
#define RAFTERY_CONVERGENCE 0.001

enum { MAX_ORDER = 100 }; /* 10 log10 of any count */

/* By bisection, since GSL's own inverse fails to converge at many degrees of freedom. */
static double f_quantile(double probability, double numerator, double denominator)
{
    if (isnan(denominator))
        return NAN;
    if (denominator > CHI_SQUARED_DEGREES)
        return gsl_cdf_chisq_Pinv(probability, numerator) / numerator;
    double low = 0.5, high = 1e6;
    while (high - low > 1e-10 * low) {
        const double middle = sqrt(low * high);
        *(gsl_cdf_fdist_P(middle, numerator, denominator) < probability ? &low : &high) = middle;
    }
    return low;
}

/* With the correction for degrees of freedom of Brooks and Gelman (1998). */
Psrf psrf(const double *values, size_t chains, size_t draws)
{
    const Spread all = spread_of(values, chains * draws);
    if (chains < 2 || draws < 2 || !(all.sd > 0))
        return (Psrf){NAN, NAN};
    g_autofree double *variances = dense_new(chains), *squared_offsets = dense_new(chains);
    for (size_t c = 0; c < chains; c++) {
        const Spread own = spread_of(values + c * draws, draws);
        variances[c] = square(own.sd / all.sd);
        squared_offsets[c] = square((own.mean - all.mean) / all.sd);
    }
    const double m = (double)chains, n = (double)draws, inflation = 1 + 1 / m;
    const double within = gsl_stats_mean(variances, 1, chains);
    const double between = n * gsl_stats_mean(squared_offsets, 1, chains) * m / (m - 1);
    const double within_error = gsl_stats_variance(variances, 1, chains) / m;
    const double cross_error = n / m * gsl_stats_covariance(variances, 1, squared_offsets, 1, chains);
    const double pooled = ((n - 1) * within + inflation * between) / n;
    const double pooled_error = (square(n - 1) * within_error + 2 * square(inflation * between) / (m - 1) +
                                 2 * (n - 1) * inflation * cross_error) /
                                square(n);
    const double degrees = 2 * square(pooled) / pooled_error, correction = 1 + 2 / (degrees + 1);
    const double fixed = (n - 1) / n, random = inflation * between / (n * within);
    const double quantile = f_quantile(UPPER_LIMIT_PROBABILITY, m - 1, 2 * square(within) / within_error);
    return (Psrf){sqrt(correction * (fixed + random)), sqrt(correction * (fixed + quantile * random))};
}

static bool is_straight(const double *values, size_t count)
{
    const double rise = values[count - 1] - values[0];
    for (size_t i = 1; i + 1 < count; i++)
        if (fabs(values[i] - values[0] - rise * (double)i / (double)(count - 1)) > 1e-8 * fabs(rise))
            return false;
    return true;
}

/* Solves the Yule-Walker equations for each order in turn (Levinson and Durbin). */
double spectral_time(const double *values, size_t count)
{
    if (is_straight(values, count))
        return 0;
    const double n = (double)count;
    const size_t orders = MIN(count - 1, MIN((size_t)(10 * log10(n)), MAX_ORDER));
    double rho[MAX_ORDER + 1], coefficients[MAX_ORDER + 1] = {0}, previous[MAX_ORDER + 1];
    autocorrelation(values, count, orders + 1, rho);
    double unexplained = 1, best_score = 0, time = rho[0];
    for (size_t order = 1; order <= orders; order++) {
        double partial = rho[order], sum = 0;
        for (size_t k = 1; k < order; k++) {
            previous[k] = coefficients[k];
            partial -= previous[k] * rho[order - k];
        }
        coefficients[order] = partial /= unexplained;
        for (size_t k = 1; k < order; k++)
            sum += coefficients[k] = previous[k] - partial * previous[order - k];
        unexplained *= 1 - square(partial);
        const double score = n * log(unexplained) + 2 * (double)order;
        if (score < best_score) {
            best_score = score;
            time = unexplained * (n - 1) / (n - (double)order - 1) / square(1 - sum - partial);
        }
    }
    return time;
}

double geweke(const double *chain, size_t count)
{
    if (count < 2)
        return NAN;
    const size_t early = (size_t)ceil(1 + 0.1 * (double)(count - 1)), skipped = (count - 1) / 2, late = count - skipped;
    const Spread first = spread_of(chain, early), last = spread_of(chain + skipped, late);
    return (first.mean - last.mean) / hypot(first.sd * sqrt(spectral_time(chain, early) / (double)early),
                                            last.sd * sqrt(spectral_time(chain + skipped, late) / (double)late));
}

/* Counts the runs of `length` in every `thin`th flag, each under the number that its flags spell in binary. */
static void count_patterns(const bool *flags, size_t count, size_t thin, unsigned length, double *counts)
{
    size_t whole[8] = {0};
    unsigned pattern = 0;
    for (size_t i = 0; i < count; i += thin) {
        pattern = (2 * pattern + flags[i]) & ((1U << length) - 1);
        whole[pattern] += i >= (length - 1) * thin;
    }
    for (unsigned p = 0; p < 1U << length; p++)
        counts[p] = (double)whole[p];
}

/* Whether BIC prefers a first-order Markov chain to a second-order one. */
static bool is_first_order(const bool *flags, size_t count, size_t thin)
{
    double triples[8], deviance = 0, total = 0;
    count_patterns(flags, count, thin, 3, triples);
    for (unsigned p = 0; p < 8; p++) {
        const double with_middle = triples[p] + triples[p ^ 1] + triples[p ^ 4] + triples[p ^ 5];
        const double fitted = (triples[p] + triples[p ^ 1]) * (triples[p] + triples[p ^ 4]) / with_middle;
        deviance += triples[p] > 0 ? 2 * triples[p] * log(triples[p] / fitted) : 0;
        total += triples[p];
    }
    return deviance < 2 * log(total);
}

static bool *flag_lowest(const double *chain, size_t count)
{
    g_autofree double *copy = g_memdup2(chain, count * sizeof *chain);
    const double cut = sorted_quantile(sort_in_place(copy, count), RAFTERY_QUANTILE);
    bool *flags = g_new(bool, count);
    for (size_t i = 0; i < count; i++)
        flags[i] = chain[i] <= cut;
    return flags;
}

RafteryLewis raftery_lewis(const double *chain, size_t count)
{
    const double precision = square(gsl_cdf_ugaussian_Pinv((1 + RAFTERY_PROBABILITY) / 2) / RAFTERY_ACCURACY);
    RafteryLewis result = {NAN, NAN, ceil(RAFTERY_QUANTILE * (1 - RAFTERY_QUANTILE) * precision), NAN};
    double range[2];
    if ((double)count < result.minimum || !find_range(chain, count, range))
        return result;
    g_autofree bool *flags = flag_lowest(chain, count);
    size_t thin = 1;
    while (!is_first_order(flags, count, thin))
        if (3 * ++thin >= count)
            return result;

    double pairs[4];
    count_patterns(flags, count, thin, 2, pairs);
    const double enter = pairs[1] / (pairs[0] + pairs[1]), leave = pairs[2] / (pairs[2] + pairs[3]),
                 rate = enter + leave;
    result.burn_in = (double)thin * ceil(log(RAFTERY_CONVERGENCE * rate / fmax(enter, leave)) / log(fabs(1 - rate)));
    result.total = result.burn_in + (double)thin * ceil((2 - rate) * enter * leave * precision / pow(rate, 3));
    const double ratio = result.total / result.minimum, scale = pow(10, 2 - floor(log10(ratio)));
    result.dependence = rint(ratio * scale) / scale; /* coda keeps three digits */
    return result;
}

#include <float.h>

#include "numeric/dense.h"
#include "numeric/pareto.h"
#include "numeric/vector_math.h"
#include "predict/internal.h"
#include "stats/sort.h"

/* The tail is sought below a quantile of so many evenly spaced draws, with a margin that seldom leaves it short. */
enum { PROBES = 128 };
#define PROBE_MARGIN 1.5

/* The vector exponential takes a slow path near underflow. */
#define NEGLIGIBLE (-600.0)

struct Psis {
    size_t draws, tail; /* the tail has at most so many of the largest weights */
    double *lowest, *excess;
};

Psis *psis_new(size_t draws, double efficiency)
{
    const double tail = ceil(fmin(0.2 * (double)draws, 3 * sqrt((double)draws / efficiency)));
    Psis *psis = g_new(Psis, 1);
    *psis = (Psis){draws, MIN((size_t)tail, draws - 1), dense_new(MAX(draws + 1, PROBES)), dense_new(draws)};
    return psis;
}

void psis_free(Psis *psis)
{
    FREE_ALL(psis->lowest, psis->excess, psis);
}

/* Sorts at least the tail + 1 lowest values into `lowest`, and few of the others. */
static void sort_lowest(Psis *psis, const double *values)
{
    for (size_t p = 0; p < PROBES; p++)
        psis->lowest[p] = values[p * psis->draws / PROBES];
    sort_in_place(psis->lowest, PROBES);
    const double share = PROBE_MARGIN * (double)psis->tail / (double)psis->draws;
    const size_t rank = MIN((size_t)(share * PROBES) + 2, PROBES / 2 - 1);
    const double limits[] = {psis->lowest[rank], psis->lowest[2 * rank], INFINITY};
    size_t count = 0;
    for (const double *limit = limits; count <= psis->tail; limit++) {
        count = 0;
        for (size_t d = 0; d < psis->draws; d++) {
            psis->lowest[count] = values[d];
            count += values[d] <= *limit;
        }
    }
    sort_in_place(psis->lowest, count);
}

/* The sum of exp(sign * (value - origin)) over the values from `floor` up. */
VECTORISED static double sum_exponentials(const double *values, size_t count, double sign, double origin, double floor)
{
    double sum = 0;
#pragma omp simd reduction(+ : sum)
    for (size_t i = 0; i < count; i++) {
        const double gap = sign * (values[i] - origin);
        sum += exp(values[i] < floor || gap < NEGLIGIBLE ? NEGLIGIBLE : gap);
    }
    return sum;
}

/* A draw's weight is 1 / likelihood, here relative to the largest. So outside the tail, weight times likelihood is the
 * same for every draw. */
PsisResult psis_run(Psis *psis, const double *log_likelihoods)
{
    double range[2];
    if (!find_range(log_likelihoods, psis->draws, range))
        return (PsisResult){NAN, NAN, NAN};
    const double least = range[0], draws = (double)psis->draws;
    PsisResult result = {.left_in = range[1] +
                                    log(sum_exponentials(log_likelihoods, psis->draws, 1, range[1], least) / draws)};

    sort_lowest(psis, log_likelihoods);
    const double cutoff = fmin(psis->lowest[psis->tail], least - log(DBL_MIN)), threshold = exp(least - cutoff);
    size_t count = 0;
    while (psis->lowest[count] < cutoff)
        count++;
    for (size_t i = 0; i < count; i++)
        psis->excess[i] = exp(least - psis->lowest[count - 1 - i]) - threshold;
    const Pareto fit = cutoff - least < PARETO_ALIKE  ? (Pareto){-INFINITY}
                       : count < PARETO_SHORTEST_TAIL ? (Pareto){INFINITY}
                                                      : pareto_fit(psis->excess, count);
    result.shape = fit.shape;
    count = isfinite(fit.shape) ? count : 0;

    double weights = sum_exponentials(log_likelihoods, psis->draws, -1, least, count ? cutoff : least);
    double products = draws - (double)count;
    for (size_t i = 0; i < count; i++) {
        const double weight = fmin(threshold + pareto_quantile(fit, ((double)i + 0.5) / (double)count), 1);
        weights += weight;
        products += weight / (threshold + psis->excess[i]);
    }
    result.left_out = least + log(products) - log(weights);
    return result;
}

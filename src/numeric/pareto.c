#include "numeric/pareto.h"

#include <glib.h>
#include <gsl/gsl_sort_double.h>
#include <math.h>

#include "numeric/dense.h"

enum {
    PRIOR_DRAWS = 10, /* the shape is drawn towards 1/2 as if by this many draws, which steadies short tails */
};

static double shape_given(double theta, const double *excess, size_t count)
{
    double sum = 0;
    for (size_t i = 0; i < count; i++)
        sum += log1p(-theta * excess[i]);
    return sum / (double)count;
}

/* The same from a few long products, and so with few logarithms, unless those overflow. */
VECTORISED static double shape_from_products(double theta, const double *excess, size_t count)
{
    enum { LANES = 8 };
    double products[LANES] = {1, 1, 1, 1, 1, 1, 1, 1}, sum = 0;
    size_t i = 0;
    for (; i + LANES <= count; i += LANES)
#pragma omp simd
        for (size_t lane = 0; lane < LANES; lane++)
            products[lane] *= 1 - theta * excess[i + lane];
    for (; i < count; i++)
        products[i % LANES] *= 1 - theta * excess[i];
    for (size_t lane = 0; lane < LANES; lane++)
        sum += isnormal(products[lane]) ? log(products[lane]) : NAN;
    return isnan(sum) ? shape_given(theta, excess, count) : sum / (double)count;
}

/* Zhang and Stephens (2009): the posterior mean, over a grid, of theta = -shape / scale. */
Pareto pareto_fit(const double *excess, size_t count)
{
    const double n = (double)count, quartile = excess[(size_t)(n / 4 + 0.5) - 1];
    const size_t points = 30 + (size_t)sqrt(n);
    g_autofree double *thetas = dense_new(points), *profile = dense_new(points);
    for (size_t j = 0; j < points; j++) {
        thetas[j] = 1 / excess[count - 1] + (1 - sqrt((double)points / ((double)j + 0.5))) / (3 * quartile);
        const double shape = shape_from_products(thetas[j], excess, count);
        profile[j] = shape == 0 ? -INFINITY : n * (log(-thetas[j] / shape) - shape - 1);
    }
    const double total = log_sum_exp(profile, points);
    double theta = 0;
    for (size_t j = 0; j < points; j++)
        theta += thetas[j] * exp(profile[j] - total);
    const double shape = shape_given(theta, excess, count);
    /* The fit fails only when a few weights leave the rest too small to represent. */
    return (Pareto){isnan(shape) ? INFINITY : (n * shape + 0.5 * PRIOR_DRAWS) / (n + PRIOR_DRAWS), -shape / theta};
}

double pareto_quantile(Pareto fit, double probability)
{
    const double exponential = -log1p(-probability);
    return fit.scale * (fit.shape == 0 ? exponential : expm1(fit.shape * exponential) / fit.shape);
}

typedef struct {
    size_t *indexes, count;        /* of the weights above the threshold, ascending */
    double log_largest, threshold; /* the threshold is relative to the largest */
} Tail;

/* Weights tied with the threshold, as repeated draws are, stay out of the tail. */
static Pareto fit_tail(const double *log_weights, size_t count, Tail *tail)
{
    const size_t most = (size_t)ceil(fmin(0.2 * (double)count, 3 * sqrt((double)count)));
    if (most < PARETO_SHORTEST_TAIL)
        return (Pareto){NAN, NAN};
    g_autofree size_t *largest = g_new(size_t, most + 1);
    gsl_sort_largest_index(largest, most + 1, log_weights, 1, count);
    const double log_threshold = log_weights[largest[most]];
    tail->log_largest = log_weights[largest[0]];
    if (!isfinite(tail->log_largest))
        return (Pareto){NAN, NAN};
    if (tail->log_largest - log_threshold < PARETO_ALIKE)
        return (Pareto){-INFINITY, NAN};

    tail->threshold = exp(log_threshold - tail->log_largest);
    tail->indexes = g_new(size_t, most);
    g_autofree double *excess = dense_new(most);
    for (size_t i = most; i--;)
        if (log_weights[largest[i]] > log_threshold) {
            excess[tail->count] = exp(log_weights[largest[i]] - tail->log_largest) - tail->threshold;
            tail->indexes[tail->count++] = largest[i];
        }
    return tail->count < PARETO_SHORTEST_TAIL ? (Pareto){NAN, NAN} : pareto_fit(excess, tail->count);
}

double pareto_shape(const double *log_weights, size_t count)
{
    Tail tail = {0};
    const Pareto fit = fit_tail(log_weights, count, &tail);
    g_free(tail.indexes);
    return fit.shape;
}

double pareto_smooth(double *log_weights, size_t count)
{
    Tail tail = {0};
    const Pareto fit = fit_tail(log_weights, count, &tail);
    for (size_t i = 0; isfinite(fit.shape) && i < tail.count; i++) {
        const double weight = tail.threshold + pareto_quantile(fit, ((double)i + 0.5) / (double)tail.count);
        log_weights[tail.indexes[i]] = tail.log_largest + fmin(log(weight), 0);
    }
    g_free(tail.indexes);
    return fit.shape;
}

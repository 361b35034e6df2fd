#include "numeric/weighted_points.h"

#include <math.h>
#include <string.h>

#include "numeric/dense.h"

WeightedPoints *weighted_new(size_t dim)
{
    WeightedPoints *points = g_new(WeightedPoints, 1);
    *points =
        (WeightedPoints){dim, g_array_new(FALSE, FALSE, sizeof(double)), g_array_new(FALSE, FALSE, sizeof(double))};
    return points;
}

void weighted_free(WeightedPoints *points)
{
    g_array_unref(points->rows);
    g_array_unref(points->weights);
    g_free(points);
}

void weighted_pack(WeightedPoints *points, Pack *pack)
{
    pack_array(pack, points->rows);
    pack_array(pack, points->weights);
}

void weighted_add(WeightedPoints *points, const double *x, double weight)
{
    g_array_append_vals(points->rows, x, points->dim);
    g_array_append_val(points->weights, weight);
}

void weighted_append(WeightedPoints *points, const WeightedPoints *part, double factor)
{
    for (size_t i = 0; i < weighted_count(part); i++)
        if (factor * weighted_weights(part)[i] > 0)
            weighted_add(points, weighted_row(part, i), factor * weighted_weights(part)[i]);
}

double weighted_total(const WeightedPoints *points)
{
    double total = 0;
    for (size_t i = 0; i < weighted_count(points); i++)
        total += weighted_weights(points)[i];
    return total;
}

double weighted_from_log_weights(WeightedPoints *points)
{
    const size_t count = weighted_count(points);
    double *weights = weighted_weights(points);
    const double log_mean = log_sum_exp(weights, count) - log(count);
    for (size_t i = 0; i < count; i++)
        weights[i] = isfinite(log_mean) ? fmin(exp(weights[i] - log_mean), sqrt(count)) : 0;
    const double squares = dense_dot(weights, weights, count),
                 factor = squares > 0 ? weighted_total(points) / squares : 0;
    for (size_t i = 0; i < count; i++)
        weights[i] *= factor;
    return log_mean;
}

void weighted_thin(WeightedPoints *points, size_t most, Random *random)
{
    double *weights = weighted_weights(points);
    const double least = weighted_total(points) / most;
    size_t kept = 0;
    for (size_t i = 0; i < weighted_count(points); i++) {
        const double floor = weighted_count(points) > most ? least : least / 100;
        if (!(weights[i] > floor * random_uniform(random)))
            continue;
        memmove(weighted_row(points, kept), weighted_row(points, i), points->dim * sizeof(double));
        weights[kept++] = fmax(weights[i], floor);
    }
    g_array_set_size(points->rows, kept * points->dim);
    g_array_set_size(points->weights, kept);
}

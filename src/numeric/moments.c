#include "numeric/moments.h"

#include <math.h>
#include <string.h>

#include "numeric/dense.h"

Moments *moments_new(size_t dim)
{
    Moments *moments = g_new(Moments, 1);
    *moments = (Moments){.dim = dim, .mean = dense_new(dim), .scatter = dense_new(dim * dim)};
    return moments;
}

void moments_free(Moments *moments)
{
    if (!moments)
        return;
    FREE_ALL(moments->mean, moments->scatter, moments);
}

VECTORISED void moments_add(Moments *moments, const double *point, double weight)
{
    if (!(weight > 0))
        return;
    const size_t dim = moments->dim;
    double *restrict mean = moments->mean, *restrict scatter = moments->scatter;
    const double share = weight / (moments->weight + weight);
    for (size_t i = 0; i < dim; i++) {
        const double scaled = moments->weight * share * (point[i] - mean[i]);
        for (size_t j = 0; j < dim; j++)
            scatter[i * dim + j] += scaled * (point[j] - mean[j]);
    }
    for (size_t i = 0; i < dim; i++)
        mean[i] += share * (point[i] - mean[i]);
    moments->weight += weight;
}

void moments_merge(Moments *total, const Moments *part)
{
    moments_add(total, part->mean, part->weight);
    for (size_t i = 0; i < total->dim * total->dim; i++)
        total->scatter[i] += part->scatter[i];
}

void moments_covariance(const Moments *moments, double *covariance)
{
    for (size_t i = 0; i < moments->dim * moments->dim; i++)
        covariance[i] = moments->scatter[i] / moments->weight;
}

VECTORISED void column_moments(const double *rows, size_t count, size_t dim, double *means, double *deviations)
{
    memset(means, 0, dim * sizeof *means);
    memset(deviations, 0, dim * sizeof *deviations);
    /* Measured from the first row, so that equal rows have no spread at all. */
    for (size_t row = 1; row < count; row++)
        for (size_t i = 0; i < dim; i++)
            means[i] += rows[row * dim + i] - rows[i];
    for (size_t i = 0; i < dim; i++)
        means[i] = rows[i] + means[i] / count;
    for (size_t row = 0; row < count; row++)
        for (size_t i = 0; i < dim; i++)
            deviations[i] += square(rows[row * dim + i] - means[i]);
    for (size_t i = 0; i < dim; i++)
        deviations[i] = sqrt(deviations[i] / count);
}

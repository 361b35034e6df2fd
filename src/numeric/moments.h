/* Running weighted mean and scatter. */
#pragma once

#include <glib.h>

typedef struct {
    size_t dim;
    double weight;
    double *mean;
    double *scatter; /* dim by dim: the weighted sum of products of deviations from the mean */
} Moments;

Moments *moments_new(size_t dim);
void moments_free(Moments *moments);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Moments, moments_free)

void moments_add(Moments *moments, const double *point, double weight);

/* Chan, Golub and LeVeque (1979). Rounding depends on the order, so merge in chain order. */
void moments_merge(Moments *total, const Moments *part);

/* The scatter over the weight. */
void moments_covariance(const Moments *moments, double *covariance);

/* The mean and standard deviation of each column of `count` rows. */
void column_moments(const double *rows, size_t count, size_t dim, double *means, double *deviations);

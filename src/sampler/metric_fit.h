/* The metric that brings draws and their gradients closest to a standard normal, in Fisher divergence (Seyboldt and
 * others, arXiv:2603.18845). For a normal posterior it is exact however poorly the draws cover it. */
#pragma once

#include "config/settings.h"
#include "numeric/metric.h"

/* `count` rows of `dim` each. */
typedef struct {
    size_t dim, count;
    double *positions, *gradients;
} GradientSamples;

GradientSamples gradient_samples_new(size_t dim, size_t count);
void gradient_samples_clear(GradientSamples *draws);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(GradientSamples, gradient_samples_clear)

/* The same draws in a metric's whitened coordinates. */
GradientSamples gradient_samples_whitened(const GradientSamples *draws, const Metric *metric);

/* The summed variances of the whitened positions and gradients: what the fit minimises. */
double metric_loss(const Metric *metric, const GradientSamples *draws);

/* Replaces each scale by sqrt(sd of x / sd of its gradient), unless the draws say nothing of it. Where the density is
 * flat that would be infinite, so no width exceeds `reach` times the draws' own spread. */
void metric_fit_scales(const GradientSamples *draws, double reach, double *scales);

/* The same for one parameter, from its standard deviation and its gradient's moments. 0 if they say nothing. */
double metric_fit_scale(double spread, double slope, double slope_spread, double reach);

/* The least scale that rounding would not hide at x. */
double metric_least_scale(double x);

/* `fallback` gives the scales of which the draws say nothing. */
Metric *metric_fit(const GradientSamples *draws, MetricChoice choice, double reach, const double *fallback);

/* The tail of a set of importance weights (Vehtari and others, "Pareto smoothed importance sampling", 2024). */
#pragma once

#include <stddef.h>

/* Above this shape, estimates from the weights cannot be trusted. */
#define PARETO_SHAPE_LIMIT 0.7

/* The shape k of a generalised Pareto fit to the largest weights. -INFINITY if they are all alike, and NaN if there
 * are too few. Log weights may be -INFINITY. */
double pareto_shape(const double *log_weights, size_t count);

/* The same, and replaces the largest weights by the fit's order statistics. */
double pareto_smooth(double *log_weights, size_t count);

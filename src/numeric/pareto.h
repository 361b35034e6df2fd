/* The tail of a set of importance weights (Vehtari and others, "Pareto smoothed importance sampling", 2024). */
#pragma once

#include <stddef.h>

/* Above this shape, estimates from the weights cannot be trusted. */
#define PARETO_SHAPE_LIMIT 0.7

/* Log weights this close differ by rounding alone. */
#define PARETO_ALIKE 1e-10

enum { PARETO_SHORTEST_TAIL = 5 };

typedef struct {
    double shape, scale;
} Pareto;

/* A generalised Pareto fit to the excesses over a threshold, which ascend. */
Pareto pareto_fit(const double *excess, size_t count);
double pareto_quantile(Pareto fit, double probability);

/* The shape k of a generalised Pareto fit to the largest weights. -INFINITY if they are all alike, and NaN if there
 * are too few. Log weights may be -INFINITY. */
double pareto_shape(const double *log_weights, size_t count);

/* The same, and replaces the largest weights by the fit's order statistics. */
double pareto_smooth(double *log_weights, size_t count);

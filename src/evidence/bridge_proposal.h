/* A normalised density that resembles the posterior, for bridge sampling. */
#pragma once

#include "numeric/metric.h"
#include "model/target.h"

typedef struct Likeness Likeness;

/* Fits `count` rows of theta, each worth `weight` independent draws. `metric`, which may be NULL, is a good guess at
 * their shape, and is taken. NULL if the rows do not span the space. */
Likeness *likeness_new(const Target *target, const double *thetas, size_t count, double weight, Metric *metric,
                       size_t most_components);

/* A normal density from the gradients at `count` rows of theta, which is exact for a normal posterior however few they
 * are. Evaluates them on this rank. NULL if that fails. */
Likeness *likeness_from_gradients(Target *target, const double *thetas, size_t count);

void likeness_free(Likeness *likeness);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Likeness, likeness_free)

/* The log density at `count` rows of theta, in the parameters' own units. */
void likeness_log_densities(const Likeness *likeness, const double *thetas, size_t count, double *log_densities);

/* Fills rows of theta and their log densities. A draw that stands for no point of the posterior, being beyond one
 * period or lost to rounding at a bound, gets +INFINITY and some other theta. */
void likeness_draw(const Likeness *likeness, Random *random, size_t count, double *thetas, double *log_densities);

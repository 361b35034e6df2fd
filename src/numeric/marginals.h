/* The distribution of each coordinate on its own, as a piecewise linear map to a standard normal score. */
#pragma once

#include "numeric/weighted_points.h"

typedef struct {
    size_t dim, knots;
    double reach;   /* the knots' scores are evenly spaced from -reach to reach, and the map goes straight on beyond */
    double *places; /* `knots` ascending values for each coordinate */
} Marginals;

/* The more the points weigh, the finer the map. NULL if some coordinate does not vary. */
Marginals *marginals_fit(const WeightedPoints *points);
void marginals_free(Marginals *marginals);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Marginals, marginals_free)

/* `*place` may be NULL. */
void marginals_pack(Marginals **place, Pack *pack);

double marginals_place(const Marginals *marginals, size_t axis, double score);

/* The inverse, with its derivative. */
double marginals_score(const Marginals *marginals, size_t axis, double x, double *derivative);

/* For every coordinate. Returns ln |d scores / d x|. */
double marginals_scores(const Marginals *marginals, const double *x, double *scores);

/* Of one coordinate, up to a constant, if its score is standard normal. */
double marginals_log_density(const Marginals *marginals, size_t axis, double x);

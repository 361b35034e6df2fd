/* The ground that a search covers, in SPACE_BOXED: the prior, with a box standing in along each improper axis. */
#pragma once

#include "model/space.h"
#include "numeric/marginals.h"

typedef struct {
    Target *target;
    Space *space;
    double *box;          /* each axis's lower and upper end */
    Marginals *marginals; /* NULL if the prior allows too few draws to tell */
} PriorRange;

PriorRange prior_range_new(Target *target);
void prior_range_clear(PriorRange *range);
void prior_range_pack(PriorRange *range, Pack *pack);

/* The box reaches well past both the starts and `anchor`, whose `covariance` may be NULL. */
void prior_range_measure(PriorRange *range, const Point *anchor, const double *covariance, Random *random);

/* ln of the prior's density at x, less any terms that need a call. Fills `theta`. */
double prior_range_log_density(const PriorRange *range, const double *x, double *theta);

/* Returns false if the prior refused a good many tries. */
bool prior_range_draw(const PriorRange *range, Random *random, double *theta);

/* The place along an axis below which this share of the prior lies. */
double prior_range_quantile(const PriorRange *range, size_t axis, double share);

/* Appends to `thetas` a copy of `theta` that is moved there. */
void prior_range_vary(const PriorRange *range, const double *theta, size_t axis, double share, GArray *thetas);

/* The inverse of the quantile. */
double prior_range_share(const PriorRange *range, size_t axis, double x);

/* The density of those places for a uniform share, up to a constant. */
double prior_range_log_marginal(const PriorRange *range, size_t axis, double x);

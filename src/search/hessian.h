/* Measures the gradient and the curvature at a point by differences, over several rounds of probes. The differences are
 * taken along axes that the last estimate makes round, and are long enough to see past a solver's jitter. */
#pragma once

#include "search/objective.h"

typedef struct {
    double size; /* of the forward step; the other is as long, backwards, or twice as long beside a wall */
    double forward, other;
    int attempts;
    bool one_sided, met_wall, at_limit, settled;
    bool flat; /* as far out as was tried */
} Stencil;

typedef struct {
    size_t dim;
    double *axes; /* lower triangular rows */
    GArray *stencils;
    double drop;     /* the second difference to aim for */
    size_t next_row; /* of the cross terms; 0 while the stencils are being sized */
    double *measured;
    double jitter; /* the size of the noise in the log densities */
    bool clean;    /* from hessian_result: no wall was met, and nothing curves upwards */
} Hessian;

/* Takes `axes`. */
Hessian *hessian_new(size_t dim, double *axes, double drop);
void hessian_free(Hessian *hessian);

/* `*hessian` may be NULL. */
void hessian_pack(Hessian **place, size_t dim, Pack *pack);

void hessian_ask(Hessian *hessian, const Objective *objective, const double *x, GArray *thetas);

/* Takes the log densities of the probes asked for. Returns true when the Hessian is complete. */
bool hessian_tell(Hessian *hessian, double log_density, const double *log_densities);

/* Makes the curvature positive definite. Returns how far it was from round along the Hessian's axes, as the largest
 * ratio of variances either way; infinite if there is an axis with none. */
double hessian_result(Hessian *hessian, const Objective *objective, const double *x, double log_density,
                      double *gradient, double *curvature);

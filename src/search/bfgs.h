/* One start's way up: quasi-Newton steps with gradients by differences, and a fresh Hessian when those falter. */
#pragma once

#include "search/hessian.h"

typedef enum {
    BFGS_HESSIAN,
    BFGS_GRADIENT,    /* taking the gradient */
    BFGS_LINE_SEARCH, /* along a line */
    BFGS_ARRIVED,     /* it expects no more gain; bfgs_confirm checks */
    BFGS_CONVERGED,
    BFGS_STALLED,
} BfgsStage;

typedef struct {
    BfgsStage stage;
    size_t hands; /* how many probes could be evaluated at once; with several, a line is searched in one round */
    int number;   /* for its owner */
    double log_density;
    double promise;     /* the gain expected of the next step */
    double recent_gain; /* a running mean of the last steps' */
    int steps, steps_since_hessian, hessians, confirmations, failures;
    bool borrowed; /* the curvature comes from elsewhere, and its scale is yet to be seen */
    bool confirming, clean;
    double gain_since_hessian, surprise, jitter;
    double size, best_size, best_total; /* in the line search */
    int trials;
} Ascent;

typedef struct {
    size_t dim;
    Ascent ascent;
    Point *point, *best_point;
    double *x, *gradient;
    double *curvature; /* downwards, without the barrier */
    double *step;      /* the line being searched, and afterwards the step taken */
    Hessian *hessian;
} Bfgs;

/* With `hessian_first`, `curvature` only sets the scale of the first Hessian. */
Bfgs *bfgs_new(const Objective *objective, const Point *start, const double *curvature, bool hessian_first);
void bfgs_free(Bfgs *bfgs);

/* Reading creates the BFGS run. */
void bfgs_pack(Bfgs **place, const Objective *objective, Pack *pack);

static inline bool bfgs_is_moving(const Bfgs *bfgs)
{
    return bfgs->ascent.stage < BFGS_ARRIVED;
}

/* Appends the probes that a moving BFGS run needs, and then takes their results. */
void bfgs_ask(Bfgs *bfgs, const Objective *objective, GArray *thetas);
void bfgs_tell(Bfgs *bfgs, const Objective *objective, const Point *const *results, size_t count);

/* Has a BFGS run that has arrived measure the curvature, and go on if that shows more to gain. */
void bfgs_confirm(Bfgs *bfgs, const Objective *objective);

/* Laplace's approximation to the mass around the BFGS run. */
double bfgs_log_mass(const Bfgs *bfgs, const Objective *objective);

/* The covariance of that approximation, to be freed with g_free. NULL if it has none. */
double *bfgs_covariance(const Bfgs *bfgs, const Objective *objective);

/* The squared distance of x in that covariance's units. */
double bfgs_distance(const Bfgs *bfgs, const Objective *objective, const double *x);

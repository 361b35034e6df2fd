/* One start's way up: quasi-Newton steps with gradients by differences, and a fresh Hessian when those falter. */
#pragma once

#include "search/objective.h"

/* Measures the gradient and the curvature at a point by differences, over several rounds of probes. The differences are
 * taken along axes that the last estimate makes round, and are long enough to see past a solver's jitter. */
typedef struct {
    double size; /* of the forward step; the other is as long, backwards, or twice as long beside a wall */
    double forward, other;
    int attempts;
    bool one_sided, met_wall, at_limit, settled;
    bool flat;           /* as far out as was tried */
    double kink_ratio;   /* after it has shrunk, the second difference that a kink would leave, in drops */
    bool shrank_in_vain; /* more was left, as by jitter or a step */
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
bool hessian_shrank_in_vain(const Hessian *hessian);

/* Makes the curvature positive definite. Returns how far it was from round along the Hessian's axes, as the largest
 * ratio of variances either way; infinite if there is an axis with none. */
double hessian_result(Hessian *hessian, const Objective *objective, const double *x, double log_density,
                      double *gradient, double *curvature);

typedef enum {
    BFGS_STEEP_GRADIENT, /* far down a wall that is steeper than a parabola, as an exponential is */
    BFGS_STEEP_LINE,
    BFGS_HESSIAN,
    BFGS_GRADIENT,    /* taking the gradient */
    BFGS_LINE_SEARCH, /* along a line */
    BFGS_ARRIVED,     /* it expects no more gain; bfgs_confirm checks */
    BFGS_CONVERGED,
    BFGS_STALLED,
} BfgsStage;

typedef struct {
    BfgsStage stage;
    size_t hands;     /* how many probes could be evaluated at once; with several, a line is searched in one round */
    unsigned finders; /* for its owner: a bit for each search whose climbs led here */
    int arrivals;     /* likewise: how many other climbs from dispersed starts did */
    int number;       /* for its owner */
    double log_density;
    double promise;     /* the gain expected of the next step */
    double recent_gain; /* a running mean of the last steps' */
    int steps, steps_since_hessian, hessians, confirmations, failures;
    bool borrowed;      /* the curvature comes from elsewhere, and its scale is yet to be seen */
    bool needs_hessian; /* before its first ordinary step */
    bool confirming, clean;
    bool polished; /* it went on to a finer tolerance */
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

Bfgs *bfgs_copy(Bfgs *bfgs, const Objective *objective);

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

/* Has a BFGS run that has converged go on to a much finer tolerance. */
void bfgs_polish(Bfgs *bfgs, const Objective *objective);

/* Laplace's approximation to the mass around the BFGS run. */
double bfgs_log_mass(const Bfgs *bfgs, const Objective *objective);

/* The covariance of that approximation, to be freed with g_free. NULL if it has none. */
double *bfgs_covariance(const Bfgs *bfgs, const Objective *objective);

/* The squared distance of x in that covariance's units. */
double bfgs_distance(const Bfgs *bfgs, const Objective *objective, const double *x);

/* One step of a Hamiltonian trajectory in SPACE_UNBOUNDED, asked and told a gradient at a time. Momenta and forces are
 * whitened by a metric, so the mass is 1.
 *
 * Kicks of e / 2 surround a drift of e / (1 + c e^2 / 4). That is as reversible as the plain leapfrog, which has c = 0,
 * and it keeps the energy exactly along every normal direction of curvature c. So the error comes from what the metric
 * has missed, and hardly grows with the dimension. Far from the bulk c = 0 is safer: its error favours a descent.
 *
 * Where one leapfrog step loses too much energy, the step is made in 2, 4, 8... parts instead, as in WALNUTS (Bou-Rabee
 * and others 2025). That is reversible only if no fewer parts would do on the way back, which is then checked. */
#pragma once

#include <math.h>

#include "model/target.h"
#include "numeric/metric.h"

#define DIVERGENT_ERROR 1000 /* in energy, as in Stan */

/* The padded vectors of a point in phase space. The first two, the position and its force, are called a place. */
enum { POSITION, FORCE, MOMENTUM, PHASE_SIZE, PLACE_SIZE = MOMENTUM };

typedef struct {
    double log_density, energy;
} Energies;

/* Plain data. The caller sets the first group of members, and zeroes the rest, to begin a step. */
typedef struct {
    int from, to, spare; /* which of the caller's phases it starts from, ends in, and may overwrite */
    int most_halvings;
    double step, curvature, first_energy;

    int halvings, parts_done;
    int halvings_to_check; /* 0 on the way out */
    bool out_of_range;
    double log_jacobian, coarser_error;
    Energies reached;
} Stride;

typedef enum {
    STRIDE_GOING,
    STRIDE_DONE,     /* `to` and `reached` are filled */
    STRIDE_ONE_WAY,  /* it could not be retraced, so the trajectory must end before it */
    STRIDE_WALLED,   /* it met zero density */
    STRIDE_UNSTABLE, /* even the smallest parts blew up */
} StrideStatus;

/* A quarter of an orbit. Longer steps gain nothing, though they may keep the energy as well. */
static inline double leapfrog_longest_step(double curvature)
{
    return 2 / sqrt(curvature);
}

/* The time for which a step follows the true dynamics. */
static inline double leapfrog_duration(double step, double curvature)
{
    return curvature > 0 ? atan(step / leapfrog_longest_step(curvature)) * leapfrog_longest_step(curvature) : step;
}

typedef struct Leapfrog Leapfrog;

Leapfrog *leapfrog_new(const Target *target);
void leapfrog_free(Leapfrog *leapfrog);

/* Fills a place from an evaluated point. Returns the log density of x. */
double leapfrog_enter(Leapfrog *leapfrog, const Metric *metric, const Evaluation *result, Quad *place);

/* Returns false, with `theta` spoilt, if the next point cannot be evaluated. It must be told some result anyway. */
bool leapfrog_ask(Leapfrog *leapfrog, const Metric *metric, Stride *stride, Quad *phases, double *theta);

/* A step that is done in one part ends on the result's point. Any other leaves its point in `held`. */
StrideStatus leapfrog_tell(Leapfrog *leapfrog, const Metric *metric, Stride *stride, Quad *phases,
                           const Evaluation *result, Point *held);

/* Whether steps of this size, with momenta that add up to `sum`, take a periodic parameter all the way round. */
bool leapfrog_laps(Leapfrog *leapfrog, const Metric *metric, const Quad *sum, double step);

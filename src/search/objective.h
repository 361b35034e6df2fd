/* The surface that a climb works on: the log density in SPACE_BOXED, which takes calls, plus a barrier at the walls of
 * the box, which does not. Its summits are those of the density in unbounded coordinates, yet straight ridges stay
 * straight. */
#pragma once

#include "model/space.h"

/* Multiplies the density by exp(slope * x[axis]). */
typedef struct {
    size_t axis;
    double slope;
} Tilt;

typedef struct {
    Space *space;
    double prior_weight;  /* 0 to climb the likelihood alone */
    double volume_weight; /* on the Jacobian and the barrier: 1 to find mass, and tiny to find the highest point */
    double tolerance;     /* a climb ends when it expects to gain less than this */
    size_t *order;        /* the parameters, from the cheapest to change to the dearest; NULL for their own order */
    size_t point_size;    /* of the Points that it is given */
    Tilt tilt;
} Objective;

/* One for finding mass. */
Objective objective_new(const Target *target);
void objective_clear(Objective *objective);

/* The log density without the barrier. Fills `x` unless that is NULL. */
double objective_value(const Objective *objective, const Point *point, double *x);

/* -INFINITY outside the box. */
double objective_barrier(const Objective *objective, const double *x);

/* Adds the barrier's gradient, and its curvature to a matrix's diagonal. Either may be NULL. */
void objective_add_barrier(const Objective *objective, const double *x, double *gradient, double *curvature);

/* How many times `direction` takes x to a wall, going forwards, or going either way. */
double objective_room(const Objective *objective, const double *x, const double *direction, bool either_way);

/* a - b, the short way round for periodic parameters. */
void objective_difference(const Objective *objective, const double *a, const double *b, double *difference);

/* Appends the parameters at x + size * direction to `thetas`. */
void objective_probe(const Objective *objective, const double *x, double size, const double *direction, GArray *thetas);

/* The step to the top of the quadratic with this gradient and downward curvature, barrier included. Returns the gain
 * that it promises. */
double objective_step(const Objective *objective, const double *x, const double *gradient, const double *curvature,
                      double *step);

/* Rows that are one standard deviation long and uncorrelated under `curvature` and the barrier, to be freed with
 * g_free; NULL if those are not positive definite. Sets the logarithm of the volume that the rows span. Row i
 * moves only the i + 1 cheapest parameters, so that most differences call no slow plugin. */
double *objective_axes(const Objective *objective, const double *x, const double *curvature, double *log_volume);

/* Replaces such rows, scaled or not, by their inverse. */
void objective_invert_axes(const Objective *objective, double *axes);

/* Coordinates in which samplers move. Each parameter has an axis of its own, and except in SPACE_NATURAL the elements
 * of an ordered vector then become the logarithms of their gaps, and those of an active level of the hierarchy are
 * standardised, given the parameters above them. A space always follows the target's current hierarchy. */
#pragma once

#include <math.h>

#include "base/pack.h"
#include "model/hierarchy.h"

typedef enum {
    SPACE_NATURAL,   /* the parameters' own units */
    SPACE_BOXED,     /* the logarithm of the distance from a single bound; two bounds stay as walls, but for a pole */
    SPACE_UNBOUNDED, /* as SPACE_BOXED, and the logit between two bounds */
} SpaceKind;

typedef enum { AXIS_PLAIN, AXIS_ABOVE, AXIS_BELOW, AXIS_LOGIT, AXIS_PERIODIC } AxisKind;

typedef struct {
    AxisKind kind;
    bool follows; /* in an ordered vector, and not its first */
    double lower, upper;
    double centre; /* a periodic coordinate is taken within half a period of this */
} Axis;

/* Whether the coordinate lies between two walls. The bounds of other axes, a logit's too, are not in its units. */
static inline bool axis_is_boxed(const Axis *axis)
{
    return axis->kind == AXIS_PLAIN && isfinite(axis->lower) && isfinite(axis->upper);
}

/* Whether it can be drawn uniformly between its bounds. */
static inline bool axis_is_finite(const Axis *axis)
{
    return axis_is_boxed(axis) || axis->kind == AXIS_PERIODIC;
}

/* Whether a value, in the parameter's own units, lies strictly between the bounds. A periodic one always does. */
static inline bool axis_contains(const Axis *axis, double value)
{
    return (value > axis->lower && value < axis->upper) || axis->kind == AXIS_PERIODIC;
}

typedef struct {
    size_t dim;
    Hierarchy *hierarchy; /* or NULL */
    bool has_order;
    Axis axes[];
} Space;

/* Free it with g_free. */
Space *space_new(const Target *target, SpaceKind kind);

/* With neither order nor hierarchy, so that any of the axes make a space of their own. */
Space *space_new_separable(const Target *target, SpaceKind kind);

static inline bool space_is_separable(const Space *space)
{
    return !space->has_order && !hierarchy_is_active(space->hierarchy);
}

/* An end is twice an axis's index, plus 1 for its upper end. */
static inline double reach_towards(size_t end, const double *x)
{
    return end % 2 ? x[end / 2] : -x[end / 2];
}

/* Returns ln |d theta / d x|. Periodic parameters wrap into their range. */
double space_to_theta(const Space *space, const double *x, double *theta);

/* The inverse, with the same return value. A point on a transformed bound moves just inside it. */
double space_from_theta(const Space *space, const double *theta, double *x);

/* Turns the gradient of a log density of theta, in place, into that of the log density of x, Jacobian included. */
void space_pull_gradient(const Space *space, const double *theta, double *gradient);

/* The inverse. */
void space_push_gradient(const Space *space, const double *theta, double *gradient);

/* d theta / d x, for each parameter by its own coordinate. */
void space_derivatives(const Space *space, const double *theta, double *slopes);

/* Calls level_locate, and returns the elements' u, which last as long as its results. */
const double *space_locate_level(const Space *space, Level *level, const double *theta);

/* Marks too every parameter that the coordinate of a marked one depends on. The other coordinates can then move
 * without changing a marked parameter. */
void space_mark_parents(const Space *space, bool *marks);

/* Centres each periodic axis on the circular mean of `count` rows of theta or x that lie `stride` doubles apart. */
void space_centre(Space *space, const double *rows, size_t count, size_t stride);

/* Brings x's periodic coordinates within half a period of their centres. Returns whether they already were. */
bool space_wrap(const Space *space, double *x);

/* Brings each boxed coordinate of x between its walls, as if it were periodic. */
void space_wrap_boxes(const Space *space, double *x);

/* The centres; the rest follows from the target. */
void space_pack(Space *space, Pack *pack);

/* The last steps to a maximum, by Newton's method in the parameters' own units, and its errors. */
#pragma once

#include "maximize/basins.h"

/* The work grows as the cube of the number of free parameters. */
enum { NEWTON_MOST_PARAMETERS = 1000 };

typedef enum {
    NEWTON_MEASURED,
    NEWTON_TOO_LARGE,
    NEWTON_WALLED, /* the density ends right beside the point */
    NEWTON_FLAT,   /* it does not fall in some direction */
    NEWTON_ROUGH,  /* it does not fall as a parabola */
} NewtonStatus;

typedef struct {
    NewtonStatus status;
    size_t culprit; /* the parameter that moves most in the direction at fault */

    /* If measured: */
    double gain_left;
    double *covariance; /* dim by dim, with zeros for the held */
    double *errors;     /* of the parameters and, by linear propagation, of the derived quantities */
} Newton;

/* Raises `top` as far as it can. */
bool newton_measure(Evaluations *pool, const Basins *search, const Basin *basin, const bool *held, Top *top,
                    Newton *newton);
void newton_clear(Newton *newton);

/* The last steps to a maximum, by Newton's method in the parameters' own units, and its errors. */
#pragma once

#include "maximize/basins.h"

/* The work grows as the cube of the number of free parameters. */
enum { HESSIAN_MOST_PARAMETERS = 1000 };

typedef enum {
    HESSIAN_MEASURED,
    HESSIAN_TOO_LARGE,
    HESSIAN_WALLED, /* the density ends right beside the point */
    HESSIAN_FLAT,   /* it does not fall in some direction */
    HESSIAN_ROUGH,  /* it does not fall as a parabola */
} HessianStatus;

typedef struct {
    HessianStatus status;
    size_t culprit; /* the parameter that moves most in the direction at fault */

    /* If measured: */
    double gain_left;
    double *covariance; /* dim by dim, with zeros for the held */
    double *errors;     /* of the parameters and, by linear propagation, of the derived quantities */
} Hessian;

/* Raises `top` as far as it can. */
bool hessian_measure(Pool *pool, const Search *search, const Basin *basin, const bool *held, Top *top,
                     Hessian *hessian);
void hessian_clear(Hessian *hessian);

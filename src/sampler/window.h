/* What a round of random-walk burn-in shows, and the algebra for comparing one covariance with the last. */
#pragma once

#include "model/space.h"
#include "sampler/method.h"

typedef struct {
    double *mean;
    double *covariance;    /* within chains, so that chains far apart do not inflate it */
    bool level;            /* the log density has stopped rising */
    double *log_densities; /* each chain's mean log density */
    double *log_masses;    /* the same, plus the logarithm of the volume that the chain explored */
    double *rises;         /* each chain's gain from the first half of the round to the second */
} Window;

/* Reads Metropolis's adaptation samples, and centres `space` on the walkers. NULL if there are too few. */
Window *window_read(const MethodContext *context, const Walker *walkers, Space *space);
void window_free(Window *window);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Window, window_free)

/* Moves chains that are stalled where there is no mass to speak of onto others. Returns how many. */
int window_rescue_stragglers(const Window *window, const MethodContext *context, Walker *walkers);

/* A robust spread of the walkers along each axis, always positive. */
double *walkers_spread(const MethodContext *context, const Walker *walkers, const Space *space);

/* The lower Cholesky factor of the correlation matrix. NULL if that is the identity, or singular. */
double *correlation_factor(const double *covariance, size_t dim);

/* The ratios of `a` to `b` along the directions in which both are uncorrelated, ascending. False if `b` is singular. */
bool covariance_ratios(const double *a, const double *b, size_t dim, double *ratios);

/* The standard deviations, but infinite for a parameter that has wandered so far along a ridge that its width across
 * the ridge is lost to rounding. */
double *covariance_runaway_widths(const double *covariance, size_t dim);

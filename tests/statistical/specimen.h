/* Posteriors that can be drawn from exactly, opened from a config as a user's would be. */
#pragma once

#include "config/config.h"
#include "model/target.h"

enum { MOST_FEATURES = 8 };

typedef struct {
    const char *config;
    const struct mcmc_callback *callback; /* or NULL */
    void (*draw)(Random *random, double *theta);
    /* Functions of theta that are uncorrelated under the posterior, with mean 0 and variance 1. */
    void (*features)(const double *theta, double *features);
    size_t feature_count;
    const char *feature_names[MOST_FEATURES];
} Specimen;

enum { A, B, WALLED, ABOVE, BELOW, BOXED, ANGLE, MIXED_DIM };

/* A bent and correlated pair, a slanted wall, each kind of bound, and an angle whose mass straddles its seam. */
extern const Specimen specimen_mixed;

/* The same through a plugin that has fast parameters and a lopsided proposal of its own. */
extern const Specimen specimen_plugin;

/* A beta prior that is infinite at both ends, so that even a boxed space takes its logit. */
extern const Specimen specimen_poles;

/* Two flat states that hold 90% and 10%. */
extern const Specimen specimen_two_states;

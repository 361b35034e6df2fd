/* Signs of why chains disagree. Each is judged against the chains' later halves, which a short burn-in has not spoiled,
 * and allows for the number of tests made. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

typedef struct {
    /* Each chain mixes well by itself, but these two stay far apart. */
    bool separated;
    int apart[2];
    double apart_means[2];

    /* The chains begin elsewhere than they go on. */
    bool drifting;
    int drifter;      /* the plainest case */
    double unsettled; /* the share of each chain to drop; above 1/2 if they never settle */
} Symptoms;

/* `values` holds the chains one after another, finite and unwrapped. `quantities` is how many get this test. */
Symptoms symptoms_find(const double *values, size_t chains, size_t draws, size_t quantities);

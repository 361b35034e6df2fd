/* The classic tests, as R's coda defines them. An undefined figure is NaN. */
#pragma once

#include <stddef.h>

/* Gelman and Rubin's (1992) potential scale reduction factor, and its upper 97.5% limit. */
typedef struct {
    double estimate, upper;
} Psrf;

/* Raftery and Lewis (1992): the draws needed to place the 2.5% quantile within 0.005, with 95% probability. */
typedef struct {
    double burn_in, total;
    double minimum;    /* what independent draws would need; a shorter chain has no other figure */
    double dependence; /* total over minimum */
} RafteryLewis;

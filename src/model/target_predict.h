/* A target's formulas, for what is worked out from them after a fit. */
#pragma once

#include "formula/term.h"
#include "model/target.h"

typedef struct {
    const Target *fit; /* for new data: the target of the fit, which must outlive it (formula/new_data.h) */
    /* Called once the parameters and derived quantities are known, before [prior] and [likelihood] are read. */
    void (*before_terms)(Target *target, void *context);
    void *context;
} TargetReading;

/* A target that is not compiled and whose plugins are not loaded, so that it cannot be evaluated. It takes `data`. */
Target *target_read(const Config *config, Data *data, const TargetReading *reading, GError **error);

Scope *target_scope(const Target *target);

/* The formulas' inputs are theta, and then what the plugins derive. */
size_t target_input_count(const Target *target);

/* The Term of each line of [likelihood] but the constraints. */
GPtrArray *target_likelihood_terms(const Target *target);

/* Draws the parameters that `wanted` marks from their priors, given the others. */
void target_draw_parameters(Target *target, Random *random, const bool *wanted, double *theta);

/* A scalar that is positive where a constraint fails. NULL, as bad input, if draws from [params] that pass the
 * constraints are not draws from the prior. */
Node *target_prior_constraints(const Target *target, GError **error);

/* A Stan program and its data, behind BridgeStan's C interface.
 *
 * A parameter that has no constraint, or fixed bounds, is part of theta in its own units, like one of [params]. For any
 * other, theta holds Stan's unconstrained values, and the parameter is derived from them. */
#pragma once

#include "base/json.h"
#include "base/schema.h"
#include "config/config.h"
#include "numeric/random.h"

/* Ends the name of a parameter's unconstrained values. Stan keeps names that end in two underscores for itself. */
#define STAN_UNCONSTRAINED_SUFFIX "_unconstrained__"

/* Of the transformed data, where there is neither a `seed` nor a run to take one from. */
enum { STAN_DEFAULT_SEED = 1 };

typedef struct StanModel StanModel;

bool stan_is_declared(const Config *config);

/* Collective. Fills the empty `schema`, which must outlive the model, with theta, the program's other variables and
 * last the statistic `target`. */
StanModel *stan_open(const Team *team, const Config *config, Schema *schema, GError **error);
void stan_free(StanModel *model);

/* The user says that the density keeps all of its constants. */
bool stan_is_normalized(const StanModel *model);

/* The log density of theta, which is -INFINITY where Stan rejects. `gradient` may be NULL. Fails on a mistake in the
 * program, such as an index out of range. */
bool stan_evaluate(StanModel *model, const double *theta, double *log_density, double *gradient, GError **error);

/* Fills all columns but the last. `seed` is that of the generated quantities. */
void stan_describe(StanModel *model, const double *theta, uint32_t seed, double *row);

/* As Stan does: uniform about zero in the unconstrained space. With `use_init`, the user's initial values come first.
 */
void stan_draw_start(StanModel *model, Random *random, bool use_init, double *theta);

/* Lines of [params], one for each variable of theta in turn, with the hierarchical priors that the program seems to
 * have and any prior for the rest. NULL if it seems to have none. */
char *stan_hierarchical_priors(const StanModel *model);

/* "model.stan (Stan's message)" */
char *stan_explain_refusal(StanModel *model, const double *theta);

/* Whole only on rank 0. */
json_t *stan_fingerprint(const StanModel *model);

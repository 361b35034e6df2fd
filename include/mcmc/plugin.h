/* What a compiled likelihood implements. Only mcmc_loglike is required, and it needs no header at all.
 * Calls come from one thread, and each rank has its own copy of the plugin. */
#ifndef MCMC_PLUGIN_H
#define MCMC_PLUGIN_H

#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif

/* An entry of [data], or a column of one of its tables. */
typedef struct mcmc_array {
    const double *values;      /* row-major; for a column of text, indexes into `levels`, from 0 */
    size_t rows, columns;      /* 1 where there is no such extent */
    const char *const *levels; /* the distinct texts, sorted, and a NULL; NULL for numbers */
} mcmc_array;

/* It and all that it gives stay valid until mcmc_close returns. Later versions add fields only at the end. */
typedef struct mcmc_setup mcmc_setup;
struct mcmc_setup {
    size_t param_count;
    const char *const *param_names; /* one for each element: "omega_m", "b[1]", "b[2]" */
    size_t derived_count;
    const char *const *derived_names; /* likewise */
    const char *folder;               /* of the config file, as an absolute path */

    /* The value of one of the section's own keys, or NULL. A key that mcmc_open never asks for is an error. */
    const char *(*option)(const mcmc_setup *setup, const char *key);
    /* By the name that a formula would use; NULL if there is none. */
    const mcmc_array *(*data)(const mcmc_setup *setup, const char *name);
    /* Gives the reason why mcmc_open fails. Returns 1, for `return setup->fail(setup, "...")`. */
    int (*fail)(const mcmc_setup *setup, const char *reason);
};

/* The chain's own random stream, which makes a proposal repeat exactly after a restart. */
typedef struct mcmc_random mcmc_random;
struct mcmc_random {
    double (*uniform)(mcmc_random *random); /* strictly between 0 and 1 */
    double (*normal)(mcmc_random *random);
};

/* Returns the log likelihood, or -INFINITY for an impossible point. It must depend on `theta` alone.
 * `theta` holds the section's `params`, then the arrays that it `needs`.
 * `derived` takes the section's `derived` values, then the arrays that it `provides`, and no more. */
typedef double mcmc_loglike_function(void *state, const double *theta, double *derived);

/* The same, and fills `gradient` with the derivative for each of `params`. */
typedef double mcmc_loglike_grad_function(void *state, const double *theta, double *derived, double *gradient);

/* For `proposal = plugin`. `from` and `to` hold every sampled parameter, in the order of [params].
 * Returns ln q(from | to) - ln q(to | from). */
typedef double mcmc_propose_function(void *state, const double *from, double *to, mcmc_random *random);

/* A plugin that a program passes to libmcmc from memory. All but `loglike` may be NULL. */
typedef struct mcmc_callback {
    void *state;
    mcmc_loglike_function *loglike;
    mcmc_loglike_grad_function *loglike_grad;
    mcmc_propose_function *propose;
} mcmc_callback;

#pragma GCC visibility push(default)

/* Called once, first. May set `*state`, which the other functions get. Returns 0 on success. */
int mcmc_open(const mcmc_setup *setup, void **state);
void mcmc_close(void *state);
mcmc_loglike_function mcmc_loglike;
mcmc_loglike_grad_function mcmc_loglike_grad;
mcmc_propose_function mcmc_propose;

#pragma GCC visibility pop

#ifdef __cplusplus
}
#endif

#endif

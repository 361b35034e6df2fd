/* A likelihood that an interpreter in this process serves, a batch at a time. Unlike a callback it can fail and return,
 * and nothing here catches its signals or ends the process. python/mcmc_mpi/_native.py mirrors this file. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

typedef enum {
    HOST_CALL,
    HOST_GRADIENT,
    HOST_PRIOR, /* only what [prior] uses, with a log likelihood of 0 wherever that allows the point */
} HostRequest;

typedef enum {
    HOST_SERVED,
    HOST_RAISED, /* at this point, which on_error = reject may then reject */
    HOST_BROKEN, /* a mistake that no other point would mend, or Ctrl-C */
} HostEnding;

typedef struct Host {
    void (*open)(const char *layout); /* the JSON that a Python worker gets */
    void (*serve)(HostRequest request, size_t rows);
    bool has_gradient, has_prior, is_vectorised;
    /* JSON, on how to store some variables: {NAME: {"label", "lower", "upper", "hidden"}}, each optional. A hidden
     * parameter is a latent one, and any other hidden variable is not stored. */
    const char *annotations;

    /* Set by `open`, with room for the layout's `batch_size` rows. Rows are as in channel.h. */
    double *inputs, *results;

    /* Set by both functions. */
    HostEnding ending;
    size_t row; /* the one that failed */
    const char *details;
} Host;

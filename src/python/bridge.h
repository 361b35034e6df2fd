/* What the Python package calls, through ctypes, so that one build serves every interpreter. mcmc_mpi/_native.py
 * mirrors this file. A text that a function returns lasts until the next call. */
#pragma once

#include "base/log.h"
#include "plugin/hosted.h"

typedef struct {
    /* "sample", "maximize", or "try": rank 0 evaluates starts until one is possible. */
    const char *task;
    const char *path, *text; /* the config is `text` if there is one */
    const char *const *overrides;
    const char *output; /* or NULL */
    const char *python; /* for Python plugins that name no interpreter */
    Host *host;         /* or NULL */
    LogSink *sink;      /* or NULL */
    bool live, overwrite, quiet;

    bool likelihood_only;
    const char *profile;
    double from, to;
    int points;
} BridgeOrder;

#pragma GCC visibility push(default)

/* Starts MPI unless the host has. Returns whether it did, and so must finish it. Signal handlers stay as they were. */
bool bridge_start(void);
void bridge_finish(void);

/* For good, in a process that is ours alone. */
void bridge_catch_signals(void);

/* A communicator goes by its Fortran handle, which is an int in every MPI. */
int bridge_world(void);
int bridge_rank(int comm);
int bridge_size(int comm);

/* Collective: the text of the lowest rank that has one, or NULL. */
const char *bridge_share(int comm, const char *text);

/* Collective. Gives JSON: {"status", "message", "output": the run's file in base 64, "signal": the last one that this
 * rank caught, or 0, "has_max_time": once the config is read, "result": of maximize, on rank 0}. */
const char *bridge_perform(int comm, const BridgeOrder *order);

/* The mpiexec of the MPI that this was built with. */
const char *bridge_launcher(void);

/* The section that a setting belongs to, or else advice. */
const char *bridge_setting_section(const char *key);

#pragma GCC visibility pop

/* For commands that run on many ranks. */
#pragma once

#include "cli/command.h"
#include "config/config.h"
#include "parallel/comm.h"

/* Starts MPI, calls `work` on every rank, prints any error from rank 0 alone, and stops MPI. `work` must return the
 * same status or error on every rank. */
ExitStatus parallel_run(ExitStatus (*work)(Comm *comm, char **argv, GError **error), char **argv);

/* Collective. How parallel_run ends. `error` may be NULL. */
ExitStatus parallel_finish(Comm *comm, ExitStatus status, const GError *error);

/* The option --set, which gathers into the string array `overrides`. */
#define OPTION_SET(overrides)                                                                                          \
    {                                                                                                                  \
        "set", 0, 0, G_OPTION_ARG_FILENAME_ARRAY, overrides, "Act as if this line stood in the config",                \
            "SECTION.KEY=VALUE"                                                                                        \
    }

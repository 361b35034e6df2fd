/* Failures travel as GError. The code is the exit status that the command ends with. */
#pragma once

#include <glib.h>
#include <stdbool.h>

#define MCMC_ERROR g_quark_from_static_string("mcmc-error")

typedef enum {
    EXIT_DONE = 0,
    EXIT_FAILED = 1,    /* failure while running; the last checkpoint stands */
    EXIT_BAD_INPUT = 2, /* nothing was touched */
    EXIT_NOT_CONVERGED = 3,
    EXIT_STOPPED = 75,
} ExitStatus;

static inline bool error_was_set(void)
{
    return false;
}

/* Both take a GError ** and printf's arguments, and give false, so that a caller can write `return fail_input(...)`. */
#define fail_input(error, ...) (g_set_error(error, MCMC_ERROR, EXIT_BAD_INPUT, __VA_ARGS__), error_was_set())
#define fail_running(error, ...) (g_set_error(error, MCMC_ERROR, EXIT_FAILED, __VA_ARGS__), error_was_set())

/* Errors from other libraries count as failures while running. */
static inline ExitStatus error_status(const GError *error)
{
    return error->domain == MCMC_ERROR ? (ExitStatus)error->code : EXIT_FAILED;
}

/* Failures travel as GError. The code is the exit status that the command ends with. */
#pragma once

#include <glib.h>
#include <stdbool.h>

#define MCMC_ERROR (error_domain())
GQuark error_domain(void);

typedef enum {
    EXIT_DONE = 0,
    EXIT_FAILED = 1,    /* failure while running; the last checkpoint stands */
    EXIT_BAD_INPUT = 2, /* nothing was touched */
    EXIT_NOT_CONVERGED = 3,
    EXIT_STOPPED = 75,
} ExitStatus;

/* Both return false, so that a caller can write `return fail_input(error, ...)`. */
bool fail_input(GError **error, const char *format, ...) G_GNUC_PRINTF(2, 3);
bool fail_running(GError **error, const char *format, ...) G_GNUC_PRINTF(2, 3);

#ifdef __clang_analyzer__ /* which cannot see into variadic functions */
#define fail_input(...) (fail_input(__VA_ARGS__), false)
#define fail_running(...) (fail_running(__VA_ARGS__), false)
#pragma clang diagnostic ignored "-Wunused-value"
#endif

/* Errors from other libraries count as failures while running. */
ExitStatus error_status(const GError *error);

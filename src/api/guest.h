/* What the library changes in its host's process while it works, and puts back. */
#pragma once

#include <gsl/gsl_errno.h>
#include <locale.h>
#include <signal.h>

typedef struct {
    locale_t own_locale, host_locale;
    gsl_error_handler_t *gsl_handler;
    struct sigaction on_large_file;
} HostSettings;

HostSettings guest_enter(void);
void guest_leave(const HostSettings *settings);

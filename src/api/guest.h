/* What the library changes in its host's process while it works, and puts back. */
#pragma once

#include <gsl/gsl_errno.h>
#include <locale.h>
#include <signal.h>

#include "parallel/comm.h"

typedef struct {
    locale_t own_locale, host_locale;
    gsl_error_handler_t *gsl_handler;
    struct sigaction on_large_file;
} HostSettings;

HostSettings guest_enter(void);
void guest_leave(const HostSettings *settings);

/* Starts MPI unless the host has, and returns whether it did. Signal handlers stay as they were. */
bool guest_start_mpi(void);
void guest_finish_mpi(void);

/* An interpreter names a communicator by its Fortran handle, which is an int in every MPI. */
int guest_world(void);
Team guest_place(int handle); /* only the rank and the size */
Comm *guest_comm(int handle); /* collective */

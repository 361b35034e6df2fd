/* Starting and leaving MPI, with or without a launcher. */
#pragma once

#include <mpi.h>

#include "base/error.h"

/* Whether no mpirun or srun started this process. */
bool startup_is_alone(void);

/* What srun's --mpi must be to start the MPI of this build. */
const char *startup_srun_plugin(void);

void startup_mpi(int thread_level);

/* Bad input if a launcher started several processes that MPI has left each on its own. */
bool startup_check_launcher(GError **error);

/* Ends the process after MPI_Finalize, and runs no exit handler. */
G_GNUC_NORETURN void startup_exit_at_once(int status);

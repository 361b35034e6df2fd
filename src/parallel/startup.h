/* Starting MPI, with or without a launcher. */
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

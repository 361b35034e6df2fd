/* Starting MPI, with or without a launcher. */
#pragma once

#include <mpi.h>
#include <stdbool.h>

/* Whether no mpirun or srun started this process. */
bool startup_is_alone(void);

void startup_mpi(int thread_level);

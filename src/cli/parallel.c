#include "cli/parallel.h"

#include <stdio.h>

#include "base/log.h"
#include "parallel/startup.h"

ExitStatus parallel_finish(Comm *comm, ExitStatus status, const GError *error)
{
    /* mpirun ends all ranks when one exits with a failure, so everything is said before they part. */
    if (error && comm->team.rank == 0)
        command_print_error(error);
    fflush(stdout);
    comm_free(comm);
    MPI_Finalize();
    return error ? error_status(error) : status;
}

ExitStatus parallel_run(ExitStatus (*work)(Comm *comm, char **argv, GError **error), char **argv)
{
    /* Help needs no MPI. Parsing it alone prints it and exits, whatever mistakes the other words hold. */
    if (g_strv_contains((const char *const *)argv, "--help") || g_strv_contains((const char *const *)argv, "-h"))
        return work(&(Comm){.team = team_of_one}, (char *[]){argv[0], "--help", NULL}, &(GError *){NULL});
    startup_mpi(MPI_THREAD_SERIALIZED);
    Comm *comm = comm_new(MPI_COMM_WORLD);
    if (comm->team.rank != 0)
        log_set_level(LOG_SILENT);

    g_autoptr(GError) error = NULL;
    const ExitStatus status = startup_check_launcher(&error) ? work(comm, argv, &error) : EXIT_BAD_INPUT;
    return parallel_finish(comm, status, error);
}

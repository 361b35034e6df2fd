#include "cli/parallel.h"

#include <stdio.h>

#include "base/log.h"

/* Open MPI reads these at start-up. A value that the user or the site has set stands. */
static void set_mpi_defaults(void)
{
    /* A kill can leave this component's semaphore behind, and the next open of the file then hangs. */
    g_setenv("OMPI_MCA_sharedfp", "^sm", FALSE);
    /* Without mpirun, start no helper daemon. */
    g_setenv("OMPI_MCA_ess_singleton_isolated", "1", FALSE);
}

ExitStatus parallel_run(ExitStatus (*work)(Post *post, char **argv, GError **error), char **argv)
{
    /* Help is served as the options are parsed, and needs no MPI. */
    if (g_strv_contains((const char *const *)argv, "--help") || g_strv_contains((const char *const *)argv, "-h"))
        return work(&(Post){.team = team_of_one}, argv, &(GError *){NULL}) ;
    set_mpi_defaults();
    int provided = 0;
    MPI_Init_thread(NULL, NULL, MPI_THREAD_FUNNELED, &provided);
    Post *post = post_new(MPI_COMM_WORLD);
    if (post->team.rank != 0)
        log_set_level(LOG_SILENT);

    g_autoptr(GError) error = NULL;
    const ExitStatus status = work(post, argv, &error);
    /* mpirun ends all ranks when one exits with a failure, so everything is said before they part. */
    if (error && post->team.rank == 0)
        command_print_error(error);
    fflush(stdout);
    post_free(post);
    MPI_Finalize();
    return error ? error_status(error) : status;
}

#include "cli/parallel.h"

#include <stdio.h>

#include "base/log.h"

ExitStatus parallel_run(ExitStatus (*work)(Post *post, char **argv, GError **error), char **argv)
{
    /* Help is served as the options are parsed, and needs no MPI. */
    if (g_strv_contains((const char *const *)argv, "--help") || g_strv_contains((const char *const *)argv, "-h"))
        return work(&(Post){.team = team_of_one}, argv, &(GError *){NULL});
    /* Without mpirun, start no helper daemon. */
    g_setenv("OMPI_MCA_ess_singleton_isolated", "1", FALSE);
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

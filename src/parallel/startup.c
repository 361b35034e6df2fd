#include "parallel/startup.h"

#include <glib.h>

bool startup_is_alone(void)
{
    return !g_getenv("PMIX_RANK") && !g_getenv("PMI_RANK");
}

void startup_mpi(int thread_level)
{
    /* Without a launcher, Open MPI needs no helper daemon. Nor does it need a session folder, which all such processes
     * would share, and remove from under one another. */
    if (startup_is_alone()) {
        g_setenv("OMPI_MCA_ess_singleton_isolated", "1", FALSE);
        g_setenv("OMPI_MCA_orte_create_session_dirs", "0", FALSE);
    }
    int provided = 0;
    MPI_Init_thread(NULL, NULL, thread_level, &provided);
}

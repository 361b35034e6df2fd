#include "parallel/startup.h"

#include <fcntl.h>
#include <glib.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdint.h>
#include <sys/socket.h>
#include <unistd.h>

bool startup_is_alone(void)
{
    return !g_getenv("PMIX_RANK") && !g_getenv("PMI_RANK");
}

const char *startup_srun_plugin(void)
{
#if defined(OPEN_MPI)
    return "pmix";
#elif defined(CRAY_MPICH_VERSION)
    return "cray_shasta";
#else
    return "pmi2";
#endif
}

/* Variables for MPI's start, each list ending in NULL. Probing for networks and devices would take longer than many a
 * run. A lone process talks to nobody, and ranks on one node share memory. */
typedef struct {
    const char *name, *value;
} Variable;
static const Variable ALONE[] = {{"OMPI_MCA_pml", "ob1"},
                                 {"OMPI_MCA_btl", "self"},
                                 {"HWLOC_COMPONENTS", "no_os,stop"},
                                 {"HWLOC_PLUGINS_PATH", ""},
                                 {NULL}};
static const Variable ON_ONE_NODE[] = {{"OMPI_MCA_pml", "ob1"}, {"OMPI_MCA_btl", "self,vader,tcp"}, {NULL}};

/* Every rank gets the same answer, as it must. The variables would override MPI's parameter files. So they are not for
 * a batch job, where the site knows best and the time counts for little, nor for a user who has chosen a transport. */
static bool may_skip_networks(void)
{
    const char *const choices[] = {"SLURM_JOB_ID",
                                   "PBS_JOBID",
                                   "LSB_JOBID",
                                   "OMPI_MCA_pml",
                                   "OMPI_MCA_btl",
                                   "OMPI_MCA_mtl",
                                   "OMPI_MCA_mca_base_envar_file_prefix"};
    for (size_t c = 0; c < G_N_ELEMENTS(choices); c++)
        if (g_getenv(choices[c]))
            return false;
    const char *here = g_getenv("OMPI_COMM_WORLD_LOCAL_SIZE");
    g_autofree char *own_file = g_build_filename(g_get_home_dir(), ".openmpi", "mca-params.conf", NULL);
    return here && !g_strcmp0(here, g_getenv("OMPI_COMM_WORLD_SIZE")) && !g_file_test(own_file, G_FILE_TEST_EXISTS);
}

/* A bit for each of the first 64 descriptors. */
static uint64_t open_descriptors(void)
{
    uint64_t open = 0;
    for (int descriptor = 0; descriptor < 64; descriptor++)
        open |= (uint64_t)(fcntl(descriptor, F_GETFD) >= 0) << descriptor;
    return open;
}

/* PMIx writes to its launcher in small pieces, which TCP would hold back for 40 ms in MPI_Finalize. On other kinds of
 * file this does nothing. */
static void send_promptly(uint64_t descriptors)
{
    for (; descriptors; descriptors &= descriptors - 1)
        setsockopt(__builtin_ctzll(descriptors), IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
}

void startup_mpi(int thread_level)
{
    g_autoptr(GPtrArray) lent = g_ptr_array_new();
    const Variable *variable = startup_is_alone() ? ALONE : may_skip_networks() ? ON_ONE_NODE : NULL;
    for (; variable && variable->name; variable++)
        if (!g_getenv(variable->name) && g_setenv(variable->name, variable->value, FALSE))
            g_ptr_array_add(lent, (char *)variable->name);
    /* Without a launcher, Open MPI needs no helper daemon. Nor does it need a session folder, which all such processes
     * would share, and remove from under one another. */
    if (startup_is_alone()) {
        g_setenv("OMPI_MCA_ess_singleton_isolated", "1", FALSE);
        g_setenv("OMPI_MCA_orte_create_session_dirs", "0", FALSE);
    }
    const uint64_t before = open_descriptors();
    int provided = 0;
    MPI_Init_thread(NULL, NULL, thread_level, &provided);
    send_promptly(open_descriptors() & ~before);
    /* A likelihood may start MPI programs of its own. */
    for (unsigned v = 0; v < lent->len; v++)
        g_unsetenv(lent->pdata[v]);
}

/* Where the launchers of the other family of MPIs give their count. */
#ifdef OPEN_MPI
#define FOREIGN_SIZE "PMI_SIZE"
#else
#define FOREIGN_SIZE "OMPI_COMM_WORLD_SIZE"
#endif

bool startup_check_launcher(GError **error)
{
    const char *launched = g_getenv(FOREIGN_SIZE);
    int joined = 0;
    MPI_Comm_size(MPI_COMM_WORLD, &joined);
    return joined > 1 || !launched || g_ascii_strtoll(launched, NULL, 10) <= 1 ||
           fail_input(
               error,
               "another MPI's launcher has started %s lone processes, which cannot work together. Use the mpirun "
               "of the MPI that mcmc-mpi was built with, or `srun --mpi=pmix`. If separate runs are meant, "
               "unset " FOREIGN_SIZE ".",
               launched);
}

void startup_exit_at_once(int status)
{
#if defined(MPICH_NUMVERSION) && MPICH_NUMVERSION >= 40200000
    /* From 4.2 MPICH signs off from its mpirun only in an exit handler. Unless told here, in PMI's words, mpirun takes
     * this end for a crash, kills the other ranks and returns their 9. It must also be able to send its reply. */
    const char *descriptor = g_getenv("PMI_FD"), request[] = "cmd=finalize\n";
    if (descriptor && g_getenv("MPI_LOCALRANKID")) {
        const int launcher = (int)g_ascii_strtoll(descriptor, NULL, 10);
        char reply[64];
        if (send(launcher, request, sizeof request - 1, MSG_NOSIGNAL) > 0)
            recv(launcher, reply, sizeof reply, 0);
    }
#endif
    _exit(status);
}

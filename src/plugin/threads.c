#include "plugin/plugins.h"

#include <glib.h>
#include <sched.h>
#include <unistd.h>

/* Where none is set, these libraries start a thread for each core that they may use, which is always safe. */
static const char *const thread_variables[] = {"OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS",
                                               "BLIS_NUM_THREADS", "NUMBA_NUM_THREADS"};

/* With OMP_PROC_BIND, OpenMP pins the first thread to one core as it loads. So take all the threads' cores together,
 * among them those of the watchdog, which started before that. */
static int bound_cores(void)
{
    cpu_set_t all, own;
    CPU_ZERO(&all);
    g_autoptr(GDir) threads = g_dir_open("/proc/self/task", 0, NULL);
    for (const char *name; threads && (name = g_dir_read_name(threads));)
        if (sched_getaffinity((pid_t)g_ascii_strtoll(name, NULL, 10), sizeof own, &own) == 0)
            CPU_OR(&all, &all, &own);
    return CPU_COUNT(&all);
}

char *threads_warning(void)
{
    const int cores = bound_cores();
    for (size_t i = 0; cores && i < G_N_ELEMENTS(thread_variables); i++) {
        const long threads = (long)g_ascii_strtoll(g_getenv(thread_variables[i]) ?: "", NULL, 10);
        if (threads > cores)
            return g_strdup_printf("%s is %ld, but a rank is bound to %d core%s, so its threads will take turns. Use "
                                   "`mpirun --map-by slot:PE=%ld` or `srun --cpus-per-task=%ld`, or fewer threads",
                                   thread_variables[i], threads, cores, cores == 1 ? "" : "s", threads, threads);
    }
    return NULL;
}

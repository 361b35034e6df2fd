#include "plugin/internal.h"

#include <dlfcn.h>
#include <link.h>
#include <string.h>
#include <unistd.h>

#include "base/process.h"

__asm__(".pushsection .rodata\n"
        "worker_host: .incbin \"" WORKER_HOST "\"\n"
        "worker_host_end:\n"
        ".popsection");
extern const char worker_host[] __attribute__((visibility("hidden")));
extern const char worker_host_end[] __attribute__((visibility("hidden")));
extern const char embedded_python_worker[];

static bool belongs_to_launcher(const char *variable)
{
    static const char *const prefixes[] = {"OMPI_", "ORTE_", "PRTE_", "PMIX_", "PMI_", "SLURM_STEP", "SLURM_PMI"};
    for (size_t i = 0; i < G_N_ELEMENTS(prefixes); i++)
        if (g_str_has_prefix(variable, prefixes[i]))
            return !g_str_has_prefix(variable, "OMPI_ALLOW_RUN_AS_ROOT");
    return false;
}

/* A worker that starts MPI, as importing mpi4py does, must find itself alone, and not claim to be its rank. */
static char **worker_environment(void)
{
    char **environment = g_get_environ();
    g_auto(GStrv) variables = g_listenv();
    for (char **variable = variables; *variable; variable++)
        if (belongs_to_launcher(*variable))
            environment = g_environ_unsetenv(environment, *variable);
    environment = g_environ_setenv(environment, "OMPI_MCA_ess_singleton_isolated", "1", TRUE);
    environment = g_environ_setenv(environment, "OMPI_MCA_pml", "ob1", TRUE);
    return g_environ_setenv(environment, "OMPI_MCA_btl", "self", TRUE);
}

static char **worker_command(const Plugin *plugin)
{
    GPtrArray *words = g_ptr_array_new();
    /* Where vm.memfd_noexec is set, a file in memory cannot be executed, but the dynamic loader can still map it. */
    Dl_info loader;
    if (dladdr((void *)_r_debug.r_ldbase, &loader)) /* NOLINT(performance-no-int-to-ptr) */
        g_ptr_array_add(words, g_strdup(loader.dli_fname));
    g_ptr_array_add(words, g_strdup_printf("/proc/self/fd/%d", WORKER_PROGRAM));
    g_ptr_array_add(words, g_strdup_printf("%d", getpid()));
    if (plugin->kind == PLUGIN_PYTHON) {
        g_ptr_array_add(words, g_strdup("run"));
        for (char **word = plugin->python; *word; word++)
            g_ptr_array_add(words, g_strdup(*word));
        g_ptr_array_add(words, g_strdup("-uc"));
        g_ptr_array_add(words, g_strdup_printf("import os; exec(compile(os.pread(%d, %zu, 0), '<mcmc-mpi>', 'exec'))",
                                               WORKER_CODE, strlen(embedded_python_worker)));
    } else {
        g_ptr_array_add(words, g_strdup("native"));
        if (plugin->library)
            g_ptr_array_add(words, g_strdup_printf("/proc/self/fd/%d", WORKER_CODE));
    }
    g_ptr_array_add(words, g_strdup(plugin->path));
    g_ptr_array_add(words, NULL);
    return (char **)g_ptr_array_free(words, FALSE);
}

pid_t host_start(const Plugin *plugin, int socket, int trace, int progress, GError **error)
{
    g_autoptr(GBytes) host = g_bytes_new_static(worker_host, (uintptr_t)worker_host_end - (uintptr_t)worker_host);
    g_autoptr(GBytes) script = g_bytes_new_static(embedded_python_worker, strlen(embedded_python_worker));
    const int program = memory_file_new(host, error);
    const int code =
        program < 0 ? -1 : memory_file_new(plugin->kind == PLUGIN_PYTHON ? script : plugin->library, error);
    g_auto(GStrv) command = worker_command(plugin);
    g_auto(GStrv) environment = worker_environment();
    /* What a plugin prints goes to standard error, so that standard output holds results alone. */
    const int files[WORKER_FILE_COUNT] = {-1, STDERR_FILENO, STDERR_FILENO, socket, trace, progress, code, program};
    const pid_t keeper =
        code < 0 ? -1 : process_start((const char *const *)command, NULL, environment, files, WORKER_FILE_COUNT, error);
    close(code);
    close(program);
    return keeper;
}

#include "base/process.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

volatile sig_atomic_t warnings_caught, terminations_caught;

int memory_file_new(GBytes *bytes, GError **error)
{
    gsize size = 0;
    const void *data = bytes ? g_bytes_get_data(bytes, &size) : "";
    const int file = memfd_create("mcmc-mpi", MFD_CLOEXEC);
    if (file >= 0 && pwrite(file, data, size, 0) == (ssize_t)size)
        return file;
    fail_running(error, "cannot make a file in memory: %s", g_strerror(errno));
    if (file >= 0)
        close(file);
    return -1;
}

char *memory_file_text(int file)
{
    g_autoptr(GMappedFile) map = g_mapped_file_new_from_fd(file, FALSE, NULL);
    if (!map || !g_mapped_file_get_length(map))
        return g_strdup("");
    return g_strchomp(g_strndup(g_mapped_file_get_contents(map), g_mapped_file_get_length(map)));
}

/* The files go by way of copies with high numbers, so that placing one cannot overwrite another. */
static void place_files(posix_spawn_file_actions_t *actions, const int *files, int *copies, int count)
{
    for (int i = 0; i < count; i++) {
        copies[i] = fcntl(files[i], F_DUPFD_CLOEXEC, count);
        if (copies[i] < 0)
            posix_spawn_file_actions_addopen(actions, i, "/dev/null", O_RDWR, 0);
        else
            posix_spawn_file_actions_adddup2(actions, copies[i], i);
    }
}

static void reset_signals(posix_spawnattr_t *attributes)
{
    sigset_t none, all;
    sigemptyset(&none);
    sigfillset(&all);
    posix_spawnattr_setsigmask(attributes, &none);
    posix_spawnattr_setsigdefault(attributes, &all);
    posix_spawnattr_setflags(attributes, POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF);
}

/* glibc can change a child's folder only from 2.29, and RHEL 8 has 2.28. The words reach the shell as arguments, so it
 * expands none. Free the list with g_free. */
static const char **command_in_folder(const char *const *argv, const char *folder)
{
    GPtrArray *words = g_ptr_array_new();
    const char *const shell[] = {"/bin/sh", "-c", "CDPATH= cd -P -- \"$0\" && exec \"$@\"", folder};
    for (size_t i = 0; i < G_N_ELEMENTS(shell); i++)
        g_ptr_array_add(words, (char *)shell[i]);
    do
        g_ptr_array_add(words, (char *)*argv);
    while (*argv++);
    return (const char **)g_ptr_array_free(words, FALSE);
}

pid_t process_start(const char *const *argv, const char *folder, char *const *environment, const int *files,
                    int file_count, GError **error)
{
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    g_autofree int *copies = g_new(int, file_count);
    place_files(&actions, files, copies, file_count);
    g_autofree const char **moved = folder ? command_in_folder(argv, folder) : NULL;
    const char *const *command = moved ?: argv;
    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    reset_signals(&attributes);

    pid_t process;
    const int cause =
        posix_spawnp(&process, command[0], &actions, &attributes, (char *const *)command, environment ?: environ);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&actions);
    for (int i = 0; i < file_count; i++)
        if (copies[i] >= 0)
            close(copies[i]);
    if (!cause)
        return process;
    fail_running(error, "cannot start %s: %s", argv[0], g_strerror(cause));
    return -1;
}

int process_wait(pid_t process)
{
    int status = 0;
    TEMP_FAILURE_RETRY(waitpid(process, &status, 0));
    return status;
}

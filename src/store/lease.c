/* File locks would be simpler, but Lustre and NFS may refuse them. */
#include "store/lease.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/json.h"
#include "base/log.h"
#include "store/file.h"

static const double HEARTBEAT_SECONDS = 1;
/* A holder that we cannot see is dead after this long without a beat. File servers stall, so it is generous. */
static const double SILENCE_SECONDS = 30;
/* Long enough to see a beat, and for the ranks of a killed mpirun to end. */
static const double WATCH_SECONDS = 2.5;
static const double POLL_SECONDS = 0.05;

struct Lease {
    char *output, *path;
    File file;
    GThread *heart;
    GAsyncQueue *stop;
};

typedef enum { HOLDER_GONE, HOLDER_ALIVE, HOLDER_UNSEEN } Presence;

/* One look at a lease file. */
typedef struct {
    json_t *holder; /* NULL if its maker was killed before writing it */
    Presence presence;
    double beat; /* by the file server's clock */
} Sighting;

static void sighting_clear(Sighting *sighting)
{
    json_decref(sighting->holder);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Sighting, sighting_clear)

char *lease_path(const char *output)
{
    g_autofree char *target = path_follow_links(output);
    return path_beside(target, ".lease");
}

/* Process numbers mean something within one boot and one namespace. Host names can repeat. */
static char *process_space(void)
{
    g_autofree char *boot = NULL;
    g_autofree char *namespace = g_file_read_link("/proc/self/ns/pid", NULL);
    if (!namespace || !g_file_get_contents("/proc/sys/kernel/random/boot_id", &boot, NULL, NULL))
        return NULL;
    return g_strjoin(" ", g_get_host_name(), g_strstrip(boot), namespace, NULL);
}

/* Tells a process from a later one with its number: 0 if it has ended, -1 if it is hidden from us. */
static json_int_t process_start_time(pid_t process)
{
    enum { STATE, START_TIME = 19 }; /* the fields after the command's name; see proc(5) */
    g_autofree char *path = g_strdup_printf("/proc/%d/stat", process);
    g_autofree char *text = NULL;
    if (!g_file_get_contents(path, &text, NULL, NULL) || !strrchr(text, ')'))
        return kill(process, 0) != 0 && errno == ESRCH ? 0 : -1;
    g_auto(GStrv) fields = g_strsplit(strrchr(text, ')') + 2, " ", 0);
    if (g_strv_length(fields) <= START_TIME)
        return -1;
    return strpbrk(fields[STATE], "ZX") ? 0 : g_ascii_strtoll(fields[START_TIME], NULL, 10);
}

json_t *lease_job(void)
{
    const char *job = g_getenv("SLURM_JOB_ID"), *restarts = g_getenv("SLURM_RESTART_COUNT");
    return job ? json_pack("{ss? ss ss? sI}", "cluster", g_getenv("SLURM_CLUSTER_NAME"), "job", job, "step",
                           g_getenv("SLURM_STEP_ID"), "restarts",
                           (json_int_t)(restarts ? g_ascii_strtoll(restarts, NULL, 10) : 0))
               : NULL;
}

static json_t *describe_self(void)
{
    g_autofree char *space = process_space();
    json_t *self = json_pack("{ss ss? sI sI}", "host", g_get_host_name(), "process_space", space, "process",
                             (json_int_t)getpid(), "started", process_start_time(getpid()));
    json_object_update_new(self, lease_job());
    return self;
}

static const char *text_of(const json_t *holder, const char *key)
{
    return json_string_value(json_object_get(holder, key));
}

static json_int_t number_of(const json_t *holder, const char *key)
{
    return json_integer_value(json_object_get(holder, key));
}

static bool have_same(const json_t *a, const json_t *b, const char *key)
{
    return json_equal(json_object_get(a, key), json_object_get(b, key));
}

static bool is_same_job(const json_t *job, const json_t *self)
{
    return text_of(self, "job") && have_same(job, self, "job") && have_same(job, self, "cluster");
}

bool lease_job_was_ours(const json_t *job)
{
    g_autoptr(json_t) self = lease_job();
    return is_same_job(job, self) && number_of(job, "restarts") < number_of(self, "restarts");
}

static Presence find_holder(const json_t *holder, const json_t *self)
{
    if (text_of(self, "process_space") && have_same(holder, self, "process_space") &&
        number_of(holder, "process") > 0) {
        const json_int_t started = process_start_time(number_of(holder, "process"));
        if (started >= 0)
            return started == number_of(holder, "started") ? HOLDER_ALIVE : HOLDER_GONE;
    }
    return lease_job_was_ours(holder) ? HOLDER_GONE : HOLDER_UNSEEN;
}

/* Opening the file, unlike stat, makes NFS ask the server. */
static Sighting sight(const char *path, const json_t *self)
{
    g_auto(File) file = {.name = path};
    struct stat about;
    const bool opened = file_open(&file, path, O_RDONLY | O_NONBLOCK, NULL);
    if (lstat(path, &about) != 0)
        return (Sighting){.presence = HOLDER_GONE};
    json_t *holder = opened ? json_loadfd(file.descriptor, JSON_DISABLE_EOF_CHECK, NULL) : NULL;
    return (Sighting){holder, find_holder(holder, self), about.st_mtim.tv_sec + 1e-9 * about.st_mtim.tv_nsec};
}

static bool seems_silent(const Sighting *sighting)
{
    return 1e-6 * g_get_real_time() - sighting->beat > SILENCE_SECONDS;
}

char *lease_holder(const char *output)
{
    g_autofree char *path = lease_path(output);
    g_autoptr(json_t) self = describe_self();
    g_auto(Sighting) seen = sight(path, self);
    const bool alive = seen.presence == HOLDER_ALIVE || (seen.presence == HOLDER_UNSEEN && !seems_silent(&seen));
    return alive ? g_strdup(text_of(seen.holder, "host")) : NULL;
}

char *lease_crash_report(const char *output)
{
    g_autofree char *path = lease_path(output), *text = NULL;
    const char *report = g_file_get_contents(path, &text, NULL, NULL) ? strchr(text, '\n') : NULL;
    return report && report[1] ? g_utf8_make_valid(report + 1, -1) : NULL;
}

static char *name_holder(const json_t *holder)
{
    const char *host = text_of(holder, "host"), *job = text_of(holder, "job");
    if (!host)
        return g_strdup("an unknown process");
    if (job)
        return g_strdup_printf("SLURM job %s on %s", job, host);
    return g_strdup_printf("process %" JSON_INTEGER_FORMAT " on %s", number_of(holder, "process"), host);
}

/* Watches a lease until it is clear whether its holder lives, and removes it if not. Clocks differ between nodes, so an
 * old-looking beat only shortens the watch. */
static bool outlive_holder(const Lease *lease, const json_t *self, GError **error)
{
    const double since = clock_seconds();
    g_auto(Sighting) first = sight(lease->path, self);
    for (bool announced = false;; g_usleep(POLL_SECONDS * G_USEC_PER_SEC)) {
        g_auto(Sighting) seen = sight(lease->path, self);
        const double watched = clock_seconds() - since;
        if (seen.presence == HOLDER_GONE && !seen.holder)
            return true;
        if (seen.presence == HOLDER_GONE)
            break;
        if (watched < WATCH_SECONDS)
            continue;
        g_autofree char *holder = name_holder(seen.holder);
        const bool alive = seen.presence == HOLDER_ALIVE || seen.beat != first.beat;
        if (alive && is_same_job(seen.holder, self) && text_of(self, "step") && have_same(seen.holder, self, "step"))
            return fail_input(error,
                              "another task of this same job step is writing %s, so the tasks have not joined into one "
                              "MPI job. Use `srun --mpi=pmix`, or Open MPI's mpirun",
                              lease->output);
        if (alive)
            return fail_input(error, "%s is in use by another job (%s). Wait for it, or choose another output with -o",
                              lease->output, holder);
        if (!seen.holder || seems_silent(&seen) || watched > SILENCE_SECONDS)
            break;
        if (!announced)
            log_note("%s was held by %s; waiting up to %.0f s to be sure that it has ended", lease->output, holder,
                     SILENCE_SECONDS);
        announced = true;
    }
    return unlink(lease->path) == 0 || errno == ENOENT ||
           fail_input(error, "cannot remove the dead job's lease %s: %s", lease->path, g_strerror(errno));
}

static bool fail_unwritable(const char *output, GError **error)
{
    return fail_input(error, "cannot write %s: %s", output, g_strerror(errno));
}

static bool claim(Lease *lease, GError **error)
{
    g_autoptr(json_t) self = describe_self();
    while ((lease->file.descriptor = open(lease->path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666)) < 0) {
        if (errno != EEXIST)
            return fail_unwritable(lease->output, error);
        if (!outlive_holder(lease, self, error))
            return false;
    }
    g_autofree char *text = json_dumps(self, 0);
    return (file_write(&lease->file, 0, text, strlen(text), NULL) && file_sync(&lease->file, NULL)) ||
           fail_unwritable(lease->output, error);
}

/* A thread, so that the beat goes on during a long likelihood call. */
static void *beat(void *data)
{
    Lease *lease = data;
    while (!g_async_queue_timeout_pop(lease->stop, HEARTBEAT_SECONDS * G_USEC_PER_SEC))
        futimens(lease->file.descriptor, NULL);
    return NULL;
}

static void start_heart(Lease *lease)
{
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    lease->heart = g_thread_new("lease", beat, lease);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
}

Lease *lease_acquire(const char *output, GError **error)
{
    if (!*output) {
        fail_input(error, "the output's name is empty");
        return NULL;
    }
    struct stat about;
    const bool exists = stat(output, &about) == 0;
    if (exists && !S_ISREG(about.st_mode)) {
        fail_input(error, "cannot write %s: it is %s", output,
                   S_ISDIR(about.st_mode) ? "a folder" : "not a plain file");
        return NULL;
    }
    if (exists && access(output, W_OK) != 0) {
        fail_unwritable(output, error);
        return NULL;
    }
    g_autoptr(Lease) lease = g_new0(Lease, 1);
    lease->output = g_strdup(output);
    lease->path = lease_path(output);
    lease->file.name = lease->path;
    lease->stop = g_async_queue_new();
    if (!claim(lease, error))
        return NULL;
    start_heart(lease);
    return g_steal_pointer(&lease);
}

/* The open descriptor keeps its inode's number from being used again. A passing fault of the file system is no loss. */
bool lease_check(const Lease *lease, GError **error)
{
    struct stat ours, present;
    const bool found = fstat(lease->file.descriptor, &ours) == 0 && stat(lease->path, &present) == 0;
    if (found ? ours.st_ino == present.st_ino : errno != ENOENT && errno != ESTALE)
        return true;
    return fail_running(error, "%s is no longer this job's: another has taken it over, or %s was removed",
                        lease->output, lease->path);
}

void lease_release(Lease *lease)
{
    if (!lease)
        return;
    if (lease->heart) {
        g_async_queue_push(lease->stop, lease);
        g_thread_join(lease->heart);
    }
    if (lease->file.descriptor >= 0 && lease_check(lease, NULL))
        unlink(lease->path);
    file_close(&lease->file);
    g_async_queue_unref(lease->stop);
    g_free(lease->output);
    g_free(lease->path);
    g_free(lease);
}

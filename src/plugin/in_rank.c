/* Runs a compiled plugin inside the rank. Nothing can return from a crash or a hang here, so this is the one place
 * outside cli/ that ends the process: it says what happened and where, and leaves the last checkpoint standing. */
#include <dlfcn.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "plugin/internal.h"
#include "plugin/native.h"
#include "plugin/trace.h"
#include "plugin/workdir.h"

/* How long a report may take before the watchdog ends the process regardless. */
enum { REPORT_SECONDS = 10 };

typedef struct {
    Plugin *plugin;
    Native *native;
    int library_file;
    Workdir workdir;
    long children_before; /* children_faults at the first call */
    pid_t process;
    pthread_t caller;
    const Site *site;          /* NULL during set-up */
    atomic_uint_fast64_t step; /* odd during a call */
    atomic_bool timed_out, reporting;

    GThread *watchdog;
    GMutex lock;
    GCond wake;
    bool closing;
} Guard;

/* Signal handlers belong to the process, so this much is global. */
static Guard *_Atomic active;
static struct sigaction previous_actions[FATAL_SIGNAL_COUNT];
static int open_guards;
G_LOCK_DEFINE_STATIC(open_guards);

/* Gathers text, so that other ranks' output does not cut into a line. */
typedef struct {
    int file;
    char text[4096];
    size_t length;
} Spool;

static void spool_flush(Spool *spool)
{
    (void)!write(spool->file, spool->text, spool->length);
    spool->length = 0;
}

static void spool_put(void *context, const char *text)
{
    for (Spool *spool = context; *text; text++) {
        spool->text[spool->length++] = *text;
        if (spool->length == sizeof spool->text)
            spool_flush(spool);
    }
}

G_GNUC_NORETURN static void report_and_leave(Guard *guard, Ending ending, bool in_handler)
{
    if (atomic_exchange(&guard->reporting, true) || atomic_exchange(guard->plugin->speaker, 1)) {
        g_usleep(REPORT_SECONDS * G_USEC_PER_SEC); /* exiting now could make mpirun kill the rank that is reporting */
        _exit(EXIT_FAILED);
    }
    const char *record = guard->plugin->crash_record;
    Spool spool = {.file = record ? open(record, O_WRONLY | O_APPEND | O_CLOEXEC) : -1};
    if (spool.file >= 0) {
        spool_put(&spool, "\n");
        plugin_describe_ending(guard->plugin, guard->site, ending, spool_put, &spool);
        spool_flush(&spool);
        close(spool.file);
    }
    spool.file = STDERR_FILENO;
    spool_put(&spool, isatty(STDERR_FILENO) ? "\r\033[Kmcmc-mpi: " : "mcmc-mpi: ");
    plugin_describe_ending(guard->plugin, guard->site, ending, spool_put, &spool);
    spool_put(&spool, "\nTraceback, innermost first:\n");
    spool_flush(&spool);
    trace_print(STDERR_FILENO, in_handler);
    _exit(EXIT_FAILED);
}

/* A plugin's forked children inherit the handlers, and must not report as if they were the rank. */
static Guard *guard_to_blame(void)
{
    Guard *guard = active;
    return guard && guard->process == getpid() ? guard : NULL;
}

static void restore_handlers(void)
{
    for (int i = 0; i < FATAL_SIGNAL_COUNT; i++)
        sigaction(fatal_signals[i], &previous_actions[i], NULL);
}

static void on_fatal_signal(int number)
{
    Guard *guard = guard_to_blame();
    if (guard)
        report_and_leave(guard, (Ending){guard->timed_out ? ENDED_BY_TIMEOUT : ENDED_BY_SIGNAL, number}, true);
    restore_handlers();
    raise(number);
}

static void on_exit_call(int status, void *unused G_GNUC_UNUSED)
{
    Guard *guard = guard_to_blame();
    if (guard)
        report_and_leave(guard, (Ending){ENDED_BY_EXIT, status}, false);
}

static void count_guard(int change)
{
    static bool exit_is_watched;
    G_LOCK(open_guards);
    if (open_guards == 0)
        trace_catch(on_fatal_signal, previous_actions);
    open_guards += change;
    if (open_guards == 0)
        restore_handlers();
    if (!exit_is_watched)
        exit_is_watched = on_exit(on_exit_call, NULL) == 0;
    G_UNLOCK(open_guards);
}

static void *watch(void *context)
{
    Guard *guard = context;
    uint_fast64_t watched = 0;
    double waited = 0, ending_for = 0;
    g_mutex_lock(&guard->lock);
    while (!guard->closing) {
        if (g_cond_wait_until(&guard->wake, &guard->lock, g_get_monotonic_time() + (gint64)(PLUGIN_TICK_SECONDS * 1e6)))
            continue;
        const uint_fast64_t step = guard->step;
        if (guard->timed_out || guard->reporting) {
            if ((ending_for += PLUGIN_TICK_SECONDS) > REPORT_SECONDS)
                _exit(EXIT_FAILED);
        } else if (step != watched || step % 2 == 0) {
            guard->plugin->slowest = MAX(guard->plugin->slowest, waited);
            watched = step;
            waited = 0;
        } else if ((waited += PLUGIN_TICK_SECONDS) >= plugin_time_limit(guard->plugin)) {
            guard->timed_out = true;
            pthread_kill(guard->caller, SIGABRT);
        }
    }
    g_mutex_unlock(&guard->lock);
    return NULL;
}

/* With every signal blocked, so that the rank's own thread gets them. */
static GThread *start_watchdog(Guard *guard)
{
    sigset_t all, previous;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &previous);
    GThread *thread = g_thread_new("mcmc-watchdog", watch, guard);
    pthread_sigmask(SIG_SETMASK, &previous, NULL);
    return thread;
}

static void advance(Guard *guard)
{
    atomic_store_explicit(&guard->step, atomic_load_explicit(&guard->step, memory_order_relaxed) + 1,
                          memory_order_release);
}

/* The loader knows a library first by its path and then by its inode, so it would give an interpreter the build that
 * it loaded first. If it has loaded `path`, this spells the file's inode into it, in steps that lead nowhere. */
static char *respell_if_loaded(const char *path)
{
    struct stat about;
    void *earlier = stat(path, &about) == 0 ? dlopen(path, RTLD_LAZY | RTLD_NOLOAD) : NULL;
    if (!earlier)
        return NULL;
    dlclose(earlier);
    GString *spelling = g_string_new(NULL);
    for (ino_t bits = about.st_ino; bits; bits >>= 1)
        g_string_append(spelling, bits & 1 ? "/." : "//");
    return g_string_free(g_string_append(spelling, path), FALSE);
}

static bool open_in_rank(Plugin *plugin, GError **error)
{
    g_autofree char *placed = plugin->kind == PLUGIN_LIBRARY ? respell_if_loaded(plugin->path) : NULL;
    const int file = plugin->library ? compile_place(plugin->library, &placed, error) : -1;
    if (plugin->library && file < 0)
        return false;
    Guard *guard = plugin->running = g_new0(Guard, 1);
    *guard = (Guard){.plugin = plugin, .library_file = file, .process = getpid()};
    g_mutex_init(&guard->lock);
    g_cond_init(&guard->wake);
    trace_prepare_thread();
    count_guard(+1);
    guard->watchdog = start_watchdog(guard);

    workdir_init(&guard->workdir);
    active = guard;
    guard->native = native_open(placed ?: plugin->path, plugin->config->callback, plugin_answer, plugin);
    active = NULL;
    workdir_leave(&guard->workdir);
    plugin->abilities = native_abilities(guard->native);
    const char *failure = native_failure(guard->native);
    return !failure || fail_input(error, "%s: %s: %s", plugin->origin, plugin->title, failure);
}

long children_faults(void)
{
    struct rusage usage = {0};
    getrusage(RUSAGE_CHILDREN, &usage);
    return usage.ru_minflt;
}

static bool serve_in_rank(Plugin *plugin, const Request *request, Blame *blame G_GNUC_UNUSED, GError **error)
{
    Guard *guard = plugin->running;
    if (!guard->site)
        guard->children_before = children_faults();
    guard->site = request->sites;
    guard->caller = pthread_self();
    workdir_enter(&guard->workdir);
    atomic_store_explicit(&active, guard, memory_order_release);
    advance(guard);
    const bool served =
        request->kind == MESSAGE_PROPOSE
            ? native_propose(guard->native, request->inputs, request->input_length, request->results)
            : native_call(guard->native, request->inputs, request->kind == MESSAGE_GRADIENT, request->results);
    advance(guard);
    if (guard->timed_out) /* the signal was late, or the plugin caught it */
        report_and_leave(guard, (Ending){.cause = ENDED_BY_TIMEOUT}, false);
    atomic_store_explicit(&active, NULL, memory_order_release);
    workdir_leave(&guard->workdir);
    return served || plugin_fail(plugin, request->sites, (Ending){.cause = ENDED_MALFORMED},
                                 native_failure(guard->native), error);
}

/* A program that the plugin runs is in the rank's process group, and dies of any of the signals. */
static bool is_exposed_in_rank(const Plugin *plugin, bool only_warned G_GNUC_UNUSED)
{
    return children_faults() != ((const Guard *)plugin->running)->children_before;
}

static void close_in_rank(Plugin *plugin)
{
    Guard *guard = plugin->running;
    g_mutex_lock(&guard->lock);
    guard->closing = true;
    g_cond_signal(&guard->wake);
    g_mutex_unlock(&guard->lock);
    g_thread_join(guard->watchdog);
    workdir_enter(&guard->workdir);
    native_close(guard->native);
    workdir_clear(&guard->workdir);
    count_guard(-1);
    if (guard->library_file >= 0)
        close(guard->library_file);
    g_cond_clear(&guard->wake);
    g_mutex_clear(&guard->lock);
    g_free(guard);
}

const Runner runner_in_rank = {open_in_rank, serve_in_rank, is_exposed_in_rank, close_in_rank};

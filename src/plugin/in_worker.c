/* Runs a plugin in a process of its own, and starts another after a crash. */
#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/log.h"
#include "base/process.h"
#include "plugin/internal.h"

/* How long a worker gets to print where it hangs, and to save its own files at the end. */
enum { TRACE_SECONDS = 5, CLOSING_SECONDS = 60 };

typedef struct {
    Channel channel;
    pid_t keeper; /* 0 while there is no process */
    int trace, progress_file;
    volatile uint64_t *progress;
    uint64_t watched; /* the row that `waited` counts for */
    bool has_died;    /* only the first traceback is worth its cost when crashes are rejected */
    double waited, limit;
} Worker;

static bool keep_waiting(void *context)
{
    Worker *worker = context;
    if (worker->watched != *worker->progress) {
        worker->watched = *worker->progress;
        worker->waited = 0;
    }
    worker->waited += PLUGIN_TICK_SECONDS;
    return worker->waited < worker->limit;
}

static void set_limit(Worker *worker, double seconds)
{
    worker->waited = 0;
    worker->limit = seconds;
}

/* Gives the worker `seconds` to end by itself. Returns its wait status. */
static int reap(Worker *worker, double seconds)
{
    shutdown(worker->channel.socket, SHUT_WR);
    set_limit(worker, seconds);
    while (seconds > 0 && channel_receive(&worker->channel, keep_waiting, worker))
        continue;
    kill(worker->keeper, SIGHUP);
    const int status = process_wait(worker->keeper);
    close(worker->channel.socket);
    worker->keeper = 0;
    return status;
}

static const Site *blame_row(const Worker *worker, const Request *request, Outcome outcome, Blame *blame)
{
    if (!request)
        return NULL;
    *blame = (Blame){outcome, request->rows == 1 ? 0 : MIN(*worker->progress, request->rows)};
    return &request->sites[blame->row < request->rows ? blame->row : 0];
}

/* For a worker that gave no reply. */
static bool fail_silent(Plugin *plugin, const Request *request, Blame *blame, GError **error)
{
    Worker *worker = plugin->running;
    const bool timed_out = worker->waited >= worker->limit;
    if (timed_out)
        kill(worker->keeper, SIGABRT);
    const int status = reap(worker, timed_out && worker->has_died ? 0 : TRACE_SECONDS);
    const Ending ending = timed_out             ? (Ending){.cause = ENDED_BY_TIMEOUT}
                          : WIFSIGNALED(status) ? (Ending){ENDED_BY_SIGNAL, WTERMSIG(status)}
                                                : (Ending){ENDED_BY_EXIT, WEXITSTATUS(status)};
    const Site *site = blame_row(worker, request, timed_out ? OUTCOME_TIMED_OUT : OUTCOME_CRASHED, blame);

    /* Python's fault handler adds a heading, our own frames and a list of modules. */
    g_autofree char *trace = worker->has_died ? g_strdup("") : memory_file_text(worker->trace);
    g_autoptr(GRegex) noise =
        g_regex_new("^(Fatal Python.*|Current thread.*|Extension modules.*|.*File \"<(mcmc-mpi|string)>\".*|)(\n|$)",
                    G_REGEX_MULTILINE | G_REGEX_RAW, 0, NULL);
    g_autofree char *frames = g_strchomp(g_regex_replace_literal(noise, trace, -1, 0, "", 0, NULL));
    g_autofree char *details = *frames ? g_strconcat("Traceback, innermost first:\n", frames, NULL) : NULL;
    worker->has_died = true;
    return plugin_fail(plugin, site, ending, details, error);
}

/* Answers the worker's questions until it ends its turn. NULL if it never does. */
static const WorkerMessage *await_reply(Plugin *plugin)
{
    Worker *worker = plugin->running;
    const WorkerMessage *message;
    while ((message = channel_receive(&worker->channel, keep_waiting, worker)) && message->kind >= ASK_SIZES) {
        size_t size = 0;
        const void *answer = plugin_answer(plugin, message->kind, (const char *)message->values, &size);
        channel_send(&worker->channel, answer ? MESSAGE_ANSWER : MESSAGE_NO_ANSWER, answer, size);
    }
    return message;
}

static bool start(Plugin *plugin, GError **error)
{
    Worker *worker = plugin->running;
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0)
        return fail_running(error, "cannot connect to a worker: %s", g_strerror(errno));
    const struct timeval tick = {.tv_usec = (suseconds_t)(PLUGIN_TICK_SECONDS * 1e6)};
    setsockopt(ends[0], SOL_SOCKET, SO_RCVTIMEO, &tick, sizeof tick);
    const pid_t keeper =
        host_start(plugin, ends[1], worker->has_died ? -1 : worker->trace, worker->progress_file, error);
    close(ends[1]);
    if (keeper < 0) {
        close(ends[0]);
        return false;
    }
    worker->keeper = keeper;
    worker->channel.socket = ends[0];

    set_limit(worker, INFINITY);
    const WorkerMessage *reply = await_reply(plugin);
    if (!reply)
        return fail_silent(plugin, NULL, NULL, error);
    if (reply->kind != MESSAGE_READY)
        return fail_input(error, "%s: %s: %s", plugin->origin, plugin->title, (const char *)reply->values);
    memcpy(&plugin->abilities, reply->values, sizeof plugin->abilities);
    return true;
}

static bool open_in_worker(Plugin *plugin, GError **error)
{
    Worker *worker = plugin->running = g_new0(Worker, 1);
    g_autoptr(GBytes) zero = g_bytes_new(&(uint64_t){0}, sizeof(uint64_t));
    worker->trace = memory_file_new(NULL, error);
    worker->progress_file = worker->trace < 0 ? -1 : memory_file_new(zero, error);
    if (worker->progress_file < 0)
        return false;
    void *shared = mmap(NULL, sizeof(uint64_t), PROT_READ | PROT_WRITE, MAP_SHARED, worker->progress_file, 0);
    if (shared == MAP_FAILED)
        return fail_running(error, "cannot share memory with a worker: %s", g_strerror(errno));
    worker->progress = shared;
    return start(plugin, error);
}

static bool serve_in_worker(Plugin *plugin, const Request *request, Blame *blame, GError **error)
{
    Worker *worker = plugin->running;
    g_autoptr(GError) cause = NULL;
    if (!worker->keeper && !start(plugin, &cause))
        return fail_running(error, "cannot start the worker again: %s", cause->message);

    const bool at_once = plugin->abilities & CAN_BATCH && request->kind == MESSAGE_CALL;
    *worker->progress = worker->watched = at_once ? request->rows : 0;
    set_limit(worker, (at_once ? (double)request->rows : 1) * plugin_time_limit(plugin));
    channel_send(&worker->channel, request->kind, request->inputs,
                 request->rows * request->input_length * sizeof(double));
    const WorkerMessage *reply = await_reply(plugin);
    if (!reply)
        return fail_silent(plugin, request, blame, error);
    plugin->slowest = MAX(plugin->slowest, worker->waited);
    if (reply->kind == MESSAGE_RESULT && reply->size == request->rows * request->result_length * sizeof(double)) {
        memcpy(request->results, reply->values, reply->size);
        return true;
    }
    /* A value of the wrong form is a mistake in the plugin, and never a point to reject. */
    const bool raised = reply->kind == MESSAGE_RAISED;
    const Site *site = blame_row(worker, request, raised ? OUTCOME_CRASHED : OUTCOME_EVALUATED, blame);
    const Ending ending = {.cause = raised ? ENDED_BY_EXCEPTION : ENDED_MALFORMED};
    return plugin_fail(plugin, site, ending, (const char *)reply->values, error);
}

/* A worker ignores USR1, and the programs that it runs inherit that. */
static bool is_exposed_in_worker(const Plugin *plugin G_GNUC_UNUSED, bool only_warned)
{
    return !only_warned;
}

static void close_in_worker(Plugin *plugin)
{
    Worker *worker = plugin->running;
    if (worker->keeper) {
        reap(worker, CLOSING_SECONDS);
        if (worker->waited >= CLOSING_SECONDS)
            log_warning("%s was killed, since its clean-up had not ended after %d s", plugin->title, CLOSING_SECONDS);
    }
    if (worker->progress)
        munmap((void *)worker->progress, sizeof *worker->progress);
    close(worker->progress_file);
    close(worker->trace);
    free(worker->channel.message);
    g_free(worker);
}

const Runner runner_in_worker = {open_in_worker, serve_in_worker, is_exposed_in_worker, close_in_worker};

/* The program behind every worker, which the build embeds in ours:
 *
 *     host RANK_PID native LIBRARY NAME      serves a compiled plugin
 *     host RANK_PID run PROGRAM ARGUMENT...  becomes an interpreter that serves one
 *
 * It forks. The parent stays as a keeper, which ends the worker and all that the worker started once the rank is gone,
 * however it went. From the rank, HUP asks it to do so now, and ABRT to have the worker print where it is first. */
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "plugin/native.h"
#include "plugin/trace.h"

static Channel channel = {.socket = WORKER_SOCKET};
static pid_t serving; /* this process, for as long as an exit would be the plugin's doing */

static void print_trace(bool in_handler)
{
    struct stat status;
    if (serving == getpid() && fstat(WORKER_TRACE, &status) == 0 && S_ISREG(status.st_mode))
        trace_print(WORKER_TRACE, in_handler);
}

static void die_by(int number)
{
    signal(number, SIG_DFL);
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, number);
    sigprocmask(SIG_UNBLOCK, &set, NULL);
    raise(number);
}

static void on_crash(int number)
{
    print_trace(true);
    die_by(number);
}

static void on_exit_call(void)
{
    print_trace(false);
}

static pid_t worker_process;

/* The plugin's forked children inherit this handler, and must still obey TERM. */
static void on_stop_signal(int number)
{
    if (number == SIGTERM && getpid() != worker_process) {
        signal(number, SIG_DFL);
        raise(number);
    }
}

/* A scheduler signals every process of a job; the rank decides when to stop. Unlike SIG_IGN, a handler is not passed on
 * to the programs that the plugin runs. */
static void outlast_stop_signals(void)
{
    const struct sigaction action = {.sa_handler = on_stop_signal, .sa_flags = SA_RESTART};
    worker_process = getpid();
    sigaction(SIGTERM, &action, NULL);
    sigaction(SIGINT, &action, NULL);
}

static const void *ask_rank(void *context, MessageKind question, const char *name, size_t *size)
{
    (void)context;
    const WorkerMessage *answer =
        channel_send(&channel, question, name, strlen(name)) ? channel_receive(&channel, NULL, NULL) : NULL;
    if (!answer)
        _exit(EXIT_FAILURE);
    *size = answer->size;
    return answer->kind == MESSAGE_ANSWER ? answer->values : NULL;
}

static bool serve_request(Native *native, const PluginSizes *sizes, const WorkerMessage *request,
                          volatile uint64_t *progress)
{
    const size_t count = request->size / sizeof(double);
    const bool proposing = request->kind == MESSAGE_PROPOSE, with_gradient = request->kind == MESSAGE_GRADIENT;
    const size_t rows = proposing || !count ? 1 : count / sizes->inputs;
    const size_t length = proposing ? 1 + count : result_length(sizes, with_gradient);
    double *inputs = malloc((count + rows * length) * sizeof(double));
    if (!inputs)
        return false;
    double *results = inputs + count;
    memcpy(inputs, request->values, request->size); /* a question would overwrite the request */
    bool served = !proposing || native_propose(native, inputs, count, results);
    for (size_t row = 0; !proposing && served && row < rows; row++) {
        *progress = row;
        served = native_call(native, inputs + row * sizes->inputs, with_gradient, results + row * length);
    }
    const char *failure = native_failure(native);
    const bool sent = served ? channel_send(&channel, MESSAGE_RESULT, results, rows * length * sizeof(double))
                             : channel_send(&channel, MESSAGE_BROKEN, failure, strlen(failure));
    free(inputs);
    return sent;
}

static int report_broken(const char *text)
{
    channel_send(&channel, MESSAGE_BROKEN, text, strlen(text));
    return EXIT_FAILURE;
}

static int serve(const char *library)
{
    for (int file = WORKER_SOCKET; file < WORKER_PROGRAM; file++)
        fcntl(file, F_SETFD, FD_CLOEXEC);
    trace_prepare_thread();
    trace_catch(on_crash, NULL);
    atexit(on_exit_call);
    size_t size;
    const PluginSizes *answer = ask_rank(NULL, ASK_SIZES, "", &size);
    uint64_t *progress = mmap(NULL, sizeof *progress, PROT_READ | PROT_WRITE, MAP_SHARED, WORKER_PROGRESS, 0);
    if (!answer || progress == MAP_FAILED)
        return EXIT_FAILURE;
    const PluginSizes sizes = *answer;

    serving = getpid();
    Native *native = native_open(library, NULL, ask_rank, NULL);
    const uint64_t abilities = native_abilities(native);
    if (native_failure(native))
        report_broken(native_failure(native));
    else if (channel_send(&channel, MESSAGE_READY, &abilities, sizeof abilities))
        for (const WorkerMessage *request; (request = channel_receive(&channel, NULL, NULL));)
            if (!serve_request(native, &sizes, request, progress))
                break;
    serving = 0;
    native_close(native);
    return EXIT_SUCCESS;
}

static int become(char **command)
{
    execvp(command[0], command);
    char text[1024];
    snprintf(text, sizeof text, "cannot start `%s`: %s. Name your interpreter with `python = ...`", command[0],
             strerror(errno));
    return report_broken(text);
}

static int work(pid_t keeper, char **argv)
{
    setpgid(0, 0);
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (getppid() != keeper)
        return EXIT_FAILURE;
    const bool native = strcmp(argv[0], "native") == 0;
    sigset_t held;
    sigemptyset(&held);
    if (native) {
        outlast_stop_signals();
    } else { /* until the interpreter has handlers of its own */
        sigaddset(&held, SIGTERM);
        sigaddset(&held, SIGINT);
    }
    sigprocmask(SIG_SETMASK, &held, NULL);
    return native ? serve(argv[1]) : become(argv + 1);
}

/* Leaves the worker a zombie, so that no other process can take the number of its group before we kill that. */
static bool has_ended(pid_t worker)
{
    siginfo_t news = {0};
    return waitid(P_PID, worker, &news, WEXITED | WNOHANG | WNOWAIT) != 0 || news.si_pid != 0;
}

/* Ends in the same way as the worker did. */
static int keep(pid_t worker)
{
    setpgid(worker, worker);
    sigset_t awaited;
    sigemptyset(&awaited);
    sigaddset(&awaited, SIGCHLD);
    sigaddset(&awaited, SIGHUP);
    sigaddset(&awaited, SIGABRT);
    for (int number = 0; number != SIGHUP && !has_ended(worker);)
        if (sigwait(&awaited, &number) == 0 && number == SIGABRT)
            kill(worker, SIGABRT);
    kill(-worker, SIGKILL);
    kill(worker, SIGKILL);
    int status = 0;
    waitpid(worker, &status, 0);
    if (WIFSIGNALED(status))
        die_by(WTERMSIG(status));
    return WEXITSTATUS(status);
}

/* MPI leaves its sockets and the output file open across exec. */
static void close_inherited_files(void)
{
    DIR *files = opendir("/proc/self/fd");
    if (!files)
        return;
    for (const struct dirent *entry; (entry = readdir(files));) {
        const int file = atoi(entry->d_name);
        if (file >= WORKER_PROGRAM && file != dirfd(files))
            close(file);
    }
    closedir(files);
}

int main(int argc, char **argv)
{
    sigset_t all;
    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, NULL);
    signal(SIGUSR1, SIG_IGN);
    prctl(PR_SET_PDEATHSIG, SIGHUP);
    if (argc < 4 || getppid() != atoi(argv[1]))
        return EXIT_FAILURE;
    signal(SIGTTOU, SIG_IGN); /* it prints from the background */
    setpgid(0, 0); /* out of reach of a KILL sent to the rank's group, which would leave nobody to clear up */
    program_invocation_short_name = "mcmc-worker";
    prctl(PR_SET_NAME, program_invocation_short_name);
    setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0}); /* thousands of rejected crashes must not fill a disk */
    close_inherited_files();

    const pid_t keeper = getpid(), worker = fork();
    if (worker < 0)
        return report_broken(strerror(errno));
    return worker ? keep(worker) : work(keeper, argv + 2);
}

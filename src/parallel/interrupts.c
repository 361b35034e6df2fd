#include "parallel/interrupts.h"

#include <glib.h>
#include <math.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/process.h"

static const int CAUGHT[] = {SIGUSR1, SIGTERM, SIGINT};
static struct sigaction previous[G_N_ELEMENTS(CAUGHT)];
static int depth;
static pid_t catcher;
static volatile sig_atomic_t signalled, last_signal;

static void act_as_before(int number)
{
    for (size_t s = 0; s < G_N_ELEMENTS(CAUGHT); s++)
        if (CAUGHT[s] == number)
            sigaction(number, &previous[s], NULL);
    raise(number);
}

static void raise_flag(int number)
{
    /* A second Ctrl-C is someone who will not wait. SLURM may send TERM twice, so that means nothing more. But a
     * likelihood's forked children inherit this handler, and it may end them with TERM and wait. */
    if ((number == SIGINT && signalled == INTERRUPT_TERMINATED) || (number == SIGTERM && getpid() != catcher)) {
        act_as_before(number);
        return;
    }
    if (number != SIGUSR1 || !last_signal)
        last_signal = number;
    (*(number == SIGUSR1 ? &warnings_caught : &terminations_caught))++;
    signalled = MAX(signalled, number == SIGUSR1 ? INTERRUPT_WARNED : INTERRUPT_TERMINATED);
}

void interrupts_catch(void)
{
    const struct sigaction action = {.sa_handler = raise_flag, .sa_flags = SA_RESTART};
    catcher = getpid();
    if (!depth)
        last_signal = 0;
    for (size_t s = 0; s < G_N_ELEMENTS(CAUGHT); s++)
        sigaction(CAUGHT[s], &action, depth ? NULL : &previous[s]);
    depth++;
}

void interrupts_release(void)
{
    if (--depth)
        return;
    for (size_t s = 0; s < G_N_ELEMENTS(CAUGHT); s++)
        sigaction(CAUGHT[s], &previous[s], NULL);
    signalled = INTERRUPT_NONE;
}

Interrupt interrupts_signalled(void)
{
    return signalled;
}

int interrupts_last_signal(void)
{
    return last_signal;
}

const char *interrupt_explain(Interrupt interrupt)
{
    return interrupt == INTERRUPT_TIME     ? "time is up"
           : interrupt == INTERRUPT_WARNED ? "signal USR1 arrived"
                                           : "told to end";
}

/* squeue writes [[days-]hours:]minutes:seconds, or a word when there is no limit. */
static double parse_time_left(const char *text)
{
    if (!g_ascii_isdigit(*text))
        return INFINITY;
    double days = 0, seconds = 0;
    for (char *end = NULL;; text = end + 1) {
        const double field = (double)strtol(text, &end, 10);
        if (*end == '-')
            days = field;
        else
            seconds = 60 * seconds + field;
        if (*end != '-' && *end != ':')
            return 86400 * days + seconds;
    }
}

/* NaN if it does not answer. */
static double ask_squeue(const char *job)
{
    const char *const command[] = {"timeout", "20", "squeue", "--noheader", "--jobs", job, "--format", "%A %L", NULL};
    const int output = memory_file_new(NULL, NULL);
    if (output < 0)
        return NAN;
    const pid_t process = process_start(command, NULL, NULL, (int[]){-1, output, -1}, 3, NULL);
    if (process >= 0)
        process_wait(process);
    g_autofree char *answer = memory_file_text(output), *prefix = g_strconcat(job, " ", NULL);
    close(output);
    /* The first task of an array shares its number with the whole array, so several lines may come back. */
    g_auto(GStrv) lines = g_strsplit(answer, "\n", 0);
    for (char **line = lines; *line; line++)
        if (g_str_has_prefix(*line, prefix))
            return parse_time_left(*line + strlen(prefix));
    return NAN;
}

/* The margin is for writing the file and for the batch script to requeue. */
static double less_margin(double left)
{
    return fmax(left - CLAMP(0.02 * left, 30, 300), 0.75 * left);
}

/* Half-way to the deadline each time, which troubles the controller about a dozen times in a job. */
static void plan_next_look(TimeLimit *limit)
{
    const double now = clock_seconds(), wait = less_margin(limit->job_end - now) / 2;
    limit->next_look = wait > 1 ? now + wait : INFINITY;
}

double time_limit_start(TimeLimit *limit, const StopSettings *stop, double began)
{
    const char *job = g_getenv("SLURM_JOB_ID"), *end = g_getenv("SLURM_JOB_END_TIME");
    *limit = (TimeLimit){INFINITY, INFINITY};
    if (stop->max_time != UNSET)
        return stop->max_time - (clock_seconds() - began);
    double left = job ? ask_squeue(job) : INFINITY;
    /* The variable is a projection from the job's start, so a time that has passed was extended. */
    const double projected = job && end ? g_ascii_strtod(end, NULL) - 1e-6 * (double)g_get_real_time() : 0;
    if (isnan(left))
        left = projected > 0 ? projected : INFINITY;
    limit->job_end = clock_seconds() + left;
    plan_next_look(limit);
    return less_margin(left);
}

bool time_limit_has_moved(TimeLimit *limit, double *seconds)
{
    const double least_move = 30; /* limits are whole minutes */
    if (clock_seconds() < limit->next_look)
        return false;
    const double left = ask_squeue(g_getenv("SLURM_JOB_ID"));
    const bool moved = fabs(clock_seconds() + left - limit->job_end) > least_move;
    if (moved)
        limit->job_end = clock_seconds() + left;
    plan_next_look(limit);
    *seconds = less_margin(left);
    return moved;
}

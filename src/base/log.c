#include "base/log.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static LogLevel current_level = LOG_NORMAL;
static bool transient_shown;
static LogSink *sink;
static bool sink_is_live;

void log_set_level(LogLevel level)
{
    current_level = level;
}

void log_redirect(LogSink *to, bool is_live)
{
    log_clear_transient();
    sink = to;
    sink_is_live = is_live;
}

/* The process of mpirun, or 0. MPICH's starts the ranks through a proxy. */
static long find_launcher(void)
{
    if (g_getenv("OMPI_COMM_WORLD_RANK"))
        return getppid();
    if (!g_getenv("MPI_LOCALRANKID"))
        return 0;
    g_autofree char *path = g_strdup_printf("/proc/%d/status", getppid()), *status = NULL;
    const char *field = g_file_get_contents(path, &status, NULL, NULL) ? strstr(status, "\nPPid:") : NULL;
    return field ? strtol(strchr(field, ':') + 1, NULL, 10) : 0;
}

bool log_is_live(void)
{
    if (sink)
        return sink_is_live;
    const long launcher = find_launcher();
    if (!launcher)
        return isatty(STDERR_FILENO);
    /* mpirun relays our output through a pipe, so it is mpirun's own that counts. */
    g_autofree char *link = g_strdup_printf("/proc/%ld/fd/2", launcher);
    g_autofree char *device = g_file_read_link(link, NULL);
    return device && (g_str_has_prefix(device, "/dev/pts/") || g_str_has_prefix(device, "/dev/tty"));
}

void log_clear_transient(void)
{
    if (transient_shown && sink)
        sink("", true);
    else if (transient_shown)
        fputs("\r\033[K", stderr);
    transient_shown = false;
}

void log_transient(const char *line)
{
    if (current_level < LOG_NORMAL)
        return;
    if (sink)
        sink(line, true);
    else /* wrapping is off meanwhile, since the next line could not erase one that took two rows */
        fprintf(stderr, "\033[?7l\r%s\033[K\033[?7h", line);
    transient_shown = true;
}

void log_line(LogLevel level, const char *format, ...)
{
    if (current_level < level)
        return;
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *text = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    log_clear_transient();
    g_autofree char *line = g_strconcat(level == LOG_QUIET ? "warning: " : "", text, NULL);
    if (sink)
        sink(line, false);
    else
        fprintf(stderr, "%s\n", line);
}

#include "base/log.h"

#include <stdio.h>

static LogLevel current_level = LOG_NORMAL;
static bool transient_shown;

void log_set_level(LogLevel level)
{
    current_level = level;
}

void log_clear_transient(void)
{
    if (transient_shown)
        fputs("\r\033[K", stderr);
    transient_shown = false;
}

void log_transient(const char *line)
{
    if (current_level < LOG_NORMAL)
        return;
    /* Wrapping is off meanwhile, since the next line could not erase one that took two rows. */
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
    fprintf(stderr, "%s%s\n", level == LOG_QUIET ? "warning: " : "", text);
}

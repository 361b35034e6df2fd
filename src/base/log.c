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

G_GNUC_PRINTF(3, 0) static void print_line(LogLevel level, const char *prefix, const char *format, va_list arguments)
{
    if (current_level < level)
        return;
    g_autofree char *text = g_strdup_vprintf(format, arguments);
    log_clear_transient();
    fprintf(stderr, "%s%s\n", prefix, text);
}

void log_note(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    print_line(LOG_NORMAL, "", format, arguments);
    va_end(arguments);
}

void log_warning(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    print_line(LOG_QUIET, "warning: ", format, arguments);
    va_end(arguments);
}

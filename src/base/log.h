/* Lines for the user, on standard error, so that standard output holds results alone. */
#pragma once

#include <glib.h>
#include <stdbool.h>

typedef enum {
    LOG_SILENT, /* every rank but the first */
    LOG_QUIET,  /* warnings only */
    LOG_NORMAL,
} LogLevel;

void log_set_level(LogLevel level);
void log_note(const char *format, ...) G_GNUC_PRINTF(1, 2);
void log_warning(const char *format, ...) G_GNUC_PRINTF(1, 2);

static inline const char *plural(double count)
{
    return count == 1 ? "" : "s";
}

/* A line that the next one replaces. For terminals only. */
void log_transient(const char *line);
void log_clear_transient(void);

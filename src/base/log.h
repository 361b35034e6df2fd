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
void log_line(LogLevel level, const char *format, ...) G_GNUC_PRINTF(2, 3);
#define log_note(...) log_line(LOG_NORMAL, __VA_ARGS__)
#define log_warning(...) log_line(LOG_QUIET, __VA_ARGS__)

static inline const char *plural(double count)
{
    return count == 1 ? "" : "s";
}

/* Takes the lines in place of standard error, until it is set to NULL. An empty transient line erases the last. */
typedef void LogSink(const char *line, bool is_transient);
void log_redirect(LogSink *to, bool is_live);

/* Whether someone is watching, at a terminal or in a notebook. */
bool log_is_live(void);

/* A line that the next one replaces. For a live log only. */
void log_transient(const char *line);
void log_clear_transient(void);

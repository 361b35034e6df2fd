/* Prints a backtrace when a plugin crashes. It uses the C library alone, and avoids the heap, which may be
 * what broke. */
#pragma once

#include <signal.h>
#include <stdbool.h>

enum { FATAL_SIGNAL_COUNT = 6 };
extern const int fatal_signals[FATAL_SIGNAL_COUNT];

/* Sends the fatal signals to `handler`, and fills `previous` unless that is NULL. */
void trace_catch(void (*handler)(int), struct sigaction *previous);

/* Gives this thread a second stack for the handler, so that it runs even after a stack overflow. */
void trace_prepare_thread(void);

/* Writes the plugin's stack frames to `file`, which also takes the place of standard output. */
void trace_print(int file, bool in_handler);

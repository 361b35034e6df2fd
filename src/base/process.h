/* Child processes. They start through posix_spawn, since some interconnects break under fork. */
#pragma once

#include <signal.h>
#include <sys/types.h>

#include "base/error.h"

/* A file that lives in memory and holds `bytes`, which may be NULL. Returns its descriptor, or -1. */
int memory_file_new(GBytes *bytes, GError **error);

/* Everything written to it so far, as text. */
char *memory_file_text(int file);

/* Starts `argv`, searching PATH, with default signals. The child's descriptor i is our `files[i]`; -1 stands for
 * /dev/null. `folder` and `environment` may be NULL, for our own. Returns -1 on failure. */
pid_t process_start(const char *const *argv, const char *folder, char *const *environment, const int *files,
                    int file_count, GError **error);

/* Returns the wait status. */
int process_wait(pid_t process);

/* How often this process has caught USR1, and TERM or INT. Launchers send them to its children too. */
extern volatile sig_atomic_t warnings_caught, terminations_caught;

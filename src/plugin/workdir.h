/* A plugin that runs in the rank may call chdir. It then keeps a working directory of its own, and the rank keeps the
 * one from which the output and every other relative path start. */
#pragma once

typedef struct {
    char *home_path;
    int home, away; /* open directories: the rank's, and the plugin's or -1 */
    double checked_at;
} Workdir;

void workdir_init(Workdir *workdir);
void workdir_clear(Workdir *workdir);

/* Around any of the plugin's code. */
void workdir_enter(const Workdir *workdir);
void workdir_leave(Workdir *workdir);

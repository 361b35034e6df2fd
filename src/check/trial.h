/* Tries a target at a few starts, for the faults that would waste a job or spoil its result. */
#pragma once

#include "model/target.h"

typedef struct {
    size_t drawn, finite; /* starts */
    double best_log_density;
    double seconds;         /* for one point, with its gradient if there is one */
    double *plugin_seconds; /* for one call of each */
    GPtrArray *faults;      /* sentences: what must be mended */
    GPtrArray *doubts;      /* sentences: what may be intended */
} Trial;

/* Fails if a plugin does, or if no start has a finite density. */
Trial *trial_run(Target *target, uint64_t seed, GError **error);
void trial_free(Trial *trial);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Trial, trial_free)

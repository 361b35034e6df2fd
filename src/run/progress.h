/* The progress line: a bar on a terminal, and ever sparser lines in a log. Rank 0 only. */
#pragma once

#include "run/state.h"

typedef struct {
    bool on_terminal;
    double began, next_line;
    char activity[16];
    double sampling_began, steps_then; /* for the rate of this invocation's sampling */
} Progress;

Progress progress_start(void);

/* Prints if it is time to. Cheap otherwise. */
void progress_update(Progress *progress, const RunState *state);

/* NaN until sampling is under way. */
double progress_seconds_left(const Progress *progress, const RunState *state);

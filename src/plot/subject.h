/* The quantities that a figure shows, matched by name across its runs. */
#pragma once

#include "plot/plot.h"
#include "plot/ticks.h"

typedef struct {
    const char *name;
    char *label;
    ptrdiff_t columns[PLOT_MAX_RUNS]; /* -1 in a run that lacks it */
    Range range;                      /* as the user asked; NaN at an end that is free */
    double period;                    /* or NaN */
    double mark;                      /* or NaN */
} Subject;

/* An array of Subject, never empty. */
GArray *subjects_choose(const PlotKind *kind, const PlotRequest *request, GError **error);

/* The whole periods that bring `value` nearest to `middle`; 0 unless the subject is periodic. */
double subject_shift(const Subject *subject, double value, double middle);

/* Where the mark lies on a stretch of the axis. */
double subject_mark(const Subject *subject, Range shown);

/* An axis that spans `natural`, but for the user's own limits, and that reaches the mark. */
PlotAxis subject_axis(const Subject *subject, Range natural);

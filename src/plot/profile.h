/* The marginal density of one quantity in one run, as the corner, marginal and scatter plots use it. */
#pragma once

#include "plot/figure.h"
#include "stats/density.h"

typedef struct {
    bool varies;
    Density density; /* if it varies */
    Range range;     /* worth showing: empty if the run has no finite value of it, and a point if it is constant */
} PlotMarginal;

/* Some of a run's rows, in order, that stand for them all. */
typedef struct {
    size_t count;
    size_t *rows;
    float *weights; /* or NULL if they weigh the same */
} Picks;

/* Every row, if there are no more than `most` and `even` is false. Otherwise a systematic sample by weight, of which
 * `even` says that the caller will ignore the weights. */
Picks picks_choose(const Rows *rows, size_t most, bool even);
void picks_clear(Picks *picks);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Picks, picks_clear)

/* Reads a run's columns one after another, in the same memory. */
typedef struct Profiler Profiler;

Profiler *profiler_new(const Samples *samples);
void profiler_free(Profiler *profiler);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Profiler, profiler_free)

/* A column of -1 gives an empty profile. */
bool profiler_run(Profiler *profiler, ptrdiff_t column, PlotMarginal *profile, GError **error);

/* The picked values of the last column, as shares of its profile's range. NaN for one that is not finite. */
float *profiler_shares(const Profiler *profiler, const PlotMarginal *profile, const Picks *picks);

/* The equal-tailed interval that holds `share` of a profile that varies. */
Range profile_central_range(const PlotMarginal *profile, double share);

/* The axis for a subject, given its profile in each run. Moves periodic ones by whole periods, so that they meet. */
PlotAxis profiles_axis(const Subject *subject, PlotMarginal *profiles, size_t count);

/* Heights are drawn relative to the peak, on this range. */
#define PROFILE_HEIGHTS ((Range){0, 1.12})

/* Draws the curve of each run, with the regions of highest density shaded under a lone one, and the subject's mark. */
void profiles_draw(const Panel *panel, const Subject *subject, const PlotMarginal *profiles, size_t count);

/* Figures of one or more runs. */
#pragma once

#include "draws/samples.h"
#include "plot/canvas.h"
#include "plot/palette.h"

#define PLOT_MAX_RUNS PALETTE_SIZE

/* The lists of strings end with NULL, and may be NULL. */
typedef struct {
    const Samples *runs[PLOT_MAX_RUNS];
    size_t run_count;
    char **legends;         /* in place of the runs' names: text, with LaTeX between dollar signs */
    char **names;           /* columns or whole vectors; with none, the kind of plot chooses */
    char **ranges;          /* "NAME=LOW:HIGH" */
    char **marks;           /* "NAME=VALUE" */
    const char *x, *points; /* these three are for a band, as in predict/band.h; its curve is the one name */
    char **data;
    size_t limit; /* if not zero, how many to choose, without a word about the rest */
    Format format;
    double inches, dots_per_inch; /* the width and the resolution; zero leaves the choice to the plot */
} PlotRequest;

typedef struct Figure Figure;

typedef struct {
    const char *name;
    size_t usual, most; /* how many quantities it shows unasked, and how many it can */
    bool derived;       /* whether those shown unasked include derived quantities */
    bool warmup;        /* whether a run that is still warming up has something to show */
    bool (*draw)(Figure *figure, GError **error);
} PlotKind;

extern const PlotKind plot_trace, plot_corner, plot_scatter, plot_marginal, plot_autocorr, plot_progress, plot_band;

/* What stands in for the traces of one run that has only searched so far. */
extern const PlotKind plot_course;
bool plot_has_course(const Samples *run);

const PlotKind *plot_kind_find(const char *name, GError **error);

/* The contents of the figure's file. */
GBytes *plot_render(const PlotKind *kind, const PlotRequest *request, GError **error);

/* Writes a figure or a page whole, or not at all. */
bool plot_save(const char *path, GBytes *contents, GError **error);

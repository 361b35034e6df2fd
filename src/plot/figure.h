/* What every kind of plot has: its subjects, a canvas, a legend, and usually a grid of panels. */
#pragma once

#include "plot/panel.h"
#include "plot/subject.h"

struct Figure {
    const PlotKind *kind;
    const PlotRequest *request;
    GArray *subjects;
    GArray *legend;
    Canvas *canvas;
    size_t columns; /* of the grid */
    Box first_cell; /* with its margins */
};

Figure *figure_new(const PlotKind *kind, const PlotRequest *request, GError **error);
void figure_free(Figure *figure);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Figure, figure_free)

static inline const Subject *figure_subject(const Figure *figure, size_t index)
{
    return &g_array_index(figure->subjects, Subject, index);
}

/* LaTeX for a run's name, with a warning if it has not converged. NULL for a lone run that needs no remark. */
char *figure_run_label(const Figure *figure, size_t run);

/* The key is a line, or a box if the style has a fill, or a dot if it also has a width but no stroke. */
void figure_add_key(Figure *figure, const char *latex, Style style);

/* A key for each run that has a label. */
void figure_add_run_keys(Figure *figure, Style (*style)(size_t run));

/* Lays the legend out from the top left of `box`, wrapping at its width, and returns the size that it took. It draws
 * only once the figure has a canvas. */
Position figure_legend(const Figure *figure, Box box, double font);

bool figure_open(Figure *figure, Position size, GError **error);

/* Opens the canvas, with the legend at the top and room for `count` panels of about `panel` points, `columns` to a
 * row or, if that is zero, as many as make a page. `right` is kept free at the right. */
bool figure_open_grid(Figure *figure, size_t count, size_t columns, Position panel, double right, GError **error);

Panel figure_panel(const Figure *figure, size_t index, PlotAxis x, PlotAxis y);

/* For the lines of --mark, and for thresholds. */
static const Style guide_style = {.stroke = GUIDE_GREY, .width = 0.6, .dash = 3, .gap = 2};

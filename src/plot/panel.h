/* A framed pair of axes on a canvas. */
#pragma once

#include "plot/palette.h"
#include "plot/ticks.h"

/* Font sizes, in points: what journals ask for when a figure is printed at its own size. */
#define TICK_FONT 8.0
#define TITLE_FONT 10.5

typedef enum {
    MARKS_LABELLED, /* ticks, their labels and the title */
    MARKS_TICKS,
    MARKS_TITLE,
    MARKS_NONE,
} Markers;

typedef struct {
    Canvas *canvas;
    Box box;
    PlotAxis x, y;
    Markers x_marks, y_marks;
    bool abutting;               /* other panels touch this one */
    bool x_overhung, y_overhung; /* as in TickRoom */
    bool y_on_right;
    bool slanted; /* the labels of the x ticks */
    double title_font;
    Position title_gaps; /* the least distance from the frame to each axis's title, to line titles up */
} Panel;

/* Where a pair of values lies on the canvas. */
Position panel_point(const Panel *panel, double x, double y);

/* Draws points given as values, clipped to the panel. One that is not finite breaks the line. */
void panel_path(const Panel *panel, const Position *values, size_t count, Style style);

/* Lines across the panel. */
void panel_vertical(const Panel *panel, double x, Style style);
void panel_horizontal(const Panel *panel, double y, Style style);

/* The room that the labels of the x ticks and of the y ticks take outside the frame. */
Position panel_label_depths(const Panel *panel);

/* Draws the frame, ticks and titles, over what the panel holds. */
void panel_frame(const Panel *panel);

/* A line of text above the frame, at its left (0), middle or right (1). It may be NULL. */
void panel_heading(const Panel *panel, const char *latex, double align, Colour colour);

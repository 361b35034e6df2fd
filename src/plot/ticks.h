/* Where an axis is marked, and what the marks say. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

typedef struct {
    double low, high;
} Range;

typedef struct {
    Range range; /* finite, with low < high, and positive if logarithmic */
    const char *label;
    bool logarithmic;
    bool bounded; /* the low end is a hard bound or the user's choice, and so worth a label */
    bool whole;   /* it counts something, so ticks fall on integers */
} PlotAxis;

#define MAX_TICKS 24

/* A tick at `value` is labelled (value - offset) / 10^exponent, which keeps labels short. */
typedef struct {
    size_t count;
    double values[MAX_TICKS];
    char labels[MAX_TICKS][32]; /* LaTeX */
    double minor_step;          /* zero on a logarithmic axis */
    double offset;
    int exponent;
    double widest; /* in units of the font size */
} Ticks;

/* Lengths are in units of the font size. */
typedef struct {
    double length;
    bool lengthwise; /* labels are written along the axis, so that their width is what takes room */
    bool contained;  /* labels keep clear of the ends, where another panel's begin */
    bool overhung;   /* the panel past the high end is bounded, and its label may reach into this one */
} TickRoom;

Ticks ticks_choose(const PlotAxis *axis, TickRoom room);

/* LaTeX for the axis's label, with the ticks' offset and power of ten. */
char *ticks_title(const Ticks *ticks, const PlotAxis *axis);

/* 0 at the axis's low end and 1 at its high end. */
double axis_share(const PlotAxis *axis, double value);

/* Holds nothing, and is the start of a union. */
#define RANGE_EMPTY ((Range){INFINITY, -INFINITY})

Range range_join(Range a, Range b);

/* That of the finite values. */
Range range_of(const double *values, size_t count);

/* Wider by `share` of its width at each end. One that is empty or has no width becomes fit for an axis. */
Range range_pad(Range range, double share);

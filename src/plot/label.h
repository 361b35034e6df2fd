/* Labels: the part of LaTeX that names a quantity, turned into spans of Unicode text. */
#pragma once

#include "base/schema.h"

typedef struct {
    char *text;
    bool italic, bold;
    double scale;  /* of the label's font size */
    double rise;   /* above the baseline, in units of that size */
    unsigned back; /* if not 0, it starts where the span this many earlier did: a script stacked on another */
} TextSpan;

/* An array of TextSpan. Any text is accepted: an unknown command prints its name. Text that has dollar signs is
 * mathematics only between them. */
GArray *label_parse(const char *latex);

/* LaTeX that prints `text` as it is. */
char *label_from_text(const char *text);

/* LaTeX for a column: its label if it has one, and otherwise its name. */
char *label_of_column(const Schema *schema, size_t column);

/* The width of a span in units of the label's font size. */
typedef double SpanWidth(const TextSpan *span, void *context);

/* Close to DejaVu Sans. Layout uses this alone, so that a figure is the same in every format. */
SpanWidth span_estimate_width;

/* Returns the whole width, and fills `starts`, unless it is NULL, with the left edge of each span. */
double label_place(const GArray *spans, SpanWidth *width, void *context, double *starts);

/* The estimated width at a font size of 1. */
double label_width(const char *latex);

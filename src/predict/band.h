/* The figures behind a plot of bands: a curve's credible intervals, or replicated data beside the observed. */
#pragma once

#include "draws/samples.h"

typedef struct {
    const char *curve;  /* a formula, a function of [model], or the left side of a line of [likelihood] */
    const char *x;      /* a formula; or NULL for a histogram of that left side */
    const char *points; /* "X,Y" or "X,Y,ERROR"; or NULL for the observations that the curve is fitted to */
    char *const *data;  /* more lines for [data], as NAME=FILE; or NULL */
    double from, to;    /* of x, or NaN for where the data ends */
} BandRequest;

enum { BAND_LOWER_95, BAND_LOWER_68, BAND_MEDIAN, BAND_UPPER_68, BAND_UPPER_95, BAND_LEVELS };

typedef struct {
    double x, levels[BAND_LEVELS];
} BandStep;

typedef struct {
    double x, y, error;
    int limit; /* -1 if the value may be lower, 1 if higher, and 0 if it was measured */
} BandPoint;

typedef struct {
    GArray *steps, *points; /* the steps in the order of x */
    char *x_label, *label;  /* LaTeX, or NULL */
    char *points_name;
    bool is_predictive;
    bool errors_are_fitted;
    double coverage; /* of a histogram: the share of observations within their own replicates' central 95% */
} Band;

Band *band_new(const Samples *run, const BandRequest *request, GError **error);
void band_free(Band *band);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Band, band_free)

/* The left sides that a histogram can be made of, and a NULL. */
char **band_checkable(const Samples *run, GError **error);

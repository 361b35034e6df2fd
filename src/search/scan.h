/* Moves each parameter in turn across its prior, from a point in the posterior's bulk. Along one smooth peak the
 * likelihood rises once and falls once. A bump or a plateau says that mass may lie elsewhere. */
#pragma once

#include "sampler/points.h"
#include "search/prior_range.h"

typedef enum { AXIS_IS_SMOOTH, AXIS_HAS_PLATEAU, AXIS_HAS_BUMP, AXIS_IS_RUGGED } AxisShape;

enum { RATE_STRATA = 12 };

typedef struct {
    AxisShape shape;
    bool near;                 /* it is high enough to hold mass, even with the other parameters held */
    bool has_no_effect;        /* on the likelihood, with the others where they are */
    double rates[RATE_STRATA]; /* see fine_scan.h */
} AxisScan;

GArray *scan_points(const PriorRange *range, const Point *anchor, Random *random);

/* Fills an AxisScan for each parameter. `jitter` is the size of the likelihood's noise. */
void scan_read(const PriorRange *range, const Point *anchor, double jitter, const Points *results, AxisScan *scans);

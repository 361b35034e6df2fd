/* Correlations that are too many for a low rank but only local: between each group's intercept and slope, or each
 * state of a time series and the next. They form a forest (Chow and Liu 1968), whose Cholesky factor is as sparse. */
#pragma once

#include "sampler/metric_fit.h"

/* Fills up to dim - 1 edges, whose slopes are in the draws' own units, and returns their number: 0 if they are few. */
size_t forest_fit(const GradientSamples *draws, MetricEdge *edges);

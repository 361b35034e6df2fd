/* Weighted points that stand for the posterior. A weight of 1 is worth one independent draw. */
#pragma once

#include "base/pack.h"
#include "numeric/random.h"

typedef struct {
    size_t dim;
    GArray *rows, *weights;
} WeightedPoints;

WeightedPoints *weighted_new(size_t dim);
void weighted_free(WeightedPoints *points);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(WeightedPoints, weighted_free)

void weighted_pack(WeightedPoints *points, Pack *pack);

static inline size_t weighted_count(const WeightedPoints *points)
{
    return points->weights->len;
}

static inline double *weighted_row(const WeightedPoints *points, size_t index)
{
    return (double *)points->rows->data + index * points->dim;
}

static inline double *weighted_weights(const WeightedPoints *points)
{
    return (double *)points->weights->data;
}

void weighted_add(WeightedPoints *points, const double *x, double weight);

/* Appends all of `part`, its weights multiplied by `factor`. */
void weighted_append(WeightedPoints *points, const WeightedPoints *part, double factor);

double weighted_total(const WeightedPoints *points);

/* Turns weights that hold log importance weights into effective draws. The largest are truncated first, so that one
 * lucky point cannot speak for all. Returns the logarithm of their mean. */
double weighted_from_log_weights(WeightedPoints *points);

/* Leaves about `most` points, by dropping light ones at random and making the survivors heavier. */
void weighted_thin(WeightedPoints *points, size_t most, Random *random);

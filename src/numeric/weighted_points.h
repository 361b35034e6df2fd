/* Weighted points that stand for the posterior. A weight of 1 is worth one independent draw. */
#pragma once

#include "base/pack.h"
#include "numeric/random.h"

typedef struct {
    size_t dim;
    GArray *rows, *weights;
} Swarm;

Swarm *swarm_new(size_t dim);
void swarm_free(Swarm *swarm);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Swarm, swarm_free)

void swarm_pack(Swarm *swarm, Pack *pack);

static inline size_t swarm_count(const Swarm *swarm)
{
    return swarm->weights->len;
}

static inline double *swarm_row(const Swarm *swarm, size_t index)
{
    return (double *)swarm->rows->data + index * swarm->dim;
}

static inline double *swarm_weights(const Swarm *swarm)
{
    return (double *)swarm->weights->data;
}

void swarm_add(Swarm *swarm, const double *x, double weight);

/* Appends all of `part`, its weights multiplied by `factor`. */
void swarm_append(Swarm *swarm, const Swarm *part, double factor);

double swarm_total(const Swarm *swarm);

/* Turns weights that hold log importance weights into effective draws. The largest are truncated first, so that one
 * lucky point cannot speak for all. Returns the logarithm of their mean. */
double swarm_from_log_weights(Swarm *swarm);

/* Leaves about `most` points, by dropping light ones at random and making the survivors heavier. */
void swarm_thin(Swarm *swarm, size_t most, Random *random);

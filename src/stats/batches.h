/* A chain's moments in a bounded number of equal batches: enough for rank 0 to compute split Gelman-Rubin R-hat and a
 * batch-means ESS without seeing a draw. */
#pragma once

#include <stdint.h>

#include "base/pack.h"

typedef struct {
    size_t columns, capacity;
    int64_t draws, batch_length;
    double *values; /* for each batch, the columns' means and then their sums of squared deviations */
} Batches;

void batches_init(Batches *batches, size_t columns, int chains);
void batches_clear(Batches *batches);
void batches_reset(Batches *batches);
void batches_add(Batches *batches, const double *row);
void batches_pack(Batches *batches, Pack *pack);

/* Cuts chains of unequal length down to the whole batches that they all have. */
void batches_align(Batches *chains, size_t count);

/* A copy of some of the columns. */
Batches batches_slice(const Batches *batches, size_t first, size_t count);

/* The bytes that batches_pack may come to need. */
size_t batches_size(const Batches *batches);

typedef struct {
    double rhat, ess; /* NaN if undefined */
} Mixing;

/* For one column of chains of equal length. */
Mixing batches_mixing(const Batches *const *chains, size_t count, size_t column);

/* Counter-based random streams (Philox, Salmon and others 2011). A stream is plain data: copy it to save it. */
#pragma once

#include <gsl/gsl_rng.h>
#include <stddef.h>
#include <stdint.h>

typedef struct {
    uint64_t seed, stream, counter;
    uint64_t block[4];
    uint64_t unused; /* words left in `block` */
} Random;

/* Chains use their own number as the stream. */
#define RANDOM_STREAM_DRIVER UINT64_MAX

Random random_stream(uint64_t seed, uint64_t stream);
void random_refill(Random *random);

static inline uint64_t random_bits(Random *random)
{
    if (!random->unused)
        random_refill(random);
    return random->block[--random->unused];
}

/* Strictly between 0 and 1. */
static inline double random_uniform(Random *random)
{
    return ((double)(random_bits(random) >> 12) + 0.5) * 0x1p-52;
}

static inline size_t random_below(Random *random, size_t count)
{
    return (size_t)(random_uniform(random) * (double)count);
}

double random_normal(Random *random);
void random_normals(Random *random, double *values, size_t count);
double random_chi_squared(Random *random, double degrees);

/* An index, with probability in proportion to its weight. */
size_t random_choice(Random *random, const double *weights, size_t count);

/* The same stream, for GSL's gsl_ran_ functions. */
gsl_rng random_for_gsl(Random *random);

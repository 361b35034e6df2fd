#include "numeric/random.h"

#include <Random123/philox.h>
#include <gsl/gsl_randist.h>
#include <math.h>
#include <stdbool.h>
#include <string.h>

Random random_stream(uint64_t seed, uint64_t stream)
{
    return (Random){.seed = seed, .stream = stream};
}

void random_refill(Random *random)
{
    const philox4x64_ctr_t counter = {{random->counter++}};
    const philox4x64_key_t key = {{random->seed, random->stream}};
    const philox4x64_ctr_t block = philox4x64(counter, key);
    memcpy(random->block, block.v, sizeof random->block);
    random->unused = 4;
}

/* The ziggurat of Marsaglia and Tsang (2000), written out because GSL's keeps only 24 bits of each value. */
enum { LAYERS = 256, LONGEST_DIRECT = 48 };
static const double TAIL_START = 3.6541528853610088;
static double layer_edge[LAYERS + 1], layer_height[LAYERS + 1];

__attribute__((constructor)) static void build_ziggurat(void)
{
    layer_edge[1] = TAIL_START;
    layer_height[1] = exp(-TAIL_START * TAIL_START / 2);
    const double area = TAIL_START * layer_height[1] + sqrt(M_PI / 2) * erfc(TAIL_START * M_SQRT1_2);
    layer_edge[0] = area / layer_height[1];
    for (int i = 2; i < LAYERS; i++) {
        layer_height[i] = layer_height[i - 1] + area / layer_edge[i - 1];
        layer_edge[i] = sqrt(-2 * log(layer_height[i]));
    }
    layer_height[LAYERS] = 1;
}

static double normal_tail(Random *random)
{
    for (;;) {
        const double excess = -log(random_uniform(random)) / TAIL_START;
        if (-2 * log(random_uniform(random)) > excess * excess)
            return TAIL_START + excess;
    }
}

/* Nearly always the first bits are enough. */
static inline double ziggurat(uint64_t bits, Random *random)
{
    for (;; bits = random_bits(random)) {
        const size_t layer = bits % LAYERS;
        const double x = ((double)((int64_t)bits >> 12) + 0.5) * 0x1p-51 * layer_edge[layer];
        if (fabs(x) < layer_edge[layer + 1])
            return x;
        if (layer == 0)
            return copysign(normal_tail(random), x);
        const double rise = layer_height[layer + 1] - layer_height[layer];
        if (layer_height[layer] + rise * random_uniform(random) < exp(-x * x / 2))
            return x;
    }
}

double random_normal(Random *random)
{
    return ziggurat(random_bits(random), random);
}

/* SplitMix64 (Steele and others 2014). */
static inline uint64_t split_mix(uint64_t *state)
{
    uint64_t bits = *state += 0x9E3779B97F4A7C15U;
    bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9U;
    bits = (bits ^ bits >> 27) * 0x94D049BB133111EBU;
    return bits ^ bits >> 31;
}

/* A long vector takes one word of the stream as the seed of a generator that is several times as fast. */
void random_normals(Random *random, double *values, size_t count)
{
    const bool is_long = count > LONGEST_DIRECT;
    uint64_t state = is_long ? random_bits(random) : 0;
    for (size_t i = 0; i < count; i++)
        values[i] = ziggurat(is_long ? split_mix(&state) : random_bits(random), random);
}

double random_chi_squared(Random *random, double degrees)
{
    const gsl_rng generator = random_for_gsl(random);
    return gsl_ran_chisq(&generator, degrees);
}

size_t random_choice(Random *random, const double *weights, size_t count)
{
    double total = 0;
    for (size_t i = 0; i < count; i++)
        total += weights[i];
    double remaining = total * random_uniform(random);
    size_t chosen = 0;
    for (size_t i = 0; i < count && remaining > 0; i++) {
        chosen = weights[i] > 0 ? i : chosen;
        remaining -= weights[i];
    }
    return chosen;
}

static unsigned long next_integer(void *random)
{
    return random_bits(random) >> 32;
}

static double next_uniform(void *random)
{
    return random_uniform(random);
}

gsl_rng random_for_gsl(Random *random)
{
    static const gsl_rng_type type = {
        .name = "philox", .max = UINT32_MAX, .size = sizeof(Random), .get = next_integer, .get_double = next_uniform};
    return (gsl_rng){.type = &type, .state = random};
}

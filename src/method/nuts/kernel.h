/* The no-U-turn sampler (Hoffman and Gelman 2014) with multinomial sampling (Betancourt 2017), in SPACE_UNBOUNDED.
 *
 * It sees the density only through point_log_density and the gradient. It keeps the gradient at the walker's point in
 * the scratch, so whoever moves a walker or changes its density between transitions must zero the scratch. */
#pragma once

#include "numeric/metric.h"
#include "sampler/kernel.h"

extern const KernelType kernel_nuts;

typedef struct {
    /* Either count is 1, or that of the chains. */
    size_t metric_count, step_size_count;
    Metric **metrics;
    double *step_sizes;
    /* If not 0, seven trajectories in eight have about this many steps. The rest run to their U-turn, and so still
     * reach far tails. */
    double usual_steps;
    int max_depth; /* 1 to 20 */
    /* If not 0, each chain steers its own step size towards this acceptance, which is for warm-up only. */
    double steer_to;
    /* How often a step may be halved where the posterior is tight. That hides a step size that is too large, so tune
     * with 0. */
    int most_halvings;
    /* After the first `sample_after` transitions of a round, every `sample_every`th draw is an adaptation sample; none
     * for 0.
     */
    int64_t sample_after, sample_every;
} NutsTuning;

/* Writes what kernel_nuts opens. Reading allocates the arrays and the metrics of a zeroed tuning. */
void nuts_tuning_pack(NutsTuning *tuning, Pack *pack);
/* Frees the arrays and the metrics. */
void nuts_tuning_clear(NutsTuning *tuning);

/* A walker's adaptation samples are this tally, then a NutsDraw for each draw that is kept. */
typedef struct {
    double transitions, steps;
    double acceptance;    /* summed over transitions */
    double step_size;     /* the latest */
    double saturated;     /* transitions that max_depth cut short */
    double walls;         /* divergences at an edge where the density drops to zero; they hide nothing */
    double unstable;      /* the other divergences */
    double rounded;       /* of those, the ones that ended where theta had lost its digits */
    double unstable_at[]; /* x, summed over the draws that those ended on */
} NutsTally;

typedef struct {
    double log_density; /* of x */
    double values[];    /* x, then the gradient of that density */
} NutsDraw;

/* In doubles. */
static inline size_t nuts_tally_length(size_t dim)
{
    return sizeof(NutsTally) / sizeof(double) + dim;
}

static inline size_t nuts_draw_length(size_t dim)
{
    return sizeof(NutsDraw) / sizeof(double) + 2 * dim;
}

/* These need a walker that has made a transition in this round. */
const NutsTally *nuts_tally(const Walker *walker);
size_t nuts_draw_count(const Walker *walker, size_t dim);
const NutsDraw *nuts_draw(const Walker *walker, size_t dim, size_t index);

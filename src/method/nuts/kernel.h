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
    double curvature; /* that the integrator expects, in whitened coordinates; see leapfrog.h */
    int max_depth;    /* 1 to 20 */
    /* If not 0, each chain steers its own step size towards this acceptance, which is for warm-up only. */
    double steer_to;
    /* How often a step may be halved where the posterior is tight. That hides a step size that is too large, so tune
     * with 0. */
    int most_halvings;
    /* After the first `sample_after` transitions of a round, every `sample_every`th draw is an adaptation sample; none
     * for 0.
     */
    int64_t sample_after, sample_every;
    /* If not 0, each chain sums up this many samples in its tally, and only the chains from `first_pooled` to before
     * `end_of_pooled` keep them. */
    int64_t summarised;
    int first_pooled, end_of_pooled;
    bool walled; /* as far as is known before the round */
} NutsTuning;

/* Writes what kernel_nuts opens. Reading allocates the arrays and the metrics of a zeroed tuning. */
void nuts_tuning_pack(NutsTuning *tuning, Pack *pack);
/* Frees the arrays and the metrics. */
void nuts_tuning_clear(NutsTuning *tuning);

/* A walker's adaptation samples are this tally, then a NutsDraw for each draw that is kept. */
typedef struct {
    double transitions, steps;
    double acceptance;     /* summed over transitions */
    double step_size;      /* the latest */
    double saturated;      /* transitions that max_depth cut short */
    double walls;          /* divergences at an edge where the density drops to zero; they hide nothing */
    double unstable;       /* the other divergences */
    double rounded;        /* of those, the ones that ended where theta had lost its digits */
    double level;          /* of the summarised samples: their mean log density */
    double log_volumes[2]; /* and the volume that they and their gradients imply, without walls and with them */
    /* x, summed over the draws that the unstable transitions ended on. A summary replaces it by the widths that the
     * samples imply, in units of the metric, with 0 where they say nothing. */
    double vector[];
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

/* A chain's running moments, which begin as zeros, take this many doubles for each parameter. */
enum { NUTS_MOMENTS = 5 };

/* Adds the `count`th sample to them, given its whitened gradient. The last completes the tally. */
void nuts_summarise(const NutsTuning *tuning, const Target *target, const Metric *metric, const double *x,
                    const double *force, int64_t count, double *moments, NutsTally *tally);

/* These need a walker that has made a transition in this round. */
const NutsTally *nuts_tally(const Walker *walker);
size_t nuts_draw_count(const Walker *walker, size_t dim);
const NutsDraw *nuts_draw(const Walker *walker, size_t dim, size_t index);

/* What the parts of the NUTS method share. */
#pragma once

#include "method/nuts/kernel.h"
#include "method/nuts/tuning.h"
#include "method/nuts/warmup.h"
#include "model/space.h"
#include "sampler/metric_fit.h"
#include "search/lbfgs.h"

typedef enum {
    NUTS_NEW,
    NUTS_ASCEND,   /* the chains climb from their starts */
    NUTS_APPROACH, /* each chain finds the posterior, with scales and a step size of its own */
    NUTS_LEARN,    /* the chains share a metric */
    NUTS_TUNE,     /* the metric is frozen, and they share a step size */
    NUTS_SAMPLE,
} NutsPhase;

/* A chain's statistics from the last round. */
typedef struct {
    double level, gain;     /* its mean log density, and the change in that */
    double mass, shortfall; /* ln of the posterior mass around it, and how far that is below the best chain's */
    double rescaling;       /* the largest factor by which one of its own scales changed */
} Standing;

typedef struct {
    Lbfgs *lbfgs;  /* NULL unless it is at work */
    double unit;   /* of the log densities that it is told, whose squares could overflow */
    double merit;  /* of the walker's point */
    int idle;      /* gradients since the walker moved */
    int gradients; /* in all; 0 while it waits for its turn */
} Ascender;

/* Plain data, saved as it is. */
typedef struct {
    NutsPhase phase;
    int lagging_rounds;            /* in a row, with a fair metric */
    int rounds;                    /* finished in this phase */
    int64_t spent, window;         /* transitions of each chain: in all of the warm-up, and in a round of learning */
    double usual_steps, curvature; /* as in NutsTuning */
    double step_size, target_acceptance;
    int caution, relearned; /* how often sampling began again, for divergences and for slow mixing */
    bool doubted;           /* there have been too many divergences since the freeze */
    int restarted;          /* chains moved away from places of negligible mass */
    bool scattered;         /* too few stood at the best place for the others to be moved there */
    double least_shortfall; /* of those */
    double transitions, steps, saturated, walls, unstable, rounded; /* since the freeze */
} NutsProgress;

typedef struct {
    Method method;
    Space *space;
    NutsProgress progress;
    double *warm_widths;   /* each parameter's width in its own units, or 0 */
    Metric *metric;        /* NULL until the chains share one */
    double *own_scales;    /* a row for each chain, until then */
    double *step_sizes;    /* for each chain */
    Ascender *ascenders;   /* likewise */
    Standing *standings;   /* likewise */
    double *mean, *spread; /* of x, in the last pooled draws */
    double *unstable_at;   /* x, summed over the unstable transitions since the freeze */
} NutsMethod;

/* ascent.c */

/* Takes in the last round, and plans another while any chain is ascending. Returns whether it did. */
bool nuts_ascend(NutsMethod *self, Walker *walkers, Round *round);
void nuts_ascent_pack(NutsMethod *self, Pack *pack);
void nuts_ascent_clear(NutsMethod *self);

/* chains.c. All need a round that kept adaptation samples. */

/* Updates the standings and step sizes, and during the approach the chains' own scales. */
void nuts_assess_chains(NutsMethod *self, const Walker *walkers);
/* Whether the chains' own scales are still far from settled. */
bool nuts_chains_approaching(const NutsMethod *self);
/* Whether a chain stands where the mass is negligible. */
bool nuts_chain_lags(const NutsMethod *self, int chain);
/* How many do not. */
int nuts_chains_abreast(const NutsMethod *self);
int nuts_best_chain(const NutsMethod *self);
/* Moves the lagging chains onto others, sparing those that are catching up if `patient`. Moves none unless
 * enough others vouch for the place. */
void nuts_restart_laggards(NutsMethod *self, Walker *walkers, bool patient);
/* Of the chains that kept their draws, those of the ones that do not lag behind the rest, one chain after another.
 * Periodic parameters are unwrapped about their mean. Sets `mean` and `spread`. */
GradientSamples nuts_pool(NutsMethod *self, const Walker *walkers);
/* Whether the chains in a pool, as nuts_pool last gave it, have much the same means. */
bool nuts_chains_agree(const NutsMethod *self, const GradientSamples *pool, const Walker *walkers);
bool nuts_expects_walls(const NutsMethod *self);
/* How many times wider than the draws a fitted metric may be. */
double nuts_reach(const NutsMethod *self, const Walker *walkers);

/* steps.c */

/* The curvature for the integrator, once the chains are in the bulk. */
double nuts_curvature(const NutsMethod *self);
double nuts_typical_step_size(const NutsMethod *self);
/* After a round whose trajectories all ran to their U-turn with steps of `past_size`: how many of `size` to plan. */
double nuts_usual_steps(const NutsMethod *self, const Walker *walkers, double past_size, double size);
/* The shared step size that the last round's acceptance calls for. */
double nuts_better_step_size(const NutsMethod *self, const Walker *walkers);

/* recentre.c */

/* Fits the hierarchy's coordinates to a pool, and converts the pool, `mean` and `spread` to them. */
void nuts_recentre(NutsMethod *self, GradientSamples *pool);

/* review.c */

/* Fails if the draws spread without end along a ridge of parameters that have no proper prior. */
bool nuts_check_ridge(const NutsMethod *self, double loss, GError **error);
Review nuts_review(Method *method, Walker *walkers, const Sampled *sampled, char **reason);
void nuts_describe(const Method *method, json_t *record);

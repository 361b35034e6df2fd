/* The posterior that a config describes: compiled formulas plus plugins. */
#pragma once

#include <math.h>

#include "base/json.h"
#include "base/schema.h"
#include "numeric/random.h"
#include "plugin/plugins.h"
#include "table/data.h"

typedef struct TargetParts TargetParts;
typedef struct Hierarchy Hierarchy;

/* A point in parameter space and its log densities. Plain data of `point_size` bytes. */
typedef struct {
    double log_prior; /* [params] and [prior] */
    double log_likelihood;
    double theta[]; /* `dim` parameters in their own units, then `extra_count` values that target_describe needs */
} Point;

static inline double point_log_density(const Point *point)
{
    return point->log_prior + point->log_likelihood;
}

typedef struct {
    Point *point;             /* theta goes in; the rest comes out, with -INFINITY for any rejection, never NaN */
    double *gradient;         /* if not NULL, gets that of log_prior + likelihood_weight * log_likelihood */
    double likelihood_weight; /* 1, unless tempered */
    const Point *from;        /* the point that the chain stands on, whose plugin results are worth keeping; or NULL */
    int chain;
    Outcome outcome;
    double cost; /* comes out: the share of all plugins' `cost` that was spent; 1 for formulas alone */
    /* NULL, or results that spare calls: each plugin's log likelihood, NaN for one that must be called, and then all
     * their derived values. A plugin that is called needs its providers called too. Not with a gradient. */
    const double *known;
} Evaluation;

typedef struct {
    /* Parameters, then derived quantities, then as statistics the log prior and log likelihood of each term. The first
     * `dim` columns are theta, with the bounds that do not depend on other parameters. */
    Schema *schema;
    size_t dim, extra_count, point_size;
    size_t batch_size; /* how many points cost little more than one: the SIMD lanes, or 1 */
    /* A call may cost far more than the sampler's own work on it, so methods spend arithmetic to save calls. This is
     * declared, never timed, since the draws depend on it. */
    bool calls_are_dear;
    bool has_gradient;
    bool has_walls;           /* a constraint or a moving bound cuts the density off inside the columns' bounds */
    bool has_joint_prior;     /* [prior] terms, which leave the prior unnormalised */
    bool prior_needs_plugins; /* some [prior] term uses a plugin's derived value */
    bool lacks_constants;     /* the density is known only up to a factor, so it gives no evidence */
    bool tolerates_nan;       /* on_error = reject */
    bool *improper;           /* for each parameter: its prior has no finite integral */
    double *change_cost;      /* for each parameter: the share of all plugins' `cost` that moving it alone spends */
    double operations;        /* a rough count of the formulas' arithmetic for one point, never a timing */
    Plugins *plugins;         /* NULL if the likelihood is formulas alone */
    Hierarchy *hierarchy;     /* NULL if there is none; it holds the current coordinates (model/hierarchy.h) */
    struct StanModel *stan;   /* NULL unless a Stan program is the whole model: then all of it counts as likelihood */
    TargetParts *parts;
    /* If set, this is called on entering and leaving the plugins. In between, another thread may do anything with the
     * target but evaluate it. */
    void (*around_call)(void *data, bool entering);
    void *around_call_data;
} Target;

/* Collective. `config` must outlive the target. */
Target *target_open(const Team *team, const Config *config, DatasetReader *read_dataset, GError **error);
void target_free(Target *target);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Target, target_free)

/* A view for kernels whose Points carry `extra` bytes more at their end. It must not be evaluated or freed. */
static inline Target target_with_longer_points(const Target *target, size_t extra)
{
    Target view = *target;
    view.point_size += extra;
    return view;
}

/* Evaluates any number of points. A point's bits never depend on the rest of its batch. Fails, naming the point, on a
 * density of +infinity or a plugin's failure. */
bool target_evaluate(Target *target, Evaluation *batch, size_t count, GError **error);

/* Whether a chain's calls belong on its own rank, which keeps plugins' results for it or runs the user's proposal. */
bool target_ties_chains_to_ranks(const Target *target);

/* How many points are worth evaluating at once, now that some calls have been timed. */
size_t target_batch_size_now(const Target *target);

/* The log prior of `count` rows of theta, less any terms that need a plugin. Never calls one. */
void target_log_priors(Target *target, const double *thetas, size_t count, double *log_priors);

static inline bool target_prior_allows(Target *target, const double *theta)
{
    double log_prior = 0;
    target_log_priors(target, theta, 1, &log_prior);
    return isfinite(log_prior);
}

/* The same, less the term of [params]: what [prior] adds, or -INFINITY where either refuses. */
void target_log_joint_priors(Target *target, const double *thetas, size_t count, double *log_terms);

/* The [prior] terms of an evaluated point, or -INFINITY where its log prior is. */
double target_log_joint_prior(const Target *target, const Point *point);

/* The gradient of what target_log_priors gives, at one point. Only for a target with plugins. May be NaN where the
 * prior refuses. */
void target_prior_gradient(Target *target, const double *theta, double *gradient);

/* Fills the schema's columns for `count` evaluated points, which lie `point_size` apart, into rows that lie `stride`
 * doubles apart. Never calls a plugin. */
void target_describe(Target *target, const Point *points, size_t count, double *rows, size_t stride);

/* Which draws of a run some points are. */
typedef struct {
    uint64_t seed;
    int chain;
    bool warmup;
    int64_t first;
} DrawKey;

/* The same, with generated quantities that depend on the key and the point alone. */
void target_describe_draws(Target *target, DrawKey key, const Point *points, size_t count, double *rows, size_t stride);

/* The schema's column for a plugin's log likelihood. */
size_t target_plugin_column(const Target *target, size_t plugin);

/* A dispersed start: start= and width= where given, else a draw from [params]. */
void target_draw_start(Target *target, Random *random, double *theta);

/* An exact draw from [params], leaving [prior] aside. Improper parameters are drawn as for a start. */
void target_draw_prior(Target *target, Random *random, double *theta);

/* The same, but with textbook vague priors narrowed as they are for a start. */
void target_draw_for_search(Target *target, Random *random, double *theta);

/* Whether a parameter may set the scale of others in a way that the hierarchy does not cover. */
bool target_may_be_scale(const Target *target, size_t parameter);

/* Names what refused an evaluated point: "the constraint require_x (fit.ini:9)". */
char *target_explain_refusal(Target *target, const Point *point);

/* Each thing that shapes the posterior, as a text that changes only if its meaning does (base/fingerprint.h). */
json_t *target_fingerprint(const Target *target);

/* A method plans the rounds of a run on rank 0: it pools the chains' adaptation samples, tunes a kernel, and at last
 * freezes it. It may depend on the seed, the settings and the chain count, but never on the clock or the rank count. */
#pragma once

#include "model/hierarchy.h"
#include "numeric/metric.h"
#include "sampler/kernel.h"
#include "sampler/points.h"

typedef enum {
    ROUND_SEARCH,   /* evaluates the context's points, with no kernel and no steps; the walkers stand still */
    ROUND_WARMUP,   /* stored, thinned, in warmup_posterior */
    ROUND_SAMPLING, /* the kernel is frozen; the stopping rule sets the steps from here on */
} RoundKind;

typedef struct {
    RoundKind kind;
    char activity[16]; /* for the progress line: "climb" */
    char kernel[16];
    GBytes *tuning;
    GBytes *coordinates; /* from hierarchy_save, once the round is planned; the tuning is in these */
    /* Transitions for each chain. For sampling, a guess at how many make one effective draw, rounded up. */
    int64_t steps;
    size_t samples_per_round; /* the most doubles of adaptation samples, on average over walkers */
    bool keep_scratch;        /* otherwise the walkers' scratch starts as zeros */
    bool tuning_is_final;     /* of a warm-up round: sampling will follow with this very tuning */
} Round;

/* What is known of the posterior beforehand, from `warm_start` or `covariance`. In the parameters' own units. */
typedef struct {
    bool *known;        /* for each parameter */
    double *covariance; /* dim by dim; zeros for the unknown */
    double *draws;      /* `draw_count` rows of dim; NULL for a .covmat */
    size_t draw_count;
} WarmStart;

typedef struct Landscape Landscape;

/* Says that a stop will wait no longer, and from then on always does. Long work may end at once: the run drops the
 * plan. */
typedef struct {
    bool (*is_overdue)(const void *data);
    const void *data;
} Overdue;

static inline bool is_overdue(Overdue overdue)
{
    return overdue.is_overdue && overdue.is_overdue(overdue.data);
}

/* Outlives the method. */
typedef struct {
    Target *target;
    const Settings *settings;
    uint64_t seed;
    int chains;
    const WarmStart *warm;      /* or NULL; it is not offered again after a restart, so use it in `create` */
    Points *points;             /* of the latest round, if that was a search; the run saves them */
    const Landscape *landscape; /* what the search found, by the first `plan`; or NULL */
    Overdue overdue;
} MethodContext;

/* How the draws since the last freeze look to the stopping rule. */
typedef struct {
    int64_t steps;     /* for each chain */
    double rhat, ess;  /* the worst of any quantity; NaN if undefined */
    double progress;   /* these steps over the forecast of all that are needed */
    double acceptance; /* the mean over chains */
    int64_t divergences;
} Sampled;

typedef enum {
    REVIEW_TRUST,  /* the run may stop when the rule is met */
    REVIEW_DOUBT,  /* go on: it must not be called converged yet */
    REVIEW_REWARM, /* these draws become warm-up, and `plan` is called again */
    REVIEW_GIVE_UP /* more draws would not help; end as not converged */
} Review;

/* What a method has learned that postprocessing can use. */
typedef struct {
    const char *estimator;           /* of the mass, such as "stepping stones"; NULL if there is no estimate */
    double log_mass, log_mass_error; /* of the density as the target gives it, normalised prior or not */
    const Metric *metric;            /* in SPACE_UNBOUNDED, if one was fitted to gradients */
    bool modes_unlisted;             /* the chains may cross between modes that only their draws can show */
} MethodResult;

typedef struct Method Method;

typedef struct {
    const char *name;
    Method *(*create)(const MethodContext *context, GError **error);
    void (*destroy)(Method *method);
    /* Saves, or restores into a newly created method, all that later calls depend on. */
    void (*pack)(Method *method, Pack *pack);
    /* Reads the results of the round that just ended and plans the next into a zeroed `round`. It may move walkers to
     * other evaluated points. At the first call they stand on dispersed starts of finite density, with no samples. */
    bool (*plan)(Method *method, Walker *walkers, Round *round, GError **error);
    /* Reads the adaptation samples of a sampling round. Anything but trust comes with a sentence for the user. May be
     * NULL. */
    Review (*review)(Method *method, Walker *walkers, const Sampled *sampled, char **reason);
    /* Adds what it found to the run's record. May be NULL. */
    void (*describe)(const Method *method, json_t *record);
    /* Asked once the run has converged. May be NULL. */
    MethodResult (*result)(const Method *method);
} MethodType;

/* The first member of each method's own struct. */
struct Method {
    const MethodType *type;
    const MethodContext *context;
};

/* Names the round and gives it the tuning that `writer` holds. */
void round_set(Round *round, RoundKind kind, const char *activity, const KernelType *kernel, Pack *writer);

/* Plans a round that evaluates the rows of `thetas`, which replace the context's points. The next `plan` finds the
 * results there, in the same order. */
void round_set_points(Round *round, const char *activity, const MethodContext *context, const GArray *thetas);

/* The same, with the gradients of the log density. */
void round_set_gradients(Round *round, const char *activity, const MethodContext *context, const GArray *thetas);

void round_pack(Round *round, Pack *pack);
void round_clear(Round *round);

/* Adds a sentence to the "notes" of the run's record, for `describe`. */
#define method_note(record, ...) json_array_append_new(json_object_get(record, "notes"), json_sprintf(__VA_ARGS__))

/* Each parameter's width from the warm start or `scale`, or else 0. Free them with g_free. */
double *method_warm_widths(const MethodContext *context);

/* About how many effective draws the stopping rule will need from all chains together. */
double method_effective_draws(const MethodContext *context);

/* A rough forecast of a run's calls, from typical problems: those of its warm-up, and those that follow. */
typedef struct {
    double warmup, sampling;
} ExpectedCalls;
ExpectedCalls method_expected_calls(const MethodContext *context, bool with_trajectories);

/* Advice for a parameter whose posterior is narrower than the spacing of doubles, to be freed with g_free. */
char *method_advise_offset(const char *name, double value);

/* Fails, as an improper posterior, if a walker or a learned width has run off towards infinity. `widths` may be NULL.
 */
bool method_check_proper(const MethodContext *context, const Walker *walkers, const double *widths, GError **error);

/* The [plugin] sections together: the users' likelihood code, called in the order that `needs` asks for. */
#pragma once

#include "base/json.h"
#include "base/schema.h"
#include "numeric/random.h"
#include "table/data.h"

/* How an evaluation went. Anything after OUTCOME_EVALUATED is a rejection that the run counts and reports. */
typedef enum {
    OUTCOME_PRIOR_REFUSED, /* no plugin was called */
    OUTCOME_EVALUATED,
    OUTCOME_NAN,
    OUTCOME_CRASHED,   /* only with on_error = reject */
    OUTCOME_TIMED_OUT, /* likewise */
    OUTCOME_COUNT,
} Outcome;

typedef struct Plugins Plugins;

/* What a section says, before anything is compiled or loaded. */
typedef struct {
    char *name;                 /* NAME of [plugin NAME], or "plugin" */
    const Entry *params_entry;  /* NULL: all of [params] in order, fixed ones too */
    char **params;              /* its names, and a NULL */
    const Entry *derived_entry; /* or NULL */
    Schema *derived;
} PluginSection;

/* One point for all plugins. Each array holds the plugins' parts one after another, in the sections' order. */
typedef struct {
    const double *inputs;
    const double *kept_inputs; /* those of the chain's current point, or NULL */
    const double *theta;       /* for messages */
    int chain;
    double *log_likelihoods; /* one for each plugin: -INFINITY for one that refused, 0 for those then not called */
    double *derived;
    double *gradient; /* if not NULL, gets that of the summed log likelihoods with respect to `inputs` */
    Outcome outcome;
    double cost;         /* the share of all plugins' `cost` that was spent */
    const double *known; /* as in an Evaluation */
} PluginCall;

/* Reads the sections. Succeeds with `*plugins` NULL if there are none. */
bool plugins_declare(const Config *config, Plugins **plugins, GError **error);
void plugins_free(Plugins *plugins);

size_t plugins_count(const Plugins *plugins);
const PluginSection *plugins_section(const Plugins *plugins, size_t index);

/* Whether one plugin `needs` another, directly or not, or is it. */
bool plugins_depend(const Plugins *plugins, size_t user, size_t provider);

/* Collective: compiles, loads and sets up. `inputs[i]` names what plugin i is passed; `parameters` names theta. All
 * must outlive the plugins. An interpreter's likelihood may annotate `parameters`. */
bool plugins_open(Plugins *plugins, const Team *team, Schema *const *inputs, Schema *parameters, const Data *data,
                  GError **error);

/* From now on, a crash that ends this process first adds a line end and its report to the file `path`, if that exists.
 */
void plugins_record_crashes(Plugins *plugins, const char *path);

/* A call with a gradient needs plugins_have_gradient. */
bool plugins_evaluate(Plugins *plugins, PluginCall *calls, size_t count, GError **error);

/* Drops the results that were kept, so that the next evaluation calls every plugin. */
void plugins_forget(Plugins *plugins);

/* What a plugin has really been asked to do. */
typedef struct {
    size_t calls;
    double seconds;
} PluginTally;
PluginTally plugins_tally(const Plugins *plugins, size_t index);

/* The most points that are worth passing at once, and how many are now: a slow plugin gets them one at a time. */
size_t plugins_batch_size(const Plugins *plugins);
size_t plugins_batch_size_now(const Plugins *plugins);

bool plugins_have_gradient(const Plugins *plugins);
bool plugins_tolerate_nan(const Plugins *plugins);

/* Whether what [prior] needs of them comes without the likelihood. While only that is asked for, the log likelihood is
 * 0 wherever [prior] allows the point. */
bool plugins_have_prior(const Plugins *plugins);
void plugins_ask_only_prior(Plugins *plugins, bool only);

/* The share of all `cost` spent when just the marked inputs change. `changed` is laid out like a call's `inputs`. */
double plugins_change_cost(const Plugins *plugins, const bool *changed);

/* The user's own proposal: moves all sampled parameters, and returns ln q(from | to) - ln q(to | from). */
bool plugins_have_proposal(const Plugins *plugins);
double plugins_propose(Plugins *plugins, Random *random, const double *from, double *to);

/* Adds what defines each plugin apart from its code, which a restart checks by evaluating. */
void plugins_fingerprint(const Plugins *plugins, json_t *fingerprint);

/* Each plugin's file and its checksum, for the record of a run. */
json_t *plugins_provenance(const Plugins *plugins);

/* A warning if the environment asks for more threads than the cores that this process may use; else NULL. Free it with
 * g_free. */
char *threads_warning(void);

/* The [run], [stop] and [sampler] sections, with defaults filled in. Paths are ready to open. */
#pragma once

#include <stdint.h>

#include "base/error.h"
#include "base/fingerprint.h"

typedef enum { METHOD_AUTO, METHOD_METROPOLIS, METHOD_FITTED, METHOD_NUTS, METHOD_TEMPERING } MethodChoice;
typedef enum { SEARCH_AUTO, SEARCH_LOCAL, SEARCH_GLOBAL } SearchChoice;
typedef enum { PROPOSAL_NORMAL, PROPOSAL_STUDENT_T, PROPOSAL_UNIFORM, PROPOSAL_PLUGIN } ProposalShape;
typedef enum { METRIC_AUTO, METRIC_DIAGONAL, METRIC_LOW_RANK, METRIC_DENSE } MetricChoice;

/* A number that the config leaves to the sampler. */
enum { UNSET = -1 };

typedef struct {
    int64_t seed;   /* or UNSET */
    int64_t chains; /* or UNSET */
    char *output;
    int64_t thin;
    char *omit;              /* names between commas or spaces, or NULL */
    double checkpoint_every; /* seconds */
} RunSettings;

typedef struct {
    double rhat, ess;
    double r_minus_1; /* or UNSET */
    int64_t min_draws, max_draws;
    double max_time; /* seconds, or UNSET */
} StopSettings;

typedef struct {
    MethodChoice method;
    SearchChoice search;
    int64_t starts;   /* or UNSET */
    char *warm_start; /* or NULL */
    int64_t burn_in;  /* or UNSET */

    bool adapt;
    ProposalShape proposal;
    double scale;     /* or UNSET */
    char *covariance; /* or NULL */

    const char *warm_start_origin; /* the config's line that gives `warm_start` or `covariance` */

    MetricChoice metric;
    double target_acceptance; /* or UNSET */
    int64_t max_depth;

    MethodChoice kernel; /* what `tempering` runs on each rung */
    int64_t rungs;       /* or UNSET */
} SamplerSettings;

typedef struct {
    RunSettings run;
    StopSettings stop;
    SamplerSettings sampler;
} Settings;

struct Config;

/* Clear `settings` afterwards, even on failure. */
bool settings_read(const struct Config *config, Settings *settings, GError **error);
void settings_clear(Settings *settings);

/* All keys, and a NULL. Free the list with g_free. */
const char **settings_keys(void);
/* NULL for an unknown key. */
const char *settings_section(const char *key);

/* Adds the settings that shape the draws, but for those at their defaults, so that a release can bring new ones. */
void settings_fingerprint(const Settings *settings, json_t *fingerprint);

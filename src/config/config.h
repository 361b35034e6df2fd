/* The config file: its lines by section, and the settings among them. */
#pragma once

#include "base/team.h"
#include "config/settings.h"

typedef struct {
    char *key, *value; /* trimmed, without comments or quotes round the whole value */
    char *origin;      /* "fit.ini:12", or "--set" */
} Entry;

typedef struct {
    char *name;      /* in lower case */
    char *qualifier; /* NAME of [plugin NAME], or NULL */
    char *origin;
    GPtrArray *entries; /* Entry, in the file's order */
} Section;

typedef struct Config {
    char *path;
    char *text;          /* the file, as valid UTF-8 with plain line ends */
    char **overrides;    /* each SECTION.KEY=VALUE, and a NULL */
    GPtrArray *sections; /* Section */
    Settings settings;
    const struct mcmc_callback *callback; /* a likelihood that a program passes to libmcmc, or NULL */
    struct Host *host;                    /* or one that an interpreter serves */
    const char *python;                   /* the default interpreter of plugins, or NULL */
} Config;

/* Collective: rank 0 reads the file and every rank parses it. `overrides` ends with NULL, or is NULL. A path that ends
 * in .stan or .so stands for a config that names it in [stan]. */
Config *config_read(const Team *team, const char *path, const char *const *overrides, GError **error);

/* Parses `text` as if it stood in the file `path`. */
Config *config_parse(const char *text, const char *path, const char *const *overrides, GError **error);

void config_free(Config *config);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Config, config_free)

/* The entries of the section `name`, which has no qualifier. Empty if there is none. */
const GPtrArray *config_entries(const Config *config, const char *name);

/* "KEY = PATH", for a path that starts at the working directory. */
char *config_path_setting(const char *key, const char *path);

/* A path written in the config, ready to open. */
char *config_resolve(const Config *config, const char *path);

/* Bad input, as "ORIGIN: message". Returns false. */
bool entry_fail(const Entry *entry, GError **error, const char *format, ...) G_GNUC_PRINTF(3, 4);

/* The same, followed by the line and a caret under `spot`, which points into the entry's key or value. */
bool entry_fail_at(const Entry *entry, const char *spot, GError **error, const char *format, ...) G_GNUC_PRINTF(4, 5);

/* Bad input, as "ORIGIN: KEY must be EXPECTED, not `VALUE`". */
bool entry_expected(const Entry *entry, const char *expected, GError **error);

/* Typed values, for sections outside the settings table. */
bool entry_number(const Entry *entry, double *number, GError **error);
bool entry_seconds(const Entry *entry, double *seconds, GError **error);
bool entry_flag(const Entry *entry, bool *flag, GError **error);
/* `choices` ends with NULL. */
bool entry_choice(const Entry *entry, const char *const *choices, int *chosen, GError **error);

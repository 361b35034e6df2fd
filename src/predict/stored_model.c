/* Reads the model that a run stored, and finds its data. */
#include "base/fingerprint.h"
#include "config/recorded.h"
#include "predict/internal.h"
#include "store/reader.h"

static const char *provenance_text(const Samples *run, const char *key)
{
    return json_string_value(json_object_get(run->provenance, key));
}

/* Errors in the formulas that a command adds must not blame --set. */
static Config *credit_command(Config *config)
{
    const GPtrArray *entries = config ? config_entries(config, "model") : NULL;
    for (guint e = 0; entries && e < entries->len; e++) {
        Entry *entry = entries->pdata[e];
        if (*entry->key == '_' && g_str_equal(entry->origin, "--set")) {
            g_free(entry->origin);
            entry->origin = g_strdup(ORIGIN_COMMAND);
        }
    }
    return config;
}

static Config *stored_config(const Samples *run, const char *path, char *const *lines, GError **error)
{
    return credit_command(recorded_config(run->provenance, path, lines, error));
}

Config *run_config(const Samples *run)
{
    return provenance_text(run, "config_text") ? stored_config(run, run->name, NULL, NULL) : NULL;
}

bool run_has_terms(const Samples *run)
{
    g_autoptr(Config) config = run_config(run);
    return config && config_entries(config, "likelihood")->len;
}

/* A run without formulas gets a model that only declares those of its quantities that `lines` mention, with a Stan
 * program's data. */
static Config *stand_in_config(const Samples *run, const char *path, char *const *lines, GError **error)
{
    g_autoptr(Config) stored = run_config(run);
    g_autofree char *mentioned = g_strjoinv(" ", (char **)lines);
    g_autoptr(GString) text = g_string_new("[likelihood]\nlog_density = 0\n[params]\n_ = flat()\n");
    for (size_t v = 0; v < run->schema->variable_count; v++) {
        const Variable *variable = &run->schema->variables[v];
        g_autofree char *word = g_strdup_printf("\\b\\Q%s\\E\\b", variable->name);
        if (variable->role <= ROLE_DERIVED && variable->axes < 2 &&
            g_regex_match_simple("^\\w+$", variable->name, 0, 0) && g_regex_match_simple(word, mentioned, 0, 0))
            g_string_append_printf(text, variable->axes ? "%s[%zu] = flat()\n" : "%s = flat()\n", variable->name,
                                   variable->length);
    }
    const GPtrArray *entries = config_entries(stored, "stan");
    for (guint e = 0; e < entries->len; e++) {
        const Entry *entry = entries->pdata[e];
        if (!g_ascii_strcasecmp(entry->key, "data"))
            g_string_append_printf(text, "[data]\nstan = \"%s\"\n", entry->value);
    }
    return credit_command(config_parse(text->str, path, (const char *const *)lines, error));
}

static bool has_formulas(const Samples *run)
{
    g_autoptr(Config) config = run_config(run);
    for (guint s = 0; config && s < config->sections->len; s++)
        if (g_strv_contains((const char *[]){"likelihood", "plugin", NULL},
                            ((const Section *)config->sections->pdata[s])->name))
            return true;
    return !config; /* so that its own error shows */
}

static bool check_unchanged(const Fit *fit, GError **error)
{
    Target formulas = *fit->target;
    formulas.plugins = NULL; /* which are not loaded */
    g_autoptr(json_t) now = target_fingerprint(&formulas);
    const char *changed = fingerprint_changed_data(json_object_get(fit->run->provenance, "fingerprint"), now);
    return !changed || fail_input(error,
                                  "the data in %s has changed since the run; put it back. New data goes in "
                                  "`predict --data NAME=FILE`",
                                  changed);
}

bool fit_find_model(Fit *fit, char *const *lines, GError **error)
{
    if (!provenance_text(fit->run, "config_text") || !provenance_text(fit->run, "config_path"))
        return fail_input(error, "%s holds draws but no model; this needs a run of mcmc-mpi", fit->run->path);
    g_autoptr(GPtrArray) places = recorded_config_places(fit->run->provenance, fit->run->path, NULL);
    g_autoptr(GError) best = NULL; /* from the first place that has the data, or else from the first */
    bool has_data = false;
    for (guint p = 0; p < places->len; p++) {
        g_autoptr(GError) cause = NULL;
        g_clear_pointer(&fit->target, target_free);
        g_clear_pointer(&fit->config, config_free);
        fit->config = (!lines || has_formulas(fit->run) ? stored_config : stand_in_config)(fit->run, places->pdata[p],
                                                                                           lines, &cause);
        Data *data = fit->config ? data_load(&team_of_one, fit->config, store_read_dataset, &cause) : NULL;
        if (data && fit_read_target(fit, data, &cause) && check_unchanged(fit, &cause))
            return true;
        if (!best || (data && !has_data)) {
            g_clear_error(&best);
            best = g_steal_pointer(&cause);
            has_data = data || !fit->config;
        }
    }
    return fail_input(
        error, "%s%s", best ? best->message : "",
        has_data
            ? ""
            : "\nThis needs the data that was fitted: where it was then, beside the run, or in the working folder.");
}

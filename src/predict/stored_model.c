/* Reads the model that a run stored, and finds its data. */
#include "base/fingerprint.h"
#include "predict/internal.h"
#include "store/reader.h"

static const char *provenance_text(const Samples *run, const char *key)
{
    return json_string_value(json_object_get(run->provenance, key));
}

static Config *parse_with(const char *text, const char *path, const json_t *stored, char *const *lines, GError **error)
{
    g_autoptr(GPtrArray) overrides = g_ptr_array_new();
    for (size_t i = 0; i < json_array_size(stored); i++)
        g_ptr_array_add(overrides, (char *)json_string_value(json_array_get(stored, i)));
    for (; lines && *lines; lines++)
        g_ptr_array_add(overrides, *lines);
    g_ptr_array_add(overrides, NULL);
    Config *config = config_parse(text, path, (const char *const *)overrides->pdata, error);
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
    return parse_with(provenance_text(run, "config_text"), path, json_object_get(run->provenance, "overrides"), lines,
                      error);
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
    return parse_with(text->str, path, NULL, lines, error);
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
    g_autoptr(GArray) changes = fingerprint_compare(json_object_get(fit->run->provenance, "fingerprint"), now);
    for (guint c = 0; c < changes->len; c++) {
        const FingerprintChange *change = &g_array_index(changes, FingerprintChange, c);
        if (g_str_equal(change->group, "arrays") && change->before && change->now)
            return fail_input(error,
                              "the data in %s has changed since the run; put it back. New data goes in "
                              "`predict --data NAME=FILE`",
                              change->name);
    }
    return true;
}

/* Where the config may stand, for the sake of its data: where it was, or moved along with the run. */
static GPtrArray *config_places(const Samples *run)
{
    const char *path = provenance_text(run, "config_path"), *directory = provenance_text(run, "directory");
    g_autofree char *name = g_path_get_basename(path), *beside = g_path_get_dirname(run->path);
    GPtrArray *places = g_ptr_array_new_with_free_func(g_free);
    if (directory)
        g_ptr_array_add(places, g_canonicalize_filename(path, directory));
    g_ptr_array_add(places, g_strdup(path));
    g_ptr_array_add(places, g_build_filename(beside, path, NULL));
    g_ptr_array_add(places, g_build_filename(beside, name, NULL));
    g_ptr_array_add(places, g_strdup(name));
    return places;
}

bool fit_find_model(Fit *fit, char *const *lines, GError **error)
{
    if (!provenance_text(fit->run, "config_text") || !provenance_text(fit->run, "config_path"))
        return fail_input(error, "%s holds draws but no model; this needs a run of mcmc-mpi", fit->run->path);
    g_autoptr(GPtrArray) places = config_places(fit->run);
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

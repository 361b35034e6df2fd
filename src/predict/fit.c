#include "predict/fit.h"

#include <math.h>
#include <string.h>

#include "base/fingerprint.h"
#include "base/nearest.h"
#include "numeric/dense.h"
#include "predict/internal.h"
#include "store/reader.h"

enum {
    PAGE_NUMBERS = 1 << 20,
    CONSTRAINT_TRIES = 1000000, /* for one draw from the prior */
    USE_BITS = 20,              /* of a stream's number; far more than a config has lines */
};

/* No chain's stream has this bit. */
#define PREDICTION_STREAMS (UINT64_C(1) << 62)

static const char *provenance_text(const Samples *run, const char *key)
{
    return json_string_value(json_object_get(run->provenance, key));
}

static Config *stored_config(const Samples *run, const char *path, GError **error)
{
    const json_t *stored = json_object_get(run->provenance, "overrides");
    g_autofree const char **overrides = g_new0(const char *, json_array_size(stored) + 1);
    for (size_t i = 0; i < json_array_size(stored); i++)
        overrides[i] = json_string_value(json_array_get(stored, i));
    return config_parse(provenance_text(run, "config_text"), path, overrides, error);
}

bool run_has_terms(const Samples *run)
{
    g_autoptr(Config) config = provenance_text(run, "config_text") ? stored_config(run, run->name, NULL) : NULL;
    return config && config_entries(config, "likelihood")->len;
}

static bool read_model(Fit *fit, GError **error)
{
    Data *data = data_load(&team_of_one, fit->config, store_read_dataset, error);
    fit->target = data ? target_read(fit->config, data, NULL, error) : NULL;
    return fit->target;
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

static bool find_model(Fit *fit, GError **error)
{
    g_autoptr(GPtrArray) places = config_places(fit->run);
    g_autoptr(GError) first = NULL;
    for (guint p = 0; p < places->len; p++) {
        g_autoptr(GError) cause = NULL;
        g_clear_pointer(&fit->target, target_free);
        g_clear_pointer(&fit->config, config_free);
        fit->config = stored_config(fit->run, places->pdata[p], &cause);
        if (fit->config && read_model(fit, &cause) && check_unchanged(fit, &cause))
            return true;
        first = first ? first : g_steal_pointer(&cause);
    }
    return fail_input(error,
                      "%s\nThe model of %s needs the data that it was fitted to: where it was then, beside the "
                      "run, or in the working folder.",
                      first ? first->message : "", fit->run->path);
}

static const Variable *find_variable(const Schema *schema, const char *name)
{
    for (size_t v = 0; v < schema->variable_count; v++)
        if (g_str_equal(schema->variables[v].name, name) && schema->variables[v].role <= ROLE_DERIVED &&
            schema->variables[v].place != PLACE_NOWHERE)
            return &schema->variables[v];
    return NULL;
}

/* A vector without labels that had an element for each row: other rows have other elements. */
static bool is_for_other_rows(const Fit *fit, const Symbol *symbol, const Variable *stored)
{
    if (!fit->fitted || symbol->value.labels || symbol->value.length == stored->length)
        return false;
    g_autoptr(GPtrArray) terms = target_likelihood_terms(fit->fitted);
    for (guint t = 0; t < terms->len; t++)
        if (((const Term *)terms->pdata[t])->shape.length == stored->length)
            return true;
    return false;
}

static void match_columns(Fit *fit)
{
    const Schema *schema = fit->target->schema, *old = fit->run ? fit->run->schema : NULL;
    const size_t count = target_input_count(fit->target);
    fit->columns = g_renew(ptrdiff_t, fit->columns, count);
    fit->unseen = memset(g_renew(bool, fit->unseen, count), 0, count);
    for (size_t i = 0; i < count; i++)
        fit->columns[i] = -1;
    g_autoptr(GHashTable) by_name = g_hash_table_new(g_str_hash, g_str_equal);
    for (size_t c = 0; old && c < fit->run->quantities; c++)
        g_hash_table_insert(by_name, old->columns[c].name, GSIZE_TO_POINTER(c + 1));
    for (size_t v = 0; old && v < schema->variable_count; v++) {
        const Variable *variable = &schema->variables[v], *stored = find_variable(old, variable->name);
        const Symbol *symbol = fit_symbol(fit, variable);
        if (!stored || !symbol || symbol->kind != SYMBOL_INPUT)
            continue;
        const bool is_parameter = variable->role == ROLE_PARAMETER, is_new = is_for_other_rows(fit, symbol, stored);
        const size_t first = is_parameter ? variable->first_column : symbol->value.node->detail;
        for (size_t i = 0; i < variable->length; i++) {
            const char *name = schema->columns[variable->first_column + i].name;
            fit->columns[first + i] = is_new ? -1 : (ptrdiff_t)GPOINTER_TO_SIZE(g_hash_table_lookup(by_name, name)) - 1;
            fit->unseen[first + i] = fit->fitted && is_parameter && fit->columns[first + i] < 0;
            fit->unseen_count += fit->unseen[first + i];
        }
    }
}

Symbol *fit_symbol(const Fit *fit, const Variable *variable)
{
    Symbol *symbol = g_hash_table_lookup(target_scope(fit->target)->names, variable->name);
    while (symbol && symbol->array)
        symbol = symbol->namesake;
    return variable->role <= ROLE_DERIVED ? symbol : NULL;
}

Fit *fit_open(const Samples *run, GError **error)
{
    if (!provenance_text(run, "config_text") || !provenance_text(run, "config_path")) {
        fail_input(error, "%s holds draws but no model; this needs a run of mcmc-mpi", run->path);
        return NULL;
    }
    g_autoptr(Fit) fit = g_new(Fit, 1);
    *fit = (Fit){run, .chains = (size_t)run->chains,
                 .seed = (uint64_t)json_integer_value(json_object_get(run->provenance, "seed"))};
    if (!samples_require_draws(run, error) || !find_model(fit, error))
        return NULL;
    fit_thin(fit, 1);
    match_columns(fit);
    return g_steal_pointer(&fit);
}

Fit *fit_open_config(const char *path, size_t draws, GError **error)
{
    g_autoptr(Fit) fit = g_new(Fit, 1);
    *fit = (Fit){.chains = 1, .length = draws, .thin = 1, .config = config_read(&team_of_one, path, NULL, error)};
    if (!fit->config || !read_model(fit, error))
        return NULL;
    match_columns(fit);
    return g_steal_pointer(&fit);
}

void fit_free(Fit *fit)
{
    evaluator_free(fit->constraint_evaluator);
    target_free(fit->target);
    target_free(fit->fitted);
    config_free(fit->config);
    config_free(fit->fitted_config);
    FREE_ALL(fit->unseen, fit->columns, fit->page, fit);
}

/* The --set that a --data stands for. A new file stays within the old one's matrix(...) or table(...). */
static char *data_override(const Entry *entry, const char *value)
{
    g_autofree char *file =
        g_strndup(value, strstr(value, ":/") ? (size_t)(strstr(value, ":/") - value) : strlen(value));
    if (!g_file_test(file, G_FILE_TEST_EXISTS) && !g_regex_match_simple("^[^(]*\\.[A-Za-z]\\w*$", file, 0, 0))
        return g_strdup_printf("data.%s=%s", entry->key, value);
    g_autofree char *absolute = g_canonicalize_filename(file, NULL);
    g_auto(GStrv) call = g_regex_split_simple("^((?:matrix|table)\\s*\\()\\s*(?:\"[^\"]*\"|'[^']*'|[^,)]*)",
                                              entry->value, G_REGEX_CASELESS, 0);
    const bool is_call = g_strv_length(call) == 3;
    return g_strdup_printf("data.%s=%s\"%s%s\"%s", entry->key, is_call ? call[1] : "", absolute, value + strlen(file),
                           is_call ? call[2] : "");
}

static bool add_override(const Config *config, const char *replacement, GPtrArray *overrides, GPtrArray *replaced,
                         GError **error)
{
    const GPtrArray *entries = config_entries(config, "data");
    const char *equals = strchr(replacement, '=');
    g_autofree char *name = g_strstrip(g_strndup(replacement, equals ? (size_t)(equals - replacement) : 0));
    g_autofree const char **names = g_new0(const char *, entries->len + 1);
    for (guint e = 0; e < entries->len; e++) {
        const Entry *entry = entries->pdata[e];
        names[e] = entry->key;
        if (!equals || !g_str_equal(entry->key, name))
            continue;
        g_ptr_array_add(overrides, data_override(entry, equals + 1));
        g_ptr_array_add(replaced, entry->key);
        return true;
    }
    g_autofree char *known = g_strjoinv(", ", (char **)names);
    return fail_input(error, "--data %s: write it as NAME=FILE, where NAME is a line of [data]; this model has %s",
                      replacement, entries->len ? known : "none");
}

bool fit_use_data(Fit *fit, char *const *replacements, GError **error)
{
    g_autoptr(GPtrArray) overrides = g_ptr_array_new_with_free_func(g_free), replaced = g_ptr_array_new();
    for (char **override = fit->config->overrides; *override; override++)
        g_ptr_array_add(overrides, g_strdup(*override));
    for (; *replacements; replacements++)
        if (!add_override(fit->config, *replacements, overrides, replaced, error))
            return false;
    g_ptr_array_add(overrides, NULL);
    g_ptr_array_add(replaced, NULL);
    fit->fitted = g_steal_pointer(&fit->target);
    const Config *old = fit->fitted_config = fit->config;
    fit->config = config_parse(old->text, old->path, (const char *const *)overrides->pdata, error);
    Data *data =
        fit->config ? new_data_load(fit->config, (const char *const *)replaced->pdata, fit->fitted, error) : NULL;
    if (!data || !(fit->target = target_read(fit->config, data, fit->fitted, error))) {
        g_prefix_error(error, "with the new data: ");
        return false;
    }
    match_columns(fit);
    for (size_t i = 0; i < fit->target->dim; i++)
        if (fit->unseen[i] && fit->target->improper[i])
            return fail_input(error, "the new data needs %s, which the run lacks and whose prior is improper",
                              fit->target->schema->columns[i].name);
    return true;
}

bool fit_prepare_prior(Fit *fit, GError **error)
{
    if (!(fit->constraints = target_prior_constraints(fit->target, error)))
        return false;
    fit->constraint_evaluator = evaluator_new(target_scope(fit->target)->graph, &fit->constraints, 1);
    return true;
}

void fit_thin(Fit *fit, size_t thin)
{
    fit->thin = thin;
    fit->length = (rows_in_chain(&fit->run->rows[DRAWS_POSTERIOR], 0) + thin - 1) / thin;
    fit->page_count = 0;
}

const double *fit_row(Fit *fit, size_t draw, GError **error)
{
    const size_t width = schema_columns_through(fit->run->schema, ROLE_STATISTIC), place = draw % fit->length;
    if (draw < fit->page_first || draw >= fit->page_first + fit->page_count) {
        const size_t count = CLAMP(PAGE_NUMBERS / width / fit->thin, 1, fit->length - place);
        const size_t span = (count - 1) * fit->thin + 1;
        const Stretch stretch = {DRAWS_POSTERIOR, (int)(draw / fit->length), place * fit->thin, span, 0, width};
        g_autofree double *columns = dense_new(span * width);
        if (!samples_read_stretch(fit->run, stretch, columns, error))
            return NULL;
        fit->page = g_renew(double, fit->page, (count * width));
        fit->page_first = draw;
        fit->page_count = count;
        for (size_t r = 0; r < count; r++)
            for (size_t c = 0; c < width; c++)
                fit->page[r * width + c] = columns[c * span + r * fit->thin];
    }
    return fit->page + (draw - fit->page_first) * width;
}

Random fit_random(const Fit *fit, DrawOrigin origin, size_t draw, size_t use)
{
    return random_stream(fit->seed, PREDICTION_STREAMS | (2 * draw * fit->thin + origin) << USE_BITS | use);
}

static bool draw_prior(Fit *fit, Random *random, double *inputs, GError **error)
{
    for (int attempt = 0; attempt < CONSTRAINT_TRIES; attempt++) {
        target_draw_prior(fit->target, random, inputs);
        evaluator_run(fit->constraint_evaluator, inputs);
        if (evaluator_at(fit->constraint_evaluator, fit->constraints, 0) == 0)
            return true;
    }
    return fail_input(error, "the constraints in [prior] refused %d draws from [params] in a row; narrow those priors",
                      CONSTRAINT_TRIES);
}

bool fit_inputs(Fit *fit, DrawOrigin origin, size_t draw, double *inputs, GError **error)
{
    Random random = fit_random(fit, origin, draw, 0);
    if (origin == FROM_PRIOR)
        return draw_prior(fit, &random, inputs, error);
    const double *row = fit_row(fit, draw, error);
    for (size_t i = 0; row && i < target_input_count(fit->target); i++)
        inputs[i] = fit->columns[i] < 0 ? NAN : row[fit->columns[i]];
    if (row && fit->unseen_count)
        target_draw_parameters(fit->target, &random, fit->unseen, inputs);
    return row;
}

static const char *input_name(const Fit *fit, size_t slot)
{
    const Schema *schema = fit->target->schema;
    for (size_t v = 0; v < schema->variable_count && slot >= fit->target->dim; v++) {
        const Symbol *symbol = fit_symbol(fit, &schema->variables[v]);
        if (symbol && symbol->kind == SYMBOL_INPUT && symbol->value.node->detail == slot)
            return symbol->name;
    }
    return schema->variables[schema->columns[slot].variable].name;
}

static bool check_input(const Fit *fit, DrawOrigin origin, size_t slot, GError **error)
{
    if (slot >= fit->target->dim && origin == FROM_PRIOR)
        return fail_input(error, "`%s` comes from a plugin, which is not called for draws from the prior",
                          input_name(fit, slot));
    return origin == FROM_PRIOR || fit->columns[slot] >= 0 || fit->unseen[slot] ||
           fail_input(error, "this needs `%s`, which `omit` in [run] left out of %s; sample again without that",
                      input_name(fit, slot), fit->run->path);
}

bool fit_can_evaluate(const Fit *fit, DrawOrigin origin, Node *const *nodes, size_t count, GError **error)
{
    g_autoptr(GPtrArray) reach = graph_reach(target_scope(fit->target)->graph, nodes, count);
    for (guint n = 0; n < reach->len; n++) {
        const Node *node = reach->pdata[n];
        if (node->op == OP_INPUT && !check_input(fit, origin, node->detail, error))
            return false;
    }
    /* The prior of an unseen group may depend on any parameter. */
    for (size_t i = 0; fit->unseen_count && i < fit->target->dim; i++)
        if (!check_input(fit, origin, i, error))
            return false;
    return true;
}

#include "predict/fit.h"

#include <math.h>
#include <string.h>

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

static const Variable *find_variable(const Schema *schema, const char *name)
{
    for (size_t v = 0; v < schema->variable_count; v++)
        if (g_str_equal(schema->variables[v].name, name) && schema->variables[v].role <= ROLE_DERIVED)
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
    return fit_open_with(run, NULL, error);
}

Fit *fit_open_with(const Samples *run, char *const *lines, GError **error)
{
    g_autoptr(Fit) fit = g_new(Fit, 1);
    *fit = (Fit){run, .chains = (size_t)run->chains,
                 .seed = (uint64_t)json_integer_value(json_object_get(run->provenance, "seed"))};
    if (!samples_require_draws(run, error) || !fit_find_model(fit, lines, error))
        return NULL;
    fit_thin(fit, 1);
    match_columns(fit);
    return g_steal_pointer(&fit);
}

Fit *fit_open_config(const char *path, size_t draws, GError **error)
{
    g_autoptr(Fit) fit = g_new(Fit, 1);
    *fit = (Fit){.chains = 1, .length = draws, .thin = 1, .config = config_read(&team_of_one, path, NULL, error)};
    Data *data = fit->config ? data_load(&team_of_one, fit->config, store_read_dataset, error) : NULL;
    if (!data || !(fit->target = target_read(fit->config, data, NULL, error)))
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

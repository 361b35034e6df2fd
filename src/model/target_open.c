/* Reads a config into a target. */
#include <string.h>

#include "formula/check.h"
#include "formula/ir/algebra.h"
#include "formula/new_data.h"
#include "model/hierarchy.h"
#include "model/internal.h"
#include "model/target_predict.h"
#include "numeric/dense.h"

/* Each element is a column of every stored draw. */
enum { MAX_DERIVED = 1000000 };

static bool define_section(Scope *scope, const Config *config, const char *section)
{
    const GPtrArray *entries = config_entries(config, section);
    for (size_t e = 0; e < entries->len; e++)
        if (!scope_define(scope, section, entries->pdata[e]))
            return false;
    return true;
}

static bool declare_names(Target *target, const Config *config)
{
    TargetParts *parts = target->parts;
    Scope *scope = parts->scope;
    if (!define_section(scope, config, "params") || !define_section(scope, config, "model") ||
        !define_section(scope, config, "derived"))
        return false;
    for (size_t p = 0; p < parts->plugin_count; p++) {
        const PluginSection *section = plugins_section(target->plugins, p);
        for (size_t v = 0; v < section->derived->variable_count; v++)
            if (!scope_declare(scope, "plugin", section->derived_entry, section->derived->variables[v].name))
                return false;
        parts->plugin_derived_count += section->derived->column_count;
    }
    for (size_t s = 0; s < scope->symbols->len; s++) {
        Symbol *symbol = scope->symbols->pdata[s];
        const bool is_derived = g_str_equal(symbol->section, "derived") || g_str_equal(symbol->section, "plugin");
        if (is_derived)
            g_ptr_array_add(parts->derived, symbol);
        if ((is_derived || g_str_equal(symbol->section, "params")) &&
            (g_str_equal(symbol->name, "chain") || g_str_equal(symbol->name, "draw")))
            return entry_fail(symbol->entry, scope->error,
                              "`%s` names a dimension of the output file; choose another name", symbol->name);
    }
    return true;
}

static bool needs_plugins(const Target *target, Node *const *nodes, size_t count)
{
    if (!target->parts->plugin_derived_count)
        return false;
    g_autoptr(GPtrArray) reach = graph_reach(target->parts->scope->graph, nodes, count);
    for (size_t i = 0; i < reach->len; i++) {
        const Node *node = reach->pdata[i];
        if (node->op == OP_INPUT && node->detail >= target->dim)
            return true;
    }
    return false;
}

static void place_plugin_derived(Target *target)
{
    const TargetParts *parts = target->parts;
    size_t next = 0, slot = target->dim;
    while (next < parts->derived->len && !g_str_equal(((Symbol *)parts->derived->pdata[next])->section, "plugin"))
        next++;
    for (size_t p = 0; p < parts->plugin_count; p++) {
        const Schema *derived = plugins_section(target->plugins, p)->derived;
        for (size_t v = 0; v < derived->variable_count; v++) {
            const Variable *variable = &derived->variables[v];
            Symbol *symbol = parts->derived->pdata[next++];
            Node *node = graph_leaf(parts->scope->graph, OP_INPUT, slot, variable->length);
            symbol->label = g_strdup(variable->label);
            symbol->value = variable->elements ? value_vector(node, variable->length) : value_scalar(node);
            symbol->known = true;
            slot += variable->length;
        }
    }
}

/* Adds a symbol whose value is stored, or passed to a plugin. */
static bool add_variable(Scope *scope, Schema *schema, Symbol *symbol, const Syntax *use, Role role)
{
    const Value *value = &symbol->value;
    if (!check_symbol(scope, symbol, use) || !require_numbers(scope, use ? use : symbol->body, value))
        return false;
    if (value->shape == DATA_MATRIX && role == ROLE_DERIVED)
        return scope_fail(scope, symbol->body, "a matrix cannot be stored; derive its elements, as in m[1, 2]");
    if (schema->column_count + value->length > MAX_DERIVED)
        return scope_fail(scope, use ? use : symbol->body, "this makes %zu values for each draw, and the limit is %d",
                          schema->column_count + value->length, MAX_DERIVED);
    add_symbol_columns(schema, symbol, role);
    return true;
}

static bool add_derived(Target *target)
{
    TargetParts *parts = target->parts;
    for (size_t d = 0; d < parts->derived->len; d++)
        if (!add_variable(parts->scope, target->schema, parts->derived->pdata[d], NULL, ROLE_DERIVED))
            return false;
    parts->derived_count = target->schema->column_count - target->dim;
    return true;
}

static gint compare_lines(gconstpointer first, gconstpointer second)
{
    const Line *a = first, *b = second;
    if (a->stage != b->stage)
        return (gint)a->stage - (gint)b->stage;
    g_autoptr(GString) a_key = g_string_new(NULL), b_key = g_string_new(NULL);
    syntax_spell(a->term->key, cosmetic_keywords, a_key);
    syntax_spell(b->term->key, cosmetic_keywords, b_key);
    return strcmp(a_key->str, b_key->str);
}

static bool add_lines(Target *target, const Config *config, const char *section, TermStage stage)
{
    TargetParts *parts = target->parts;
    const GPtrArray *entries = config_entries(config, section);
    for (size_t e = 0; e < entries->len; e++) {
        Line line = {term_from_entry(parts->scope, entries->pdata[e], entries, stage == STAGE_PRIOR), stage, -1};
        if (!line.term)
            return false;
        const bool is_late = needs_plugins(target, (Node *[]){line.term->smooth, line.term->refused}, 2);
        if (stage == STAGE_PRIOR && is_late)
            line.stage = STAGE_LATE_PRIOR;
        target->has_gradient &= !is_late;
        target->has_walls |= line.term->has_walls;
        target->has_joint_prior |= stage == STAGE_PRIOR;
        target->prior_needs_plugins |= line.stage == STAGE_LATE_PRIOR;
        g_array_append_val(parts->lines, line);
    }
    return true;
}

/* `name` stands in a plugin's `params`. */
static bool add_named_input(Target *target, Schema *schema, const Entry *entry, const char *name)
{
    Scope *scope = target->parts->scope;
    const char *spot = strstr(entry->value, name) ? strstr(entry->value, name) : entry->value;
    const Syntax syntax = {SYNTAX_NAME,         entry, spot, spot, spot + MIN(strlen(name), strlen(spot)),
                           .name = (char *)name};
    Symbol *symbol = g_hash_table_lookup(scope->names, name);
    if (!symbol)
        return scope_fail_unknown(scope, &syntax);
    if (!add_variable(scope, schema, symbol, &syntax, ROLE_PARAMETER))
        return false;
    g_ptr_array_add(target->parts->plugin_inputs, symbol);
    return !needs_plugins(target, &symbol->value.node, 1) ||
           scope_fail(scope, &syntax,
                      "`%s` comes from a plugin; to pass results from one plugin to another, use `needs`", name);
}

static bool add_plugin_inputs(Target *target, const PluginSection *section)
{
    TargetParts *parts = target->parts;
    Schema *schema = schema_new();
    g_ptr_array_add(parts->plugin_schemas, schema);
    for (char **name = section->params; section->params_entry && *name; name++)
        if (!add_named_input(target, schema, section->params_entry, *name))
            return false;
    for (size_t s = 0; !section->params_entry && s < parts->scope->symbols->len; s++) {
        Symbol *symbol = parts->scope->symbols->pdata[s];
        if (!g_str_equal(symbol->section, "params"))
            continue;
        if (!add_variable(parts->scope, schema, symbol, NULL, ROLE_PARAMETER))
            return false;
        g_ptr_array_add(parts->plugin_inputs, symbol);
    }
    parts->plugin_input_count += schema->column_count;
    return true;
}

/* PREFIX_NAME, with the name made fit for a variable, and unique. */
static ptrdiff_t add_statistic(Schema *schema, GHashTable *taken, const char *prefix, const char *name)
{
    g_autoptr(GString) text = g_string_new(prefix);
    for (bool apart = true; name && *name; name++) {
        const bool kept = g_ascii_isalnum(*name) || *name == '_' || (*name & 0x80);
        if (kept)
            g_string_append_printf(text, "%s%c", apart ? "_" : "", *name);
        apart = !kept;
    }
    const size_t stem = text->len;
    for (int copy = 2; !g_hash_table_add(taken, g_strdup(text->str)); copy++)
        g_string_append_printf(g_string_truncate(text, stem), "_%d", copy);
    schema_add(schema, &(Variable){.name = text->str, .role = ROLE_STATISTIC});
    return (ptrdiff_t)schema->column_count - 1;
}

static void add_statistics(Target *target)
{
    TargetParts *parts = target->parts;
    g_autoptr(GHashTable) taken = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    add_statistic(target->schema, taken, "log_prior", NULL);
    add_statistic(target->schema, taken, "log_likelihood", NULL);
    add_statistic(target->schema, taken, "log_prior", "params");
    for (size_t l = 0; l < parts->lines->len; l++) {
        Line *line = line_at(parts, l);
        if (!term_is_constraint(line->term))
            line->column =
                add_statistic(target->schema, taken, line->stage == STAGE_LIKELIHOOD ? "log_likelihood" : "log_prior",
                              line->term->key->entry->key);
    }
    parts->plugin_columns = g_new(ptrdiff_t, parts->plugin_count);
    for (size_t p = 0; p < parts->plugin_count; p++)
        parts->plugin_columns[p] =
            add_statistic(target->schema, taken, "log_likelihood", plugins_section(target->plugins, p)->name);
}

static bool read_formulas(Target *target, const Config *config, const TargetReading *reading, GError **error)
{
    TargetParts *parts = target->parts;
    if (!plugins_declare(config, &target->plugins, error) || !(parts->scope = scope_new(parts->data, error)))
        return false;
    parts->plugin_count = target->plugins ? plugins_count(target->plugins) : 0;
    if (reading && reading->fit)
        scope_follow(parts->scope, reading->fit->parts->scope);
    if (!declare_names(target, config) || !parameters_shape(target))
        return false;
    if (target->dim == 0)
        return fail_input(error, "%s has no parameter to sample; give one a prior in [params], as in a = normal(0, 1)",
                          config->path);
    place_plugin_derived(target);
    if (!parameters_build(target) || !add_derived(target))
        return false;
    if (reading)
        reading->before_terms(target, reading->context);
    if (!add_lines(target, config, "prior", STAGE_PRIOR) || !add_lines(target, config, "likelihood", STAGE_LIKELIHOOD))
        return false;
    for (size_t p = 0; p < parts->plugin_count; p++)
        if (!add_plugin_inputs(target, plugins_section(target->plugins, p)))
            return false;
    if (!check_unused(parts->scope))
        return false;
    /* So that a run can continue after its lines have been moved about. */
    g_array_sort(parts->lines, compare_lines);
    add_statistics(target);
    return target->plugins || config_entries(config, "likelihood")->len ||
           fail_input(error,
                      "%s has no likelihood; add a [likelihood] or a [plugin] section. To sample the prior alone, "
                      "write log_density = 0 in [likelihood]",
                      config->path);
}

/* Marks the plugin inputs that move with one element of a parameter. */
static void mark_changed(const Target *target, GPtrArray *const *reaches, const Parameter *parameter, size_t element,
                         bool *changed)
{
    const GPtrArray *inputs = target->parts->plugin_inputs;
    for (size_t k = 0; k < inputs->len; k++) {
        const Value *value = &((const Symbol *)inputs->pdata[k])->value;
        const Node *own = parameter->symbol->value.node, *node = value->node;
        const bool is_element =
            node->op == OP_GATHER && node->operands[0] == own && node_is_constant(node->operands[1]);
        const bool depends = reach_find(reaches[k], own) >= 0;
        for (size_t i = 0; i < value->length; i++)
            *changed++ = node == own  ? i == element
                         : is_element ? node_at(node->operands[1], i) == (double)element
                                      : depends;
    }
}

static void find_change_costs(Target *target)
{
    const TargetParts *parts = target->parts;
    g_autoptr(GPtrArray) reaches = g_ptr_array_new_with_free_func((GDestroyNotify)g_ptr_array_unref);
    for (size_t k = 0; k < parts->plugin_inputs->len; k++)
        g_ptr_array_add(reaches,
                        graph_reach(parts->scope->graph, &((Symbol *)parts->plugin_inputs->pdata[k])->value.node, 1));
    g_autofree bool *changed = g_new(bool, parts->plugin_input_count + 1);
    target->change_cost = dense_new(target->dim);
    for (size_t p = 0; p < parts->parameters->len; p++) {
        const Parameter *parameter = parts->parameters->pdata[p];
        for (size_t i = 0; i < parameter->symbol->value.length; i++) {
            mark_changed(target, (GPtrArray *const *)reaches->pdata, parameter, i, changed);
            target->change_cost[parameter->first + i] =
                target->plugins ? plugins_change_cost(target->plugins, changed) : 1;
        }
    }
}

static bool open_parts(Target *target, const Team *team, const Config *config, DatasetReader *read_dataset,
                       GError **error)
{
    TargetParts *parts = target->parts;
    if (!(parts->data = data_load(team, config, read_dataset, error)))
        return false;
    read_formulas(target, config, NULL, error);
    if (!team->agree(team, error))
        return false;
    if (target->plugins) {
        if (!plugins_open(target->plugins, team, (Schema *const *)parts->plugin_schemas->pdata, target->schema,
                          parts->data, error))
            return false;
        target->has_gradient &= plugins_have_gradient(target->plugins);
        target->tolerates_nan = plugins_tolerate_nan(target->plugins);
        target->calls_are_dear = true;
    }
    target->batch_size = target->plugins ? plugins_batch_size(target->plugins) : MAX_LANES;
    find_change_costs(target);
    if (!target_compile(target, team, error))
        return false;
    target->hierarchy = hierarchy_find(target);
    hierarchy_add_multiplied(target);
    return true;
}

static void line_clear(gpointer line)
{
    term_free(((Line *)line)->term);
}

static Target *target_new(void)
{
    Target *target = g_new0(Target, 1);
    target->schema = schema_new();
    target->has_gradient = true;
    TargetParts *parts = target->parts = g_new0(TargetParts, 1);
    parts->parameters = g_ptr_array_new_with_free_func((GDestroyNotify)parameter_free);
    parts->draw_order = g_ptr_array_new();
    parts->lines = g_array_new(FALSE, FALSE, sizeof(Line));
    g_array_set_clear_func(parts->lines, line_clear);
    parts->derived = g_ptr_array_new();
    parts->plugin_inputs = g_ptr_array_new();
    parts->plugin_schemas = g_ptr_array_new_with_free_func((GDestroyNotify)schema_free);
    parts->calls = g_array_new(FALSE, FALSE, sizeof(PluginCall));
    parts->call_gradients = g_array_new(FALSE, FALSE, sizeof(double));
    return target;
}

Target *target_read(const Config *config, Data *data, const TargetReading *reading, GError **error)
{
    g_autoptr(Target) target = target_new();
    target->parts->data = data;
    if (stan_is_declared(config)) {
        fail_input(error, "a Stan program has no formulas; it predicts in its generated quantities");
        return NULL;
    }
    if (!read_formulas(target, config, reading, error))
        return NULL;
    target->parts->scope->error = NULL;
    return g_steal_pointer(&target);
}

Target *target_open(const Team *team, const Config *config, DatasetReader *read_dataset, GError **error)
{
    g_autoptr(Target) target = target_new();
    GError *failure = NULL;
    if (!(stan_is_declared(config) ? target_open_stan(target, team, config, &failure)
                                   : open_parts(target, team, config, read_dataset, &failure)) ||
        !target_omit(target, config, &failure)) {
        g_propagate_error(error, failure);
        return NULL;
    }
    if (target->parts->scope)
        target->parts->scope->error = NULL;
    return g_steal_pointer(&target);
}

void target_free(Target *target)
{
    if (!target)
        return;
    TargetParts *parts = target->parts;
    if (target->plugins)
        plugins_free(target->plugins);
    hierarchy_free(target->hierarchy);
    stan_free(target->stan);
    target_free(parts->outline);
    config_free(parts->outline_config);
    program_free(parts->program);
    evaluator_free(parts->inspector);
    g_ptr_array_unref(parts->parameters);
    g_ptr_array_unref(parts->draw_order);
    g_array_unref(parts->lines);
    g_ptr_array_unref(parts->derived);
    g_ptr_array_unref(parts->plugin_inputs);
    g_ptr_array_unref(parts->plugin_schemas);
    g_array_unref(parts->calls);
    g_array_unref(parts->call_gradients);
    FREE_ALL(parts->plugin_columns, parts->spare, parts->point_inputs);
    scope_free(parts->scope);
    data_free(parts->data);
    g_free(parts);
    schema_free(target->schema);
    FREE_ALL(target->improper, target->change_cost, target);
}

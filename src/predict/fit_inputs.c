/* Matches the inputs of the formulas with the columns of the run. */
#include <string.h>

#include "formula/new_data.h"
#include "predict/internal.h"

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

static void match_columns(Fit *fit, GHashTable *by_name)
{
    const Schema *schema = fit->target->schema, *old = fit->run ? fit->run->schema : NULL;
    const size_t count = fit->input_count = target_input_count(fit->target);
    fit->columns = g_renew(ptrdiff_t, fit->columns, count);
    fit->unseen = memset(g_renew(bool, fit->unseen, count), 0, count);
    for (size_t i = 0; i < count; i++)
        fit->columns[i] = -1;
    fit->unseen_count = 0;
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

/* A derived quantity that was stored takes the place of its formula, if that needs a parameter which was not. */
static void stand_in(Fit *fit, const Variable *variable, GHashTable *by_name)
{
    Scope *scope = target_scope(fit->target);
    Symbol *symbol = fit_symbol(fit, variable);
    if (variable->role != ROLE_DERIVED || !symbol || symbol->kind != SYMBOL_DEFINITION || !symbol->known ||
        symbol->value.node->length != variable->length ||
        fit_can_evaluate(fit, FROM_POSTERIOR, &symbol->value.node, 1, NULL) || new_data_reaches(fit, symbol->body))
        return;
    fit->columns = g_renew(ptrdiff_t, fit->columns, fit->input_count + variable->length);
    for (size_t i = 0; i < variable->length; i++) {
        const size_t place = GPOINTER_TO_SIZE(
            g_hash_table_lookup(by_name, fit->target->schema->columns[variable->first_column + i].name));
        if (!place)
            return;
        fit->columns[fit->input_count + i] = (ptrdiff_t)place - 1;
    }
    g_ptr_array_add(fit->stand_ins, symbol->value.node);
    symbol->value.node = graph_leaf(scope->graph, OP_INPUT, fit->input_count, variable->length);
    fit->input_count += variable->length;
}

static void match_inputs(Target *target, void *context)
{
    Fit *fit = context;
    fit->target = target;
    g_clear_pointer(&fit->stand_ins, g_ptr_array_unref);
    fit->stand_ins = g_ptr_array_new();
    g_autoptr(GHashTable) by_name = g_hash_table_new(g_str_hash, g_str_equal);
    for (size_t c = 0; fit->run && c < fit->run->quantities; c++)
        g_hash_table_insert(by_name, fit->run->schema->columns[c].name, GSIZE_TO_POINTER(c + 1));
    match_columns(fit, by_name);
    for (size_t v = 0; fit->run && v < target->schema->variable_count; v++)
        stand_in(fit, &target->schema->variables[v], by_name);
    if (fit->stand_ins->len)
        scope_rework(target_scope(target));
}

bool fit_read_target(Fit *fit, Data *data, GError **error)
{
    fit->target = target_read(fit->config, data, &(TargetReading){fit->fitted, match_inputs, fit}, error);
    return fit->target;
}

Symbol *fit_symbol(const Fit *fit, const Variable *variable)
{
    Symbol *symbol = g_hash_table_lookup(target_scope(fit->target)->names, variable->name);
    while (symbol && symbol->array)
        symbol = symbol->namesake;
    return variable->role <= ROLE_DERIVED ? symbol : NULL;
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
    if (slot >= target_input_count(fit->target))
        return true;
    if (slot >= fit->target->dim && origin == FROM_PRIOR)
        return fail_input(error, "`%s` comes from a plugin, which is not called for draws from the prior",
                          input_name(fit, slot));
    return origin == FROM_PRIOR || fit->columns[slot] >= 0 || fit->unseen[slot] ||
           fail_input(error,
                      "this needs `%s`, which `omit` in [run] left out of %s. Keep it, or else put what the likelihood "
                      "needs of it in [derived]",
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

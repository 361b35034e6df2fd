#include "formula/new_data.h"

#include <string.h>

#include "formula/functions.h"
#include "formula/labels.h"
#include "numeric/dense.h"

static void widen_labels(Scope *scope, const DataArray *array, const Labels *fitted)
{
    const size_t length = array->rows + fitted->count;
    double *both = dense_new(length);
    memcpy(both, array->values, array->rows * sizeof *both);
    memcpy(both + array->rows, fitted->numbers, fitted->count * sizeof *both);
    labels_of(scope, &(Value){graph_table(scope->graph, both, length), .array = array});
}

void scope_follow(Scope *scope, const Scope *fit)
{
    scope->fit = fit;
    for (size_t s = 0; s < fit->symbols->len; s++) {
        const DataArray *old = ((const Symbol *)fit->symbols->pdata[s])->array;
        const Labels *labels = old ? g_hash_table_lookup(fit->labels, old) : NULL;
        if (!labels || !labels->numbers)
            continue;
        for (const Symbol *symbol = g_hash_table_lookup(scope->names, old->name); symbol; symbol = symbol->namesake) {
            const DataArray *array = symbol->array;
            if (array && !g_strcmp0(array->table, old->table) && !array->levels && !array->unusable)
                widen_labels(scope, array, labels);
        }
    }
}

void scope_rework(Scope *scope)
{
    scope->fit = scope->fit ? scope->fit : scope;
    for (size_t s = 0; s < scope->symbols->len; s++) {
        Symbol *other = scope->symbols->pdata[s];
        if (other->kind != SYMBOL_DEFINITION || (other->value.node && other->value.node->op == OP_INPUT))
            continue;
        other->known = false;
        g_hash_table_remove(scope->summary_counts, other->name);
    }
}

/* The definition that is being worked out, or "" for a term. */
static const char *owner(const Scope *scope)
{
    for (size_t s = scope->open->len; s--;) {
        const Symbol *symbol = scope->open->pdata[s];
        if (symbol->kind != SYMBOL_FUNCTION)
            return symbol->name;
    }
    return "";
}

bool functions_apply_as_fitted(Scope *scope, const Syntax *name, const Syntax *const *operands, Value *values,
                               size_t count, Value *result)
{
    static const char *const summaries[] = {"mean", "sd", "min", "max", NULL};
    const char *key = name->entry->key;
    const bool is_observed = name->spot >= key && name->spot < key + strlen(key);
    if (count != 1 || values[0].shape == DATA_SCALAR || !node_is_constant(values[0].node) || is_observed ||
        !g_strv_contains(summaries, name->name))
        return functions_apply(scope, name, operands, values, count, result);
    /* A function's body may be checked many times, so a summary goes by its turn within its definition. */
    const size_t turn = GPOINTER_TO_SIZE(g_hash_table_lookup(scope->summary_counts, owner(scope)));
    g_hash_table_insert(scope->summary_counts, (char *)owner(scope), GSIZE_TO_POINTER(turn + 1));
    g_autofree char *place = g_strdup_printf("%s %zu", owner(scope), turn);
    const Node *fitted = scope->fit ? g_hash_table_lookup(scope->fit->summaries, place) : NULL;
    if (fitted) {
        *result = value_scalar(graph_number(scope->graph, fitted->values[0]));
        return true;
    }
    if (!functions_apply(scope, name, operands, values, count, result))
        return false;
    if (node_is_constant(result->node))
        g_hash_table_insert(scope->summaries, g_steal_pointer(&place), result->node);
    return true;
}

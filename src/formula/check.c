#include "formula/check.h"

#include <math.h>

#include "formula/functions.h"
#include "formula/internal.h"
#include "formula/ir/algebra.h"
#include "formula/ir/calculus.h"
#include "formula/labels.h"
#include "formula/new_data.h"
#include "numeric/dense.h"

enum {
    MAX_DEPTH = 2000, /* of expressions, with definitions and functions written out; it bounds the stack */
    MAX_STEPS = 1000000,
    MAX_NODES = 200000,
    MAX_INTEGRALS = 3, /* within each other */
};

bool require_numbers(Scope *scope, const Syntax *syntax, const Value *value)
{
    if (value->text)
        return scope_fail(scope, syntax, "text can only be an index, or be compared with a text column");
    if (value->array && value->array->levels)
        return scope_fail(scope, syntax, "`%.*s` is used as numbers, but %s", SYNTAX_QUOTE(syntax),
                          value->array->not_numeric ? value->array->not_numeric : "it holds text");
    return true;
}

bool check_numbers(Scope *scope, const Syntax *syntax, const Bindings *bindings, Value *value)
{
    return check_value(scope, syntax, bindings, value) && require_numbers(scope, syntax, value);
}

static bool open_symbol(Scope *scope, Symbol *symbol, const Syntax *use)
{
    symbol->used |= scope->marks_use;
    if (!symbol->busy) {
        symbol->busy = true;
        g_ptr_array_add(scope->open, symbol);
        return true;
    }
    guint first = 0;
    g_ptr_array_find(scope->open, symbol, &first);
    g_autoptr(GString) cycle = g_string_new(NULL);
    for (size_t s = first; s < scope->open->len; s++)
        g_string_append_printf(cycle, "%s -> ", ((const Symbol *)scope->open->pdata[s])->name);
    return scope_fail(scope, use, "`%s` is defined in terms of itself, a cycle: %s%s", symbol->name, cycle->str,
                      symbol->name);
}

static void close_symbol(Scope *scope, Symbol *symbol)
{
    symbol->busy = false;
    g_ptr_array_set_size(scope->open, (gint)scope->open->len - 1);
}

static bool check_data(Scope *scope, Symbol *symbol, const Syntax *use)
{
    const DataArray *array = symbol->array;
    const size_t length = array->rows * array->columns;
    if (array->unusable || length == 0)
        return scope_fail(scope, use, "%s", array->unusable ? array->unusable : "this holds no values");
    symbol->value = (Value){.node = graph_constant(scope->graph, dense_copy(array->values, length), length),
                            .shape = array->shape,
                            .length = length,
                            .columns = array->columns,
                            .rows = array->file && array->shape == DATA_VECTOR ? array : NULL,
                            .array = array,
                            .origin = array->table ? array : NULL};
    return true;
}

bool check_extent(Scope *scope, const Syntax *key, Value *shape)
{
    *shape = value_scalar(NULL);
    if (key->kind != SYNTAX_INDEX)
        return true;
    const Syntax *syntax = syntax_child(key, 1);
    Value extent = {0};
    if (!check_value(scope, syntax, NULL, &extent))
        return false;
    if (!extent.node || extent.shape == DATA_MATRIX || !node_is_finite(extent.node))
        return scope_fail(scope, syntax, "expected a length, or a column of data");
    const Labels *labels = extent.shape == DATA_VECTOR ? labels_of(scope, &extent) : NULL;
    const double length = labels ? (double)labels->count : extent.node->values[0];
    if (length < 1 || length != floor(length))
        return scope_fail(scope, syntax, "a vector's length must be a whole number, at least 1, not %g", length);
    if (length > MAX_PARAMETERS)
        return scope_fail(scope, syntax, "this vector would have %.15g elements, and the limit is %d", length,
                          MAX_PARAMETERS);
    *shape = value_vector(NULL, (size_t)length);
    shape->labels = labels;
    return true;
}

bool check_fits(Scope *scope, const Syntax *key, const Value *shape, const Syntax *syntax, Value *value)
{
    Value both[2] = {*shape, *value}, joint;
    if (shape->shape == DATA_SCALAR && value->shape != DATA_SCALAR) {
        g_autofree char *described = value_describe(value);
        return scope_fail(scope, syntax, "`%.*s` is %s, but `%s` is one number; declare it as %s[%zu]",
                          SYNTAX_QUOTE(syntax), described, key->name, key->name, value->length);
    }
    if (!values_align(scope, syntax, (const Syntax *[]){key, syntax}, both, 2, &joint))
        return false;
    *value = *shape;
    value->node = both[1].node;
    return true;
}

static bool check_shares(Scope *scope, Symbol *symbol, const Syntax *use)
{
    if (!check_symbol(scope, symbol->weights, use))
        return false;
    Value *value = &symbol->value;
    *value = symbol->weights->value;
    value->node = divide(scope->graph, value->node, graph_total(scope->graph, value->node, value->length));
    return true;
}

static bool check_definition(Scope *scope, Symbol *symbol)
{
    Value *value = &symbol->value, shape;
    if (!check_value(scope, symbol->body, NULL, value))
        return false;
    if (symbol->key->kind == SYNTAX_INDEX &&
        !(require_numbers(scope, symbol->body, value) && check_extent(scope, symbol->key, &shape) &&
          check_fits(scope, symbol->key, &shape, symbol->body, value)))
        return false;
    if (!value->node || node_is_constant(value->node))
        return true;
    if (g_str_equal(symbol->section, "params"))
        return scope_fail(scope, symbol->body,
                          "`%s` needs a prior or a fixed number; a formula of other parameters belongs in [derived]",
                          symbol->name);
    return !g_str_equal(symbol->section, "data") ||
           scope_fail(scope, symbol->body, "data cannot depend on parameters; move `%s` to [model]", symbol->name);
}

bool check_symbol(Scope *scope, Symbol *symbol, const Syntax *use)
{
    if (symbol->known)
        return true;
    if (symbol->kind == SYMBOL_INPUT)
        return scope_fail(scope, use, "the length of a vector cannot depend on `%s`, which varies", symbol->name);
    if (!open_symbol(scope, symbol, use))
        return false;
    const unsigned integrals = scope->integrals;
    scope->integrals = 0;
    symbol->known = symbol->kind == SYMBOL_DATA ? check_data(scope, symbol, use)
                    : symbol->weights           ? check_shares(scope, symbol, use)
                                                : check_definition(scope, symbol);
    scope->integrals = integrals;
    close_symbol(scope, symbol);
    return symbol->known;
}

/* Which argument of a function `name` is, or -1. */
static ptrdiff_t find_argument(const Syntax *name, const Syntax *key)
{
    for (size_t a = 0; !name->table && a < key->count; a++)
        if (g_str_equal(syntax_child(key, a)->name, name->name))
            return (ptrdiff_t)a;
    return -1;
}

const Value *bindings_find(const Bindings *bindings, const Syntax *name)
{
    const ptrdiff_t place = bindings ? find_argument(name, bindings->key) : -1;
    return place < 0 ? NULL : &bindings->values[place];
}

/* NaN for any other name. */
static double named_constant(const Syntax *name)
{
    if (name->table)
        return NAN;
    if (g_str_equal(name->name, "pi") || g_str_equal(name->name, "\u03c0"))
        return M_PI;
    return g_ascii_strcasecmp(name->name, "inf") == 0 || g_ascii_strcasecmp(name->name, "infinity") == 0 ? INFINITY
                                                                                                         : NAN;
}

static bool check_name(Scope *scope, const Syntax *name, const Bindings *bindings, Value *value)
{
    const Value *bound = bindings_find(bindings, name);
    Symbol *symbol = NULL;
    if (!bound && !(scope_find(scope, name, &symbol) && (!symbol || check_symbol(scope, symbol, name))))
        return false;
    if (!bound && !symbol && isnan(named_constant(name)))
        return scope_fail_unknown(scope, name);
    if (symbol && scope->trace)
        return trace_symbol(scope, symbol, value);
    *value = bound ? *bound : symbol ? symbol->value : value_scalar(graph_number(scope->graph, named_constant(name)));
    return true;
}

/* Applies the function, the config's own or built in, that `name` names. `operands` has the syntax of each value. */
static bool check_application(Scope *scope, const Syntax *name, const Syntax *const *operands, Value *values,
                              size_t count, Value *result)
{
    Symbol *function = g_hash_table_lookup(scope->functions, name->name);
    if (!function)
        return functions_apply_as_fitted(scope, name, operands, values, count, result);
    if (count != function->key->count)
        return scope_fail(scope, name, "%s takes %zu argument%s, not %zu", function->entry->key, function->key->count,
                          function->key->count == 1 ? "" : "s", count);
    if (!open_symbol(scope, function, name))
        return false;
    function->known = true;
    const bool checked = check_value(scope, function->body, &(Bindings){function->key, values}, result);
    close_symbol(scope, function);
    return checked;
}

/* `values` has the limits and any further arguments, after an unused first. */
static bool check_integral(Scope *scope, const Syntax *call, Value *values, Value *result)
{
    const Syntax *const *operands = (const Syntax *const *)call->children->pdata;
    if (scope->integrals == MAX_INTEGRALS)
        return scope_fail(scope, call, "integrals can be nested %d deep at most", MAX_INTEGRALS);
    Value parts[3] = {[1] = values[1], [2] = values[2]};
    Node *variable = graph_leaf(scope->graph, OP_DUMMY, ++scope->integrals, 1);
    values[2] = value_scalar(variable);
    const bool checked = check_application(scope, operands[0], operands + 2, values + 2, call->count - 2, &parts[0]);
    scope->integrals--;
    for (size_t p = 0; checked && p < 3; p++)
        if (!require_numbers(scope, operands[p], &parts[p]))
            return false;
    if (!checked || !values_align(scope, call, operands, parts, 3, result))
        return false;
    result->node = graph_integral(scope->graph, variable, parts[0].node, parts[1].node, parts[2].node);
    return true;
}

static bool is_integral(const Scope *scope, const Syntax *call)
{
    return g_str_equal(call->name, "integral") && !g_hash_table_contains(scope->functions, call->name);
}

static bool check_callee(Scope *scope, const Syntax *name)
{
    return g_hash_table_contains(scope->functions, name->name) || functions_check_name(scope, name);
}

static bool check_call_form(Scope *scope, const Syntax *call)
{
    if (!is_integral(scope, call) && !check_callee(scope, call))
        return false;
    if (call->count < call->children->len)
        return entry_fail_at(call->entry, syntax_child(call, call->count)->start, scope->error,
                             "%s takes no named arguments; to compare, write ==", call->name);
    if (!is_integral(scope, call))
        return true;
    if (call->count < 3 || !syntax_is_plain_name(syntax_child(call, 0)))
        return scope_fail(scope, call, "write integral(f, from, to), with a function f(x) defined in [model]");
    return check_callee(scope, syntax_child(call, 0));
}

static bool check_call(Scope *scope, const Syntax *call, const Bindings *bindings, Value *result)
{
    if (!check_call_form(scope, call))
        return false;
    g_autofree Value *values = g_new(Value, call->count + 1);
    /* For a Jacobian, what is made from a whole vector, as mean(y) is, counts as fixed. */
    struct Trace *trace = scope->trace;
    if (!g_hash_table_contains(scope->functions, call->name) && !functions_is_elementwise(call))
        scope->trace = NULL;
    bool checked = true;
    for (size_t a = is_integral(scope, call); checked && a < call->count; a++)
        checked = check_value(scope, syntax_child(call, a), bindings, &values[a]);
    checked = checked &&
              (is_integral(scope, call) ? check_integral(scope, call, values, result)
                                        : check_application(scope, call, (const Syntax *const *)call->children->pdata,
                                                            values, call->count, result));
    scope->trace = trace;
    return checked;
}

static Node *stack(Graph *graph, Node *const *elements, size_t count)
{
    if (count == 1)
        return elements[0];
    g_autofree Node **pairs = g_new(Node *, 2 * count);
    bool in_integrand = false;
    for (size_t i = 0; i < count; i++) {
        pairs[2 * i] = elements[i];
        pairs[2 * i + 1] = graph_number(graph, (double)i);
        in_integrand |= elements[i]->level > 0;
    }
    if (!in_integrand)
        return graph_node(graph, &(Node){.op = OP_SCATTER, .count = 2 * count, .length = count}, pairs);
    Node *list = elements[0], *places = graph_range(graph, 0, count);
    for (size_t i = 1; i < count; i++)
        list = pick(graph, OP_IF_EQUAL, places, pairs[2 * i + 1], elements[i], list);
    return list;
}

/* [a, b] is a vector, and [[a, b], [c, d]] a matrix. */
static bool check_list(Scope *scope, const Syntax *list, const Bindings *bindings, Value *result)
{
    g_autoptr(GPtrArray) elements = g_ptr_array_new();
    Value first = {0}, item;
    for (size_t i = 0; i < list->count; i++) {
        const Syntax *syntax = syntax_child(list, i);
        if (!check_numbers(scope, syntax, bindings, &item))
            return false;
        first = i ? first : item;
        if (item.shape == DATA_MATRIX || item.shape != first.shape || item.length != first.length)
            return scope_fail(scope, syntax, "a list holds numbers, or the equally long rows of a matrix");
        if (elements->len + item.length > MAX_NODES / 4)
            return scope_fail(scope, syntax, "a list can have %d elements at most", MAX_NODES / 4);
        for (size_t k = 0; k < item.length; k++)
            g_ptr_array_add(elements, graph_element(scope->graph, item.node, k));
    }
    if (list->count == 0)
        return scope_fail(scope, list, "this list is empty");
    *result = (Value){stack(scope->graph, (Node **)elements->pdata, elements->len),
                      first.shape == DATA_SCALAR ? DATA_VECTOR : DATA_MATRIX, elements->len, .columns = first.length};
    return true;
}

static bool check_by_kind(Scope *scope, const Syntax *syntax, const Bindings *bindings, Value *value)
{
    switch (syntax->kind) {
    case SYNTAX_NAME:
        return check_name(scope, syntax, bindings, value);
    case SYNTAX_CALL:
        return check_call(scope, syntax, bindings, value);
    case SYNTAX_INDEX:
        return check_index(scope, syntax, bindings, value);
    case SYNTAX_LIST:
        return check_list(scope, syntax, bindings, value);
    default:
        *value = value_scalar(syntax->kind == SYNTAX_NUMBER ? graph_number(scope->graph, syntax->number) : NULL);
        value->text = syntax->name;
        return true;
    }
}

bool check_value(Scope *scope, const Syntax *syntax, const Bindings *bindings, Value *value)
{
    if (scope->depth == MAX_DEPTH)
        return scope_fail(scope, syntax, "with definitions written out, this is nested more than %d deep", MAX_DEPTH);
    if (++scope->steps > MAX_STEPS || scope->graph->nodes->len > MAX_NODES)
        return scope_fail(scope, syntax, "with functions written out, the formulas pass the limit of %d operations",
                          scope->steps > MAX_STEPS ? MAX_STEPS : MAX_NODES);
    scope->depth++;
    const bool checked = check_by_kind(scope, syntax, bindings, value);
    scope->depth--;
    return checked;
}

/* A function that is never called has no shapes to check, only names. */
static bool check_names(Scope *scope, const Syntax *syntax, const Syntax *key)
{
    Symbol *symbol;
    const bool is_call = syntax->kind == SYNTAX_CALL;
    if (is_call && !check_call_form(scope, syntax))
        return false;
    if (syntax->kind == SYNTAX_NAME && find_argument(syntax, key) < 0 && isnan(named_constant(syntax)))
        return scope_find(scope, syntax, &symbol) && (symbol || scope_fail_unknown(scope, syntax));
    const size_t end = syntax->kind == SYNTAX_INDEX ? 1 : syntax->count;
    for (size_t c = is_call && is_integral(scope, syntax); c < end; c++)
        if (!check_names(scope, syntax_child(syntax, c), key))
            return false;
    return true;
}

bool check_unused(Scope *scope)
{
    scope->marks_use = false;
    for (size_t s = 0; s < scope->symbols->len; s++) {
        Symbol *symbol = scope->symbols->pdata[s];
        if (symbol->kind == SYMBOL_DEFINITION && !check_symbol(scope, symbol, NULL))
            return false;
        if (symbol->kind == SYMBOL_FUNCTION && !symbol->known && !check_names(scope, symbol->body, symbol->key))
            return false;
    }
    return check_lookups(scope);
}

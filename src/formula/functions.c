#include "formula/functions.h"

#include <math.h>
#include <stdint.h>
#include <string.h>

#include "base/nearest.h"
#include "formula/distributions/distributions.h"
#include "formula/internal.h"
#include "formula/ir/algebra.h"
#include "formula/labels.h"
#include "numeric/dense.h"

/* One of `op`, `unary`, `binary` and `general` does the work. */
typedef struct {
    const char *name;
    size_t least, most;
    Op op;
    Node *(*unary)(Graph *graph, Node *x);
    Node *(*binary)(Graph *graph, Node *a, Node *b);
    GeneralFunction *general;
    bool keeps_origin; /* see Value */
} Function;

static Node *truth(Graph *graph, Node *x)
{
    return if_else(graph, x, graph_number(graph, 1), graph_number(graph, 0));
}

static Node *logical_not(Graph *graph, Node *x)
{
    return if_else(graph, x, graph_number(graph, 0), graph_number(graph, 1));
}

static Node *logical_and(Graph *graph, Node *a, Node *b)
{
    return if_else(graph, a, truth(graph, b), graph_number(graph, 0));
}

static Node *logical_or(Graph *graph, Node *a, Node *b)
{
    return if_else(graph, a, graph_number(graph, 1), truth(graph, b));
}

static Node *common_logarithm(Graph *graph, Node *x)
{
    if (!node_is_constant(x))
        return scaled(graph, M_LOG10E, logarithm(graph, x));
    /* Exact at powers of ten. */
    double *values = dense_new(x->length);
    for (size_t i = 0; i < x->length; i++)
        values[i] = log10(x->values[i]);
    return graph_constant(graph, values, x->length);
}

static Node *hyperbolic_sine(Graph *graph, Node *x)
{
    return scaled(graph, 0.5, subtract(graph, apply(graph, OP_EXPM1, x), apply(graph, OP_EXPM1, negated(graph, x))));
}

static Node *hyperbolic_cosine(Graph *graph, Node *x)
{
    return scaled(graph, 0.5, add(graph, apply(graph, OP_EXP, x), apply(graph, OP_EXP, negated(graph, x))));
}

static Node *other_leg(Graph *graph, Node *x)
{
    return apply(graph, OP_SQRT, multiply(graph, one_minus(graph, x), shifted(graph, x, 1)));
}

static Node *arc_sine(Graph *graph, Node *x)
{
    return apply2(graph, OP_ATAN2, x, other_leg(graph, x));
}

static Node *arc_cosine(Graph *graph, Node *x)
{
    return apply2(graph, OP_ATAN2, other_leg(graph, x), x);
}

bool call_align(const Call *call, Value *result)
{
    return values_align(call->scope, call->name, call->operands, call->values, call->count, result);
}

static bool call_minus(const Call *call, Value *result)
{
    Graph *graph = call->scope->graph;
    if (!call_align(call, result))
        return false;
    Node *first = call->values[0].node;
    result->node = call->count == 1 ? negated(graph, first) : subtract(graph, first, call->values[1].node);
    return true;
}

static bool call_ifelse(const Call *call, Value *result)
{
    if (!call_align(call, result))
        return false;
    result->node = if_else(call->scope->graph, call->values[0].node, call->values[1].node, call->values[2].node);
    return true;
}

static bool call_normal_cdf(const Call *call, Value *result)
{
    Graph *graph = call->scope->graph;
    if (call->count == 2)
        return scope_fail(call->scope, call->name, "write normal_cdf(z) or normal_cdf(x, mean, scale)");
    if (!call_align(call, result))
        return false;
    const Value *x = call->values;
    if (call->count == 1) {
        result->node = normal_cdf(graph, x[0].node);
        return true;
    }
    Node *scale = pick(graph, OP_IF_LESS, x[2].node, graph_number(graph, 0), graph_number(graph, NAN), x[2].node);
    result->node = normal_cdf(graph, divide(graph, subtract(graph, x[0].node, x[1].node), scale));
    return true;
}

/* Those that are single operations are named in ir/operations.def. */
static const Function functions[] = {
    {"+", 2, 2, .binary = add, .keeps_origin = true},
    {"-", 1, 2, .general = call_minus, .keeps_origin = true},
    {"*", 2, 2, .binary = multiply},
    {"/", 2, 2, .binary = divide},
    {"^", 2, 2, .binary = raise_to},
    {"and", 2, 2, .binary = logical_and},
    {"or", 2, 2, .binary = logical_or},
    {"not", 1, 1, .unary = logical_not},
    {"log10", 1, 1, .unary = common_logarithm},
    {"pow", 2, 2, .binary = raise_to},
    {"asin", 1, 1, .unary = arc_sine},
    {"acos", 1, 1, .unary = arc_cosine},
    {"sinh", 1, 1, .unary = hyperbolic_sine},
    {"cosh", 1, 1, .unary = hyperbolic_cosine},
    {"lgamma", 1, 1, .unary = log_gamma},
    {"logit", 1, 1, .unary = logit},
    {"min", 1, SIZE_MAX, .general = call_extreme, .keeps_origin = true},
    {"max", 1, SIZE_MAX, .general = call_extreme, .keeps_origin = true},
    {"sum", 1, 1, .general = call_sum},
    {"mean", 1, 1, .general = call_sum},
    {"sd", 1, 1, .general = call_sd},
    {"length", 1, 1, .general = call_length},
    {"log_sum_exp", 1, SIZE_MAX, .general = call_log_sum_exp},
    {"cumulative_sum", 1, 1, .general = call_cumulative_sum},
    {"linspace", 3, 3, .general = call_linspace},
    {"normal_cdf", 1, 3, .general = call_normal_cdf},
    {"ifelse", 3, 3, .general = call_ifelse, .keeps_origin = true},
    {"dot", 2, 2, .general = call_dot},
    {"diagonal", 1, 1, .general = call_diagonal},
    {"interp", 3, 3, .general = call_interp},
};

/* Its name is NULL if there is none. */
static Function find_function(const char *name)
{
    for (size_t f = 0; f < G_N_ELEMENTS(functions); f++)
        if (g_str_equal(functions[f].name, name))
            return functions[f];
    for (Op op = 0; op < OP_INTEGRAL; op++)
        if (g_strcmp0(op_info(op)->name, name) == 0)
            return (Function){name, op_info(op)->arity, op_info(op)->arity, .op = op};
    return (Function){0};
}

static bool is_comparison(const Syntax *name)
{
    return name->kind == SYNTAX_CALL && strchr("<>=!", *name->name);
}

bool functions_has(const Syntax *name)
{
    return is_comparison(name) || find_function(name->name).name || g_str_equal(name->name, "integral");
}

bool functions_is_elementwise(const Syntax *call)
{
    const Function function = find_function(call->name);
    if (function.most == SIZE_MAX)
        return call->count > 1;
    return function.name && (!function.general || function.general == call_minus || function.general == call_ifelse ||
                             function.general == call_normal_cdf);
}

bool functions_check_name(Scope *scope, const Syntax *name)
{
    if (g_str_equal(name->name, "integral"))
        return scope_fail(scope, name, "to integrate an integral, define it as a function in [model]");
    if (functions_has(name))
        return true;
    if (distribution_find(name->name))
        return scope_fail(scope, name,
                          "%s is a distribution, so it must be the whole right side of a line in [params], "
                          "[prior] or [likelihood]",
                          name->name);
    if (g_hash_table_contains(scope->names, name->name))
        return scope_fail(scope, name, "`%s` is not a function; to multiply, write *, and to index, [ ]", name->name);
    g_autoptr(GPtrArray) names = g_ptr_array_new();
    g_ptr_array_add(names, "integral");
    for (size_t f = 0; f < G_N_ELEMENTS(functions); f++)
        if (g_ascii_isalpha(*functions[f].name))
            g_ptr_array_add(names, (char *)functions[f].name);
    for (Op op = 0; op < OP_INTEGRAL; op++)
        if (op_info(op)->name)
            g_ptr_array_add(names, (char *)op_info(op)->name);
    for (size_t s = 0; s < scope->symbols->len; s++)
        if (((Symbol *)scope->symbols->pdata[s])->kind == SYMBOL_FUNCTION)
            g_ptr_array_add(names, ((Symbol *)scope->symbols->pdata[s])->name);
    g_ptr_array_add(names, NULL);
    g_autofree char *advice =
        nearest_advice(g_str_equal(name->name, "ln") ? "log" : name->name, (const char *const *)names->pdata);
    return scope_fail(scope, name, "unknown function `%s`; %s", name->name, advice);
}

static Node *relate(Graph *graph, const char *relation, Node *a, Node *b)
{
    if (*relation == '=' || *relation == '!') {
        Node *same = compare(graph, OP_IF_EQUAL, a, b);
        return *relation == '=' ? same : logical_not(graph, same);
    }
    return compare(graph, relation[1] ? OP_IF_AT_MOST : OP_IF_LESS, *relation == '<' ? a : b, *relation == '<' ? b : a);
}

static bool call_comparison(const Call *call, Value *result)
{
    Graph *graph = call->scope->graph;
    g_auto(GStrv) relations = g_strsplit(call->name->name, " ", 0);
    if (!call_align(call, result))
        return false;
    for (size_t r = 0; relations[r]; r++) {
        Node *holds = relate(graph, relations[r], call->values[r].node, call->values[r + 1].node);
        result->node = r ? logical_and(graph, result->node, holds) : holds;
    }
    return true;
}

static bool call_elementwise(const Call *call, const Function *function, Value *result)
{
    Graph *graph = call->scope->graph;
    if (!call_align(call, result))
        return false;
    Node *a = call->values[0].node, *b = call->values[call->count - 1].node;
    result->node = function->unary    ? function->unary(graph, a)
                   : function->binary ? function->binary(graph, a, b)
                                      : apply2(graph, function->op, a, b);
    return true;
}

bool functions_apply(Scope *scope, const Syntax *name, const Syntax *const *operands, Value *values, size_t count,
                     Value *result)
{
    const Call call = {scope, name, operands, values, count};
    const bool is_equality = is_comparison(name) && count == 2 && strchr("=!", *name->name);
    if (is_equality && !values_code_text(scope, operands, values))
        return false;
    const Function function = find_function(name->name);
    for (size_t k = 0; k < count; k++)
        if ((function.general != call_length || values[k].text) && !require_numbers(scope, operands[k], &values[k]))
            return false;
    if (is_comparison(name))
        return call_comparison(&call, result);
    if (count < function.least || count > function.most) {
        const size_t limit = count < function.least ? function.least : function.most;
        return scope_fail(scope, name, "%s takes %s%zu argument%s, not %zu", name->name,
                          function.most == function.least ? ""
                          : count < limit                 ? "at least "
                                                          : "at most ",
                          limit, limit == 1 ? "" : "s", count);
    }
    if (!(function.general ? function.general(&call, result) : call_elementwise(&call, &function, result)))
        return false;
    result->origin = NULL;
    for (size_t k = function.general == call_ifelse; k < count && function.keeps_origin && !result->origin; k++)
        result->origin = values[k].shape == result->shape ? values[k].origin : NULL;
    return true;
}

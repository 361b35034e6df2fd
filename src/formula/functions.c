#include "formula/functions.h"

#include <math.h>
#include <stdint.h>
#include <string.h>

#include "base/nearest.h"
#include "formula/check.h"
#include "formula/distributions/distributions.h"
#include "formula/ir/algebra.h"
#include "formula/ir/calculus.h"
#include "formula/labels.h"
#include "formula/opt/sums.h"
#include "numeric/dense.h"

enum {
    MAX_WRITTEN_OUT = 256, /* inside an integrand, operations on whole vectors are written out element by element */
    MAX_DIAGONAL = 10000,
};

typedef struct {
    Scope *scope;
    const Syntax *name;
    const Syntax *const *operands;
    Value *values;
    size_t count;
} Call;

/* One of `op`, `unary`, `binary` and `general` does the work. */
typedef struct {
    const char *name;
    size_t least, most;
    Op op;
    Node *(*unary)(Graph *graph, Node *x);
    Node *(*binary)(Graph *graph, Node *a, Node *b);
    bool (*general)(const Call *call, Value *result);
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

static Node *logit(Graph *graph, Node *p)
{
    return subtract(graph, logarithm(graph, p), apply(graph, OP_LOG1P, negated(graph, p)));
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

static bool align(const Call *call, Value *result)
{
    return values_align(call->scope, call->name, call->operands, call->values, call->count, result);
}

static bool fail_shape(const Call *call, size_t k, const char *expected)
{
    g_autofree char *described = value_describe(&call->values[k]);
    return scope_fail(call->scope, call->operands[k], "%s needs %s here, but `%.*s` is %s", call->name->name, expected,
                      SYNTAX_QUOTE(call->operands[k]), described);
}

static bool check_written_out(const Call *call, size_t k, bool is_written_out)
{
    return !is_written_out || call->values[k].length <= MAX_WRITTEN_OUT ||
           scope_fail(call->scope, call->operands[k], "inside an integrand, %s takes %d elements at most here",
                      call->name->name, MAX_WRITTEN_OUT);
}

static bool call_minus(const Call *call, Value *result)
{
    Graph *graph = call->scope->graph;
    if (!align(call, result))
        return false;
    Node *first = call->values[0].node;
    result->node = call->count == 1 ? negated(graph, first) : subtract(graph, first, call->values[1].node);
    return true;
}

static bool call_ifelse(const Call *call, Value *result)
{
    if (!align(call, result))
        return false;
    result->node = if_else(call->scope->graph, call->values[0].node, call->values[1].node, call->values[2].node);
    return true;
}

static bool call_sum(const Call *call, Value *result)
{
    const Value *x = &call->values[0];
    if (!check_written_out(call, 0, x->node->level))
        return false;
    Graph *graph = call->scope->graph;
    *result = value_scalar(graph_sum(graph, x->node, x->length));
    if (g_str_equal(call->name->name, "mean"))
        result->node = divide(graph, result->node, graph_number(graph, (double)x->length));
    return true;
}

static Node *extreme_of_two(Graph *graph, bool largest, Node *a, Node *b)
{
    Node *extreme = largest ? larger(graph, a, b) : smaller(graph, a, b);
    return node_is_finite(b) ? extreme : pick(graph, OP_IF_EQUAL, b, b, extreme, b);
}

static Node *extreme_element(Graph *graph, bool largest, Node *x)
{
    if (x->level || x->length == 1) {
        Node *extreme = graph_element(graph, x, 0);
        for (size_t i = 1; i < x->length; i++)
            extreme = extreme_of_two(graph, largest, extreme, graph_element(graph, x, i));
        return extreme;
    }
    const double sign = largest ? 1 : -1;
    x = scaled(graph, sign, x);
    return scaled(graph, sign, graph_node(graph, &(Node){.op = OP_LARGEST, .count = 1, .length = 1}, &x));
}

/* Of one vector, or element by element of several. */
static bool call_extreme(const Call *call, Value *result)
{
    Graph *graph = call->scope->graph;
    const bool largest = g_str_equal(call->name->name, "max");
    if (call->count == 1) {
        if (!check_written_out(call, 0, call->values[0].node->level))
            return false;
        *result = value_scalar(extreme_element(graph, largest, call->values[0].node));
        return true;
    }
    if (!align(call, result))
        return false;
    result->node = call->values[0].node;
    for (size_t k = 1; k < call->count; k++)
        result->node = extreme_of_two(graph, largest, result->node, call->values[k].node);
    return true;
}

/* For each element of a matrix, its row or its column. */
static Node *matrix_places(Graph *graph, size_t rows, size_t columns, bool of_rows)
{
    double *places = dense_new(rows * columns);
    for (size_t i = 0; i < rows * columns; i++)
        places[i] = (double)(of_rows ? i / columns : i % columns);
    return graph_table(graph, places, rows * columns);
}

static Node *matrix_times(Graph *graph, const Value *matrix, Node *vector)
{
    const size_t columns = matrix->columns, rows = matrix->length / columns;
    Node *factor, *entries = node_unscaled(matrix->node, &factor);
    if (node_is_constant(entries) && entries->length == matrix->length)
        return graph_matrix_times(graph, entries, rows, columns, factor ? multiply(graph, factor, vector) : vector);
    Node *products =
        multiply(graph, matrix->node, graph_gather(graph, vector, matrix_places(graph, rows, columns, false)));
    if (!products->level)
        return graph_node(graph, &(Node){.op = OP_SCATTER, .count = 2, .length = rows},
                          (Node *[]){products, matrix_places(graph, rows, columns, true)});
    Node *sum = graph_number(graph, 0), *starts = scaled(graph, (double)columns, graph_range(graph, 0, rows));
    for (size_t j = 0; j < columns; j++)
        sum = add(graph, sum, graph_gather(graph, products, shifted(graph, starts, (double)j)));
    return sum;
}

static bool call_dot(const Call *call, Value *result)
{
    Graph *graph = call->scope->graph;
    const Value *a = &call->values[0], *b = &call->values[1];
    if (a->shape == DATA_SCALAR)
        return fail_shape(call, 0, "a matrix or a vector");
    g_autofree char *expected =
        value_describe(&(Value){.shape = DATA_VECTOR, .length = a->shape == DATA_MATRIX ? a->columns : a->length});
    if (b->shape != DATA_VECTOR || b->length != (a->shape == DATA_MATRIX ? a->columns : a->length))
        return fail_shape(call, 1, expected);
    if (!check_written_out(call, 1, a->node->level || b->node->level) ||
        (a->shape == DATA_VECTOR && !align(call, result)))
        return false;
    *result = a->shape == DATA_MATRIX ? value_vector(matrix_times(graph, a, b->node), a->length / a->columns)
                                      : value_scalar(graph_sum(graph, multiply(graph, a->node, b->node), a->length));
    return true;
}

static bool call_diagonal(const Call *call, Value *result)
{
    Graph *graph = call->scope->graph;
    const size_t n = call->values[0].length;
    if (call->values[0].shape != DATA_VECTOR || n > MAX_DIAGONAL)
        return fail_shape(call, 0, "a vector of at most 10000 elements");
    Node *rows = matrix_places(graph, n, n, true);
    *result = (Value){pick(graph, OP_IF_EQUAL, rows, matrix_places(graph, n, n, false),
                           graph_gather(graph, call->values[0].node, rows), graph_number(graph, 0)),
                      DATA_MATRIX, n * n, .columns = n};
    return true;
}

/* A table may run either way. */
static bool orient_table(const Call *call, Value *xs, Value *ys)
{
    if (!node_is_constant(xs->node))
        return true;
    const double sign = node_at(xs->node, 1) < node_at(xs->node, 0) ? -1 : 1;
    for (size_t i = 1; i < xs->length; i++) {
        if (sign * node_at(xs->node, i) > sign * node_at(xs->node, i - 1))
            continue;
        g_autofree char *place = value_locate(xs, i);
        return scope_fail(call->scope, call->operands[1],
                          "interp needs `%.*s` in order and without repeats, but %.15g follows %.15g%s",
                          SYNTAX_QUOTE(call->operands[1]), node_at(xs->node, i), node_at(xs->node, i - 1), place);
    }
    if (sign < 0) {
        Graph *graph = call->scope->graph;
        Node *reversed = shifted(graph, negated(graph, graph_range(graph, 0, xs->length)), (double)xs->length - 1);
        xs->node = graph_gather(graph, xs->node, reversed);
        ys->node = graph_gather(graph, ys->node, reversed);
    }
    return true;
}

static bool call_interp(const Call *call, Value *result)
{
    Value *x = &call->values[0], *xs = x + 1, *ys = x + 2;
    for (size_t k = 1; k < 3; k++)
        if (x[k].shape != DATA_VECTOR || x[k].length < 2)
            return fail_shape(call, k, "a vector of at least two elements");
    if (!values_align(call->scope, call->name, call->operands + 1, xs, 2, result) || !orient_table(call, xs, ys) ||
        !check_written_out(call, 2, interpolation_is_written_out(x->node, xs->node, ys->node)))
        return false;
    *result = *x;
    result->array = NULL;
    result->node = graph_interpolate(call->scope->graph, x->node, xs->node, ys->node, xs->length);
    return true;
}

/* Those that are single operations are named in ir/operations.def. */
static const Function functions[] = {
    {"+", 2, 2, .binary = add},
    {"-", 1, 2, .general = call_minus},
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
    {"min", 1, SIZE_MAX, .general = call_extreme},
    {"max", 1, SIZE_MAX, .general = call_extreme},
    {"sum", 1, 1, .general = call_sum},
    {"mean", 1, 1, .general = call_sum},
    {"ifelse", 3, 3, .general = call_ifelse},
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
    if (!align(call, result))
        return false;
    for (size_t r = 0; relations[r]; r++) {
        Node *holds = relate(graph, relations[r], call->values[r].node, call->values[r + 1].node);
        result->node = r ? logical_and(graph, result->node, holds) : holds;
    }
    return true;
}

bool functions_apply(Scope *scope, const Syntax *name, const Syntax *const *operands, Value *values, size_t count,
                     Value *result)
{
    const Call call = {scope, name, operands, values, count};
    const bool is_equality = is_comparison(name) && count == 2 && strchr("=!", *name->name);
    if (is_equality && !values_code_text(scope, operands, values))
        return false;
    for (size_t k = 0; k < count; k++)
        if (!require_numbers(scope, operands[k], &values[k]))
            return false;
    if (is_comparison(name))
        return call_comparison(&call, result);
    const Function function = find_function(name->name);
    if (count < function.least || count > function.most)
        return scope_fail(scope, name, "%s takes %s%zu argument%s, not %zu", name->name,
                          function.most > function.least ? "at least " : "", function.least,
                          function.least == 1 ? "" : "s", count);
    if (function.general)
        return function.general(&call, result);
    if (!align(&call, result))
        return false;
    Node *a = values[0].node, *b = values[count - 1].node;
    result->node = function.unary    ? function.unary(scope->graph, a)
                   : function.binary ? function.binary(scope->graph, a, b)
                                     : apply2(scope->graph, function.op, a, b);
    return true;
}

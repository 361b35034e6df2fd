/* The built-in functions that take or make whole vectors. */
#include <math.h>

#include "formula/internal.h"
#include "formula/ir/algebra.h"
#include "formula/ir/calculus.h"
#include "formula/labels.h"
#include "formula/opt/sums.h"
#include "numeric/dense.h"

enum {
    MAX_WRITTEN_OUT = 256, /* inside an integrand, operations on whole vectors are written out element by element */
    MAX_DIAGONAL = 10000,
};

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

bool call_sum(const Call *call, Value *result)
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
bool call_extreme(const Call *call, Value *result)
{
    Graph *graph = call->scope->graph;
    const bool largest = g_str_equal(call->name->name, "max");
    if (call->count == 1) {
        if (!check_written_out(call, 0, call->values[0].node->level))
            return false;
        *result = value_scalar(extreme_element(graph, largest, call->values[0].node));
        return true;
    }
    if (!call_align(call, result))
        return false;
    result->node = call->values[0].node;
    for (size_t k = 1; k < call->count; k++)
        result->node = extreme_of_two(graph, largest, result->node, call->values[k].node);
    return true;
}

bool call_sd(const Call *call, Value *result)
{
    Graph *graph = call->scope->graph;
    const Value *x = &call->values[0];
    if (x->length < 2)
        return fail_shape(call, 0, "at least two elements");
    if (!check_written_out(call, 0, x->node->level))
        return false;
    Node *mean = divide(graph, graph_total(graph, x->node, x->length), graph_number(graph, (double)x->length));
    Node *squares = graph_total(graph, squared(graph, subtract(graph, x->node, mean)), x->length);
    *result = value_scalar(apply(graph, OP_SQRT, divide(graph, squares, graph_number(graph, (double)x->length - 1))));
    return true;
}

bool call_length(const Call *call, Value *result)
{
    if (call->values[0].shape == DATA_MATRIX)
        return fail_shape(call, 0, "a vector, such as m[:, 1],");
    *result = value_scalar(graph_number(call->scope->graph, (double)call->values[0].length));
    return true;
}

/* Of one vector, or element by element of several. */
bool call_log_sum_exp(const Call *call, Value *result)
{
    Graph *graph = call->scope->graph;
    const Value *x = call->values;
    if (call->count > 1) {
        if (!call_align(call, result))
            return false;
        result->node = x[0].node;
        for (size_t k = 1; k < call->count; k++)
            result->node = log_add(graph, result->node, x[k].node, true);
        return true;
    }
    if (!check_written_out(call, 0, x->node->level))
        return false;
    Node *largest = extreme_element(graph, true, x->node);
    Node *sum = graph_total(graph, apply(graph, OP_EXP, subtract(graph, x->node, largest)), x->length);
    *result = value_scalar(pick(graph, OP_IF_LESS, apply(graph, OP_ABS, largest), graph_number(graph, INFINITY),
                                add(graph, largest, logarithm(graph, sum)), largest));
    return true;
}

bool call_cumulative_sum(const Call *call, Value *result)
{
    Graph *graph = call->scope->graph;
    Value *x = &call->values[0];
    if (x->shape != DATA_VECTOR)
        return fail_shape(call, 0, "a vector");
    if (x->node->level)
        return scope_fail(call->scope, call->name, "take cumulative_sum of the integral, rather than inside it");
    if (!call_align(call, result))
        return false;
    result->node = x->node->length == 1
                       ? multiply(graph, x->node, graph_range(graph, 1, x->length))
                       : graph_node(graph, &(Node){.op = OP_ACCUMULATE, .count = 1, .length = x->length}, &x->node);
    return true;
}

bool call_linspace(const Call *call, Value *result)
{
    Graph *graph = call->scope->graph;
    for (size_t k = 0; k < call->count; k++)
        if (call->values[k].shape != DATA_SCALAR)
            return fail_shape(call, k, "one number");
    Node *from = call->values[0].node, *to = call->values[1].node, *count = call->values[2].node;
    const double length = node_is_constant(count) ? count->values[0] : NAN;
    if (!(length >= 2 && length <= MAX_ELEMENTS && length == floor(length)))
        return scope_fail(call->scope, call->operands[2], "linspace needs a fixed whole number of points, from 2 to %d",
                          MAX_ELEMENTS);
    Node *steps = graph_range(graph, 0, (size_t)length), *last = shifted(graph, count, -1);
    Node *points = add(graph, from, multiply(graph, divide(graph, subtract(graph, to, from), last), steps));
    *result = value_vector(pick(graph, OP_IF_EQUAL, steps, last, to, points), (size_t)length);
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

bool call_dot(const Call *call, Value *result)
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
        (a->shape == DATA_VECTOR && !call_align(call, result)))
        return false;
    *result = a->shape == DATA_MATRIX ? value_vector(matrix_times(graph, a, b->node), a->length / a->columns)
                                      : value_scalar(graph_sum(graph, multiply(graph, a->node, b->node), a->length));
    return true;
}

bool call_diagonal(const Call *call, Value *result)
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

bool call_interp(const Call *call, Value *result)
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

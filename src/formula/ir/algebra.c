#include "formula/ir/algebra.h"

#include <math.h>

#include "formula/ir/rows.h"
#include "formula/ir/special.h"
#include "numeric/dense.h"

enum {
    LARGEST_UNROLLED_POWER = 64,
    SIGN_SEARCH_DEPTH = 8,
    /* Up to this many columns, a matrix product is written out so that it fuses with the loop over rows. */
    FUSED_COLUMNS = 8,
};

static size_t longest(Node *const *operands, size_t count)
{
    size_t length = 1;
    for (size_t k = 0; k < count; k++)
        length = MAX(length, operands[k]->length);
    return length;
}

Node *graph_plain(Graph *graph, Op op, unsigned count, Node *const *operands)
{
    return graph_node(graph, &(Node){.op = op, .count = count, .length = longest(operands, count)}, operands);
}

/* A product has its constant or scalar first. */
static int factor_rank(const Node *node)
{
    return 2 * (node->length > 1) + !node_is_constant(node);
}

Node *node_unscaled(Node *node, Node **factor)
{
    const bool splits = node->op == OP_MULTIPLY && node->operands[0]->length == 1 &&
                        (node->length > 1 || node_is_constant(node->operands[0]));
    *factor = splits ? node->operands[0] : NULL;
    return splits ? node->operands[1] : node;
}

static Node *simplify_product(Graph *graph, Node *a, Node *b)
{
    if (factor_rank(a) > factor_rank(b) || (factor_rank(a) == factor_rank(b) && a->id > b->id))
        return simplify_product(graph, b, a);
    if (node_is(a, 0))
        return a;
    if (node_is(a, 1))
        return b;
    Node *a_factor, *a_rest = node_unscaled(a, &a_factor), *b_factor, *b_rest = node_unscaled(b, &b_factor);
    if (a->length == 1 && b_factor && (b->length > 1 || node_is_constant(a)))
        return multiply(graph, multiply(graph, a, b_factor), b_rest);
    if (a->length == b->length && (a_factor || b_factor)) {
        Node *factor = a_factor && b_factor ? multiply(graph, a_factor, b_factor) : a_factor ? a_factor : b_factor;
        return multiply(graph, factor, multiply(graph, a_rest, b_rest));
    }
    if (node_is_constant(a) && b->op == OP_MULTIPLY && node_is_constant(b->operands[0]) && a->length > 1)
        return multiply(graph, multiply(graph, a, b->operands[0]), b->operands[1]);
    return graph_plain(graph, OP_MULTIPLY, 2, (Node *[]){a, b});
}

static Node *simplify_sum(Graph *graph, Op op, Node *a, Node *b)
{
    if (node_is(b, 0))
        return a;
    if (node_is(a, 0))
        return op == OP_ADD ? b : negated(graph, b);
    if (a == b && op == OP_ADD)
        return scaled(graph, 2, a);
    Node *a_factor, *a_rest = node_unscaled(a, &a_factor), *b_factor, *b_rest = node_unscaled(b, &b_factor);
    if (a->length > 1 && b->length > 1 && a_factor && b_factor) {
        if (a_factor == b_factor)
            return multiply(graph, a_factor, apply2(graph, op, a_rest, b_rest));
        if (a_factor == negated(graph, b_factor))
            return multiply(graph, a_factor, apply2(graph, op == OP_ADD ? OP_SUBTRACT : OP_ADD, a_rest, b_rest));
    }
    return graph_plain(graph, op, 2, op == OP_ADD && a->id > b->id ? (Node *[]){b, a} : (Node *[]){a, b});
}

static bool has_zero(const Node *constant)
{
    for (size_t i = 0; i < constant->length; i++)
        if (constant->values[i] == 0)
            return true;
    return false;
}

static Node *simplify_choice(Graph *graph, Op op, Node *const *x)
{
    if (x[2] == x[3])
        return x[2];
    if (node_is_constant(x[0]) && node_is_constant(x[1])) {
        Node *holds = graph_plain(graph, op, 4, (Node *[]){x[0], x[1], graph_number(graph, 1), graph_number(graph, 0)});
        if (holds->length == 1)
            return node_is(holds, 1) ? x[2] : x[3];
        return graph_plain(graph, OP_IF_EQUAL, 4, (Node *[]){holds, graph_number(graph, 0), x[3], x[2]});
    }
    if (op == OP_IF_LESS && (node_is(x[1], -INFINITY) || node_is(x[0], INFINITY)))
        return x[3];
    return graph_plain(graph, op, 4, x);
}

static Node *simplify_function(Graph *graph, Op op, Node *x)
{
    Node *factor, *rest = node_unscaled(x, &factor);
    if ((op == OP_LOG && x->op == OP_EXP) || (op == OP_RECIPROCAL && x->op == OP_RECIPROCAL))
        return x->operands[0];
    if (op == OP_RECIPROCAL && x->op == OP_SQRT)
        return apply(graph, OP_RECIPROCAL_SQRT, x->operands[0]);
    if (op == OP_RECIPROCAL && x->op == OP_EXP)
        return apply(graph, OP_EXP, negated(graph, x->operands[0]));
    if (op == OP_LOG && x->op == OP_SQRT)
        return scaled(graph, 0.5, logarithm(graph, x->operands[0]));
    if (op == OP_LOG && factor && x->length > 1 && node_is_nonnegative(rest))
        return add(graph, logarithm(graph, factor), logarithm(graph, rest));
    if (op == OP_RECIPROCAL && factor && x->length > 1)
        return multiply(graph, apply(graph, op, factor), apply(graph, op, rest));
    if ((op == OP_ABS || op == OP_DECAY) && factor && node_is(factor, -1))
        return apply(graph, op, rest);
    return graph_plain(graph, op, 1, &x);
}

/* f(a[i], b[i]) is f(a, b)[i]. NULL if the operands are not all of that kind. */
static Node *apply_before_gather(Graph *graph, Op op, unsigned arity, Node *const *operands)
{
    const Node *gather = NULL;
    Node *sources[4] = {operands[0], operands[0], operands[0], operands[0]};
    for (size_t k = 0; k < arity; k++) {
        Node *x = sources[k] = operands[k];
        if (x->length == 1 && x->level == 0)
            continue;
        if (x->op != OP_GATHER || x->operands[0]->length >= x->length || !node_is_constant(x->operands[1]))
            return NULL;
        if (gather && (gather->operands[1] != x->operands[1] || gather->operands[0]->length != x->operands[0]->length))
            return NULL;
        gather = x;
        sources[k] = x->operands[0];
    }
    return gather ? graph_gather(graph, graph_apply(graph, op, sources), gather->operands[1]) : NULL;
}

Node *graph_apply(Graph *graph, Op op, Node *const *operands)
{
    const unsigned arity = op_info(op)->arity;
    g_assert(arity >= 1 && arity <= 4);
    Node *hoisted = apply_before_gather(graph, op, arity, operands);
    Node *better = hoisted ?: stable_form(graph, op, operands);
    if (better)
        return better;
    Node *a = operands[0];
    switch (op) {
    case OP_ADD:
    case OP_SUBTRACT:
        return simplify_sum(graph, op, a, operands[1]);
    case OP_MULTIPLY:
        return simplify_product(graph, a, operands[1]);
    case OP_TIMES:
        if (node_is(a, 0) || node_is(operands[1], 1) || node_is(operands[1], -1) ||
            (node_is_constant(a) && !has_zero(a)))
            return multiply(graph, a, operands[1]);
        return graph_plain(graph, op, 2, operands);
    case OP_IF_LESS:
    case OP_IF_AT_MOST:
    case OP_IF_EQUAL:
        return simplify_choice(graph, op, operands);
    default:
        return arity == 1 ? simplify_function(graph, op, a) : graph_plain(graph, op, arity, operands);
    }
}

Node *compare(Graph *graph, Op op, Node *a, Node *b)
{
    return pick(graph, op, a, b, graph_number(graph, 1), graph_number(graph, 0));
}

Node *if_else(Graph *graph, Node *condition, Node *yes, Node *no)
{
    Node *const *x = condition->operands;
    if (op_is_choice(condition->op) && node_is(x[2], 1) && node_is(x[3], 0))
        return pick(graph, condition->op, x[0], x[1], yes, no);
    return pick(graph, OP_IF_EQUAL, condition, graph_number(graph, 0), no, yes);
}

Node *either(Graph *graph, Node *a, Node *b)
{
    if (node_is(a, 0) || node_is(b, 0))
        return node_is(a, 0) ? b : a;
    return if_else(graph, a, graph_number(graph, 1), b);
}

Node *larger(Graph *graph, Node *a, Node *b)
{
    return pick(graph, OP_IF_LESS, a, b, b, a);
}

Node *smaller(Graph *graph, Node *a, Node *b)
{
    return pick(graph, OP_IF_LESS, b, a, b, a);
}

Node *divide(Graph *graph, Node *a, Node *b)
{
    if (!node_is_constant(a) || !node_is_constant(b))
        return multiply(graph, a, reciprocal(graph, b));
    /* Data may be compared or used as an index, so it is divided exactly. */
    const size_t length = MAX(a->length, b->length);
    double *values = dense_new(length);
    for (size_t i = 0; i < length; i++)
        values[i] = node_at(a, i) / node_at(b, i);
    return graph_constant(graph, values, length);
}

static Node *whole_power(Graph *graph, Node *base, unsigned exponent)
{
    if (exponent <= 1)
        return exponent ? base : graph_number(graph, 1);
    Node *even = squared(graph, whole_power(graph, base, exponent / 2));
    return exponent % 2 ? multiply(graph, even, base) : even;
}

/* The logarithm is often of data alone, and the gradient needs it anyway. */
static Node *power_by_logarithm(Graph *graph, Node *base, Node *exponent)
{
    Node *zero = graph_number(graph, 0);
    Node *of_zero = pick(graph, OP_IF_LESS, exponent, zero, graph_number(graph, INFINITY),
                         compare(graph, OP_IF_EQUAL, exponent, zero));
    return pick(graph, OP_IF_EQUAL, base, zero, of_zero,
                apply(graph, OP_EXP, multiply(graph, exponent, logarithm(graph, base))));
}

Node *raise_to(Graph *graph, Node *base, Node *exponent)
{
    /* A negative base has powers only where the exponent is whole, which takes a choice. */
    const bool may_be_whole = op_is_choice(exponent->op);
    if (!node_is_constant(exponent) && (node_is_nonnegative(base) || !(node_is_constant(base) || may_be_whole)))
        return power_by_logarithm(graph, base, exponent);
    if (node_is_constant(base) || !node_is_constant(exponent) || exponent->length > 1)
        return apply2(graph, OP_POWER, base, exponent);
    const double size = fabs(exponent->values[0]);
    if (!(size <= LARGEST_UNROLLED_POWER) || 2 * size != floor(2 * size))
        return apply2(graph, OP_POWER, base, exponent);
    Node *power = whole_power(graph, base, (unsigned)size);
    if (size != floor(size))
        power = multiply(graph, power, apply(graph, OP_SQRT, base));
    return exponent->values[0] < 0 ? reciprocal(graph, power) : power;
}

Node *log_gamma(Graph *graph, Node *x)
{
    if (node_is_constant(x) || !node_is_nonnegative(x))
        return apply(graph, OP_LGAMMA, x);
    Node *formula = subtract(graph, multiply(graph, shifted(graph, x, -0.5), logarithm(graph, x)), x);
    return add(graph, shifted(graph, formula, LOG_SQRT_2PI), apply(graph, OP_STIRLING, x));
}

bool node_is_finite(const Node *node)
{
    for (size_t i = 0; i < node->length; i++)
        if (!node_is_constant(node) || !isfinite(node->values[i]))
            return false;
    return true;
}

static bool is_nonnegative(const Node *node, int depth)
{
    Node *const *x = node->operands;
    if (depth == 0)
        return false;
    switch (node->op) {
    case OP_CONSTANT:
        for (size_t i = 0; i < node->length; i++)
            if (node->values[i] < 0)
                return false;
        return true;
    case OP_ADD:
    case OP_MULTIPLY:
        return (node->op == OP_MULTIPLY && x[0] == x[1]) ||
               (is_nonnegative(x[0], depth - 1) && is_nonnegative(x[1], depth - 1));
    case OP_RECIPROCAL:
    case OP_POWER:
    case OP_GATHER:
    case OP_SUM:
        return is_nonnegative(x[0], depth - 1);
    default:
        return node->nonnegative || op_info(node->op)->nonnegative;
    }
}

bool node_is_nonnegative(const Node *node)
{
    return is_nonnegative(node, SIGN_SEARCH_DEPTH);
}

Node *graph_spread(Graph *graph, Node *node, size_t length)
{
    if (node->length == length && !node_is_constant(node))
        return node;
    return graph_node(graph, &(Node){.op = OP_SPREAD, .count = 1, .length = length}, &node);
}

static bool is_identity(const Node *index, size_t length)
{
    if (!node_is_constant(index) || index->length != length)
        return false;
    for (size_t i = 0; i < length; i++)
        if (index->values[i] != (double)i)
            return false;
    return true;
}

Node *graph_gather(Graph *graph, Node *array, Node *index)
{
    if (array->length == 1 || is_identity(index, array->length))
        return array;
    if (array->level)
        return graph_take(graph, array, index);
    if (array->op == OP_GATHER && node_is_constant(array->operands[1]) && node_is_constant(index))
        return graph_gather(graph, array->operands[0], graph_gather(graph, array->operands[1], index));
    return graph_node(graph, &(Node){.op = OP_GATHER, .count = 2, .length = index->length}, (Node *[]){array, index});
}

Node *graph_element(Graph *graph, Node *array, size_t index)
{
    return graph_gather(graph, array, graph_number(graph, (double)index));
}

Node *graph_total(Graph *graph, Node *node, size_t length)
{
    if (node->length == 1)
        return scaled(graph, (double)length, node);
    if (node->level) {
        Node *total = graph_element(graph, node, 0);
        for (size_t i = 1; i < length; i++)
            total = add(graph, total, graph_element(graph, node, i));
        return total;
    }
    Node *factor, *rest = node_unscaled(node, &factor);
    if (factor)
        return multiply(graph, factor, graph_total(graph, rest, length));
    return graph_node(graph, &(Node){.op = OP_SUM, .count = 1, .length = 1}, &node);
}

Node *graph_matrix_times(Graph *graph, Node *matrix, size_t rows, size_t columns, Node *vector)
{
    if (columns > FUSED_COLUMNS && vector->length > 1 && !vector->level)
        return graph_node(graph, &(Node){.op = OP_APPLY, .count = 2, .length = rows}, (Node *[]){matrix, vector});
    Node *product = graph_number(graph, 0);
    for (size_t j = 0; j < columns; j++) {
        double *column = dense_new(rows);
        for (size_t i = 0; i < rows; i++)
            column[i] = matrix->values[i * columns + j];
        product =
            add(graph, product, multiply(graph, graph_element(graph, vector, j), graph_constant(graph, column, rows)));
    }
    return product;
}

Node *graph_rebuild(Graph *graph, const Node *node, Node *const *operands)
{
    if (node->op == OP_SPREAD)
        return operands[0];
    if (op_info(node->op)->scalar)
        return graph_apply(graph, node->op, operands);
    if (node->op == OP_GATHER)
        return graph_gather(graph, operands[0], operands[1]);
    Node shape = *node;
    shape.length = node->op == OP_LOCATE ? operands[1]->length : longest(operands, node->count);
    g_autofree Node **all = g_new(Node *, node->count + node->body_count);
    for (size_t k = 0; k < node->count + node->body_count; k++)
        all[k] = k < node->count ? operands[k] : node->operands[k];
    return graph_node(graph, &shape, all);
}

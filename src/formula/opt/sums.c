#include "formula/opt/sums.h"

#include "formula/ir/algebra.h"
#include "formula/ir/rows.h"

enum {
    /* Merged rows need a weight, and each its own logarithm, so they must be fewer by this factor. */
    MERGING_GAIN = 3,
    /* How far into a written-out sum to look for terms that have a short cut. */
    SEARCH_DEPTH = 6,
};

static Node *sum_merged(Graph *graph, Node *node)
{
    g_autoptr(Groups) groups = groups_find(&node, 1, node->length, node->length / MERGING_GAIN);
    if (!groups)
        return NULL;
    Node *rows = graph_constant(graph, g_steal_pointer(&groups->first_row), groups->count);
    Node *weights = graph_constant(graph, g_steal_pointer(&groups->size), groups->count);
    return graph_total(graph, multiply(graph, weights, graph_take(graph, node, rows)), groups->count);
}

static bool is_square(const Node *node)
{
    return node->op == OP_MULTIPLY && node->operands[0] == node->operands[1];
}

static bool is_logarithm(const Node *node)
{
    return node->op == OP_LOG || (node->op == OP_LOG1P && node_is_nonnegative(node->operands[0]));
}

static bool is_addition(const Node *node)
{
    return node->op == OP_ADD || node->op == OP_SUBTRACT;
}

static bool has_short_cut(Node *node, int depth)
{
    Node *factor, *rest = node_unscaled(node, &factor);
    if (rest->length == 1 || depth == 0)
        return false;
    return is_logarithm(rest) || is_square(rest) ||
           (is_addition(rest) &&
            (has_short_cut(rest->operands[0], depth - 1) || has_short_cut(rest->operands[1], depth - 1)));
}

static Node *sum_within(Graph *graph, Node *node, size_t length, int depth)
{
    if (node->length == 1 || node_is_constant(node) || node->level)
        return graph_total(graph, node, length);
    Node *factor, *rest = node_unscaled(node, &factor), *const *x = node->operands;
    if (factor)
        return multiply(graph, factor, sum_within(graph, rest, length, depth));
    if (op_is_choice(node->op) && x[0]->length == 1 && x[1]->length == 1 && depth > 0)
        return pick(graph, node->op, x[0], x[1], sum_within(graph, x[2], length, depth - 1),
                    sum_within(graph, x[3], length, depth - 1));
    if (is_addition(node) && has_short_cut(node, depth))
        return apply2(graph, node->op, sum_within(graph, x[0], length, depth - 1),
                      sum_within(graph, x[1], length, depth - 1));
    Node *sum = is_square(node) ? graph_sum_of_squares(graph, x[0]) : NULL;
    if (sum || (sum = sum_merged(graph, node)))
        return sum;
    if (is_logarithm(node))
        return graph_node(graph, &(Node){.op = node->op == OP_LOG ? OP_SUM_LOG : OP_SUM_LOG1P, .count = 1, .length = 1},
                          x);
    return graph_total(graph, node, length);
}

Node *graph_sum(Graph *graph, Node *node, size_t length)
{
    return sum_within(graph, node, length, SEARCH_DEPTH);
}

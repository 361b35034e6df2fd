/* Builds nodes, simplifying as it goes. Factors that are the same for every element move outwards, where sums can drop
 * them; work on gathered elements moves in front of the gather, where there are fewer. */
#pragma once

#include "formula/ir/graph.h"

/* Any operation of operations.def. The helpers below repeat an operand to fill all four places. */
Node *graph_apply(Graph *graph, Op op, Node *const *operands);

static inline Node *apply(Graph *graph, Op op, Node *x)
{
    return graph_apply(graph, op, (Node *[]){x, x, x, x});
}

static inline Node *apply2(Graph *graph, Op op, Node *a, Node *b)
{
    return graph_apply(graph, op, (Node *[]){a, b, b, b});
}

static inline Node *add(Graph *graph, Node *a, Node *b)
{
    return apply2(graph, OP_ADD, a, b);
}

static inline Node *subtract(Graph *graph, Node *a, Node *b)
{
    return apply2(graph, OP_SUBTRACT, a, b);
}

static inline Node *multiply(Graph *graph, Node *a, Node *b)
{
    return apply2(graph, OP_MULTIPLY, a, b);
}

static inline Node *squared(Graph *graph, Node *x)
{
    return multiply(graph, x, x);
}

static inline Node *scaled(Graph *graph, double factor, Node *x)
{
    return multiply(graph, graph_number(graph, factor), x);
}

static inline Node *negated(Graph *graph, Node *x)
{
    return scaled(graph, -1, x);
}

static inline Node *shifted(Graph *graph, Node *x, double offset)
{
    return add(graph, x, graph_number(graph, offset));
}

static inline Node *one_minus(Graph *graph, Node *x)
{
    return subtract(graph, graph_number(graph, 1), x);
}

static inline Node *reciprocal(Graph *graph, Node *x)
{
    return apply(graph, OP_RECIPROCAL, x);
}

static inline Node *logarithm(Graph *graph, Node *x)
{
    return apply(graph, OP_LOG, x);
}

/* `op` is OP_IF_LESS, OP_IF_AT_MOST or OP_IF_EQUAL. */
static inline Node *pick(Graph *graph, Op op, Node *a, Node *b, Node *yes, Node *no)
{
    return graph_apply(graph, op, (Node *[]){a, b, yes, no});
}

/* Conditions are 1 where they hold and 0 elsewhere; any other number counts as holding. */
Node *compare(Graph *graph, Op op, Node *a, Node *b);
Node *if_else(Graph *graph, Node *condition, Node *yes, Node *no);
Node *either(Graph *graph, Node *a, Node *b);

/* NaN if `a` is. */
Node *larger(Graph *graph, Node *a, Node *b);
Node *smaller(Graph *graph, Node *a, Node *b);

Node *divide(Graph *graph, Node *a, Node *b);
Node *raise_to(Graph *graph, Node *base, Node *exponent);

/* ln Gamma, at vector speed where x is known to be positive. */
Node *log_gamma(Graph *graph, Node *x);

/* Splits a node into a factor of length 1, or NULL, and the rest. */
Node *node_unscaled(Node *node, Node **factor);

/* Whether it is a constant without infinities or NaN. */
bool node_is_finite(const Node *node);

/* False if in doubt. */
bool node_is_nonnegative(const Node *node);

/* A node with exactly `length` elements, which generated code holds in lanes even if it is constant. */
Node *graph_spread(Graph *graph, Node *node, size_t length);

Node *graph_gather(Graph *graph, Node *array, Node *index);
Node *graph_element(Graph *graph, Node *array, size_t index);

/* The plain sum of `length` elements; inside an integrand it is written out. sums.h has one that looks for short cuts.
 */
Node *graph_total(Graph *graph, Node *node, size_t length);

/* `matrix` is a table of `rows` by `columns`. */
Node *graph_matrix_times(Graph *graph, Node *matrix, size_t rows, size_t columns, Node *vector);

/* What `node` would be on other operands, which may have another length. */
Node *graph_rebuild(Graph *graph, const Node *node, Node *const *operands);

/* The operation just as it is given. */
Node *graph_plain(Graph *graph, Op op, unsigned count, Node *const *operands);

/* stable.c. These keep their digits far into the tails. */

/* ln(1 + exp(x)), ln(1 - p) and ln(1 - exp(x)) */
Node *softplus(Graph *graph, Node *x);
Node *log_one_minus(Graph *graph, Node *p);
Node *log_one_minus_exp(Graph *graph, Node *x);

/* ln(exp(a) + exp(b)). Where either may be -infinity, `guarded` keeps the case of both from being NaN. */
Node *log_add(Graph *graph, Node *a, Node *b, bool guarded);

Node *logit(Graph *graph, Node *p);
Node *normal_cdf(Graph *graph, Node *z);

/* An equal expression that does not round to 0 or overflow so soon, or NULL. graph_apply asks for it. */
Node *stable_form(Graph *graph, Op op, Node *const *x);

/* If `p` is inv_logit(x) or normal_cdf(x): the same function of sign * x. Else NULL. */
Node *sigmoid_with_sign(Graph *graph, Node *p, Node *sign);

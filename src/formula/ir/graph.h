/* Formulas as a graph of operations on arrays. Equal nodes are one node, and whatever depends on data alone is worked
 * out as the graph is built. A node of length 1 stands for any number of equal elements. */
#pragma once

#include <glib.h>
#include <stdbool.h>

#include "formula/ir/ops.h"

struct Node {
    Op op;
    unsigned id; /* greater than those of its operands */
    size_t length;
    size_t detail;    /* see Op */
    unsigned level;   /* while an integrand is being built: the innermost OP_DUMMY that this depends on, or 0 */
    unsigned visit;   /* for graph_reach */
    bool nonnegative; /* an input whose prior says so */
    double *values;   /* of a constant */
    unsigned count, body_count;
    Node *operands[]; /* `count`, then the bodies of an integral: scalar graphs over OP_ARGUMENT */
};

struct Graph {
    GPtrArray *nodes; /* by id */
    GHashTable *distinct;
    unsigned visit;
};

Graph *graph_new(void);
void graph_free(Graph *graph);

/* Finds or adds a node exactly as described, and folds it if its operands are constant. */
Node *graph_node(Graph *graph, const Node *shape, Node *const *operands);

Node *graph_leaf(Graph *graph, Op op, size_t detail, size_t length);
Node *graph_number(Graph *graph, double value);

/* Both take `values`. A constant whose elements are all equal gets length 1; a table keeps its length. */
Node *graph_constant(Graph *graph, double *values, size_t length);
Node *graph_table(Graph *graph, double *values, size_t length);

/* The constant first, first + 1, ... */
Node *graph_range(Graph *graph, size_t first, size_t length);

/* The nodes that the roots depend on, with the roots, operands first. It stays out of integrals' bodies. */
GPtrArray *graph_reach(Graph *graph, Node *const *roots, size_t count);

/* The same, but it neither lists nor passes through the nodes that `passes` refuses. */
typedef bool NodeTest(const Node *node, const void *context);
GPtrArray *graph_reach_within(Graph *graph, Node *const *roots, size_t count, NodeTest *passes, const void *context);

/* Orders an array of nodes that way. */
gint node_compare_ids(gconstpointer first, gconstpointer second);

/* Where a node stands in such a list, or -1. */
ptrdiff_t reach_find(const GPtrArray *reach, const Node *node);

static inline bool node_is_constant(const Node *node)
{
    return node->op == OP_CONSTANT;
}

static inline bool node_is(const Node *node, double value)
{
    return node_is_constant(node) && node->length == 1 && node->values[0] == value;
}

static inline double node_at(const Node *constant, size_t index)
{
    return constant->values[constant->length == 1 ? 0 : index];
}

static inline Node *node_body(const Node *integral, size_t index)
{
    return integral->operands[integral->count + index];
}

/* Whether an element of operand k gives the same element of the node. If not, the node reads it as a whole array. */
bool node_maps_operand(const Node *node, size_t k);

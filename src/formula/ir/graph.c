#include "formula/ir/graph.h"

#include <stdint.h>
#include <string.h>

#include "formula/ir/evaluate.h"
#include "numeric/dense.h"

/* A long constant is hashed by about this many of its elements. */
enum { HASHED_ELEMENTS = 64 };

static guint node_hash(gconstpointer key)
{
    const Node *node = key;
    uint64_t hash = node->op + 64 * node->length + (node->detail << 32);
    for (size_t k = 0; k < node->count + node->body_count; k++)
        hash = (hash ^ node->operands[k]->id) * 0x9e3779b97f4a7c15U;
    for (size_t i = 0; node->values && i < node->length; i += node->length / HASHED_ELEMENTS + 1) {
        uint64_t bits;
        memcpy(&bits, &node->values[i], sizeof bits);
        hash = (hash ^ bits ^ (bits >> 32)) * 0x9e3779b97f4a7c15U;
    }
    return (guint)(hash ^ (hash >> 32));
}

static gboolean node_equal(gconstpointer first, gconstpointer second)
{
    const Node *a = first, *b = second;
    return a->op == b->op && a->length == b->length && a->detail == b->detail && a->count == b->count &&
           a->body_count == b->body_count &&
           memcmp(a->operands, b->operands, (a->count + a->body_count) * sizeof(Node *)) == 0 &&
           (!a->values || memcmp(a->values, b->values, a->length * sizeof(double)) == 0);
}

static void node_free(gpointer data)
{
    Node *node = data;
    FREE_ALL(node->values, node);
}

Graph *graph_new(void)
{
    Graph *graph = g_new0(Graph, 1);
    graph->nodes = g_ptr_array_new_with_free_func(node_free);
    graph->distinct = g_hash_table_new(node_hash, node_equal);
    return graph;
}

void graph_free(Graph *graph)
{
    if (!graph)
        return;
    g_hash_table_unref(graph->distinct);
    g_ptr_array_unref(graph->nodes);
    g_free(graph);
}

static Node *fold(Graph *graph, Node *node)
{
    g_autoptr(Evaluator) evaluator = evaluator_new(graph, &node, 1);
    evaluator_run(evaluator, NULL);
    return graph_constant(graph, evaluator_take(evaluator, node), node->length);
}

/* `distinct` maps each node to itself, or to the constant that it folds to. */
static Node *intern(Graph *graph, Node *node, bool folds)
{
    Node *found = g_hash_table_lookup(graph->distinct, node);
    if (found) {
        node_free(node);
        return found;
    }
    node->id = graph->nodes->len;
    g_ptr_array_add(graph->nodes, node);
    found = folds ? fold(graph, node) : node;
    g_hash_table_insert(graph->distinct, node, found);
    return found;
}

Node *graph_node(Graph *graph, const Node *shape, Node *const *operands)
{
    const size_t total = shape->count + shape->body_count;
    Node *node = g_malloc(sizeof(Node) + total * sizeof(Node *));
    *node = (Node){.op = shape->op,
                   .length = shape->length,
                   .detail = shape->detail,
                   .level = shape->op == OP_DUMMY ? shape->detail : 0,
                   .count = shape->count,
                   .body_count = shape->body_count};
    bool folds = node->count > 0 && node->op != OP_SPREAD;
    for (size_t k = 0; k < total; k++) {
        node->operands[k] = operands[k];
        node->level = MAX(node->level, operands[k]->level);
        folds &= k >= node->count || node_is_constant(operands[k]);
    }
    return intern(graph, node, folds);
}

Node *graph_leaf(Graph *graph, Op op, size_t detail, size_t length)
{
    return graph_node(graph, &(Node){.op = op, .detail = detail, .length = length}, NULL);
}

Node *graph_table(Graph *graph, double *values, size_t length)
{
    Node *node = g_new(Node, 1);
    *node = (Node){.op = OP_CONSTANT, .length = length, .values = values};
    return intern(graph, node, false);
}

Node *graph_constant(Graph *graph, double *values, size_t length)
{
    size_t equal = 1;
    while (equal < length && values[equal] == values[0])
        equal++;
    if (equal < length)
        return graph_table(graph, values, length);
    const double value = values[0];
    g_free(values);
    return graph_number(graph, value);
}

Node *graph_number(Graph *graph, double value)
{
    return graph_table(graph, dense_copy(&value, 1), 1);
}

Node *graph_range(Graph *graph, size_t first, size_t length)
{
    double *values = dense_new(length);
    for (size_t i = 0; i < length; i++)
        values[i] = (double)(first + i);
    return graph_table(graph, values, length);
}

gint node_compare_ids(gconstpointer first, gconstpointer second)
{
    const Node *a = *(Node *const *)first, *b = *(Node *const *)second;
    return (a->id > b->id) - (a->id < b->id);
}

static void visit(Graph *graph, GPtrArray *reach, Node *node, NodeTest *passes, const void *context)
{
    if (node->visit == graph->visit || (passes && !passes(node, context)))
        return;
    node->visit = graph->visit;
    g_ptr_array_add(reach, node);
}

GPtrArray *graph_reach_within(Graph *graph, Node *const *roots, size_t count, NodeTest *passes, const void *context)
{
    GPtrArray *reach = g_ptr_array_new();
    graph->visit++;
    for (size_t r = 0; r < count; r++)
        visit(graph, reach, roots[r], passes, context);
    for (size_t next = 0; next < reach->len; next++) {
        const Node *node = reach->pdata[next];
        for (size_t k = 0; k < node->count; k++)
            visit(graph, reach, node->operands[k], passes, context);
    }
    g_ptr_array_sort(reach, node_compare_ids);
    return reach;
}

GPtrArray *graph_reach(Graph *graph, Node *const *roots, size_t count)
{
    return graph_reach_within(graph, roots, count, NULL, NULL);
}

ptrdiff_t reach_find(const GPtrArray *reach, const Node *node)
{
    gpointer *found = reach->len ? bsearch(&node, reach->pdata, reach->len, sizeof(gpointer), node_compare_ids) : NULL;
    return found ? found - reach->pdata : -1;
}

bool node_maps_operand(const Node *node, size_t k)
{
    return node->op < OP_GATHER || (node->op <= OP_LOCATE && k == 1);
}

/* Expressions seen row by row. */
#pragma once

#include "formula/ir/graph.h"

/* Copies the nodes of `reach` in order, and returns the copy of the last. `replace` gives a node's stand-in, or NULL to
 * have it rebuilt on the copies of its operands. Operands outside `reach` stay. */
typedef Node *NodeReplacer(Graph *graph, Node *node, void *context);
Node *graph_copy(Graph *graph, const GPtrArray *reach, NodeReplacer *replace, void *context);

/* As graph_gather with a constant index, but only the chosen rows are ever computed. */
Node *graph_take(Graph *graph, Node *node, Node *rows);

/* Rows in which some expressions are equal, whatever the parameters. */
typedef struct {
    size_t count;
    unsigned *of_row;
    double *first_row, *size; /* of each group */
} Groups;

/* NULL if there would be more than `most`. With no expressions, all rows are one group. */
Groups *groups_find(Node *const *expressions, size_t count, size_t length, size_t most);
void groups_free(Groups *groups);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Groups, groups_free)

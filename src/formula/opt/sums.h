/* Sums over rows, by the shortest route that the data allows. */
#pragma once

#include "formula/ir/graph.h"

/* The sum of `length` elements. Equal rows are computed once, and logarithms are taken of products. */
Node *graph_sum(Graph *graph, Node *node, size_t length);

/* The sum of squares of a residual that is linear in a few unknowns, from a QR factorisation of the data: its cost no
 * longer grows with the rows. NULL if the residual is of another kind, or nothing would be gained. */
Node *graph_sum_of_squares(Graph *graph, Node *residual);

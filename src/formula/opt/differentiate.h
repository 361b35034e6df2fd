/* Reverse-mode differentiation, from graph to graph. */
#pragma once

#include "formula/ir/graph.h"

/* Fills `gradients` with the derivative of the scalar `root` by each of `count` inputs or arguments. */
void differentiate(Graph *graph, Node *root, Node *const *variables, size_t count, Node **gradients);

/* False for some nodes of gradients, which `differentiate` must not be given. */
bool is_differentiable(Graph *graph, Node *root);

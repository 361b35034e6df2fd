/* Integrals and interpolation. */
#pragma once

#include "formula/ir/graph.h"

/* `integrand` is built on `variable`, an OP_DUMMY of a higher level than any other in it. A limit may be infinite. */
Node *graph_integral(Graph *graph, Node *variable, Node *integrand, Node *from, Node *to);

/* The integrand of an OP_INTEGRAL at `place`. */
Node *integrand_at(Graph *graph, const Node *integral, Node *place);

/* Straight lines between `count` points, and level beyond the ends. */
Node *graph_interpolate(Graph *graph, Node *x, Node *xs, Node *ys, size_t count);

/* Inside an integrand, a table that is not constant is written out segment by segment. */
static inline bool interpolation_is_written_out(const Node *x, const Node *xs, const Node *ys)
{
    return xs->level || ys->level || (x->level && !(node_is_constant(xs) && node_is_constant(ys)));
}

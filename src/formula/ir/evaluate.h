/* Works a graph out for one point, without compiling it: for constants, for draws from the prior, and to explain a
 * rejection. It does not know the gradients of integrals and of multi_normal. */
#pragma once

#include "formula/ir/graph.h"

typedef struct Evaluator Evaluator;

Evaluator *evaluator_new(Graph *graph, Node *const *roots, size_t count);
void evaluator_free(Evaluator *evaluator);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Evaluator, evaluator_free)

/* `inputs` has a value for each slot of OP_INPUT, or for each OP_ARGUMENT of a body. */
void evaluator_run(Evaluator *evaluator, const double *inputs);

/* After a run: an element of any node that the roots depend on. */
double evaluator_at(const Evaluator *evaluator, const Node *node, size_t index);

/* All of them, until the next run. */
const double *evaluator_values(const Evaluator *evaluator, const Node *node);

/* After a run: whether `node` holds a NaN that came of finite numbers, as sqrt(-1) does, rather than of overflow. */
bool evaluator_is_undefined(const Evaluator *evaluator, const Node *node);

/* After its last run: hands over the values of a node that is not a constant. */
double *evaluator_take(Evaluator *evaluator, const Node *node);

#include "formula/ir/ops.h"

#include <math.h>

#include "formula/ir/algebra.h"
#include "formula/ir/special.h"
#include "formula/runtime/lanes.h"

/* The relative step for the shapes of incomplete gamma and beta functions, whose derivatives have no closed form. */
#define SHAPE_STEP 1e-5

/* From here on the derivative of ln erfc is -2x to 1e-8, and the exact formula cancels by as much. */
#define LOG_ERFC_PARABOLA 7000.0

/* The derivative of an incomplete gamma or beta function by operand k. */
static Node *incomplete_derivative(Graph *graph, Node *node, size_t k)
{
    Node *const *x = node->operands;
    if (k > 0) {
        Node *moved[3] = {x[0], x[1], x[node->count - 1]};
        moved[k] = scaled(graph, 1 + SHAPE_STEP, x[k]);
        Node *above = graph_apply(graph, node->op, moved);
        moved[k] = scaled(graph, 1 - SHAPE_STEP, x[k]);
        Node *change = subtract(graph, above, graph_apply(graph, node->op, moved));
        return pick(graph, OP_IF_EQUAL, node, graph_number(graph, -INFINITY), graph_number(graph, 0),
                    divide(graph, change, scaled(graph, 2 * SHAPE_STEP, x[k])));
    }
    const bool is_beta = node->op == OP_LOG_BETA_BELOW;
    Node *log_density = graph_apply(graph, is_beta ? OP_LOG_BETA_DENSITY : OP_LOG_GAMMA_DENSITY, x);
    Node *hazard = apply(graph, OP_EXP, subtract(graph, log_density, node));
    hazard = is_beta ? hazard : divide(graph, hazard, x[0]);
    return pick(graph, OP_IF_LESS, graph_number(graph, -INFINITY), log_density,
                node->op == OP_LOG_GAMMA_ABOVE ? negated(graph, hazard) : hazard, graph_number(graph, 0));
}

static Node *power_derivative(Graph *graph, Node *node, size_t k)
{
    Node *base = node->operands[0], *exponent = node->operands[1];
    if (k == 1)
        return apply2(graph, OP_TIMES, node, logarithm(graph, base));
    Node *zero = graph_number(graph, 0);
    Node *at_zero = pick(graph, OP_IF_EQUAL, exponent, graph_number(graph, 1), exponent, zero);
    return pick(graph, OP_IF_EQUAL, base, zero, at_zero, multiply(graph, exponent, divide(graph, node, base)));
}

/* Exactly zero is met in rows where the operand does not move, as in sqrt(a * t) at t = 0. */
static Node *root_derivative(Graph *graph, Node *root)
{
    return scaled(graph, 0.5, pick(graph, OP_IF_EQUAL, root, graph_number(graph, 0), root, reciprocal(graph, root)));
}

static Node *log_erfc_derivative(Graph *graph, Node *node)
{
    Node *x = node->operands[0], *ratio = apply(graph, OP_EXP, negated(graph, add(graph, squared(graph, x), node)));
    return pick(graph, OP_IF_LESS, graph_number(graph, LOG_ERFC_PARABOLA), x, scaled(graph, -2, x),
                scaled(graph, -M_2_SQRTPI, ratio));
}

static Node *sign_of(Graph *graph, Node *x)
{
    return pick(graph, OP_IF_LESS, x, graph_number(graph, 0), graph_number(graph, -1), graph_number(graph, 1));
}

static Node *gaussian(Graph *graph, Node *x)
{
    return apply(graph, OP_EXP, negated(graph, squared(graph, x)));
}

#define OPERATION(name, value, derivative, ...)                                                                        \
    static double value_##name(const double *x)                                                                        \
    {                                                                                                                  \
        return value;                                                                                                  \
    }                                                                                                                  \
    static Node *derivative_##name(Graph *graph, Node *node, Node *const *x, size_t k)                                 \
    {                                                                                                                  \
        (void)graph, (void)node, (void)x, (void)k;                                                                     \
        return derivative;                                                                                             \
    }
#include "formula/ir/operations.def"
#undef OPERATION

static const OpInfo table[OP_FACTOR_GRADIENT + 1] = {
#define OPERATION(name, value, derivative, operands, ...)                                                              \
    [OP_##name] = {value_##name, derivative_##name, operands, .cost = __VA_ARGS__},
#include "formula/ir/operations.def"
#undef OPERATION
    [OP_INTEGRAL] = {.cost = 700}, [OP_COMPANION] = {.cost = 100}, [OP_GATHER] = {.cost = 1},
    [OP_LOCATE] = {.cost = 200},   [OP_SUM] = {.cost = 1},         [OP_SUM_LOG] = {.cost = 4},
    [OP_SUM_LOG1P] = {.cost = 3},  [OP_LARGEST] = {.cost = 2},     [OP_SCATTER] = {.cost = 2},
    [OP_ACCUMULATE] = {.cost = 1},
};

const OpInfo *op_info(Op op)
{
    return &table[op];
}

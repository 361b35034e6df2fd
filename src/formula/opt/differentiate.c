#include "formula/opt/differentiate.h"

#include <math.h>

#include "formula/ir/algebra.h"
#include "formula/ir/calculus.h"

enum { POLYNOMIAL_DEPTH = 5 };

/* What has flowed back to a node so far. */
typedef struct {
    Node *sum;            /* or NULL */
    GPtrArray *scattered; /* values and indexes from gathers, or NULL */
    bool masked;          /* its zeros may mark elements that went unused, whose own derivatives may be NaN */
} Adjoint;

typedef struct {
    Graph *graph;
    GPtrArray *reach;
    Adjoint *adjoints;
} Sweep;

static Node *integral_derivative(Graph *graph, Node *node, size_t k)
{
    if (k < 2)
        return scaled(graph, k ? 1 : -1, integrand_at(graph, node, node->operands[k]));
    Node *argument = graph_leaf(graph, OP_ARGUMENT, k - 1, 1), *body;
    differentiate(graph, node_body(node, 0), &argument, 1, &body);
    return graph_node(graph, &(Node){.op = OP_COMPANION, .count = 1, .body_count = 1, .length = node->length},
                      (Node *[]){node, body});
}

/* The derivative of each element of `node` by the same element of operand k. */
static Node *derivative_of(Graph *graph, Node *node, size_t k)
{
    if (node->op == OP_INTEGRAL)
        return integral_derivative(graph, node, k);
    const Op op = node->op == OP_SUM         ? OP_ADD
                  : node->op == OP_SUM_LOG   ? OP_LOG
                  : node->op == OP_SUM_LOG1P ? OP_LOG1P
                                             : node->op;
    Node *derivative = op_info(op)->derivative ? op_info(op)->derivative(graph, node, node->operands, k) : NULL;
    if (!derivative)
        g_error("operation %d of a formula has no derivative", op);
    return derivative;
}

static Adjoint *adjoint_of(const Sweep *sweep, const Node *node)
{
    return &sweep->adjoints[reach_find(sweep->reach, node)];
}

/* `flow` stands for `length` elements. */
static void send(const Sweep *sweep, Node *operand, Node *flow, size_t length, bool masked)
{
    Adjoint *adjoint = adjoint_of(sweep, operand);
    if (node_is(flow, 0))
        return;
    if (operand->length == 1)
        flow = graph_total(sweep->graph, flow, length);
    adjoint->sum = adjoint->sum ? add(sweep->graph, adjoint->sum, flow) : flow;
    adjoint->masked |= masked;
}

static void send_to_array(const Sweep *sweep, const Node *gather, Node *flow)
{
    Adjoint *adjoint = adjoint_of(sweep, gather->operands[0]);
    if (!adjoint->scattered)
        adjoint->scattered = g_ptr_array_new();
    g_ptr_array_add(adjoint->scattered, flow);
    g_ptr_array_add(adjoint->scattered, gather->operands[1]);
    adjoint->masked = true;
}

static Node *whole_array(Graph *graph, Op op, size_t detail, size_t length, Node *first, Node *second)
{
    return graph_node(graph, &(Node){.op = op, .detail = detail, .count = second ? 2 : 1, .length = length},
                      (Node *[]){first, second});
}

/* What flows to operand k of an operation from whole arrays to an array. */
static Node *array_flow(Graph *graph, Node *node, size_t k, Node *flow)
{
    Node *operand = node->operands[k], *factor;
    if (node->op == OP_SCATTER)
        return graph_gather(graph, flow, node->operands[k + 1]);
    if (node->op == OP_FACTOR) {
        const size_t n = node->operands[0]->length;
        Node *gradient = whole_array(graph, OP_FACTOR_GRADIENT, n, 2 * n * n + n, node, NULL);
        return multiply(graph, graph_element(graph, flow, node->length - 1),
                        graph_gather(graph, gradient, graph_range(graph, k ? 0 : n * n, operand->length)));
    }
    g_assert((node->op == OP_APPLY || node->op == OP_ACCUMULATE) && !node->detail);
    flow = graph_spread(graph, node_unscaled(flow, &factor), node->length);
    flow = node->op == OP_APPLY ? whole_array(graph, OP_APPLY, 1, operand->length, node->operands[0], flow)
                                : whole_array(graph, OP_ACCUMULATE, 1, operand->length, flow, NULL);
    return factor ? multiply(graph, factor, flow) : flow;
}

/* Where the choice went to operand k. Scalar factors stay outside, where sums can drop them. */
static Node *choice_flow(Graph *graph, const Node *node, size_t k, Node *flow)
{
    Node *zero = graph_number(graph, 0), *const *x = node->operands, *factor = flow;
    Node *rest = flow->length == 1 ? graph_number(graph, 1) : node_unscaled(flow, &factor);
    Node *chosen = pick(graph, node->op, x[0], x[1], k == 2 ? rest : zero, k == 2 ? zero : rest);
    return factor ? multiply(graph, factor, chosen) : chosen;
}

/* Whether it is a short polynomial in parameters and finite data, and so never NaN. */
static bool is_never_nan(const Node *node, int depth)
{
    const bool is_arithmetic = node->op == OP_ADD || node->op == OP_SUBTRACT || node->op == OP_MULTIPLY;
    if (depth == 0 || !(is_arithmetic || node->op == OP_GATHER))
        return node->op == OP_INPUT || node_is_finite(node);
    return is_never_nan(node->operands[0], depth - 1) && (!is_arithmetic || is_never_nan(node->operands[1], depth - 1));
}

static Node *chained(Graph *graph, Node *flow, Node *derivative, bool masked)
{
    Node *factor, *rest = node_unscaled(flow, &factor);
    if (!masked || is_never_nan(derivative, POLYNOMIAL_DEPTH))
        return multiply(graph, flow, derivative);
    /* A scalar is made finite once, outside the loop. If it was not and some element used it, the value is lost anyway.
     */
    if (derivative->length == 1 && flow->length > 1)
        return multiply(graph, flow,
                        pick(graph, OP_IF_LESS, apply(graph, OP_ABS, derivative), graph_number(graph, INFINITY),
                             derivative, graph_number(graph, 0)));
    Node *product = apply2(graph, OP_TIMES, rest, derivative);
    return factor ? apply2(graph, rest->length > 1 ? OP_MULTIPLY : OP_TIMES, factor, product) : product;
}

static void propagate(const Sweep *sweep, Node *node, size_t k, Node *flow, bool masked)
{
    Graph *graph = sweep->graph;
    Node *operand = node->operands[k];
    if (node->op == OP_GATHER) {
        if (k == 0)
            send_to_array(sweep, node, flow);
    } else if (op_is_choice(node->op)) {
        if (k >= 2)
            send(sweep, operand, choice_flow(graph, node, k, flow), node->length, true);
    } else if (node->op == OP_LARGEST) {
        Node *ties = compare(graph, OP_IF_EQUAL, operand, node);
        Node *share = divide(graph, flow, graph_total(graph, ties, operand->length));
        send(sweep, operand, multiply(graph, share, ties), operand->length, true);
    } else if (node->op >= OP_SCATTER) {
        send(sweep, operand, array_flow(graph, node, k, flow), operand->length, true);
    } else if (node->op != OP_LOCATE) {
        /* An exponential may overflow harmlessly, as in 1 / (1 + exp(x)). And in a * b where a is 0, b has no say. */
        const bool may_overflow = node->op == OP_EXP || node->op == OP_EXPM1;
        send(sweep, operand, chained(graph, flow, derivative_of(graph, node, k), masked || may_overflow),
             MAX(node->length, operand->length), masked || (node->op == OP_TIMES && k == 1));
    }
}

static Node *collect(Graph *graph, const Node *node, Adjoint *adjoint)
{
    g_autoptr(GPtrArray) scattered = g_steal_pointer(&adjoint->scattered);
    if (scattered) {
        Node *sum = graph_node(graph, &(Node){.op = OP_SCATTER, .count = scattered->len, .length = node->length},
                               (Node **)scattered->pdata);
        adjoint->sum = adjoint->sum ? add(graph, adjoint->sum, sum) : sum;
    }
    return adjoint->sum;
}

static bool varies(const Node *node, const void *context)
{
    (void)context;
    return !node_is_constant(node);
}

/* Such as 1 / t at t = 0, which exp(-a / t) copes with. */
static bool has_infinite_data(const GPtrArray *reach)
{
    for (size_t i = 0; i < reach->len; i++) {
        const Node *node = reach->pdata[i];
        for (size_t k = 0; k < node->count; k++)
            if (node_is_constant(node->operands[k]) && node->operands[k]->length > 1 &&
                !node_is_finite(node->operands[k]))
                return true;
    }
    return false;
}

bool is_differentiable(Graph *graph, Node *root)
{
    g_autoptr(GPtrArray) reach = graph_reach_within(graph, &root, 1, varies, NULL);
    for (size_t i = 0; i < reach->len; i++) {
        Node *node = reach->pdata[i];
        const OpInfo *info = op_info(node->op);
        if (info->derivative ? !op_is_choice(node->op) && !info->derivative(graph, node, node->operands, 0)
                             : node->op == OP_COMPANION || (node->op > OP_SCATTER && node->detail))
            return false;
    }
    return true;
}

void differentiate(Graph *graph, Node *root, Node *const *variables, size_t count, Node **gradients)
{
    g_autoptr(GPtrArray) reach = graph_reach_within(graph, &root, 1, varies, NULL);
    g_autofree Adjoint *adjoints = g_new0(Adjoint, reach->len + 1);
    const Sweep sweep = {graph, reach, adjoints};
    if (reach->len)
        adjoints[reach->len - 1] = (Adjoint){graph_number(graph, 1), NULL, has_infinite_data(reach)};
    for (size_t i = reach->len; i-- > 0;) {
        Node *node = reach->pdata[i], *flow = collect(graph, node, &adjoints[i]);
        for (size_t k = 0; flow && k < node->count; k++)
            if (!node_is_constant(node->operands[k]))
                propagate(&sweep, node, k, flow, adjoints[i].masked);
    }
    for (size_t v = 0; v < count; v++) {
        const ptrdiff_t place = reach_find(reach, variables[v]);
        gradients[v] = place >= 0 && adjoints[place].sum ? adjoints[place].sum : graph_number(graph, 0);
    }
}

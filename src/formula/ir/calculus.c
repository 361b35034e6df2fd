#include "formula/ir/calculus.h"

#include <gsl/gsl_sort_double.h>
#include <math.h>

#include "formula/ir/algebra.h"
#include "formula/ir/rows.h"
#include "formula/runtime/lanes.h"
#include "numeric/dense.h"

static bool is_within(const Node *node, const void *variable)
{
    return node->level == ((const Node *)variable)->level;
}

/* Turns an integrand into a body: what it takes from outside becomes an argument. */
typedef struct {
    Node *variable;
    GPtrArray *operands; /* of the integral: from, to, and what is captured */
} Closing;

static Node *close_operand(Graph *graph, Node *node, void *context)
{
    const Closing *closing = context;
    if (node == closing->variable)
        return graph_leaf(graph, OP_ARGUMENT, 0, 1);
    if (is_within(node, closing->variable))
        return NULL;
    if (node_is_constant(node) && node->length == 1)
        return node;
    g_ptr_array_add(closing->operands, node);
    return graph_leaf(graph, OP_ARGUMENT, closing->operands->len - 2, 1);
}

static Node *close_integrand(Graph *graph, Node *integrand, Closing *closing)
{
    g_autoptr(GPtrArray) nodes = graph_reach_within(graph, &integrand, 1, is_within, closing->variable);
    g_autoptr(GHashTable) outside = g_hash_table_new(NULL, NULL);
    if (nodes->len == 0)
        g_ptr_array_add(nodes, integrand);
    for (size_t i = 0, inside = is_within(integrand, closing->variable) ? nodes->len : 0; i < inside; i++) {
        const Node *node = nodes->pdata[i];
        for (size_t k = 0; k < node->count; k++)
            if (node_maps_operand(node, k) && !is_within(node->operands[k], closing->variable) &&
                g_hash_table_add(outside, node->operands[k]))
                g_ptr_array_add(nodes, node->operands[k]);
    }
    g_ptr_array_sort(nodes, node_compare_ids);
    return graph_copy(graph, nodes, close_operand, closing);
}

static Node *slice(Graph *graph, Node *array, size_t first, size_t length)
{
    return graph_gather(graph, array, graph_range(graph, first, length));
}

/* How far x is through its segment of a table, from 0 to 1. */
static Node *fraction_of_segment(Graph *graph, Node *x, Node *xs, Node *segment)
{
    Node *starts = slice(graph, xs, 0, xs->length - 1), *ends = slice(graph, xs, 1, xs->length - 1);
    Node *inverse_widths = reciprocal(graph, subtract(graph, ends, starts));
    Node *fraction = multiply(graph, subtract(graph, x, graph_gather(graph, starts, segment)),
                              graph_gather(graph, inverse_widths, segment));
    return smaller(graph, larger(graph, fraction, graph_number(graph, 0)), graph_number(graph, 1));
}

/* A narrow peak, or a window between two steps, can fall between the points of any rule. It cannot hide from the
 * operation that makes it: this gives a positive function that is rough over a wide range around such a place. */
static Node *sentinel_for(Graph *graph, Node *node)
{
    Node *const *x = node->operands;
    if (node->op == OP_LOCATE)
        return shifted(graph, apply(graph, OP_SIN, add(graph, node, fraction_of_segment(graph, x[1], x[0], node))), 2);
    switch (op_info(node->op)->feature) {
    case FEATURE_NEAR_ZERO:
        return reciprocal(graph, shifted(graph, squared(graph, x[0]), 16));
    case FEATURE_POLE:
        return apply(graph, OP_ABS, node);
    case FEATURE_KINK:
        return apply(graph, OP_SQRT, node);
    case FEATURE_STEP:
        return apply(graph, OP_SQRT, apply(graph, OP_ABS, subtract(graph, x[0], x[1])));
    default:
        return NULL;
    }
}

/* The comparisons that keep a fraction_of_segment within 0 and 1 come close at every point of the table. */
static bool depends_on_table(const Node *node, const GPtrArray *nodes, const bool *marked)
{
    bool depends = node->op == OP_LOCATE;
    for (size_t k = 0; k < node->count; k++)
        depends |= marked[reach_find(nodes, node->operands[k])];
    return depends;
}

static void add_sentinels(Graph *graph, Node *body, GPtrArray *bodies)
{
    g_autoptr(GPtrArray) nodes = graph_reach(graph, &body, 1);
    g_autofree bool *tabulated = g_new0(bool, nodes->len);
    for (size_t i = 0; i < nodes->len; i++) {
        Node *node = nodes->pdata[i];
        tabulated[i] = depends_on_table(node, nodes, tabulated);
        /* A peak that is the whole integrand needs no help. */
        const bool needless =
            (node == body && op_info(node->op)->feature == FEATURE_POLE) || (tabulated[i] && node->op == OP_IF_LESS);
        Node *sentinel = needless ? NULL : sentinel_for(graph, node);
        if (sentinel)
            g_ptr_array_add(bodies, sentinel);
    }
}

static Node *plain_integral(Graph *graph, Node *variable, Node *integrand, Node *from, Node *to)
{
    g_autoptr(GPtrArray) operands = g_ptr_array_new();
    g_ptr_array_add(operands, from);
    g_ptr_array_add(operands, to);
    Node *body = close_integrand(graph, integrand, &(Closing){variable, operands});
    Node shape = {.op = OP_INTEGRAL, .count = operands->len};
    shape.length = MAX(integrand->length, MAX(from->length, to->length));
    g_ptr_array_add(operands, body);
    add_sentinels(graph, body, operands);
    shape.body_count = operands->len - shape.count;
    return graph_node(graph, &shape, (Node **)operands->pdata);
}

/* From one number to a column of them, the integral is a running sum over the gaps between the column's sorted values.
 * NULL if they lie on both sides. */
static Node *running_integral(Graph *graph, Node *variable, Node *integrand, double start, const Node *ends)
{
    const size_t length = ends->length;
    g_autofree double *knots = dense_copy(ends->values, length);
    gsl_sort(knots, 1, length);
    const double side = knots[0] < start ? -1 : 1;
    if (side < 0 && knots[length - 1] > start)
        return NULL;
    size_t count = 0;
    for (size_t i = 0; i < length; i++)
        if (i == 0 || knots[i] != knots[count - 1])
            knots[count++] = knots[i];

    double *from = dense_new(count), *to = dense_new(count), *places = dense_new(length);
    for (size_t k = 0; k < count; k++) {
        from[k] = k ? to[k - 1] : start;
        to[k] = knots[side > 0 ? k : count - 1 - k];
    }
    for (size_t i = 0; i < length; i++) {
        const long k = table_locate((Table){knots, (long)count + 1, 1, 0}, 0, ends->values[i]);
        places[i] = (double)(side > 0 ? k : (long)count - 1 - k);
    }
    Node *gaps =
        plain_integral(graph, variable, integrand, graph_table(graph, from, count), graph_table(graph, to, count));
    if (gaps->length < count)
        gaps = graph_spread(graph, gaps, count);
    Node *running = graph_node(graph, &(Node){.op = OP_ACCUMULATE, .count = 1, .length = count}, &gaps);
    return graph_gather(graph, running, graph_constant(graph, places, length));
}

static Node *substitute_variable(Graph *graph, Node *node, void *pair)
{
    (void)graph;
    return node == ((Node **)pair)[0] ? ((Node **)pair)[1] : NULL;
}

/* From `from` to infinity in `direction`, by x = from + direction t / (1 - t). */
static Node *improper_integral(Graph *graph, Node *variable, Node *integrand, Node *from, double direction)
{
    Node *stretch = reciprocal(graph, one_minus(graph, variable));
    Node *x = add(graph, from, scaled(graph, direction, multiply(graph, variable, stretch)));
    g_autoptr(GPtrArray) nodes = graph_reach_within(graph, &integrand, 1, is_within, variable);
    if (nodes->len)
        integrand = graph_copy(graph, nodes, substitute_variable, (Node *[]){variable, x});
    integrand = multiply(graph, integrand, squared(graph, stretch));
    return scaled(graph, direction,
                  plain_integral(graph, variable, integrand, graph_number(graph, 0), graph_number(graph, 1)));
}

static bool is_infinite(const Node *node)
{
    return node_is(node, INFINITY) || node_is(node, -INFINITY);
}

Node *graph_integral(Graph *graph, Node *variable, Node *integrand, Node *from, Node *to)
{
    if (is_infinite(from) && is_infinite(to))
        return add(graph, graph_integral(graph, variable, integrand, from, graph_number(graph, 0)),
                   graph_integral(graph, variable, integrand, graph_number(graph, 0), to));
    if (is_infinite(to))
        return improper_integral(graph, variable, integrand, from, copysign(1, to->values[0]));
    if (is_infinite(from) || (from->length > 1 && to->length == 1))
        return negated(graph, graph_integral(graph, variable, integrand, to, from));
    const bool runs = variable->level == 1 && integrand->length == 1 && node_is_constant(from) && from->length == 1 &&
                      node_is_constant(to) && to->length > 1;
    Node *running = runs ? running_integral(graph, variable, integrand, from->values[0], to) : NULL;
    return running ? running : plain_integral(graph, variable, integrand, from, to);
}

typedef struct {
    const Node *integral;
    Node *place;
} Opening;

static Node *open_argument(Graph *graph, Node *node, void *context)
{
    (void)graph;
    const Opening *opening = context;
    if (node->op != OP_ARGUMENT)
        return NULL;
    return node->detail ? opening->integral->operands[node->detail + 1] : opening->place;
}

Node *integrand_at(Graph *graph, const Node *integral, Node *place)
{
    g_autoptr(GPtrArray) nodes = graph_reach(graph, integral->operands + integral->count, 1);
    return graph_copy(graph, nodes, open_argument, &(Opening){integral, place});
}

static Node *interpolate_by_segments(Graph *graph, Node *x, Node *xs, Node *ys, size_t count)
{
    Node *y = graph_element(graph, ys, 0);
    for (size_t k = 1; k < count; k++) {
        Node *start = graph_element(graph, xs, k - 1), *end = graph_element(graph, xs, k);
        Node *rise = subtract(graph, graph_element(graph, ys, k), graph_element(graph, ys, k - 1));
        Node *run = subtract(graph, smaller(graph, larger(graph, x, start), end), start);
        y = add(graph, y, multiply(graph, divide(graph, rise, subtract(graph, end, start)), run));
    }
    return y;
}

Node *graph_interpolate(Graph *graph, Node *x, Node *xs, Node *ys, size_t count)
{
    if (interpolation_is_written_out(x, xs, ys))
        return interpolate_by_segments(graph, x, xs, ys, count);
    if (xs->length < count)
        xs = graph_spread(graph, xs, count);
    Node *segment = graph_node(graph, &(Node){.op = OP_LOCATE, .count = 2, .length = x->length}, (Node *[]){xs, x});
    Node *starts = slice(graph, ys, 0, count - 1), *rises = subtract(graph, slice(graph, ys, 1, count - 1), starts);
    Node *y = add(graph, graph_gather(graph, starts, segment),
                  multiply(graph, graph_gather(graph, rises, segment), fraction_of_segment(graph, x, xs, segment)));
    Node *disorder = compare(graph, OP_IF_AT_MOST, slice(graph, xs, 1, count - 1), slice(graph, xs, 0, count - 1));
    return if_else(graph, graph_total(graph, disorder, count - 1), graph_number(graph, NAN), y);
}

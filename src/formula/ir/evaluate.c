#include "formula/ir/evaluate.h"

#include <math.h>
#include <string.h>

#include "formula/runtime/matrices.h"
#include "formula/runtime/quadrature.h"
#include "numeric/dense.h"

typedef struct {
    const double *values;
    size_t stride; /* 0 for a node of length 1 */
} Operand;

typedef struct {
    const Node *node;
    double *values;
    Operand *operands;
    Evaluator *bodies; /* of an integral */
} Step;

struct Evaluator {
    GPtrArray *reach;
    Step *steps;
};

static const Step *step_of(const Evaluator *evaluator, const Node *node)
{
    return &evaluator->steps[reach_find(evaluator->reach, node)];
}

Evaluator *evaluator_new(Graph *graph, Node *const *roots, size_t count)
{
    GPtrArray *reach = graph_reach(graph, roots, count);
    Evaluator *evaluator = g_new(Evaluator, 1);
    *evaluator = (Evaluator){reach, g_new(Step, reach->len)};
    for (size_t i = 0; i < reach->len; i++) {
        Node *node = reach->pdata[i];
        Step *step = &evaluator->steps[i];
        *step =
            (Step){node, node_is_constant(node) ? node->values : dense_new(node->length), g_new(Operand, node->count),
                   node->body_count ? evaluator_new(graph, node->operands + node->count, node->body_count) : NULL};
        for (size_t k = 0; k < node->count; k++)
            step->operands[k] = (Operand){step_of(evaluator, node->operands[k])->values, node->operands[k]->length > 1};
    }
    return evaluator;
}

void evaluator_free(Evaluator *evaluator)
{
    if (!evaluator)
        return;
    for (size_t i = 0; i < evaluator->reach->len; i++) {
        Step *step = &evaluator->steps[i];
        if (!node_is_constant(step->node))
            g_free(step->values);
        g_free(step->operands);
        evaluator_free(step->bodies);
    }
    g_ptr_array_unref(evaluator->reach);
    FREE_ALL(evaluator->steps, evaluator);
}

static double operand_at(const Step *step, size_t k, size_t index)
{
    return step->operands[k].values[index * step->operands[k].stride];
}

static void run_elementwise(const Step *step)
{
    ScalarFunction *function = op_info(step->node->op)->scalar;
    double arguments[4];
    for (size_t i = 0; i < step->node->length; i++) {
        for (size_t k = 0; k < step->node->count; k++)
            arguments[k] = operand_at(step, k, i);
        step->values[i] = function(arguments);
    }
}

typedef struct {
    const Step *step;
    double *arguments;
} Closure;

static void evaluate_bodies(const Lanes *arguments, Lanes *values, const void *context)
{
    const Closure *closure = context;
    const Step *step = closure->step;
    closure->arguments[0] = arguments[0][0];
    evaluator_run(step->bodies, closure->arguments);
    for (size_t b = 0; b < step->node->body_count; b++)
        values[b] = splat(evaluator_at(step->bodies, node_body(step->node, b), 0));
}

static void run_integral(const Step *step)
{
    const Node *node = step->node;
    g_autofree double *arguments = dense_new(node->count);
    Lanes variable, sums[node->body_count];
    const Integrand integrand = {evaluate_bodies, &(Closure){step, arguments}, &variable, node->body_count - 1,
                                 node->body_count};
    for (size_t i = 0; i < node->length; i++) {
        for (size_t k = 2; k < node->count; k++)
            arguments[k - 1] = operand_at(step, k, i);
        integrate(integrand, 1, splat(operand_at(step, 0, i)), splat(operand_at(step, 1, i)), sums);
        step->values[i] = sums[0][0];
    }
}

static void run_lookup(const Step *step)
{
    const Table table = {step->operands[0].values, (long)step->node->operands[0]->length, 1, 0};
    for (size_t i = 0; i < step->node->length; i++) {
        const double key = operand_at(step, 1, i);
        step->values[i] = step->node->op == OP_GATHER ? table.values[(size_t)key] : (double)table_locate(table, 0, key);
    }
}

static double run_reduction(const Step *step)
{
    const Op op = step->node->op;
    long double total = op == OP_LARGEST ? -INFINITY : 0;
    for (size_t i = 0; i < step->node->operands[0]->length; i++) {
        const double x = operand_at(step, 0, i);
        if (op == OP_LARGEST)
            total = x > total || isnan(x) ? x : total;
        else
            total += op == OP_SUM ? x : op == OP_SUM_LOG ? log(x) : log1p(x);
    }
    return (double)total;
}

static void run_scatter(const Step *step)
{
    memset(step->values, 0, step->node->length * sizeof(double));
    for (size_t k = 0; k < step->node->count; k += 2)
        for (size_t i = 0; i < step->node->operands[k + 1]->length; i++)
            step->values[(size_t)operand_at(step, k + 1, i)] += operand_at(step, k, i);
}

static void run_accumulate(const Step *step)
{
    double total = 0;
    for (size_t done = 0; done < step->node->length; done++) {
        const size_t i = step->node->detail ? step->node->length - 1 - done : done;
        step->values[i] = total += operand_at(step, 0, i);
    }
}

static void run_apply(const Step *step)
{
    const double *matrix = step->operands[0].values, *vector = step->operands[1].values;
    const size_t results = step->node->length, inputs = step->node->operands[1]->length;
    if (step->node->detail)
        dense_apply_transposed(matrix, vector, inputs, results, step->values);
    else
        dense_apply(matrix, vector, results, inputs, step->values);
}

static void run_factor(const Step *step)
{
    const size_t n = step->node->operands[0]->length, length = step->node->length;
    g_autofree Lanes *residual = g_new0(Lanes, n + n * n + length);
    Lanes *covariance = residual + n, *out = covariance + n * n;
    for (size_t i = 0; i < n; i++)
        residual[i] = splat(operand_at(step, 0, i));
    for (size_t i = 0; i < n * n; i++)
        covariance[i] = splat(operand_at(step, 1, i));
    lanes_factor(residual, covariance, (long)n, out);
    for (size_t i = 0; i < length; i++)
        step->values[i] = out[i][0];
}

static void run_step(const Step *step, const double *inputs)
{
    const Node *node = step->node;
    switch (node->op) {
    case OP_CONSTANT:
        break;
    case OP_INPUT:
    case OP_ARGUMENT:
        memcpy(step->values, inputs + node->detail, node->length * sizeof(double));
        break;
    case OP_INTEGRAL:
        run_integral(step);
        break;
    case OP_GATHER:
    case OP_LOCATE:
        run_lookup(step);
        break;
    case OP_SUM:
    case OP_SUM_LOG:
    case OP_SUM_LOG1P:
    case OP_LARGEST:
        step->values[0] = run_reduction(step);
        break;
    case OP_SCATTER:
        run_scatter(step);
        break;
    case OP_APPLY:
        run_apply(step);
        break;
    case OP_ACCUMULATE:
        run_accumulate(step);
        break;
    case OP_FACTOR:
        run_factor(step);
        break;
    default:
        run_elementwise(step);
    }
}

void evaluator_run(Evaluator *evaluator, const double *inputs)
{
    for (size_t i = 0; i < evaluator->reach->len; i++)
        run_step(&evaluator->steps[i], inputs);
}

const double *evaluator_values(const Evaluator *evaluator, const Node *node)
{
    return step_of(evaluator, node)->values;
}

double evaluator_at(const Evaluator *evaluator, const Node *node, size_t index)
{
    return evaluator_values(evaluator, node)[node->length > 1 ? index : 0];
}

/* The elements of operand k that element `index` of a step's node is made from. */
static void sources(const Step *step, size_t k, size_t index, size_t *first, size_t *end)
{
    const Node *node = step->node;
    const bool is_choice = op_is_choice(node->op);
    *first = node_maps_operand(node, k) ? index * step->operands[k].stride
             : node->op == OP_GATHER    ? (size_t)operand_at(step, 1, index)
                                        : 0;
    *end = node_maps_operand(node, k) || node->op == OP_GATHER ? *first + 1 : node->operands[k]->length;
    if (!is_choice)
        return;
    const double choices[] = {operand_at(step, 0, index), operand_at(step, 1, index), 2, 3};
    if ((size_t)op_info(node->op)->scalar(choices) != k)
        *end = *first;
}

/* Follows the NaN at `index` back to the operation that made it. */
static bool made_of_finite_numbers(const Evaluator *evaluator, const Step *step, size_t index)
{
    for (;;) {
        const Step *cause = NULL;
        bool finite = true;
        size_t first, end, place = 0;
        for (size_t k = 0; k < step->node->count && !cause; k++) {
            for (sources(step, k, index, &first, &end); first < end && !cause; first++) {
                const double value = step->operands[k].values[first];
                finite &= isfinite(value) != 0;
                cause = isnan(value) ? step_of(evaluator, step->node->operands[k]) : NULL;
                place = first;
            }
        }
        if (!cause)
            return finite;
        step = cause;
        index = place;
    }
}

bool evaluator_is_undefined(const Evaluator *evaluator, const Node *node)
{
    const Step *step = step_of(evaluator, node);
    for (size_t i = 0; i < node->length; i++)
        if (isnan(step->values[i]))
            return made_of_finite_numbers(evaluator, step, i);
    return false;
}

double *evaluator_take(Evaluator *evaluator, const Node *node)
{
    return g_steal_pointer(&evaluator->steps[reach_find(evaluator->reach, node)].values);
}

/* Puts the target's terms together into kernels. */
#include "formula/ir/algebra.h"
#include "formula/opt/differentiate.h"
#include "model/internal.h"
#include "numeric/dense.h"

static void add_output(GArray *kernel, Node *node, size_t slot, size_t length)
{
    const Output output = {node, slot, length};
    g_array_append_val(kernel, output);
}

/* The values of symbols, one after another. */
static void add_symbols(GArray *kernel, const GPtrArray *symbols, size_t slot)
{
    for (size_t s = 0; s < symbols->len; s++) {
        const Value *value = &((const Symbol *)symbols->pdata[s])->value;
        add_output(kernel, value->node, slot, value->length);
        slot += value->length;
    }
}

static bool inputs_are_theta(const Target *target)
{
    const GPtrArray *inputs = target->parts->plugin_inputs, *parameters = target->parts->parameters;
    for (size_t k = 0; k < inputs->len && k < parameters->len; k++)
        if (inputs->pdata[k] != ((const Parameter *)parameters->pdata[k])->symbol)
            return false;
    return inputs->len == parameters->len;
}

static void lay_out(Target *target)
{
    TargetParts *parts = target->parts;
    const size_t terms = parts->term_count = 1 + parts->lines->len;
    parts->inputs_are_theta = inputs_are_theta(target);
    parts->extras =
        (Extras){terms, terms + parts->plugin_count, terms + parts->plugin_count + parts->plugin_derived_count};
    target->extra_count = parts->extras.plugin_inputs + (parts->inputs_are_theta ? 0 : parts->plugin_input_count);
    target->point_size = sizeof(Point) + (target->dim + target->extra_count) * sizeof(double);

    const size_t weight = target->dim + parts->plugin_derived_count;
    parts->inputs = (InputSlots){weight, weight + 1, weight + 1 + parts->plugin_input_count};
    parts->outputs = (OutputSlots){terms, terms + 1, terms + 2, terms + 3};
    parts->spare = dense_new(target->dim + target->extra_count + parts->plugin_input_count + parts->derived_count);
    parts->point_inputs = dense_new(parts->inputs.count);
}

/* Adds the terms of one stage and their sum to a kernel. Returns the sum without its refusals, to be differentiated. */
static Node *add_stage(const Target *target, TermStage stage, GArray *kernel)
{
    const TargetParts *parts = target->parts;
    Graph *graph = parts->scope->graph;
    Node *smooth = graph_number(graph, 0), *refused = smooth;
    for (size_t p = 0; stage == STAGE_PRIOR && p < parts->parameters->len; p++) {
        const Term *prior = ((const Parameter *)parts->parameters->pdata[p])->prior;
        smooth = add(graph, smooth, prior->smooth);
        refused = add(graph, refused, prior->refused);
    }
    Node *total = term_value(graph, smooth, refused);
    if (stage == STAGE_PRIOR)
        add_output(kernel, total, 0, 1);
    for (size_t l = 0; l < parts->lines->len; l++) {
        const Line *line = line_at(parts, l);
        if (line->stage != stage)
            continue;
        Node *value = term_value(graph, line->term->smooth, line->term->refused);
        add_output(kernel, value, 1 + l, 1);
        smooth = add(graph, smooth, line->term->smooth);
        total = add(graph, total, value);
    }
    add_output(kernel, total, parts->outputs.prior + stage, 1);
    return smooth;
}

/* Has the plugins' gradient with respect to theta. */
static Node *plugins_to_first_order(const Target *target)
{
    const TargetParts *parts = target->parts;
    Graph *graph = parts->scope->graph;
    Node *sum = graph_number(graph, 0);
    for (size_t k = 0, slot = parts->inputs.plugin_gradient; k < parts->plugin_inputs->len; k++) {
        const Value *input = &((const Symbol *)parts->plugin_inputs->pdata[k])->value;
        Node *slopes = graph_leaf(graph, OP_INPUT, slot, input->length);
        sum = add(graph, sum, graph_total(graph, multiply(graph, slopes, input->node), input->length));
        slot += input->length;
    }
    return sum;
}

/* The gradient of prior + weight * likelihood. */
static void add_gradient(const Target *target, Node *prior, Node *likelihood, GArray *kernel)
{
    const TargetParts *parts = target->parts;
    Graph *graph = parts->scope->graph;
    const size_t count = parts->parameters->len;
    g_autofree Node **variables = g_new(Node *, 3 * count);
    Node **of_prior = variables + count, **of_likelihood = of_prior + count;
    for (size_t p = 0; p < count; p++)
        variables[p] = ((const Parameter *)parts->parameters->pdata[p])->symbol->value.node;
    differentiate(graph, prior, variables, count, of_prior);
    differentiate(graph, likelihood, variables, count, of_likelihood);
    Node *weight = graph_leaf(graph, OP_INPUT, parts->inputs.weight, 1);
    for (size_t p = 0; p < count; p++)
        add_output(kernel, add(graph, of_prior[p], multiply(graph, weight, of_likelihood[p])),
                   parts->outputs.array + variables[p]->detail, variables[p]->length);
}

bool target_compile(Target *target, const Team *team, GError **error)
{
    TargetParts *parts = target->parts;
    lay_out(target);
    g_autoptr(GPtrArray) owner = g_ptr_array_new_with_free_func((GDestroyNotify)g_array_unref);
    for (size_t k = 0; k < KERNEL_COUNT; k++)
        g_ptr_array_add(owner, g_array_new(FALSE, FALSE, sizeof(Output)));
    GArray *const *kernels = (GArray *const *)owner->pdata;

    Graph *graph = parts->scope->graph;
    Node *prior = add_stage(target, STAGE_PRIOR, kernels[KERNEL_PRIOR]);
    add_stage(target, STAGE_LATE_PRIOR, kernels[KERNEL_REST]);
    Node *likelihood = add_stage(target, STAGE_LIKELIHOOD, kernels[KERNEL_REST]);
    if (!parts->inputs_are_theta)
        add_symbols(kernels[KERNEL_INPUTS], parts->plugin_inputs, parts->outputs.array);
    if (target->has_gradient) {
        g_array_append_vals(kernels[KERNEL_GRADIENT], kernels[KERNEL_PRIOR]->data, kernels[KERNEL_PRIOR]->len);
        g_array_append_vals(kernels[KERNEL_GRADIENT], kernels[KERNEL_REST]->data, kernels[KERNEL_REST]->len);
        add_gradient(target, prior, add(graph, likelihood, plugins_to_first_order(target)), kernels[KERNEL_GRADIENT]);
    }
    if (target->plugins)
        add_gradient(target, prior, graph_number(graph, 0), kernels[KERNEL_PRIOR_GRADIENT]);
    add_symbols(kernels[KERNEL_DERIVED], parts->derived, parts->outputs.array);

    parts->program = program_compile(team, graph, kernels, KERNEL_COUNT, parts->inputs.count, error);
    if (!parts->program)
        return false;
    target->operations = parts->program->operations[KERNEL_PRIOR] + parts->program->operations[KERNEL_REST];
    return true;
}

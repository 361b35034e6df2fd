#include <string.h>

#include "formula/codegen/program.h"
#include "numeric/dense.h"
#include "predict/internal.h"

struct Batch {
    Fit *fit;
    DrawOrigin origin;
    Program *program;
    GHashTable *slots; /* from each node that is not constant to its first output slot */
    size_t input_count, output_count;
    double *inputs, *outputs;  /* a row for each lane */
    size_t first, count, lane; /* the draws in the lanes, and the one that was sought */
    bool is_stored;            /* `outputs` are those of these draws */
};

Batch *batch_new(Fit *fit, DrawOrigin origin, const GPtrArray *nodes, GError **error)
{
    g_autoptr(Batch) batch = g_new(Batch, 1);
    *batch = (Batch){fit, origin, .slots = g_hash_table_new(NULL, NULL), fit->input_count};
    g_autoptr(GArray) kernel = g_array_new(FALSE, FALSE, sizeof(Output));
    for (guint n = 0; n < nodes->len; n++) {
        Node *node = nodes->pdata[n];
        const Output output = {node, batch->output_count, node->length};
        if (node_is_constant(node) || g_hash_table_contains(batch->slots, node))
            continue;
        g_hash_table_insert(batch->slots, node, GSIZE_TO_POINTER(output.slot));
        g_array_append_val(kernel, output);
        batch->output_count += node->length;
    }
    if (!fit_can_evaluate(fit, origin, (Node *const *)nodes->pdata, nodes->len, error) ||
        !(batch->program =
              program_compile(&team_of_one, target_scope(fit->target)->graph, &kernel, 1, batch->input_count, error)))
        return NULL;
    batch->inputs = dense_new(batch->program->width * batch->input_count);
    return g_steal_pointer(&batch);
}

void batch_free(Batch *batch)
{
    program_free(batch->program);
    g_hash_table_unref(batch->slots);
    FREE_ALL(batch->inputs, batch->outputs, batch);
}

bool batch_seek(Batch *batch, size_t draw, GError **error)
{
    batch->lane = draw - batch->first;
    if (draw >= batch->first && batch->lane < batch->count)
        return true;
    const size_t width = batch->program->width, count = MIN(width, fit_draws(batch->fit) - draw);
    const double *rows[MAX_LANES];
    for (size_t lane = 0; lane < width; lane++) {
        double *inputs = batch->inputs + (lane < count ? lane : 0) * batch->input_count;
        if (lane < count && !fit_inputs(batch->fit, batch->origin, draw + lane, inputs, error))
            return false;
        rows[lane] = inputs;
    }
    program_load(batch->program, 0, batch->input_count, rows);
    program_run(batch->program, 0);
    batch->first = draw;
    batch->count = count;
    batch->lane = 0;
    batch->is_stored = false;
    return true;
}

static size_t slot_of(const Batch *batch, const Node *node)
{
    return GPOINTER_TO_SIZE(g_hash_table_lookup(batch->slots, node));
}

Elements batch_values(Batch *batch, const Node *node)
{
    if (node_is_constant(node))
        return (Elements){node->values, node->length > 1};
    if (!batch->is_stored) {
        double *rows[MAX_LANES];
        batch->outputs = batch->outputs ? batch->outputs : dense_new(batch->program->width * batch->output_count);
        for (size_t lane = 0; lane < batch->program->width; lane++)
            rows[lane] = batch->outputs + lane * batch->output_count;
        program_store(batch->program, 0, batch->output_count, rows);
        batch->is_stored = true;
    }
    return (Elements){batch->outputs + batch->lane * batch->output_count + slot_of(batch, node), node->length > 1};
}

const double *batch_inputs(const Batch *batch)
{
    return batch->inputs + batch->lane * batch->input_count;
}

bool batch_collect(Batch *batch, const Node *node, size_t length, double *values, GError **error)
{
    const size_t draws = fit_draws(batch->fit), width = batch->program->width;
    if (node_is_constant(node)) {
        for (size_t i = 0; i < length * draws; i++)
            values[i] = node_at(node, i / draws);
        return true;
    }
    const double *lanes = batch->program->out + slot_of(batch, node) * width;
    const size_t stride = node->length > 1 ? width : 0;
    batch->count = 0;
    for (size_t draw = 0; draw < draws; draw += width) {
        if (!batch_seek(batch, draw, error))
            return false;
        for (size_t i = 0; i < length; i++)
            memcpy(values + i * draws + draw, lanes + i * stride, batch->count * sizeof *values);
    }
    return true;
}

#include "formula/codegen/emit.h"

#include <math.h>

#include "formula/runtime/matrices.h"

enum {
    BLOCK_STATEMENTS = 100, /* see END_BLOCK */
    LONG_RUN = 6,           /* on average; at the end of each, a branch may be mispredicted */
    BLOCK_ROWS = 48,        /* what one pass leaves for the next stays in the first-level cache */
    SHORT_LOOP = 16,        /* shorter loops call exp and log, which compiles faster than inlining them */
    MANY_PANELS = 64, /* so many integrals with their own lower limits are likely narrow: five points are tried first */
};

/* A function being written. A node is the local tNAME, and a loop counts with i. */
typedef struct {
    Emitter *emitter;
    const Schedule *schedule;
    bool is_integrand;
    GString *text;
    GStringChunk *strings;
    size_t *offsets;      /* of stored nodes in the work space */
    GHashTable *declared; /* the data arrays that have a local */
    GString *declarations;
    const Stage *loop; /* or NULL */
    unsigned pass;
    size_t unbroken; /* statements since the last brace */
} EmittedFunction;

static void emit_function(Emitter *emitter, const char *heading, const Schedule *schedule, bool is_integrand);

/* Text that lasts as long as the function. */
G_GNUC_PRINTF(2, 3) static const char *formatted(EmittedFunction *function, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *text = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    return g_string_chunk_insert(function->strings, text);
}

G_GNUC_PRINTF(2, 3) static void line(EmittedFunction *function, const char *format, ...)
{
    g_string_append(function->text, function->loop && function->loop->length > 1 ? "        " : "    ");
    va_list arguments;
    va_start(arguments, format);
    g_string_append_vprintf(function->text, format, arguments);
    va_end(arguments);
    g_string_append_c(function->text, '\n');
    function->emitter->statements++;
    function->unbroken = g_str_has_suffix(format, ";") ? function->unbroken + 1 : 0;
    if (function->unbroken % BLOCK_STATEMENTS == BLOCK_STATEMENTS - 1)
        g_string_append_printf(function->text, "    END_BLOCK(after%zu);\n", function->emitter->statements);
}

static const char *pooled(EmittedFunction *function, const char *type, size_t entry)
{
    if (g_hash_table_add(function->declared, GSIZE_TO_POINTER(entry)))
        g_string_append_printf(function->declarations,
                               "    const %s *restrict d%zu = ((const void *const *)data)[%zu];\n", type, entry, entry);
    return formatted(function, "d%zu", entry);
}

/* Not the id, which would let folded data change the text and miss the cache. */
static unsigned name_of(const EmittedFunction *function, const Node *node)
{
    return (unsigned)reach_find(function->schedule->reach, node);
}

static bool is_stored(const EmittedFunction *function, const Node *node)
{
    return function->schedule->stored[name_of(function, node)];
}

/* A pointer to the Lanes of an input or a stored node. */
static const char *array(EmittedFunction *function, const Node *node)
{
    if (node->count == 0)
        return formatted(function, "(in + %zu)", node->detail);
    return formatted(function, "(work + %zu)", function->offsets[name_of(function, node)]);
}

static const char *constant_element(EmittedFunction *function, const Node *node)
{
    Constants *pool = function->emitter->pool;
    if (node->length > 1)
        return formatted(function, "splat(%s[i])", pooled(function, "double", pool_values(pool, node)));
    /* The compiler can simplify with these few. */
    const double doubled = 2 * node->values[0];
    if (fabs(doubled) <= 4 && doubled == floor(doubled))
        return formatted(function, "splat(%d / 2.0)", (int)doubled);
    return formatted(function, "splat(%s[%zu])", pooled(function, "double", POOL_NUMBERS), pool_number(pool, node));
}

/* The element of a node that the current iteration needs. */
static const char *element(EmittedFunction *function, const Node *node)
{
    if (node_is_constant(node))
        return constant_element(function, node);
    const ptrdiff_t place = node->length > 1 ? reach_find(function->loop->nodes, node) : -1;
    if (place >= 0 && function->loop->passes[place] != function->pass)
        return formatted(function, "carried%u[i - first]", name_of(function, node));
    if (place >= 0 || (node->length == 1 && node->count > 0 && node->op < OP_SCATTER))
        return formatted(function, "t%u", name_of(function, node));
    return formatted(function, "%s[%s]", array(function, node), node->length > 1 ? "i" : "0");
}

static const char *constant_index(EmittedFunction *function, const Node *index)
{
    if (index->length == 1)
        return formatted(function, "%zu", (size_t)index->values[0]);
    return formatted(function, "%s[i]", pooled(function, "int", pool_indexes(function->emitter->pool, index)));
}

static const char *table(EmittedFunction *function, const Node *node)
{
    if (!node_is_constant(node))
        return formatted(function, "(Table){(const double *)%s, %zu, WIDTH, 1}", array(function, node), node->length);
    return formatted(function, "(Table){%s, %zu, 1, 0}",
                     pooled(function, "double", pool_values(function->emitter->pool, node)), node->length);
}

static const char *elementwise(EmittedFunction *function, const Node *node)
{
    const OpInfo *info = op_info(node->op);
    if (!info->code) {
        pool_add_callback(function->emitter->pool, node->op);
        return formatted(function, "call_back(%s + %d, %s, %s, %s)", pooled(function, "Callback", POOL_FUNCTIONS),
                         node->op, element(function, node->operands[0]),
                         element(function, node->operands[node->count > 1]),
                         element(function, node->operands[node->count - 1]));
    }
    const bool is_hot = function->is_integrand || node->length >= SHORT_LOOP;
    g_autoptr(GString) text = g_string_new(NULL);
    for (const char *c = info->compact && !is_hot ? info->compact : info->code; *c; c++) {
        if (*c == '$')
            g_string_append(text, element(function, node->operands[*++c - '0']));
        else
            g_string_append_c(text, *c);
    }
    return formatted(function, "%s", text->str);
}

/* Returns the number of the function. */
static size_t emit_integrand(Emitter *emitter, const Node *integral, const GPtrArray *companions)
{
    const size_t count = integral->body_count + companions->len, number = emitter->integrands++;
    g_autofree Output *outputs = g_new(Output, count);
    for (size_t b = 0; b < count; b++) {
        const bool is_own = b < integral->body_count;
        Node *body = is_own ? node_body(integral, b) : node_body(companions->pdata[b - integral->body_count], 0);
        outputs[b] = (Output){body, b, 1};
    }
    g_autoptr(Schedule) schedule = schedule_new(emitter->graph, outputs, count);
    g_autofree char *heading =
        g_strdup_printf("static inline void integrand_%zu(const Lanes *in, Lanes *out, const void *data)", number);
    emit_function(emitter, heading, schedule, true);
    return number;
}

static const char *integral(EmittedFunction *function, const Node *node)
{
    g_autoptr(GPtrArray) companions = schedule_companions(function->schedule, node);
    const size_t number = emit_integrand(function->emitter, node, companions);
    const unsigned count = node->body_count + companions->len;
    line(function, "Lanes sums%u[%u], arguments%u[%u];", name_of(function, node), count, name_of(function, node),
         node->count - 1);
    for (size_t k = 2; k < node->count; k++)
        line(function, "arguments%u[%zu] = %s;", name_of(function, node), k - 1, element(function, node->operands[k]));
    line(function, "integrate((Integrand){integrand_%zu, data, arguments%u, %u, %u}, %d, %s, %s, sums%u);", number,
         name_of(function, node), node->body_count - 1, count, node->operands[0]->length >= MANY_PANELS ? 4 : 1,
         element(function, node->operands[0]), element(function, node->operands[1]), name_of(function, node));
    return formatted(function, "sums%u[0]", name_of(function, node));
}

static const char *companion(EmittedFunction *function, const Node *node)
{
    const Node *leader = node->operands[0];
    g_autoptr(GPtrArray) companions = schedule_companions(function->schedule, leader);
    return formatted(function, "sums%u[%zu]", name_of(function, leader),
                     leader->body_count + (size_t)reach_find(companions, node));
}

static const char *expression(EmittedFunction *function, const Node *node)
{
    Node *const *x = node->operands;
    switch (node->op) {
    case OP_INTEGRAL:
        return integral(function, node);
    case OP_COMPANION:
        return companion(function, node);
    case OP_GATHER:
        if (node_is_constant(x[1]))
            return formatted(function, "%s[%s]", array(function, x[0]), constant_index(function, x[1]));
        return formatted(function, "lanes_look_up(%s, %s)", table(function, x[0]), element(function, x[1]));
    case OP_LOCATE:
        return formatted(function, "lanes_locate(%s, %s)", table(function, x[0]), element(function, x[1]));
    default:
        return elementwise(function, node);
    }
}

static void emit_element(EmittedFunction *function, const Node *node)
{
    line(function, "const Lanes t%u = %s;", name_of(function, node), expression(function, node));
    if (is_stored(function, node))
        line(function, "%s[%s] = t%u;", array(function, node), node->length > 1 ? "i" : "0", name_of(function, node));
}

static size_t blocks_of(size_t length)
{
    return (length + ROWS_AT_ONCE - 1) / ROWS_AT_ONCE;
}

static void emit_whole_array(EmittedFunction *function, const Node *node)
{
    const char *out = array(function, node), *last = array(function, node->operands[node->count - 1]);
    function->emitter->uses_matrices = true;
    if (node->op == OP_APPLY) {
        const size_t entry = pool_matrix(function->emitter->pool, node);
        line(function, "lanes_apply(%s, %s, %zu, %s, %s);", pooled(function, "double", entry),
             pooled(function, "int", entry + 1), blocks_of(node->length), last, out);
    } else if (node->op == OP_ACCUMULATE) {
        const size_t first = node->detail ? node->length - 1 : 0;
        line(function, "lanes_accumulate(%s + %zu, %zu, %d, %s + %zu);", last, first, node->length,
             node->detail ? -1 : 1, out, first);
    } else if (node->op == OP_FACTOR) {
        line(function, "lanes_factor(%s, %s, %zu, %s);", array(function, node->operands[0]), last,
             node->operands[0]->length, out);
    } else {
        line(function, "lanes_factor_gradient(%s, %zu, %s);", last, node->detail, out);
    }
}

static void start_reduction(EmittedFunction *function, const Node *node)
{
    if (node->op == OP_SUM || node->op == OP_LARGEST)
        line(function, "Lanes t%u = splat(%s);", name_of(function, node), node->op == OP_SUM ? "0" : "-INFINITE");
    else
        line(function, "LogSum total%u = {splat(%d), splat(0)};", name_of(function, node), node->op == OP_SUM_LOG);
}

static void continue_reduction(EmittedFunction *function, const Node *node)
{
    const char *x = element(function, node->operands[0]);
    const unsigned id = name_of(function, node);
    if (node->op == OP_SUM)
        line(function, "t%u += %s;", id, x);
    else if (node->op == OP_LARGEST)
        line(function, "t%u = choose(equal(t%u, t%u), lanes_at_least(%s, t%u), t%u);", id, id, id, x, id, id);
    else if (node->op == OP_SUM_LOG)
        line(function, "log_sum_add(&total%u, %s, i);", id, x);
    else
        line(function, "log1p_sum_add(&total%u, %s);", id, x);
}

static void finish_reduction(EmittedFunction *function, const Node *node)
{
    if (node->op == OP_SUM_LOG || node->op == OP_SUM_LOG1P)
        line(function, "const Lanes t%u = %s_sum_finish(total%u);", name_of(function, node),
             node->op == OP_SUM_LOG ? "log" : "log1p", name_of(function, node));
    if (is_stored(function, node))
        line(function, "%s[0] = t%u;", array(function, node), name_of(function, node));
}

/* Adding to one place in memory again and again is slow, so long runs of one index are summed in a register. */
static bool scatters_in_runs(const LoopTask *task)
{
    const Node *index = task->kind == TASK_SCATTER ? task->node->operands[task->place + 1] : NULL;
    if (!index || !node_is_constant(index))
        return false;
    size_t runs = 1;
    for (size_t i = 1; i < index->length; i++)
        runs += index->values[i] != index->values[i - 1];
    return index->length >= LONG_RUN * runs;
}

static void emit_scatter(EmittedFunction *function, const LoopTask *task)
{
    const Node *index = task->node->operands[task->place + 1];
    const char *value = element(function, task->node->operands[task->place]), *sums = array(function, task->node);
    if (scatters_in_runs(task))
        line(function, "lanes_add_to_run(%s, &%s, &run%u_%zu, %s);", sums, constant_index(function, index),
             name_of(function, task->node), task->place, value);
    else if (node_is_constant(index))
        line(function, "%s[%s] += %s;", sums, constant_index(function, index), value);
    else
        line(function, "lanes_deposit(%s, %s, %s);", sums, element(function, index), value);
}

static void emit_task(EmittedFunction *function, const LoopTask *task)
{
    if (task->kind == TASK_REDUCE)
        continue_reduction(function, task->node);
    else if (task->kind == TASK_OUTPUT)
        line(function, "out[%zu%s] = %s;", task->place, task->length > 1 ? " + i" : "", element(function, task->node));
    else if (task->kind == TASK_SCATTER)
        emit_scatter(function, task);
}

static void start_task(EmittedFunction *function, const LoopTask *task)
{
    if (task->kind == TASK_REDUCE)
        start_reduction(function, task->node);
    else if (scatters_in_runs(task))
        line(function, "Lanes run%u_%zu = splat(0);", name_of(function, task->node), task->place);
}

static void emit_pass(EmittedFunction *function, const Stage *loop, unsigned pass)
{
    if (loop->length > 1)
        line(function,
             loop->pass_count > 1 ? "for (long i = first; i < end; i++) {" : "for (long i = 0; i < %zu; i++) {",
             loop->length);
    function->loop = loop;
    function->pass = pass;
    for (size_t i = 0; i < loop->nodes->len; i++) {
        const Node *node = loop->nodes->pdata[i];
        if (loop->passes[i] != pass)
            continue;
        emit_element(function, node);
        if (loop->carried[i])
            line(function, "carried%u[i - first] = t%u;", name_of(function, node), name_of(function, node));
    }
    for (size_t t = 0; t < loop->tasks->len && pass + 1 == loop->pass_count; t++)
        emit_task(function, &g_array_index(loop->tasks, LoopTask, t));
    function->loop = NULL;
    if (loop->length > 1)
        line(function, "}");
}

static void emit_loop(EmittedFunction *function, const Stage *loop)
{
    if (loop->tasks->len == 0)
        return;
    for (size_t t = 0; t < loop->tasks->len; t++)
        start_task(function, &g_array_index(loop->tasks, LoopTask, t));
    if (loop->pass_count > 1) {
        line(function, "for (long first = 0; first < %zu; first += %d) {", loop->length, BLOCK_ROWS);
        line(function, "const long end = first + %d < %zu ? first + %d : %zu;", BLOCK_ROWS, loop->length, BLOCK_ROWS,
             loop->length);
    }
    for (size_t i = 0; i < loop->nodes->len; i++)
        if (loop->carried[i])
            line(function, "Lanes carried%u[%d];", name_of(function, loop->nodes->pdata[i]), BLOCK_ROWS);
    for (unsigned pass = 0; pass < loop->pass_count; pass++)
        emit_pass(function, loop, pass);
    if (loop->pass_count > 1)
        line(function, "}");
    for (size_t t = 0; t < loop->tasks->len; t++)
        if (g_array_index(loop->tasks, LoopTask, t).kind == TASK_REDUCE)
            finish_reduction(function, g_array_index(loop->tasks, LoopTask, t).node);
}

/* Scatters come first, so that one loop clears them all. */
static void lay_out_work(EmittedFunction *function)
{
    const Schedule *schedule = function->schedule;
    size_t slots = 0;
    for (int scatters = 1; scatters >= 0; scatters--) {
        for (size_t i = 0; i < schedule->reach->len; i++) {
            const Node *node = schedule->reach->pdata[i];
            if (!schedule->stored[i] || (node->op == OP_SCATTER) != scatters)
                continue;
            function->offsets[i] = slots;
            slots += node->op == OP_APPLY ? blocks_of(node->length) * ROWS_AT_ONCE : node->length;
        }
        if (scatters && slots)
            line(function, "for (long i = 0; i < %zu; i++) work[i] = splat(0);", slots);
    }
    function->emitter->work_slots = MAX(function->emitter->work_slots, slots);
}

static void emit_function(Emitter *emitter, const char *heading, const Schedule *schedule, bool is_integrand)
{
    g_autoptr(GString) text = g_string_new(NULL), declarations = g_string_new(NULL);
    g_autoptr(GStringChunk) strings = g_string_chunk_new(4096);
    g_autoptr(GHashTable) declared = g_hash_table_new(NULL, NULL);
    g_autofree size_t *offsets = g_new0(size_t, schedule->reach->len);
    EmittedFunction function = {emitter,  schedule,     is_integrand, text, strings, offsets,
                                declared, declarations, NULL,         0,    0};
    lay_out_work(&function);
    for (size_t s = 0; s < schedule->stages->len; s++) {
        const Stage *stage = &g_array_index(schedule->stages, Stage, s);
        if (!stage->node)
            emit_loop(&function, stage);
        else if (stage->node->op > OP_SCATTER)
            emit_whole_array(&function, stage->node);
        else
            emit_element(&function, stage->node);
    }
    g_string_append_printf(emitter->text, "\n%s\n{\n%s%s}\n", heading, declarations->str, text->str);
}

void emit_kernel(Emitter *emitter, size_t number, const Schedule *schedule)
{
    g_autofree char *heading = g_strdup_printf(
        "void kernel_%zu(const Lanes *restrict in, Lanes *restrict out, const void *data, Lanes *restrict work)",
        number);
    emit_function(emitter, heading, schedule, false);
}

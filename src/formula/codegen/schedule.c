#include "formula/codegen/schedule.h"

#include <stdint.h>

/* An element that costs less is computed again in a later loop, rather than stored. */
enum { WORTH_STORING = 8 };

/* A processor overlaps rows only while the chain of dependent instructions in a loop is short. So an operation that
 * costs this much gets a pass of its own, which makes a logistic regression 1.6 times as fast. */
enum { WORTH_A_PASS = 20, SHORTEST_SPLIT_LOOP = 64, MOST_SPLIT_NODES = 400 };

typedef struct {
    bool done;  /* its value can be had by any later stage */
    bool ready; /* a loop could compute it now */
    unsigned parts_left;
} Status;

typedef struct {
    Graph *graph;
    Schedule *schedule;
    Status *statuses;
    GArray *waiting; /* LoopTask */
} Planner;

static Status *status_of(const Planner *planner, const Node *node)
{
    return &planner->statuses[reach_find(planner->schedule->reach, node)];
}

static bool *stored_flag(const Planner *planner, const Node *node)
{
    return &planner->schedule->stored[reach_find(planner->schedule->reach, node)];
}

static bool is_reduction(const Node *node)
{
    return node->op >= OP_SUM && node->op <= OP_LARGEST;
}

static void wait_for(Planner *planner, TaskKind kind, Node *node, size_t place, size_t length)
{
    const LoopTask task = {kind, node, place, length};
    g_array_append_val(planner->waiting, task);
}

static void list_tasks(Planner *planner, Node *node)
{
    status_of(planner, node)->done = node->count == 0;
    if (is_reduction(node)) {
        wait_for(planner, TASK_REDUCE, node, 0, node->operands[0]->length);
        return;
    }
    *stored_flag(planner, node) |= node->op >= OP_SCATTER;
    if (node->op == OP_SCATTER) {
        status_of(planner, node)->parts_left = node->count / 2;
        for (size_t k = 0; k < node->count; k += 2)
            wait_for(planner, TASK_SCATTER, node, k, node->operands[k + 1]->length);
        return;
    }
    for (size_t k = 0; k < node->count; k++) {
        Node *operand = node->operands[k];
        if (node_maps_operand(node, k) || operand->count == 0 || *stored_flag(planner, operand))
            continue;
        *stored_flag(planner, operand) = true;
        if (operand->length > 1)
            wait_for(planner, TASK_STORE, operand, 0, operand->length);
    }
}

/* Schedules whatever needs no loop, and notes what a loop could compute. */
static void advance(Planner *planner)
{
    const GPtrArray *reach = planner->schedule->reach;
    for (size_t i = 0; i < reach->len; i++) {
        Node *node = reach->pdata[i];
        Status *status = &planner->statuses[i];
        status->ready = status->done || !(is_reduction(node) || node->op == OP_SCATTER);
        for (size_t k = 0; k < node->count && status->ready && !status->done; k++) {
            const Status *operand = status_of(planner, node->operands[k]);
            status->ready = node_maps_operand(node, k) ? operand->ready : operand->done;
        }
        if (status->ready && !status->done && (node->length == 1 || node->op > OP_SCATTER)) {
            const Stage stage = {.node = node};
            g_array_append_val(planner->schedule->stages, stage);
            status->done = true;
        }
    }
}

/* The one or two nodes whose elements a task consumes. */
static void task_sources(const LoopTask *task, Node *sources[2])
{
    const bool consumes_operands = task->kind == TASK_REDUCE || task->kind == TASK_SCATTER;
    sources[0] = consumes_operands ? task->node->operands[task->place] : task->node;
    sources[1] = task->kind == TASK_SCATTER ? task->node->operands[task->place + 1] : sources[0];
}

static bool task_is_ready(const Planner *planner, const LoopTask *task)
{
    Node *sources[2];
    task_sources(task, sources);
    return status_of(planner, sources[0])->ready && status_of(planner, sources[1])->ready;
}

/* An element that an earlier loop computed at some cost is fetched from there. */
static bool needs_computing(const Node *node, const void *context)
{
    const Planner *planner = context;
    const bool done = status_of(planner, node)->done;
    *stored_flag(planner, node) |= done && node->length > 1 && node->count > 0;
    return !done;
}

static GPtrArray *loop_nodes(Planner *planner, const GArray *tasks)
{
    g_autofree Node **sources = g_new(Node *, 2 * tasks->len);
    for (size_t t = 0; t < tasks->len; t++)
        task_sources(&g_array_index(tasks, LoopTask, t), sources + 2 * t);
    GPtrArray *nodes = graph_reach_within(planner->graph, sources, 2 * tasks->len, needs_computing, planner);
    for (size_t i = 0, count = nodes->len; i < count; i++) {
        if (((const Node *)nodes->pdata[i])->op != OP_INTEGRAL)
            continue;
        g_autoptr(GPtrArray) companions = schedule_companions(planner->schedule, nodes->pdata[i]);
        for (size_t c = 0; c < companions->len; c++)
            if (!g_ptr_array_find(nodes, companions->pdata[c], NULL))
                g_ptr_array_add(nodes, companions->pdata[c]);
    }
    g_ptr_array_sort(nodes, node_compare_ids);
    return nodes;
}

static void finish_loop(Planner *planner, const Stage *loop)
{
    for (size_t i = 0; i < loop->nodes->len; i++) {
        const Node *node = loop->nodes->pdata[i];
        status_of(planner, node)->done = *stored_flag(planner, node) || op_info(node->op)->cost >= WORTH_STORING;
    }
    for (size_t t = 0; t < loop->tasks->len; t++) {
        const LoopTask *task = &g_array_index(loop->tasks, LoopTask, t);
        Status *status = status_of(planner, task->node);
        status->done |= task->kind == TASK_REDUCE || (task->kind == TASK_SCATTER && --status->parts_left == 0);
    }
}

static bool has_own_pass(const Node *node)
{
    return op_info(node->op)->cost >= WORTH_A_PASS;
}

/* Costly operations go in odd passes, as early as they can. */
static void place_costly_nodes(Stage *loop)
{
    for (size_t i = 0; i < loop->nodes->len; i++) {
        const Node *node = loop->nodes->pdata[i];
        unsigned pass = 0;
        for (size_t k = 0; k < node->count; k++) {
            const ptrdiff_t operand = reach_find(loop->nodes, node->operands[k]);
            pass = operand < 0 ? pass : MAX(pass, (loop->passes[operand] + 1) / 2 * 2);
        }
        /* A companion is part of its integral's statement. */
        loop->passes[i] = node->op == OP_COMPANION ? pass - 1 : pass + has_own_pass(node);
        loop->pass_count = MAX(loop->pass_count, (loop->passes[i] + 1) / 2 * 2 + 1);
    }
}

/* Cheap ones go in even passes, as late as they can, so that few values are carried over. */
static void place_cheap_nodes(Stage *loop)
{
    const size_t count = loop->nodes->len;
    g_autofree unsigned *first_use = g_new(unsigned, count), *last_use = g_new0(unsigned, count);
    for (size_t i = 0; i < count; i++)
        first_use[i] = loop->pass_count - 1;
    for (size_t t = 0; t < loop->tasks->len; t++) {
        Node *sources[2];
        task_sources(&g_array_index(loop->tasks, LoopTask, t), sources);
        for (size_t s = 0; s < 2; s++)
            if (reach_find(loop->nodes, sources[s]) >= 0)
                last_use[reach_find(loop->nodes, sources[s])] = loop->pass_count - 1;
    }
    for (size_t i = count; i-- > 0;) {
        const Node *node = loop->nodes->pdata[i];
        if (!has_own_pass(node))
            loop->passes[i] = first_use[i] / 2 * 2;
        loop->carried[i] = last_use[i] > loop->passes[i];
        for (size_t k = 0; k < node->count; k++) {
            const ptrdiff_t operand = reach_find(loop->nodes, node->operands[k]);
            if (operand < 0)
                continue;
            first_use[operand] = MIN(first_use[operand], loop->passes[i]);
            last_use[operand] = MAX(last_use[operand], loop->passes[i]);
        }
    }
}

static void split_into_passes(Stage *loop)
{
    loop->pass_count = 1;
    loop->passes = g_new0(unsigned, loop->nodes->len);
    loop->carried = g_new0(bool, loop->nodes->len);
    if (loop->length < SHORTEST_SPLIT_LOOP || loop->nodes->len > MOST_SPLIT_NODES)
        return;
    place_costly_nodes(loop);
    place_cheap_nodes(loop);
}

/* Takes the shortest loop that can run. Long loops thus wait until all that they could be fused with is ready too. */
static void schedule_loop(Planner *planner)
{
    GArray *waiting = planner->waiting;
    Stage loop = {.length = SIZE_MAX, .tasks = g_array_new(FALSE, FALSE, sizeof(LoopTask))};
    for (size_t t = 0; t < waiting->len; t++)
        if (task_is_ready(planner, &g_array_index(waiting, LoopTask, t)))
            loop.length = MIN(loop.length, g_array_index(waiting, LoopTask, t).length);
    size_t left = 0;
    for (size_t t = 0; t < waiting->len; t++) {
        const LoopTask task = g_array_index(waiting, LoopTask, t);
        if (task.kind == TASK_STORE && status_of(planner, task.node)->done)
            continue;
        if (task.length == loop.length && task_is_ready(planner, &task))
            g_array_append_val(loop.tasks, task);
        else
            g_array_index(waiting, LoopTask, left++) = task;
    }
    g_array_set_size(waiting, left);
    loop.nodes = loop_nodes(planner, loop.tasks);
    split_into_passes(&loop);
    finish_loop(planner, &loop);
    g_array_append_val(planner->schedule->stages, loop);
}

static void stage_clear(gpointer data)
{
    Stage *stage = data;
    g_clear_pointer(&stage->nodes, g_ptr_array_unref);
    g_clear_pointer(&stage->tasks, g_array_unref);
    g_free(stage->passes);
    g_free(stage->carried);
}

Schedule *schedule_new(Graph *graph, const Output *outputs, size_t count)
{
    g_autofree Node **roots = g_new(Node *, count);
    for (size_t o = 0; o < count; o++)
        roots[o] = outputs[o].node;
    Schedule *schedule = g_new(Schedule, 1);
    schedule->reach = graph_reach(graph, roots, count);
    schedule->stored = g_new0(bool, schedule->reach->len);
    schedule->stages = g_array_new(FALSE, FALSE, sizeof(Stage));
    g_array_set_clear_func(schedule->stages, stage_clear);

    g_autofree Status *statuses = g_new0(Status, schedule->reach->len);
    g_autoptr(GArray) waiting = g_array_new(FALSE, FALSE, sizeof(LoopTask));
    Planner planner = {graph, schedule, statuses, waiting};
    for (size_t i = 0; i < schedule->reach->len; i++)
        list_tasks(&planner, schedule->reach->pdata[i]);
    for (size_t o = 0; o < count; o++)
        wait_for(&planner, TASK_OUTPUT, outputs[o].node, outputs[o].slot, outputs[o].length);
    while (waiting->len) {
        advance(&planner);
        schedule_loop(&planner);
    }
    return schedule;
}

void schedule_free(Schedule *schedule)
{
    if (!schedule)
        return;
    g_ptr_array_unref(schedule->reach);
    g_array_unref(schedule->stages);
    g_free(schedule->stored);
    g_free(schedule);
}

GPtrArray *schedule_companions(const Schedule *schedule, const Node *integral)
{
    GPtrArray *companions = g_ptr_array_new();
    for (size_t i = 0; i < schedule->reach->len; i++) {
        Node *node = schedule->reach->pdata[i];
        if (node->op == OP_COMPANION && node->operands[0] == integral)
            g_ptr_array_add(companions, node);
    }
    return companions;
}

static double node_operations(const Node *node)
{
    if (node->op == OP_APPLY)
        return (double)node->operands[0]->length;
    if (node->op == OP_FACTOR || node->op == OP_FACTOR_GRADIENT)
        return (double)node->length * (double)(node->op == OP_FACTOR ? node->operands[0]->length : node->detail) / 6;
    return (double)node->length * op_info(node->op)->cost;
}

double schedule_operations(const Schedule *schedule)
{
    double operations = 0;
    for (size_t s = 0; s < schedule->stages->len; s++) {
        const Stage *stage = &g_array_index(schedule->stages, Stage, s);
        if (stage->node)
            operations += node_operations(stage->node);
        else if (stage->tasks->len)
            operations += (double)stage->length * stage->tasks->len;
        for (size_t i = 0; stage->nodes && i < stage->nodes->len; i++)
            operations += node_operations(stage->nodes->pdata[i]);
    }
    return operations;
}

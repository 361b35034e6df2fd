/* Puts a graph in an order for execution, with as few passes over the rows as its dependencies allow. */
#pragma once

#include "formula/ir/graph.h"

/* A result of a kernel: `length` slots of its output, from `slot` on. */
typedef struct {
    Node *node;
    size_t slot, length;
} Output;

typedef enum { TASK_STORE, TASK_REDUCE, TASK_SCATTER, TASK_OUTPUT } TaskKind;

/* Something that a loop is run for. */
typedef struct {
    TaskKind kind;
    Node *node;
    size_t place; /* a scatter's operand, or an output's slot */
    size_t length;
} LoopTask;

/* Either one node, a scalar or an operation on whole arrays; or a loop. */
typedef struct {
    Node *node;
    size_t length;
    GPtrArray *nodes; /* what the loop computes for each element, operands first */
    GArray *tasks;
    /* A long loop may take a block of rows through several short passes. Then for each of `nodes`: its pass, and
     * whether a later pass needs it. The tasks are in the last pass. */
    unsigned pass_count, *passes;
    bool *carried;
} Stage;

typedef struct {
    GPtrArray *reach;
    GArray *stages;
    bool *stored; /* for each of `reach`: it has an array in the work space */
} Schedule;

Schedule *schedule_new(Graph *graph, const Output *outputs, size_t count);
void schedule_free(Schedule *schedule);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Schedule, schedule_free)

/* The OP_COMPANION nodes of an integral. */
GPtrArray *schedule_companions(const Schedule *schedule, const Node *integral);

/* A rough count of its arithmetic. */
double schedule_operations(const Schedule *schedule);

/* Writes a schedule as C. */
#pragma once

#include "formula/codegen/pool.h"
#include "formula/codegen/schedule.h"

/* The text of one library, which goes after the runtime's headers. */
typedef struct {
    Graph *graph;
    Constants *pool;
    GString *text;
    size_t work_slots; /* the most that any kernel needs */
    size_t integrands, statements;
    bool uses_matrices;
} Emitter;

/* Appends `void kernel_NUMBER(const Lanes *in, Lanes *out, const void *data, Lanes *work)`. */
void emit_kernel(Emitter *emitter, size_t number, const Schedule *schedule);

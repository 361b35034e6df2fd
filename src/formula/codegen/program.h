/* Compiled kernels, which read one array of input slots and write one of output slots. A slot holds a value for each of
 * `width` points. */
#pragma once

#include "base/team.h"
#include "formula/codegen/pool.h"
#include "formula/codegen/schedule.h"

enum { MAX_LANES = 8 };

typedef void CompiledKernel(const double *in, double *out, const void *data, double *work);

typedef struct {
    size_t width;
    double *in, *out, *work; /* point p of slot s is at [s * width + p] */
    const void *data;
    CompiledKernel **kernels;
    double *operations; /* for each kernel: a rough count of its arithmetic */
    void (*load)(const double *const *rows, long count, double *slots);
    void (*store)(const double *slots, long count, double *const *rows);
    Constants *pool;
    void *library;
} Program;

/* Collective. Each kernel is an array of Output. The graph must outlive the program. */
Program *program_compile(const Team *team, Graph *graph, GArray *const *kernels, size_t kernel_count,
                         size_t input_slots, GError **error);
void program_free(Program *program);

/* Sets `count` input slots from `width` rows. */
static inline void program_load(const Program *program, size_t slot, size_t count, const double *const *rows)
{
    program->load(rows, (long)count, program->in + slot * program->width);
}

static inline void program_run(const Program *program, size_t kernel)
{
    program->kernels[kernel](program->in, program->out, program->data, program->work);
}

/* Copies `count` output slots to `width` rows. */
static inline void program_store(const Program *program, size_t slot, size_t count, double *const *rows)
{
    program->store(program->out + slot * program->width, (long)count, rows);
}

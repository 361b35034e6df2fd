#include "formula/codegen/program.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

#include "base/compile.h"
#include "base/memory.h"
#include "formula/codegen/emit.h"

/* The C compiler takes about 20 seconds over this many. Vectors and columns count once, however long. */
enum { MAX_STATEMENTS = 50000 };

extern const char embedded_lanes[], embedded_matrices[], embedded_quadrature[];

static const char exports[] =
    "\nconst int lane_count = WIDTH;\n"
    "void load(const double *const *rows, long count, Lanes *lanes) { rows_to_lanes(rows, count, lanes); }\n"
    "void store(const Lanes *lanes, long count, double *const *rows) { lanes_to_rows(lanes, count, rows); }\n";

static const char *const flags[] = {"-O2",
                                    "-ffp-contract=fast",
                                    "-fno-math-errno",
                                    "-fno-trapping-math",
                                    "-fno-tree-vectorize",
                                    "-fno-stack-protector",
                                    "-pipe",
                                    "-nostdlib",
                                    NULL};

static double *slots_new(size_t count, size_t width)
{
    const size_t alignment = MAX_LANES * sizeof(double), size = (count * width / MAX_LANES + 1) * alignment;
    double *slots = aligned_alloc(alignment, size);
    return slots ? memset(slots, 0, size) : NULL;
}

static void link_kernels(Program *program, size_t kernel_count)
{
    const int width = *(const int *)dlsym(program->library, "lane_count");
    program->width = (size_t)width;
    program->data = pool_finish(program->pool, width);
    program->load = (__typeof__(program->load))dlsym(program->library, "load");
    program->store = (__typeof__(program->store))dlsym(program->library, "store");
    program->kernels = g_new(CompiledKernel *, kernel_count);
    for (size_t k = 0; k < kernel_count; k++) {
        g_autofree char *name = g_strdup_printf("kernel_%zu", k);
        program->kernels[k] = (CompiledKernel *)dlsym(program->library, name);
    }
}

static size_t output_slots(GArray *const *kernels, size_t kernel_count)
{
    size_t slots = 0;
    for (size_t k = 0; k < kernel_count; k++) {
        for (size_t o = 0; o < kernels[k]->len; o++) {
            const Output *output = &g_array_index(kernels[k], Output, o);
            slots = MAX(slots, output->slot + output->length);
        }
    }
    return slots;
}

static bool build(Program *program, const Team *team, Emitter *emitter, GError **error)
{
    if (emitter->statements > MAX_STATEMENTS)
        return fail_input(error,
                          "the formulas come to %zu operations, and the limit is %d; vectors and dot() count as one",
                          emitter->statements, MAX_STATEMENTS);
    g_autofree char *source =
        g_strconcat("#define GENERATED\n", embedded_lanes, emitter->uses_matrices ? embedded_matrices : "",
                    emitter->integrands ? embedded_quadrature : "", exports, emitter->text->str, NULL);
    program->library = compile_text(team, source, flags, error);
    return program->library;
}

Program *program_compile(const Team *team, Graph *graph, GArray *const *kernels, size_t kernel_count,
                         size_t input_slots, GError **error)
{
    Program *program = g_new0(Program, 1);
    program->pool = pool_new();
    program->operations = g_new(double, kernel_count);
    g_autoptr(GString) text = g_string_new(NULL);
    Emitter emitter = {.graph = graph, .pool = program->pool, .text = text};
    for (size_t k = 0; k < kernel_count; k++) {
        g_autoptr(Schedule) schedule = schedule_new(graph, (const Output *)kernels[k]->data, kernels[k]->len);
        program->operations[k] = schedule_operations(schedule);
        emit_kernel(&emitter, k, schedule);
    }
    if (build(program, team, &emitter, error)) {
        link_kernels(program, kernel_count);
        program->in = slots_new(input_slots, program->width);
        program->out = slots_new(output_slots(kernels, kernel_count), program->width);
        program->work = slots_new(emitter.work_slots, program->width);
        if (!program->in || !program->out || !program->work)
            fail_running(error, "there is not enough memory to evaluate the formulas");
        if (team->agree(team, error))
            return program;
    }
    program_free(program);
    return NULL;
}

void program_free(Program *program)
{
    if (!program)
        return;
    if (program->library)
        dlclose(program->library);
    pool_free(program->pool);
    free(program->in);
    free(program->out);
    free(program->work);
    FREE_ALL(program->kernels, program->operations, program);
}

#include "kernel/probe.h"

#include <string.h>

typedef struct {
    Kernel kernel;
    int chains;
    GArray *thetas;
} Probe;

void probe_pack(Pack *tuning, int chains, GArray *thetas)
{
    PACK(tuning, chains);
    pack_array(tuning, thetas);
}

size_t probe_note_length(const Target *target)
{
    return 1 + target->point_size / sizeof(double);
}

const Point *probe_result(const Target *target, const Walker *walkers, int chains, size_t row, Outcome *outcome)
{
    const double *note = &g_array_index(walkers[row % chains].notes, double, row / chains * probe_note_length(target));
    if (outcome)
        *outcome = (Outcome)note[0];
    return (const Point *)(note + 1);
}

static Kernel *probe_open(Target *target, Pack *tuning)
{
    Probe *probe = g_new(Probe, 1);
    *probe = (Probe){.kernel = {&kernel_probe, target}, .thetas = g_array_new(FALSE, FALSE, sizeof(double))};
    PACK(tuning, probe->chains);
    pack_array(tuning, probe->thetas);
    return &probe->kernel;
}

static void probe_close(Kernel *kernel)
{
    g_array_unref(((Probe *)kernel)->thetas);
    g_free(kernel);
}

static void probe_ask(Kernel *kernel, Walker *walker, Evaluation *request)
{
    const Probe *probe = (const Probe *)kernel;
    const size_t dim = kernel->target->dim;
    const size_t row = walker->chain + walker->notes->len / probe_note_length(kernel->target) * probe->chains;
    memcpy(request->point->theta, (const double *)probe->thetas->data + row * dim, dim * sizeof(double));
}

static bool probe_tell(Kernel *kernel, Walker *walker, const Evaluation *result, Transition *transition)
{
    double *note = walker_note(walker, probe_note_length(kernel->target));
    note[0] = result->outcome;
    memcpy(note + 1, result->point, kernel->target->point_size);
    transition->acceptance = NAN;
    return true;
}

const KernelType kernel_probe = {"probe", probe_open, probe_close, probe_ask, probe_tell};

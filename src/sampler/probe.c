#include "sampler/probe.h"

#include <string.h>

typedef struct {
    Kernel kernel;
    int chains;
    GArray *thetas;
    double likelihood_weight;
    size_t note_length;
} Probe;

void probe_pack(Pack *tuning, int chains, GArray *thetas)
{
    PACK(tuning, chains);
    pack_array(tuning, thetas);
}

void slope_pack(Pack *tuning, int chains, GArray *thetas, double likelihood_weight)
{
    probe_pack(tuning, chains, thetas);
    PACK(tuning, likelihood_weight);
}

size_t probe_note_length(const Target *target)
{
    return 1 + target->point_size / sizeof(double);
}

static const double *note_of(const Walker *walkers, int chains, size_t row, size_t length)
{
    return &g_array_index(walkers[row % chains].notes, double, row / chains * length);
}

const Point *probe_result(const Target *target, const Walker *walkers, int chains, size_t row, Outcome *outcome)
{
    const double *note = note_of(walkers, chains, row, probe_note_length(target));
    if (outcome)
        *outcome = (Outcome)note[0];
    return (const Point *)(note + 1);
}

const Point *slope_result(const Target *target, const Walker *walkers, int chains, size_t row, const double **gradient)
{
    const double *note = note_of(walkers, chains, row, probe_note_length(target) + target->dim);
    *gradient = note + probe_note_length(target);
    return (const Point *)(note + 1);
}

static Kernel *probe_open(Target *target, Pack *tuning)
{
    Probe *probe = g_new(Probe, 1);
    *probe = (Probe){.kernel = {&kernel_probe, target}, .thetas = g_array_new(FALSE, FALSE, sizeof(double))};
    probe->note_length = probe_note_length(target);
    PACK(tuning, probe->chains);
    pack_array(tuning, probe->thetas);
    return &probe->kernel;
}

static Kernel *slope_open(Target *target, Pack *tuning)
{
    Probe *probe = (Probe *)probe_open(target, tuning);
    probe->kernel = (Kernel){&kernel_slope, target, .needs_gradient = true};
    probe->note_length += target->dim;
    PACK(tuning, probe->likelihood_weight);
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
    const size_t row = walker->chain + walker->notes->len / probe->note_length * probe->chains;
    memcpy(request->point->theta, (const double *)probe->thetas->data + row * dim, dim * sizeof(double));
    if (kernel->needs_gradient)
        request->likelihood_weight = probe->likelihood_weight;
}

static bool probe_tell(Kernel *kernel, Walker *walker, const Evaluation *result, Transition *transition)
{
    double *note = walker_note(walker, ((const Probe *)kernel)->note_length);
    note[0] = result->outcome;
    memcpy(note + 1, result->point, kernel->target->point_size);
    if (kernel->needs_gradient)
        memcpy(note + probe_note_length(kernel->target), result->gradient, kernel->target->dim * sizeof *note);
    transition->acceptance = NAN;
    return true;
}

const KernelType kernel_probe = {"probe", probe_open, probe_close, probe_ask, probe_tell};
const KernelType kernel_slope = {"slope", slope_open, probe_close, probe_ask, probe_tell};

#include "sampler/probe.h"

#include <string.h>

typedef struct {
    Kernel kernel;
    int chains;
    GArray *thetas;
    double likelihood_weight;
    size_t sample_length;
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

size_t probe_sample_length(const Target *target)
{
    return 1 + target->point_size / sizeof(double);
}

static const double *sample_of(const Walker *walkers, int chains, size_t row, size_t length)
{
    return &g_array_index(walkers[row % chains].samples, double, row / chains * length);
}

const Point *probe_result(const Target *target, const Walker *walkers, int chains, size_t row, Outcome *outcome)
{
    const double *sample = sample_of(walkers, chains, row, probe_sample_length(target));
    if (outcome)
        *outcome = (Outcome)sample[0];
    return (const Point *)(sample + 1);
}

const Point *slope_result(const Target *target, const Walker *walkers, int chains, size_t row, const double **gradient)
{
    const double *sample = sample_of(walkers, chains, row, probe_sample_length(target) + target->dim);
    *gradient = sample + probe_sample_length(target);
    return (const Point *)(sample + 1);
}

static Kernel *probe_open(Target *target, Pack *tuning)
{
    Probe *probe = g_new(Probe, 1);
    *probe = (Probe){.kernel = {&kernel_probe, target}, .thetas = g_array_new(FALSE, FALSE, sizeof(double))};
    probe->sample_length = probe_sample_length(target);
    PACK(tuning, probe->chains);
    pack_array(tuning, probe->thetas);
    return &probe->kernel;
}

static Kernel *slope_open(Target *target, Pack *tuning)
{
    Probe *probe = (Probe *)probe_open(target, tuning);
    probe->kernel = (Kernel){&kernel_gradient, target, .needs_gradient = true};
    probe->sample_length += target->dim;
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
    const size_t row = walker->chain + walker->samples->len / probe->sample_length * probe->chains;
    memcpy(request->point->theta, (const double *)probe->thetas->data + row * dim, dim * sizeof(double));
    if (kernel->needs_gradient)
        request->likelihood_weight = probe->likelihood_weight;
}

static bool probe_tell(Kernel *kernel, Walker *walker, const Evaluation *result, Transition *transition)
{
    double *sample = walker_sample(walker, ((const Probe *)kernel)->sample_length);
    sample[0] = result->outcome;
    memcpy(sample + 1, result->point, kernel->target->point_size);
    if (kernel->needs_gradient)
        memcpy(sample + probe_sample_length(kernel->target), result->gradient, kernel->target->dim * sizeof *sample);
    transition->acceptance = NAN;
    return true;
}

const KernelType kernel_probe = {"probe", probe_open, probe_close, probe_ask, probe_tell};
const KernelType kernel_gradient = {"slope", slope_open, probe_close, probe_ask, probe_tell};

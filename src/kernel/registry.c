#include "kernel/fitted.h"
#include "kernel/metropolis.h"
#include "kernel/nuts.h"
#include "kernel/probe.h"
#include "kernel/tempering.h"

static const KernelType *const TYPES[] = {&kernel_probe,  &kernel_slope, &kernel_metropolis,
                                          &kernel_fitted, &kernel_nuts,  &kernel_tempering};

Kernel *kernel_open(const char *name, Target *target, GBytes *tuning)
{
    Pack pack = pack_reader(tuning);
    for (size_t t = 0; t < G_N_ELEMENTS(TYPES); t++)
        if (g_str_equal(TYPES[t]->name, name))
            return TYPES[t]->open(target, &pack);
    return NULL;
}

void kernel_close(Kernel *kernel)
{
    kernel->type->close(kernel);
}

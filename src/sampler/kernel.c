#include "sampler/kernel.h"

#include <math.h>

Kernel *kernel_open(const KernelType *const *types, const char *name, Target *target, GBytes *tuning)
{
    Pack pack = pack_reader(tuning);
    for (; *types; types++)
        if (g_str_equal((*types)->name, name))
            return (*types)->open(target, &pack);
    return NULL;
}

void kernel_close(Kernel *kernel)
{
    kernel->type->close(kernel);
}

void walker_init(Walker *walker, const Target *target, uint64_t seed, int chain)
{
    *walker = (Walker){
        .chain = chain,
        .random = random_stream(seed, chain),
        .point = g_malloc0(target->point_size),
        .samples = g_array_new(FALSE, FALSE, sizeof(double)),
    };
    walker->point->log_prior = -INFINITY;
}

void walker_clear(Walker *walker)
{
    g_free(walker->point);
    g_free(walker->scratch);
    g_array_unref(walker->samples);
}

void walker_pack(Walker *walker, const Target *target, Pack *pack)
{
    PACK(pack, walker->random);
    pack_memory(pack, walker->point, target->point_size);
    PACK(pack, walker->scratch_length);
    pack_doubles(pack, &walker->scratch, walker->scratch_length);
    pack_array(pack, walker->samples);
}

void walker_resize_scratch(Walker *walker, size_t length)
{
    /* A checkpoint may come during a call, which holds a point in the scratch. */
    if (length == walker->scratch_length)
        return;
    walker->scratch = g_renew(double, walker->scratch, length);
    for (size_t i = walker->scratch_length; i < length; i++)
        walker->scratch[i] = 0;
    walker->scratch_length = length;
}

double *walker_sample(Walker *walker, size_t count)
{
    g_array_set_size(walker->samples, walker->samples->len + count);
    return &g_array_index(walker->samples, double, walker->samples->len - count);
}

bool walker_accepts(Walker *walker, double log_ratio, double *probability)
{
    *probability = log_ratio >= 0 ? 1 : log_ratio < 0 ? exp(log_ratio) : 0;
    return random_uniform(&walker->random) < *probability;
}

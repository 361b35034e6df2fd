/* What passes between the NUTS kernel and its warm-up. */
#include "method/nuts/kernel.h"

void nuts_tuning_pack(NutsTuning *tuning, Pack *pack)
{
    PACK(pack, tuning->metric_count);
    PACK(pack, tuning->step_size_count);
    if (pack->reading)
        tuning->metrics = g_new0(Metric *, tuning->metric_count);
    for (size_t i = 0; i < tuning->metric_count; i++)
        metric_pack(&tuning->metrics[i], pack);
    pack_doubles(pack, &tuning->step_sizes, tuning->step_size_count);
    PACK(pack, tuning->usual_steps);
    PACK(pack, tuning->max_depth);
    PACK(pack, tuning->steer_to);
    PACK(pack, tuning->most_halvings);
    PACK(pack, tuning->sample_after);
    PACK(pack, tuning->sample_every);
}

void nuts_tuning_clear(NutsTuning *tuning)
{
    for (size_t i = 0; i < tuning->metric_count; i++)
        metric_free(tuning->metrics[i]);
    g_free(tuning->metrics);
    g_free(tuning->step_sizes);
    *tuning = (NutsTuning){0};
}

const NutsTally *nuts_tally(const Walker *walker)
{
    return (const NutsTally *)walker->samples->data;
}

size_t nuts_draw_count(const Walker *walker, size_t dim)
{
    return (walker->samples->len - nuts_tally_length(dim)) / nuts_draw_length(dim);
}

const NutsDraw *nuts_draw(const Walker *walker, size_t dim, size_t index)
{
    const size_t offset = nuts_tally_length(dim) + index * nuts_draw_length(dim);
    return (const NutsDraw *)&g_array_index(walker->samples, double, offset);
}

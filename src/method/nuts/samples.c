/* What passes between the NUTS kernel and its warm-up. */
#include "method/nuts/kernel.h"

#include "method/nuts/tuning.h"
#include "numeric/dense.h"
#include "sampler/metric_fit.h"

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
    PACK(pack, tuning->curvature);
    PACK(pack, tuning->max_depth);
    PACK(pack, tuning->steer_to);
    PACK(pack, tuning->most_halvings);
    PACK(pack, tuning->sample_after);
    PACK(pack, tuning->sample_every);
    PACK(pack, tuning->summarised);
    PACK(pack, tuning->first_pooled);
    PACK(pack, tuning->end_of_pooled);
    PACK(pack, tuning->walled);
}

void nuts_tuning_clear(NutsTuning *tuning)
{
    for (size_t i = 0; i < tuning->metric_count; i++)
        metric_free(tuning->metrics[i]);
    g_free(tuning->metrics);
    g_free(tuning->step_sizes);
    *tuning = (NutsTuning){0};
}

/* Of one parameter. Positions are measured from the first, lest a large offset swamp a narrow direction. */
typedef struct {
    double first, mean, scatter, slope, slope_scatter;
} RunningMoments;
G_STATIC_ASSERT(sizeof(RunningMoments) == NUTS_MOMENTS * sizeof(double));

static void add_value(double value, double count, double *mean, double *scatter)
{
    const double gap = value - *mean;
    *mean += gap / count;
    *scatter += gap * (value - *mean);
}

static double implied_width(const RunningMoments *moments, double count, double reach)
{
    return metric_fit_scale(sqrt(moments->scatter / count), moments->slope, sqrt(moments->slope_scatter / count),
                            reach);
}

void nuts_summarise(const NutsTuning *tuning, const Target *target, const Metric *metric, const double *x,
                    const double *force, int64_t count, double *moments, NutsTally *tally)
{
    RunningMoments *running = (RunningMoments *)moments;
    const double n = (double)count;
    g_autofree double *scaled = dense_new(2 * metric->padded);
    double *whitened = scaled + metric->padded;
    for (size_t i = 0; i < target->dim; i++) {
        const Column *column = &target->schema->columns[i];
        running[i].first = count == 1 ? x[i] : running[i].first;
        const double offset = x[i] - running[i].first;
        scaled[i] = (column->periodic ? remainder(offset, column->upper - column->lower) : offset) / metric->scale[i];
    }
    metric_unstretch(metric, scaled, whitened);
    for (size_t i = 0; i < target->dim; i++) {
        add_value(whitened[i], n, &running[i].mean, &running[i].scatter);
        add_value(force[i], n, &running[i].slope, &running[i].slope_scatter);
    }
    if (count != tuning->summarised)
        return;
    tally->log_volumes[false] = tally->log_volumes[true] = metric_log_volume(metric);
    for (size_t i = 0; i < target->dim; i++) {
        /* Where a chain did not move, its step size is all there is to go by. */
        tally->log_volumes[false] += log(implied_width(&running[i], n, MASS_REACH) ?: tally->step_size);
        tally->log_volumes[true] += log(implied_width(&running[i], n, WALLED_REACH) ?: tally->step_size);
        tally->vector[i] = implied_width(&running[i], n, tuning->walled || tally->walls ? WALLED_REACH : OPEN_REACH);
    }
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

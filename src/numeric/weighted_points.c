#include "numeric/weighted_points.h"

#include <math.h>
#include <string.h>

#include "numeric/dense.h"

Swarm *swarm_new(size_t dim)
{
    Swarm *swarm = g_new(Swarm, 1);
    *swarm = (Swarm){dim, g_array_new(FALSE, FALSE, sizeof(double)), g_array_new(FALSE, FALSE, sizeof(double))};
    return swarm;
}

void swarm_free(Swarm *swarm)
{
    g_array_unref(swarm->rows);
    g_array_unref(swarm->weights);
    g_free(swarm);
}

void swarm_pack(Swarm *swarm, Pack *pack)
{
    pack_array(pack, swarm->rows);
    pack_array(pack, swarm->weights);
}

void swarm_add(Swarm *swarm, const double *x, double weight)
{
    g_array_append_vals(swarm->rows, x, swarm->dim);
    g_array_append_val(swarm->weights, weight);
}

void swarm_append(Swarm *swarm, const Swarm *part, double factor)
{
    for (size_t i = 0; i < swarm_count(part); i++)
        if (factor * swarm_weights(part)[i] > 0)
            swarm_add(swarm, swarm_row(part, i), factor * swarm_weights(part)[i]);
}

double swarm_total(const Swarm *swarm)
{
    double total = 0;
    for (size_t i = 0; i < swarm_count(swarm); i++)
        total += swarm_weights(swarm)[i];
    return total;
}

double swarm_from_log_weights(Swarm *swarm)
{
    const size_t count = swarm_count(swarm);
    double *weights = swarm_weights(swarm);
    const double log_mean = log_sum_exp(weights, count) - log(count);
    for (size_t i = 0; i < count; i++)
        weights[i] = isfinite(log_mean) ? fmin(exp(weights[i] - log_mean), sqrt(count)) : 0;
    const double squares = dense_dot(weights, weights, count), factor = squares > 0 ? swarm_total(swarm) / squares : 0;
    for (size_t i = 0; i < count; i++)
        weights[i] *= factor;
    return log_mean;
}

void swarm_thin(Swarm *swarm, size_t most, Random *random)
{
    double *weights = swarm_weights(swarm);
    const double least = swarm_total(swarm) / most;
    size_t kept = 0;
    for (size_t i = 0; i < swarm_count(swarm); i++) {
        const double floor = swarm_count(swarm) > most ? least : least / 100;
        if (!(weights[i] > floor * random_uniform(random)))
            continue;
        memmove(swarm_row(swarm, kept), swarm_row(swarm, i), swarm->dim * sizeof(double));
        weights[kept++] = fmax(weights[i], floor);
    }
    g_array_set_size(swarm->rows, kept * swarm->dim);
    g_array_set_size(swarm->weights, kept);
}

#include "warmup/wall_fit.h"

#include <math.h>

#include "numeric/dense.h"

/* Logistic regression by Newton's method, with the first `possible` rows on the positive side. */
static double *separate(const double *inputs, size_t count, size_t possible, size_t length)
{
    /* Keeps the wall soft where the points leave its place in doubt. */
    const double ridge = 0.02;
    double *plane = dense_new(length);
    g_autofree double *system = dense_new(length * length);
    g_autofree double *step = dense_new(length);
    g_autofree double *scaled = dense_new(count * length);
    for (int iteration = 0; iteration < 15; iteration++) {
        for (size_t j = 0; j < length; j++)
            step[j] = -ridge * plane[j];
        for (size_t i = 0; i < count; i++) {
            const double *input = inputs + i * length, chance = 1 / (1 + exp(-dense_dot(plane, input, length)));
            for (size_t j = 0; j < length; j++) {
                step[j] += ((i < possible) - chance) * input[j];
                scaled[i * length + j] = chance * (1 - chance) * input[j];
            }
        }
        dense_multiply_transposed(scaled, inputs, length, count, length, system);
        for (size_t j = 0; j < length; j++)
            system[j * length + j] += ridge;
        if (!dense_cholesky(system, length))
            break;
        dense_cholesky_solve(system, length, step);
        for (size_t j = 0; j < length; j++)
            plane[j] += step[j];
    }
    return plane;
}

void surrogate_find_wall(Surrogate *surrogate, const double *possible, size_t possible_count, const double *impossible,
                         size_t impossible_count)
{
    const size_t length = surrogate->dim + 1, count = possible_count + impossible_count;
    g_clear_pointer(&surrogate->wall, g_free);
    if (impossible_count < length + count / 100)
        return;
    g_autofree double *inputs = dense_new(count * length);
    surrogate_whiten(surrogate, possible, possible_count, inputs);
    surrogate_whiten(surrogate, impossible, impossible_count, inputs + possible_count * length);
    surrogate->wall = separate(inputs, count, possible_count, length);

    size_t shut_out[2] = {0};
    for (size_t i = 0; i < count; i++)
        shut_out[i < possible_count] += !(surrogate_log_wall(surrogate, inputs + i * length) > -1);
    if (shut_out[1] > possible_count / 300 || shut_out[0] < impossible_count / 4)
        g_clear_pointer(&surrogate->wall, g_free);
}

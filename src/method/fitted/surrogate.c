#include "method/fitted/surrogate.h"

#include <math.h>
#include <string.h>

#include "numeric/dense.h"

Surrogate *surrogate_new(size_t dim, const double *mean, const double *factor)
{
    Surrogate *surrogate = g_new(Surrogate, 1);
    *surrogate = (Surrogate){
        dim, 0, dense_copy(mean, dim), dense_copy(factor, dim * dim), dense_new(dim * dim), dense_identity(dim + 1)};
    g_autofree double *inverse = dense_copy(factor, dim * dim);
    dense_invert_lower(inverse, dim);
    dense_transpose(inverse, dim, dim, surrogate->whitener);
    surrogate->input[(dim + 1) * (dim + 1) - 1] = 0;
    return surrogate;
}

Surrogate *surrogate_copy(const Surrogate *surrogate)
{
    const size_t dim = surrogate->dim;
    Surrogate *copy = g_new(Surrogate, 1);
    *copy = (Surrogate){
        .dim = dim,
        .units = surrogate->units,
        .origin = dense_copy(surrogate->origin, dim),
        .factor = dense_copy(surrogate->factor, dim * dim),
        .flattening = surrogate->flattening,
        .whitener = dense_copy(surrogate->whitener, dim * dim),
        .input = dense_copy(surrogate->input, (dim + 1) * surrogate_features(surrogate)),
        .output = dense_copy(surrogate->output, surrogate->units * dim),
        .wall = dense_copy(surrogate->wall, dim + 1),
    };
    return copy;
}

void surrogate_free(Surrogate *surrogate)
{
    if (!surrogate)
        return;
    FREE_ALL(surrogate->origin, surrogate->factor, surrogate->whitener, surrogate->input, surrogate->output,
             surrogate->wall, surrogate);
}

void surrogate_rebase(Surrogate *surrogate, const double *mean, const double *factor)
{
    const size_t dim = surrogate->dim, length = dim + 1, width = surrogate_features(surrogate);
    /* Row i of `change` is the old u of the new u's unit vector i. */
    g_autofree double *change = dense_new(length * length);
    g_autofree double *linear = dense_new(dim * dim);
    dense_multiply_transposed(factor, surrogate->whitener, dim, dim, dim, linear);
    for (size_t i = 0; i < dim; i++)
        memcpy(change + i * length, linear + i * dim, dim * sizeof *linear);
    surrogate_whiten(surrogate, mean, 1, change + dim * length);

    g_autofree double *old_input = surrogate->input;
    surrogate->input = dense_new(length * width);
    dense_multiply(change, old_input, length, length, width, surrogate->input);
    g_autoptr(Surrogate) frame = surrogate_new(dim, mean, factor);
    memcpy(surrogate->origin, frame->origin, dim * sizeof *mean);
    memcpy(surrogate->factor, factor, dim * dim * sizeof *factor);
    memcpy(surrogate->whitener, frame->whitener, dim * dim * sizeof *mean);
    g_clear_pointer(&surrogate->wall, g_free);
}

void surrogate_grow(Surrogate *surrogate, size_t units, Random *random)
{
    const size_t length = surrogate->dim + 1, old_units = surrogate->units, old_width = surrogate_features(surrogate);
    g_autofree double *old_input = surrogate->input;
    surrogate->units = units;
    const size_t width = surrogate_features(surrogate);
    surrogate->input = dense_new(length * width);
    for (size_t i = 0; i < length; i++) {
        double *row = surrogate->input + i * width;
        const double *old_row = old_input + i * old_width;
        for (size_t column = length; column < width; column++)
            row[column] = 0.4 * random_normal(random) / sqrt(length);
        memcpy(row, old_row, (length + old_units) * sizeof *row);
        memcpy(row + length + units, old_row + length + old_units, old_units * sizeof *row);
    }
    surrogate->output = g_renew(double, surrogate->output, (units * surrogate->dim));
    for (size_t i = old_units * surrogate->dim; i < units * surrogate->dim; i++)
        surrogate->output[i] = 0.05 * random_normal(random) / sqrt(length);
}

void surrogate_pack(Surrogate **place, size_t dim, Pack *pack)
{
    const bool present = pack_presence(pack, *place);
    if (pack->reading) {
        surrogate_free(*place);
        *place = present ? g_new0(Surrogate, 1) : NULL;
    }
    Surrogate *surrogate = *place;
    if (!surrogate)
        return;
    surrogate->dim = dim;
    PACK(pack, surrogate->units);
    pack_doubles(pack, &surrogate->origin, dim);
    PACK(pack, surrogate->flattening);
    pack_doubles(pack, &surrogate->factor, dim * dim);
    pack_doubles(pack, &surrogate->whitener, dim * dim);
    pack_doubles(pack, &surrogate->input, (dim + 1) * surrogate_features(surrogate));
    pack_doubles(pack, &surrogate->output, surrogate->units * dim);
    pack_doubles(pack, &surrogate->wall, dim + 1);
}

void surrogate_whiten(const Surrogate *surrogate, const double *rows, size_t count, double *inputs)
{
    enum { BLOCK = 8 };
    const size_t dim = surrogate->dim;
    double *shifted = g_newa(double, 2 * BLOCK * dim), *white = shifted + BLOCK * dim;
    for (size_t first = 0; first < count; first += BLOCK) {
        const size_t block = MIN(BLOCK, count - first);
        for (size_t r = 0; r < block; r++)
            for (size_t i = 0; i < dim; i++)
                shifted[r * dim + i] = rows[(first + r) * dim + i] - surrogate->origin[i];
        dense_multiply(shifted, surrogate->whitener, block, dim, dim, white);
        for (size_t r = 0; r < block; r++)
            *(double *)mempcpy(inputs + (first + r) * (dim + 1), white + r * dim, dim * sizeof *white) = 1;
    }
}

static size_t activations_length(const Surrogate *surrogate)
{
    return surrogate_features(surrogate) + 2 * surrogate->units + surrogate->dim;
}

static Activations activations_in(const Surrogate *surrogate, size_t count, double *memory)
{
    double *hidden = memory + count * surrogate_features(surrogate), *residuals = hidden + count * surrogate->units;
    return (Activations){memory, hidden, residuals, residuals + count * surrogate->dim};
}

Activations surrogate_activations(const Surrogate *surrogate, size_t count)
{
    return activations_in(surrogate, count, g_new(double, (count * activations_length(surrogate))));
}

/* The gate is exp(4 asinh(t / 4)) - 1: exponential over a scale's usual range, yet never more than quartic. */
static inline double gate(double t, double *slope)
{
    const double root = sqrt(1 + t * t / 16), rise = square(square(t / 4 + root));
    *slope = rise / root;
    return rise - 1;
}

VECTORISED void surrogate_forward(const Surrogate *surrogate, const double *inputs, size_t count, size_t known,
                                  Activations layers, double *values)
{
    const size_t dim = surrogate->dim, units = surrogate->units, width = surrogate_features(surrogate);
    dense_multiply_from(inputs, surrogate->input, count, dim + 1, known, width, layers.features);
    for (size_t r = 0; r < count; r++) {
        const double *gates = layers.features + r * width + dim + 1, *terms = gates + units;
#pragma omp simd
        for (size_t k = 0; k < units; k++) {
            double unused = 0;
            layers.hidden[r * units + k] = gate(gates[k], &unused) * terms[k];
        }
    }
    dense_multiply(layers.hidden, surrogate->output, count, units, dim, layers.residuals);
    for (size_t r = 0; r < count; r++) {
#pragma omp simd
        for (size_t i = 0; i < dim; i++)
            layers.residuals[r * dim + i] += layers.features[r * width + i];
    }
    for (size_t r = 0; r < count; r++) {
        const double *residuals = layers.residuals + r * dim;
        const double squares = dense_dot(residuals, residuals, dim), k = surrogate->flattening;
        values[r] = layers.features[r * width + dim] - (k > 0 ? log1p(k * squares) / k : squares) / 2;
    }
}

VECTORISED void surrogate_backward(const Surrogate *surrogate, size_t count, Activations layers, const double *factors)
{
    const size_t dim = surrogate->dim, units = surrogate->units, width = surrogate_features(surrogate);
    for (size_t r = 0; r < count; r++) {
        double *residuals = layers.residuals + r * dim, *features = layers.features + r * width;
        const double pull = -factors[r] / (1 + surrogate->flattening * dense_dot(residuals, residuals, dim));
#pragma omp simd
        for (size_t i = 0; i < dim; i++)
            features[i] = residuals[i] *= pull;
        features[dim] = factors[r];
    }
    dense_apply_each(surrogate->output, layers.residuals, count, units, dim, layers.by_unit);
    for (size_t r = 0; r < count; r++) {
        double *gates = layers.features + r * width + dim + 1, *terms = gates + units;
#pragma omp simd
        for (size_t k = 0; k < units; k++) {
            double slope = 0;
            const double size = gate(gates[k], &slope), by_unit = layers.by_unit[r * units + k];
            gates[k] = by_unit * terms[k] * slope;
            terms[k] = by_unit * size;
        }
    }
}

void surrogate_gradient(const Surrogate *surrogate, const double *x, double *gradient)
{
    const size_t dim = surrogate->dim;
    double *input = g_newa(double, dim + 1 + activations_length(surrogate)), value = 0;
    const Activations row = activations_in(surrogate, 1, input + dim + 1);
    surrogate_whiten(surrogate, x, 1, input);
    surrogate_forward(surrogate, input, 1, 0, row, &value);
    surrogate_backward(surrogate, 1, row, (const double[]){1});
    dense_apply(surrogate->input, row.features, dim, surrogate_features(surrogate), gradient);
}

double surrogate_clearance(const Surrogate *surrogate, const double *x)
{
    double *input = g_newa(double, surrogate->dim + 1);
    surrogate_whiten(surrogate, x, 1, input);
    return surrogate->wall ? dense_dot(surrogate->wall, input, surrogate->dim + 1) : INFINITY;
}

double surrogate_log_wall(const Surrogate *surrogate, const double *input)
{
    /* Leaning outwards, since a proposal beyond the wall costs one call, while too few just inside it trap a chain. */
    const double lean = 2.5;
    return surrogate->wall ? -log_add_exp(0, -lean - dense_dot(surrogate->wall, input, surrogate->dim + 1)) : 0;
}

void surrogate_values(const Surrogate *surrogate, const double *rows, size_t count, double *values)
{
    const size_t length = surrogate->dim + 1;
    g_autofree double *inputs = g_new(double, (count * length));
    const Activations layers = surrogate_activations(surrogate, count);
    surrogate_whiten(surrogate, rows, count, inputs);
    surrogate_forward(surrogate, inputs, count, 0, layers, values);
    for (size_t r = 0; r < count; r++)
        values[r] += surrogate_log_wall(surrogate, inputs + r * length);
    g_free(layers.features);
}

#include "method/fitted/surrogate.h"

#include <math.h>
#include <string.h>

#include "numeric/dense.h"
#include "numeric/lanes.h"
#include "numeric/product.h"

static size_t place_of_level(const Surrogate *surrogate)
{
    return surrogate->dim * surrogate_features(surrogate) + surrogate->dim;
}

static void round_both_ways(const double *matrix, size_t rows, size_t columns, float *upright, float *transposed)
{
    for (size_t i = 0; i < rows; i++)
        for (size_t j = 0; j < columns; j++)
            upright[i * columns + j] = transposed[j * rows + i] = (float)matrix[i * columns + j];
}

void surrogate_prepare(Surrogate *surrogate)
{
    const size_t dim = surrogate->dim, width = surrogate_features(surrogate);
    const size_t inputs = (dim + 1) * width, outputs = surrogate->units * dim;
    surrogate->first = g_renew(float, surrogate->first, 2 * (inputs + outputs));
    surrogate->first_transposed = surrogate->first + inputs;
    surrogate->second = surrogate->first_transposed + inputs;
    surrogate->second_transposed = surrogate->second + outputs;
    round_both_ways(surrogate->input, dim + 1, width, surrogate->first, surrogate->first_transposed);
    round_both_ways(surrogate->output, surrogate->units, dim, surrogate->second, surrogate->second_transposed);
    surrogate->first[place_of_level(surrogate)] = 0;
}

Surrogate *surrogate_new(size_t dim, const double *mean, const double *factor)
{
    Surrogate *surrogate = g_new(Surrogate, 1);
    *surrogate = (Surrogate){
        dim, 0, dense_copy(mean, dim), dense_copy(factor, dim * dim), dense_new(dim * dim), dense_identity(dim + 1)};
    g_autofree double *inverse = dense_copy(factor, dim * dim);
    dense_invert_lower(inverse, dim);
    dense_transpose(inverse, dim, dim, surrogate->whitener);
    surrogate->input[(dim + 1) * (dim + 1) - 1] = 0;
    surrogate_prepare(surrogate);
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
    surrogate_prepare(copy);
    return copy;
}

void surrogate_free(Surrogate *surrogate)
{
    if (!surrogate)
        return;
    FREE_ALL(surrogate->origin, surrogate->factor, surrogate->whitener, surrogate->input, surrogate->output,
             surrogate->wall, surrogate->first, surrogate);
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
    surrogate_prepare(surrogate);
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
    surrogate_prepare(surrogate);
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
    if (pack->reading && !pack->overrun)
        surrogate_prepare(surrogate);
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

static void round_to_floats(const double *values, size_t count, float *rounded)
{
    for (size_t i = 0; i < count; i++)
        rounded[i] = (float)values[i];
}

float *surrogate_inputs(const Surrogate *surrogate, const double *rows, size_t count)
{
    const size_t size = count * (surrogate->dim + 1);
    g_autofree double *inputs = g_new(double, size);
    float *rounded = g_new(float, size);
    surrogate_whiten(surrogate, rows, count, inputs);
    round_to_floats(inputs, size, rounded);
    return rounded;
}

static size_t activations_size(const Surrogate *surrogate, size_t count)
{
    return count * (sizeof(double) + (surrogate_features(surrogate) + 2 * surrogate->units) * sizeof(float));
}

static Activations activations_in(const Surrogate *surrogate, size_t count, double *memory)
{
    float *features = (float *)(memory + count), *hidden = features + count * surrogate_features(surrogate);
    return (Activations){memory, features, hidden, hidden + count * surrogate->units};
}

Activations surrogate_activations(const Surrogate *surrogate, size_t count)
{
    return activations_in(surrogate, count, g_malloc(activations_size(surrogate, count)));
}

/* The gate is exp(4 asinh(t / 4)) - 1: exponential over a scale's usual range, yet never more than quartic. */
ALWAYS_INLINE float gate(float t, float *slope)
{
    const float root = sqrtf(1 + t * t / 16), base = t / 4 + root, rise = (base * base) * (base * base);
    *slope = rise / root;
    return rise - 1;
}

/* In double precision, since far points would overflow. */
ALWAYS_INLINE double sum_of_squares(const float *values, size_t count)
{
    LaneSums sums = {0};
    size_t i = 0;
    for (; i + LANES <= count; i += LANES)
        FOR_LANES (l)
            sums[l] += square(values[i + l]);
    double total = lanes_total(sums);
    for (; i < count; i++)
        total += square(values[i]);
    return total;
}

VECTORISED void surrogate_forward(const Surrogate *surrogate, const float *inputs, size_t count, size_t known,
                                  Activations layers, double *values)
{
    const size_t dim = surrogate->dim, units = surrogate->units, width = surrogate_features(surrogate);
    product_of_floats(&(Product){count, dim + 1, width - known, inputs, dim + 1, 1, surrogate->first + known, width,
                                 layers.features + known, width});
    for (size_t r = 0; r < count; r++) {
        const float *gates = layers.features + r * width + dim + 1, *terms = gates + units;
#pragma omp simd
        for (size_t k = 0; k < units; k++) {
            float unused = 0;
            layers.hidden[r * units + k] = gate(gates[k], &unused) * terms[k];
        }
    }
    product_of_floats(
        &(Product){count, units, dim, layers.hidden, units, 1, surrogate->second, dim, layers.features, width, true});
    const double level = surrogate->input[place_of_level(surrogate)], k = surrogate->flattening;
    for (size_t r = 0; r < count; r++) {
        const double squares = layers.squares[r] = sum_of_squares(layers.features + r * width, dim);
        values[r] = level + layers.features[r * width + dim] - (k > 0 ? log1p(k * squares) / k : squares) / 2;
    }
}

VECTORISED void surrogate_backward(const Surrogate *surrogate, size_t count, Activations layers, const double *factors)
{
    const size_t dim = surrogate->dim, units = surrogate->units, width = surrogate_features(surrogate);
    for (size_t r = 0; r < count; r++) {
        float *features = layers.features + r * width;
        const float pull = (float)(-factors[r] / (1 + surrogate->flattening * layers.squares[r]));
#pragma omp simd
        for (size_t i = 0; i < dim; i++)
            features[i] *= pull;
        features[dim] = (float)factors[r];
    }
    product_of_floats(&(Product){count, dim, units, layers.features, width, 1, surrogate->second_transposed, units,
                                 layers.by_unit, units});
    for (size_t r = 0; r < count; r++) {
        float *gates = layers.features + r * width + dim + 1, *terms = gates + units;
#pragma omp simd
        for (size_t k = 0; k < units; k++) {
            float slope = 0;
            const float size = gate(gates[k], &slope), by_unit = layers.by_unit[r * units + k];
            gates[k] = by_unit * terms[k] * slope;
            terms[k] = by_unit * size;
        }
    }
}

void surrogate_gradient(const Surrogate *surrogate, const double *x, double *gradient)
{
    const size_t dim = surrogate->dim, width = surrogate_features(surrogate);
    double *white = g_newa(double, dim + 1), value = 0;
    float *input = g_newa(float, dim + 1), *slopes = g_newa(float, dim);
    const Activations row = activations_in(surrogate, 1, g_alloca(activations_size(surrogate, 1)));
    surrogate_whiten(surrogate, x, 1, white);
    round_to_floats(white, dim + 1, input);
    surrogate_forward(surrogate, input, 1, 0, row, &value);
    surrogate_backward(surrogate, 1, row, (const double[]){1});
    product_of_floats(
        &(Product){1, width, dim, row.features, width, 1, surrogate->first_transposed, dim + 1, slopes, dim});
    for (size_t i = 0; i < dim; i++)
        gradient[i] = slopes[i];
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
    g_autofree float *rounded = g_new(float, (count * length));
    const Activations layers = surrogate_activations(surrogate, count);
    surrogate_whiten(surrogate, rows, count, inputs);
    round_to_floats(inputs, count * length, rounded);
    surrogate_forward(surrogate, rounded, count, 0, layers, values);
    for (size_t r = 0; r < count; r++)
        values[r] += surrogate_log_wall(surrogate, inputs + r * length);
    g_free(layers.squares);
}

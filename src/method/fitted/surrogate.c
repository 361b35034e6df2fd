#include "method/fitted/surrogate.h"

#include <math.h>

#include "numeric/dense.h"

Surrogate *surrogate_new(size_t dim, const double *mean, const double *factor, double peak)
{
    Surrogate *surrogate = g_new(Surrogate, 1);
    *surrogate = (Surrogate){
        dim, 0, dense_copy(mean, dim), dense_copy(factor, dim * dim), dense_new(dim * dim), dense_identity(dim + 1)};
    g_autofree double *inverse = dense_copy(factor, dim * dim);
    dense_invert_lower(inverse, dim);
    dense_transpose(inverse, dim, dim, surrogate->whitener);
    surrogate->input[(dim + 1) * (dim + 1) - 1] = peak;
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
        .output = dense_copy(surrogate->output, surrogate->units * (dim + 1)),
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
    pack_doubles(pack, &surrogate->output, surrogate->units * (dim + 1));
    pack_doubles(pack, &surrogate->wall, dim + 1);
}

void surrogate_whiten(const Surrogate *surrogate, const double *rows, size_t count, double *inputs)
{
    const size_t dim = surrogate->dim;
    double *shifted = g_newa(double, dim);
    for (size_t r = 0; r < count; r++) {
        for (size_t i = 0; i < dim; i++)
            shifted[i] = rows[r * dim + i] - surrogate->origin[i];
        dense_apply_transposed(surrogate->whitener, shifted, dim, dim, inputs + r * (dim + 1));
        inputs[r * (dim + 1) + dim] = 1;
    }
}

Layers surrogate_layers(const Surrogate *surrogate, size_t count)
{
    const size_t features = count * surrogate_features(surrogate), hidden = count * surrogate->units;
    double *memory = g_new(double, features + hidden + count * (surrogate->dim + 1));
    return (Layers){memory, memory + features, memory + features + hidden};
}

VECTORISED void surrogate_forward(const Surrogate *surrogate, const double *inputs, size_t count, Layers layers,
                                  double *values)
{
    const size_t dim = surrogate->dim, units = surrogate->units, width = surrogate_features(surrogate);
    dense_multiply(inputs, surrogate->input, count, dim + 1, width, layers.features);
    for (size_t r = 0; r < count; r++) {
        const double *pairs = layers.features + r * width + dim + 1;
        for (size_t k = 0; k < units; k++)
            layers.hidden[r * units + k] = surrogate_gate(pairs[2 * k]) * pairs[2 * k + 1];
    }
    dense_multiply(layers.hidden, surrogate->output, count, units, dim + 1, layers.residuals);
    for (size_t r = 0; r < count; r++) {
        double *residuals = layers.residuals + r * (dim + 1);
        for (size_t i = 0; i <= dim; i++)
            residuals[i] += layers.features[r * width + i];
        const double squares = dense_dot(residuals, residuals, dim), k = surrogate->flattening;
        values[r] = residuals[dim] - (k > 0 ? log1p(k * squares) / k : squares) / 2;
    }
}

VECTORISED void surrogate_backward(const Surrogate *surrogate, Layers row, double factor)
{
    const size_t dim = surrogate->dim, length = dim + 1;
    const double pull = -factor / (1 + surrogate->flattening * dense_dot(row.residuals, row.residuals, dim));
    for (size_t i = 0; i < dim; i++)
        row.features[i] = pull * row.residuals[i];
    row.features[dim] = factor;
    double *by_unit = g_newa(double, surrogate->units + 1), *pairs = row.features + length;
    dense_apply(surrogate->output, row.features, surrogate->units, length, by_unit);
    for (size_t k = 0; k < surrogate->units; k++) {
        const double t = pairs[2 * k], term = pairs[2 * k + 1];
        pairs[2 * k] = by_unit[k] * term * (1 + t / sqrt(1 + t * t));
        pairs[2 * k + 1] = by_unit[k] * surrogate_gate(t);
    }
}

void surrogate_gradient(const Surrogate *surrogate, const double *x, double *gradient)
{
    const size_t dim = surrogate->dim, width = surrogate_features(surrogate);
    double *input = g_newa(double, 2 * (dim + 1) + width + surrogate->units), value = 0;
    const Layers row = {input + 2 * (dim + 1), input + 2 * (dim + 1) + width, input + dim + 1};
    surrogate_whiten(surrogate, x, 1, input);
    surrogate_forward(surrogate, input, 1, row, &value);
    surrogate_backward(surrogate, row, 1);
    dense_apply(surrogate->input, row.features, dim, width, gradient);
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
    const Layers layers = surrogate_layers(surrogate, count);
    surrogate_whiten(surrogate, rows, count, inputs);
    surrogate_forward(surrogate, inputs, count, layers, values);
    for (size_t r = 0; r < count; r++)
        values[r] += surrogate_log_wall(surrogate, inputs + r * length);
    g_free(layers.features);
}

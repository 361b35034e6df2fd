#include "numeric/metric.h"

#include <math.h>
#include <string.h>

#include "numeric/dense.h"

static double *padded_rows(const double *rows, size_t count, size_t dim)
{
    double *padded = dense_new(count * quad_padded(dim));
    for (size_t i = 0; i < count; i++)
        memcpy(padded + i * quad_padded(dim), rows + i * dim, dim * sizeof *rows);
    return padded;
}

/* Going through the directions reads each of them twice. */
static void expand_if_quicker(Metric *metric)
{
    const size_t padded = metric->padded, rank = metric->rank;
    if (!rank || 2 * rank < metric->dim)
        return;
    g_autofree double *excess = dense_new(rank * padded);
    for (size_t i = 0; i < rank * padded; i++)
        excess[i] = (metric->widths[i / padded] - 1) * metric->directions[i];
    metric->matrix = dense_new(padded * padded);
    dense_multiply_transposed(excess, metric->directions, padded, rank, padded, metric->matrix);
    for (size_t i = 0; i < metric->dim; i++)
        metric->matrix[i * padded + i] += 1;
}

Metric *metric_new(size_t dim, const double *scale, size_t rank, const double *directions, const double *widths)
{
    Metric *metric = g_new(Metric, 1);
    *metric = (Metric){
        .dim = dim,
        .padded = quad_padded(dim),
        .rank = rank,
        .scale = padded_rows(scale, 1, dim),
        .directions = padded_rows(directions, rank, dim),
        .widths = dense_copy(widths, rank),
    };
    expand_if_quicker(metric);
    return metric;
}

void metric_free(Metric *metric)
{
    if (!metric)
        return;
    FREE_ALL(metric->scale, metric->directions, metric->widths, metric->matrix, metric->edges, metric);
}

void metric_pack(Metric **metric, Pack *pack)
{
    const bool present = pack_presence(pack, *metric);
    if (pack->reading) {
        metric_free(*metric);
        *metric = present ? g_new0(Metric, 1) : NULL;
    }
    Metric *self = *metric;
    if (!self)
        return;
    PACK(pack, self->dim);
    PACK(pack, self->rank);
    self->padded = quad_padded(self->dim);
    pack_doubles(pack, &self->scale, self->padded);
    pack_doubles(pack, &self->directions, self->rank * self->padded);
    pack_doubles(pack, &self->widths, self->rank);
    PACK(pack, self->edge_count);
    if (pack->reading)
        self->edges = g_new(MetricEdge, self->edge_count);
    pack_memory(pack, self->edges, self->edge_count * sizeof *self->edges);
    if (pack->reading && !pack->overrun)
        expand_if_quicker(self);
}

/* Enough independent sums to hide the latency of a multiply-add. */
enum { GROUP = 4 };

ALWAYS_INLINE void multiply_columns(const Quad *matrix, const double *vector, size_t quads, int count, Quad *out)
{
    Quad even[GROUP] = {{0}}, odd[GROUP] = {{0}};
    for (size_t i = 0; i < quads * QUAD; i += 2)
        for (int j = 0; j < count; j++) {
            even[j] += vector[i] * matrix[i * quads + j];
            odd[j] += vector[i + 1] * matrix[(i + 1) * quads + j];
        }
    for (int j = 0; j < count; j++)
        out[j] = even[j] + odd[j];
}

ALWAYS_INLINE void multiply(const Metric *metric, const double *vector, Quad *out)
{
    const size_t quads = metric->padded / QUAD;
    const Quad *matrix = (const Quad *)metric->matrix;
    size_t j = 0;
    for (; j + GROUP <= quads; j += GROUP)
        multiply_columns(matrix + j, vector, quads, GROUP, out + j);
    if (quads - j == 3)
        multiply_columns(matrix + j, vector, quads, 3, out + j);
    else if (quads - j == 2)
        multiply_columns(matrix + j, vector, quads, 2, out + j);
    else if (quads - j == 1)
        multiply_columns(matrix + j, vector, quads, 1, out + j);
}

/* out = from, stretched along `count` directions. They are orthogonal, so groups can be applied one after another. */
ALWAYS_INLINE void stretch_group(const Metric *metric, size_t first, int count, bool inverse, const Quad *from,
                                 Quad *out)
{
    const size_t quads = metric->padded / QUAD;
    const Quad *directions = (const Quad *)metric->directions + first * quads;
    Quad sums[GROUP] = {{0}}, odd_sums[GROUP] = {{0}};
    for (size_t i = 0; i + 1 < quads; i += 2)
        for (int k = 0; k < count; k++) {
            sums[k] += directions[k * quads + i] * from[i];
            odd_sums[k] += directions[k * quads + i + 1] * from[i + 1];
        }
    double amounts[GROUP];
    for (int k = 0; k < count; k++) {
        sums[k] += odd_sums[k];
        if (quads % 2)
            sums[k] += directions[k * quads + quads - 1] * from[quads - 1];
        const double width = metric->widths[first + k];
        amounts[k] = quad_total(&sums[k]) * ((inverse ? 1 / width : width) - 1);
    }
    for (size_t i = 0; i < quads; i++) {
        Quad value = from[i];
        for (int k = 0; k < count; k++)
            value += amounts[k] * directions[k * quads + i];
        out[i] = value;
    }
}

ALWAYS_INLINE void stretch_directions(const Metric *metric, bool inverse, const Quad *from, Quad *out)
{
    size_t k = 0;
    for (; k + GROUP <= metric->rank; k += GROUP, from = out)
        stretch_group(metric, k, GROUP, inverse, from, out);
    if (metric->rank - k == 3)
        stretch_group(metric, k, 3, inverse, from, out);
    else if (metric->rank - k == 2)
        stretch_group(metric, k, 2, inverse, from, out);
    else if (metric->rank - k == 1)
        stretch_group(metric, k, 1, inverse, from, out);
    else if (!metric->rank && out != from)
        memcpy(out, from, metric->padded * sizeof(double));
}

ALWAYS_INLINE void apply_symmetric(const Metric *metric, const double *vector, double *out)
{
    if (metric->matrix)
        multiply(metric, vector, (Quad *)out);
    else
        stretch_directions(metric, false, (const Quad *)vector, (Quad *)out);
}

VECTORISED void metric_stretch(const Metric *metric, const double *vector, double *out)
{
    apply_symmetric(metric, vector, out);
    for (size_t e = 0; e < metric->edge_count; e++)
        out[metric->edges[e].child] += metric->edges[e].slope * out[metric->edges[e].parent];
}

VECTORISED void metric_unstretch(const Metric *metric, const double *vector, double *out)
{
    memcpy(out, vector, metric->padded * sizeof *out);
    for (size_t e = 0; e < metric->edge_count; e++)
        out[metric->edges[e].child] -= metric->edges[e].slope * vector[metric->edges[e].parent];
    stretch_directions(metric, true, (const Quad *)out, (Quad *)out);
}

VECTORISED void metric_pull(const Metric *metric, double *vector, double *out)
{
    for (size_t e = metric->edge_count; e-- > 0;)
        vector[metric->edges[e].parent] += metric->edges[e].slope * vector[metric->edges[e].child];
    apply_symmetric(metric, vector, out);
}

VECTORISED void metric_push(const Metric *metric, const double *vector, double *out)
{
    stretch_directions(metric, true, (const Quad *)vector, (Quad *)out);
    for (size_t e = 0; e < metric->edge_count; e++)
        out[metric->edges[e].parent] -= metric->edges[e].slope * out[metric->edges[e].child];
}

double metric_log_volume(const Metric *metric)
{
    double total = 0;
    for (size_t i = 0; i < metric->dim; i++)
        total += log(metric->scale[i]);
    for (size_t k = 0; k < metric->rank; k++)
        total += log(metric->widths[k]);
    return total;
}

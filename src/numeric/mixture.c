#include "numeric/mixture.h"

#include <gsl/gsl_sf_gamma.h>
#include <gsl/gsl_sort.h>
#include <math.h>
#include <string.h>

#include "numeric/dense.h"
#include "numeric/moments.h"
#include "numeric/vector_math.h"

static const double WIDE_VARIANCE = 1.5;

static double wide_degrees(const Mixture *mixture)
{
    return fmin(3, mixture->degrees / 2);
}

double mixture_most_degrees(size_t dim)
{
    return 12 + 1.5 * dim;
}

Mixture *mixture_new(size_t dim)
{
    Mixture *mixture = g_new0(Mixture, 1);
    mixture->dim = dim;
    mixture->degrees = mixture_most_degrees(dim);
    return mixture;
}

static Component *append(Mixture *mixture, Component component)
{
    mixture->components = g_renew(Component, mixture->components, mixture->count + 1);
    mixture->components[mixture->count] = component;
    return &mixture->components[mixture->count++];
}

static void append_copy(Mixture *mixture, Component component)
{
    component.mean = dense_copy(component.mean, mixture->dim);
    component.factor = dense_copy(component.factor, mixture->dim * mixture->dim);
    append(mixture, component);
}

Mixture *mixture_copy(const Mixture *mixture)
{
    Mixture *copy = mixture_new(mixture->dim);
    copy->degrees = mixture->degrees;
    for (size_t k = 0; k < mixture->count; k++)
        append_copy(copy, mixture->components[k]);
    mixture_prepare(copy);
    return copy;
}

void mixture_remove(Mixture *mixture, size_t index)
{
    Component *component = &mixture->components[index];
    FREE_ALL(component->mean, component->factor);
    memmove(component, component + 1, (--mixture->count - index) * sizeof *component);
}

void mixture_free(Mixture *mixture)
{
    while (mixture->count)
        mixture_remove(mixture, mixture->count - 1);
    FREE_ALL(mixture->components, mixture->whiteners, mixture->offsets, mixture->log_peaks, mixture);
}

bool mixture_add(Mixture *mixture, double weight, int mode, const double *mean, const double *scale)
{
    g_autofree double *factor = dense_copy(scale, mixture->dim * mixture->dim);
    if (!dense_cholesky(factor, mixture->dim))
        return false;
    append(mixture, (Component){weight, mode, dense_copy(mean, mixture->dim), g_steal_pointer(&factor)});
    return true;
}

double mixture_mode_weight(const Mixture *mixture, int mode)
{
    double weight = 0;
    for (size_t k = 0; k < mixture->count; k++)
        weight += mixture->components[k].mode == mode ? mixture->components[k].weight : 0;
    return weight;
}

void mixture_weigh_mode(Mixture *mixture, int mode, double weight)
{
    const double factor = weight / mixture_mode_weight(mixture, mode);
    for (size_t k = 0; k < mixture->count; k++)
        mixture->components[k].weight *= mixture->components[k].mode == mode ? factor : 1;
}

void mixture_take_mode(Mixture *mixture, int mode, const Mixture *other)
{
    for (size_t k = mixture->count; k--;)
        if (mixture->components[k].mode == mode)
            mixture_remove(mixture, k);
    for (size_t k = 0; k < other->count; k++)
        if (other->components[k].mode == mode)
            append_copy(mixture, other->components[k]);
}

static double log_student_peak(double degrees, size_t dim)
{
    return gsl_sf_lngamma((degrees + dim) / 2) - gsl_sf_lngamma(degrees / 2) - dim * log(degrees * M_PI) / 2;
}

static void derive(Mixture *mixture)
{
    const size_t dim = mixture->dim, width = mixture->count * dim;
    mixture->whiteners = g_renew(double, mixture->whiteners, dim *width);
    mixture->offsets = g_renew(double, mixture->offsets, width);
    mixture->log_peaks = g_renew(double, mixture->log_peaks, 2 * mixture->count);
    const double core = log(1 - MIXTURE_WIDE_SHARE) + log_student_peak(mixture->degrees, dim);
    const double wide =
        log(MIXTURE_WIDE_SHARE) + log_student_peak(wide_degrees(mixture), dim) - dim * log(WIDE_VARIANCE) / 2;
    g_autofree double *shift = dense_new(dim);
    for (size_t k = 0; k < mixture->count; k++) {
        const Component *component = &mixture->components[k];
        g_autofree double *inverse = dense_copy(component->factor, dim * dim);
        dense_invert_lower(inverse, dim);
        for (size_t i = 0; i < dim; i++) {
            shift[i] = component->mean[i] - mixture->components[0].mean[i];
            for (size_t j = 0; j < dim; j++)
                mixture->whiteners[j * width + k * dim + i] = inverse[i * dim + j];
        }
        dense_apply(inverse, shift, dim, dim, mixture->offsets + k * dim);
        const double height = log(component->weight) - dense_log_diagonal(component->factor, dim);
        mixture->log_peaks[2 * k] = height + core;
        mixture->log_peaks[2 * k + 1] = height + wide;
    }
}

void mixture_prepare(Mixture *mixture)
{
    double total = 0;
    for (size_t k = 0; k < mixture->count; k++)
        total += mixture->components[k].weight;
    for (size_t k = 0; k < mixture->count; k++)
        mixture->components[k].weight /= total;
    derive(mixture);
}

void mixture_pack(Mixture *mixture, Pack *pack)
{
    size_t count = mixture->count;
    PACK(pack, count);
    PACK(pack, mixture->degrees);
    while (mixture->count > count)
        mixture_remove(mixture, count);
    for (size_t k = 0; k < count && !pack->overrun; k++) {
        Component *component = k < mixture->count ? &mixture->components[k] : append(mixture, (Component){0});
        PACK(pack, component->weight);
        PACK(pack, component->mode);
        PACK(pack, component->is_fixed);
        pack_doubles(pack, &component->mean, mixture->dim);
        pack_doubles(pack, &component->factor, mixture->dim * mixture->dim);
    }
    if (pack->reading && !pack->overrun && count)
        derive(mixture);
}

double *component_scale(const Component *component, size_t dim)
{
    g_autofree double *upper = dense_new(dim * dim);
    double *scale = dense_new(dim * dim);
    dense_transpose(component->factor, dim, dim, upper);
    dense_multiply(component->factor, upper, dim, dim, dim, scale);
    return scale;
}

double mixture_moments(const Mixture *mixture, int mode, double *mean, double *scale)
{
    const size_t dim = mixture->dim;
    g_autoptr(Moments) total = moments_new(dim);
    for (size_t k = 0; k < mixture->count; k++) {
        const Component *component = &mixture->components[k];
        if (mode >= 0 && component->mode != mode)
            continue;
        g_autofree double *scatter = component_scale(component, dim);
        for (size_t i = 0; i < dim * dim; i++)
            scatter[i] *= component->weight;
        moments_merge(total, &(Moments){dim, component->weight, component->mean, scatter});
    }
    memcpy(mean, total->mean, dim * sizeof *mean);
    moments_covariance(total, scale);
    return total->weight;
}

VECTORISED void mixture_distances(const Mixture *mixture, const double *rows, size_t count, double *distances)
{
    enum { BLOCK = 8 };
    const size_t dim = mixture->dim, width = mixture->count * dim;
    const double *origin = mixture->components[0].mean;
    g_autofree double *shifted = g_new(double, BLOCK *(dim + width));
    double *white = shifted + BLOCK * dim;
    for (size_t first = 0; first < count; first += BLOCK) {
        const size_t block = MIN(BLOCK, count - first);
        for (size_t r = 0; r < block; r++)
            for (size_t i = 0; i < dim; i++)
                shifted[r * dim + i] = rows[(first + r) * dim + i] - origin[i];
        dense_multiply(shifted, mixture->whiteners, block, dim, width, white);
        for (size_t r = 0; r < block; r++) {
            double *row = white + r * width;
            for (size_t i = 0; i < width; i++)
                row[i] = square(row[i] - mixture->offsets[i]);
            for (size_t k = 0; k < mixture->count; k++) {
                double sum = 0;
                for (size_t i = 0; i < dim; i++)
                    sum += row[k * dim + i];
                distances[(first + r) * mixture->count + k] = sum;
            }
        }
    }
}

double *mixture_nearest_precision(const Mixture *mixture, const double *x)
{
    g_autofree double *distances = dense_new(mixture->count);
    mixture_distances(mixture, x, 1, distances);
    size_t nearest = 0;
    gsl_sort_smallest_index(&nearest, 1, distances, 1, mixture->count);
    g_autofree double *precision = component_scale(&mixture->components[nearest], mixture->dim);
    return dense_invert_symmetric(precision, mixture->dim) ? g_steal_pointer(&precision) : NULL;
}

VECTORISED double mixture_shares(const Mixture *mixture, const double *distances, double *shares)
{
    enum { LANES = 8 };
    const size_t parts = 2 * mixture->count, padded = (parts + LANES - 1) / LANES * LANES;
    const double degrees[] = {mixture->degrees, wide_degrees(mixture)};
    const double rates[] = {1 / degrees[0], 1 / (degrees[1] * WIDE_VARIANCE)};
    const double powers[] = {(degrees[0] + mixture->dim) / 2, (degrees[1] + mixture->dim) / 2};
    double *terms = g_newa(double, padded), largest = -INFINITY, total = 0;
    for (size_t part = parts; part < padded; part++)
        terms[part] = 1;
    for (size_t k = 0; k < mixture->count; k++)
        for (int wide = 0; wide < 2; wide++)
            terms[2 * k + wide] = 1 + distances[k] * rates[wide];
#pragma omp simd
    for (size_t part = 0; part < padded; part++)
        terms[part] = log(terms[part]);
    for (size_t k = 0; k < mixture->count; k++)
        for (int wide = 0; wide < 2; wide++)
            terms[2 * k + wide] = mixture->log_peaks[2 * k + wide] - powers[wide] * terms[2 * k + wide];
#pragma omp simd reduction(max : largest)
    for (size_t part = 0; part < parts; part++)
        largest = terms[part] > largest ? terms[part] : largest;
    /* The vector exponential takes a slow path near underflow. */
    const double negligible = -600;
#pragma omp simd
    for (size_t part = 0; part < padded; part++) {
        const double gap = part < parts ? terms[part] - largest : 0;
        terms[part] = exp(gap < negligible ? negligible : gap);
    }
#pragma omp simd reduction(+ : total)
    for (size_t part = 0; part < parts; part++)
        total += terms[part];
    for (size_t part = 0; part < parts; part++)
        shares[part] = terms[part] * (1 / total);
    return largest + log(total);
}

static const Component *pick_component(const Mixture *mixture, Random *random)
{
    size_t k = 0;
    for (double left = random_uniform(random); k + 1 < mixture->count && left > mixture->components[k].weight; k++)
        left -= mixture->components[k].weight;
    return &mixture->components[k];
}

static void add_noise(const Component *component, size_t dim, double size, Random *random, double *x)
{
    double *white = g_newa(double, 2 * dim), *step = white + dim;
    random_normals(random, white, dim);
    dense_apply(component->factor, white, dim, dim, step);
    for (size_t i = 0; i < dim; i++)
        x[i] += size * step[i];
}

void mixture_draw(const Mixture *mixture, Random *random, double *x)
{
    const Component *component = pick_component(mixture, random);
    const bool wide = random_uniform(random) < MIXTURE_WIDE_SHARE;
    const double degrees = wide ? wide_degrees(mixture) : mixture->degrees;
    memcpy(x, component->mean, mixture->dim * sizeof *x);
    const double variance = (wide ? WIDE_VARIANCE : 1) * degrees / random_chi_squared(random, degrees);
    add_noise(component, mixture->dim, sqrt(variance), random, x);
}

void mixture_crank_nicolson(const Mixture *mixture, size_t part, double distance, double size, Random *random,
                            const double *from, double *to)
{
    const Component *component = &mixture->components[part / 2];
    const double degrees = part % 2 ? wide_degrees(mixture) : mixture->degrees, widening = part % 2 ? WIDE_VARIANCE : 1;
    /* A t density is a normal one with a random variance; this is that variance, given the point. */
    const double variance = (degrees * widening + distance) / random_chi_squared(random, degrees + mixture->dim);
    const double keep = sqrt(1 - size * size);
    for (size_t i = 0; i < mixture->dim; i++)
        to[i] = component->mean[i] + keep * (from[i] - component->mean[i]);
    add_noise(component, mixture->dim, size * sqrt(variance), random, to);
}

void mixture_walk(const Mixture *mixture, double size, Random *random, double *x)
{
    add_noise(pick_component(mixture, random), mixture->dim, size, random, x);
}

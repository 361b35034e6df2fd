#include "numeric/mixture.h"

#include <math.h>
#include <string.h>

#include "numeric/dense.h"

/* Modes share at least this much weight among them equally, since a light one may only seem light. */
static const double FLOOR_FOR_MODES = 0.05;
static const double LEAST_WEIGHT = 1e-3;     /* of a component, unless it is the last of its mode */
static const double LEAST_FIXED_SHARE = 0.4; /* of its mode */

/* Each component's share of each point, row by row. Returns the weighted log likelihood. */
static double expect(const Mixture *mixture, const WeightedPoints *points, double *shares, double *distances)
{
    const size_t components = mixture->count;
    g_autofree double *parts = dense_new(2 * components);
    mixture_distances(mixture, weighted_row(points, 0), weighted_count(points), distances);
    double log_likelihood = 0;
    for (size_t i = 0; i < weighted_count(points); i++) {
        log_likelihood += weighted_weights(points)[i] * mixture_shares(mixture, distances + i * components, parts);
        for (size_t k = 0; k < components; k++)
            shares[i * components + k] = parts[2 * k] + parts[2 * k + 1];
    }
    return log_likelihood;
}

/* The points of which a component has a fair share, in its whitened coordinates, weighted by that share. */
static WeightedPoints *own_points(const Mixture *mixture, size_t k, const WeightedPoints *points, const double *shares)
{
    const size_t dim = mixture->dim;
    const Component *component = &mixture->components[k];
    g_autofree double *shifted = g_new(double, weighted_count(points) * dim),
                      *weights = g_new(double, weighted_count(points));
    size_t count = 0;
    for (size_t i = 0; i < weighted_count(points); i++) {
        if (!(shares[i * mixture->count + k] > 0.01))
            continue;
        weights[count] = weighted_weights(points)[i] * shares[i * mixture->count + k];
        for (size_t j = 0; j < dim; j++)
            shifted[count * dim + j] = weighted_row(points, i)[j] - component->mean[j];
        count++;
    }
    g_autofree double *whitener = dense_new(dim * dim);
    for (size_t j = 0; j < dim; j++)
        memcpy(whitener + j * dim, mixture->whiteners + (j * mixture->count + k) * dim, dim * sizeof *whitener);
    WeightedPoints *own = weighted_new(dim);
    g_array_set_size(own->rows, count * dim);
    g_array_append_vals(own->weights, weights, count);
    dense_multiply(shifted, whitener, count, dim, dim, weighted_row(own, 0));
    return own;
}

/* The weighted mean of `factors` times the rows, and times their products. */
static void weighted_moments(const WeightedPoints *points, const double *factors, double *mean, double *products)
{
    const size_t dim = points->dim, count = weighted_count(points);
    const double total = weighted_total(points);
    g_autofree double *scaled = dense_new(count * dim);
    memset(mean, 0, dim * sizeof *mean);
    for (size_t i = 0; i < count; i++) {
        const double weight = weighted_weights(points)[i] * factors[i] / total, *row = weighted_row(points, i);
        for (size_t j = 0; j < dim; j++)
            mean[j] += scaled[i * dim + j] = weight * row[j];
    }
    dense_multiply_transposed(scaled, weighted_row(points, 0), dim, count, dim, products);
}

/* Sets `moved` to `component` shifted by `mean` and reshaped by `scale`, both in its whitened coordinates. */
static bool reshape(const Component *component, size_t dim, const double *mean, const double *scale, Component *moved)
{
    g_autofree double *factor = dense_copy(scale, dim * dim);
    if (!dense_cholesky(factor, dim))
        return false;
    g_autofree double *shift = dense_new(dim);
    g_autofree double *old_factor = dense_copy(component->factor, dim * dim);
    dense_apply(old_factor, mean, dim, dim, shift);
    for (size_t j = 0; j < dim; j++)
        moved->mean[j] = component->mean[j] + shift[j];
    dense_multiply(old_factor, factor, dim, dim, dim, moved->factor);
    return true;
}

/* How much of an apparent change to believe: none if noise explains it, as in the estimator of James and Stein. */
static double belief(double squared_change, double numbers, double draws, double prior_draws)
{
    const double beyond_noise = fmax(0, 1 - numbers / draws / squared_change);
    return fmin(draws / (draws + prior_draws), numbers > 20 ? beyond_noise : 1);
}

static void maximise_component(Mixture *mixture, size_t k, const WeightedPoints *own, bool cautious)
{
    const size_t dim = mixture->dim, count = weighted_count(own);
    const double draws = weighted_total(own);
    mixture->components[k].weight = draws;
    /* Steps of EM on a handful of points would flatten a component onto them, and its mode would be lost. */
    if (mixture->components[k].is_fixed || !(draws > (mixture->count > 1 ? 2.0 * dim + 4 : 0)))
        return;
    /* Far points count for less under a t density, and its scale is then less than the variance. */
    g_autofree double *factors = dense_new(count);
    double factor_mean = 0;
    for (size_t i = 0; i < count; i++) {
        const double *row = weighted_row(own, i);
        factors[i] = (mixture->degrees + dim) / (mixture->degrees + dense_dot(row, row, dim));
        factor_mean += factors[i] * weighted_weights(own)[i] / draws;
    }
    g_autofree double *mean = dense_new(dim);
    g_autofree double *scale = dense_new(dim * dim);
    weighted_moments(own, factors, mean, scale);
    for (size_t j = 0; j < dim; j++)
        mean[j] /= factor_mean;

    const double mean_belief = belief(dense_dot(mean, mean, dim), cautious ? dim : 0, draws, 1);
    double squared_change = 0;
    for (size_t i = 0; i < dim * dim; i++) {
        scale[i] = scale[i] / factor_mean - mean_belief * mean[i / dim] * mean[i % dim] - (i % (dim + 1) == 0);
        squared_change += square(scale[i]);
    }
    const double scale_belief = belief(squared_change, cautious ? dim * (dim + 1.0) : 0, draws, 2.0 * dim);
    for (size_t i = 0; i < dim * dim; i++)
        scale[i] = scale_belief * scale[i] + (i % (dim + 1) == 0);
    for (size_t j = 0; j < dim; j++)
        mean[j] *= mean_belief;
    reshape(&mixture->components[k], dim, mean, scale, &mixture->components[k]);
}

static size_t components_of_mode(const Mixture *mixture, int mode)
{
    size_t count = 0;
    for (size_t k = 0; k < mixture->count; k++)
        count += mixture->components[k].mode == mode;
    return count;
}

/* One step of EM. Returns the log likelihood before it. */
static double improve(Mixture *mixture, const WeightedPoints *points)
{
    g_autofree double *shares = dense_new(weighted_count(points) * mixture->count);
    g_autofree double *distances = dense_new(weighted_count(points) * mixture->count);
    const double log_likelihood = expect(mixture, points, shares, distances);
    for (size_t k = 0; k < mixture->count; k++) {
        const double pseudo_draws = 3 * mixture->components[k].weight + 0.01;
        g_autoptr(WeightedPoints) own = own_points(mixture, k, points, shares);
        maximise_component(mixture, k, own, components_of_mode(mixture, mixture->components[k].mode) == 1);
        mixture->components[k].weight += pseudo_draws;
    }
    mixture_prepare(mixture);
    return log_likelihood;
}

static double log_likelihood_of(const Mixture *mixture, const WeightedPoints *points)
{
    g_autofree double *shares = dense_new(weighted_count(points) * mixture->count);
    g_autofree double *distances = dense_new(weighted_count(points) * mixture->count);
    return expect(mixture, points, shares, distances);
}

/* Three rows: the directions in which whitened points are most skewed, most heavy-tailed and most two-humped. */
static double *odd_directions(const WeightedPoints *own)
{
    const size_t dim = own->dim;
    g_autofree double *radii = dense_new(weighted_count(own));
    for (size_t i = 0; i < weighted_count(own); i++)
        radii[i] = fmin(dense_dot(weighted_row(own, i), weighted_row(own, i), dim), 4.0 * dim + 16) - dim;
    double *directions = dense_new(3 * dim);
    g_autofree double *kurtosis = dense_new(dim * dim);
    g_autofree double *values = dense_new(dim);
    g_autofree double *vectors = dense_identity(dim);
    weighted_moments(own, radii, directions, kurtosis);
    const double length = sqrt(dense_dot(directions, directions, dim));
    for (size_t j = 0; j < dim; j++)
        directions[j] = length > 0 ? directions[j] / length : 0;
    dense_eigen(kurtosis, dim, values, vectors);
    memcpy(directions + dim, vectors + (dim - 1) * dim, dim * sizeof *vectors);
    memcpy(directions + 2 * dim, vectors, dim * sizeof *vectors);
    return directions;
}

/* Two components that together have a mean of 0 and a scale of 1. */
static Mixture *halves_along(const double *direction, size_t dim, double degrees)
{
    const double offset = 0.75;
    Mixture *pair = mixture_new(dim);
    pair->degrees = degrees;
    g_autofree double *mean = dense_new(dim);
    g_autofree double *scale = dense_identity(dim);
    for (size_t i = 0; i < dim * dim; i++)
        scale[i] -= square(offset) * direction[i / dim] * direction[i % dim];
    for (int side = -1; side <= 1; side += 2) {
        for (size_t j = 0; j < dim; j++)
            mean[j] = side * offset * direction[j];
        mixture_add(pair, 1, 0, mean, scale);
    }
    mixture_prepare(pair);
    return pair;
}

/* The best pair for a component's whitened points, or NULL if by Akaike's criterion one component does as well. */
static Mixture *best_split(const WeightedPoints *own, double degrees)
{
    const size_t dim = own->dim;
    const double parameters = (dim + 1.0) * (dim + 2) / 2, draws = weighted_total(own);
    if (draws < 2 * parameters + 10.0 * dim)
        return NULL;
    g_autofree double *directions = odd_directions(own);
    g_autoptr(Mixture) best = NULL;
    double best_likelihood = -INFINITY;
    for (size_t d = 0; d < MIN(3, 2 * dim - 1); d++) {
        g_autoptr(Mixture) pair = halves_along(directions + d * dim, dim, degrees);
        improve(pair, own);
        const double log_likelihood = improve(pair, own);
        if (log_likelihood > best_likelihood) {
            best_likelihood = log_likelihood;
            g_clear_pointer(&best, mixture_free);
            best = g_steal_pointer(&pair);
        }
    }
    for (int iteration = 0; best && iteration < 4; iteration++)
        improve(best, own);

    g_autoptr(Mixture) single = mixture_new(dim);
    single->degrees = degrees;
    g_autofree double *origin = dense_new(dim);
    g_autofree double *unit = dense_identity(dim);
    mixture_add(single, 1, 0, origin, unit);
    mixture_prepare(single);
    const double worthwhile = parameters + 0.005 * draws;
    return best && log_likelihood_of(best, own) - log_likelihood_of(single, own) > worthwhile ? g_steal_pointer(&best)
                                                                                              : NULL;
}

static void replace_by_pair(Mixture *mixture, size_t k, const Mixture *pair)
{
    const size_t dim = mixture->dim;
    g_autofree double *unit = dense_identity(dim);
    mixture_add(mixture, 0, mixture->components[k].mode, mixture->components[k].mean, unit);
    Component *parent = &mixture->components[k], *children[] = {&mixture->components[mixture->count - 1], parent};
    const double weight = parent->weight;
    /* A fixed parent stays, beside one child. */
    for (size_t c = 0; c < (parent->is_fixed ? 1 : 2); c++) {
        g_autofree double *scale = component_scale(&pair->components[c], dim);
        reshape(parent, dim, pair->components[c].mean, scale, children[c]);
        children[c]->weight = weight * pair->components[c].weight;
    }
}

/* Returns whether any component was split. */
static bool split_components(Mixture *mixture, const WeightedPoints *points, size_t most)
{
    g_autoptr(Mixture) before = mixture_copy(mixture);
    g_autofree double *shares = dense_new(weighted_count(points) * before->count);
    g_autofree double *distances = dense_new(weighted_count(points) * before->count);
    expect(before, points, shares, distances);
    for (size_t tried = 0; tried < before->count && mixture->count < most; tried++) {
        size_t heaviest = 0;
        for (size_t k = 1; k < before->count; k++)
            heaviest = before->components[k].weight > before->components[heaviest].weight ? k : heaviest;
        before->components[heaviest].weight = -1;
        g_autoptr(WeightedPoints) own = own_points(before, heaviest, points, shares);
        g_autoptr(Mixture) pair = best_split(own, mixture->degrees);
        if (pair)
            replace_by_pair(mixture, heaviest, pair);
    }
    mixture_prepare(mixture);
    return mixture->count > before->count;
}

/* Halves or doubles the cores' degrees of freedom while that fits better. Heavier tails get the benefit of the doubt.
 */
static void fit_tails(Mixture *mixture, const WeightedPoints *points)
{
    const double most = mixture_most_degrees(mixture->dim), total = weighted_total(points);
    double best = log_likelihood_of(mixture, points);
    for (int direction = -1; direction <= 1; direction += 2) {
        const double needed = 3 + (direction < 0 ? -0.004 : 0.008) * total;
        for (double degrees; (degrees = CLAMP(ldexp(mixture->degrees, direction), 1, most)) != mixture->degrees;) {
            g_autoptr(Mixture) trial = mixture_copy(mixture);
            trial->degrees = degrees;
            mixture_prepare(trial);
            improve(trial, points);
            const double log_likelihood = log_likelihood_of(trial, points);
            if (!(log_likelihood > best + needed))
                break;
            const Mixture replaced = *mixture;
            *mixture = *trial;
            *trial = replaced;
            best = log_likelihood;
        }
    }
}

static void tidy(Mixture *mixture)
{
    int modes = 0;
    for (size_t k = mixture->count; k-- > 0;) {
        Component *component = &mixture->components[k];
        modes = MAX(modes, component->mode + 1);
        if (component->is_fixed)
            component->weight =
                fmax(component->weight, LEAST_FIXED_SHARE * mixture_mode_weight(mixture, component->mode));
        else if (component->weight < LEAST_WEIGHT && components_of_mode(mixture, component->mode) > 1)
            mixture_remove(mixture, k);
    }
    for (size_t k = 0; modes > 1 && k < mixture->count; k++) {
        Component *component = &mixture->components[k];
        component->weight =
            fmax(component->weight, FLOOR_FOR_MODES / modes / components_of_mode(mixture, component->mode));
    }
    mixture_prepare(mixture);
}

void mixture_fit(Mixture *mixture, const WeightedPoints *points, size_t most_components)
{
    if (!(weighted_total(points) > 0))
        return;
    improve(mixture, points);
    /* Every step draws on the point set anew, so a thin one gets few. */
    if (weighted_total(points) > 10.0 * mixture->dim)
        improve(mixture, points);
    fit_tails(mixture, points);
    for (int pass = 0; pass < 3 && mixture->count < most_components; pass++) {
        if (!split_components(mixture, points, most_components))
            break;
        improve(mixture, points);
        improve(mixture, points);
    }
    tidy(mixture);
}

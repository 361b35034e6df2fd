/* Where a surrogate's fit begins. In many dimensions, finding any of this by descent would take many more points. */
#include <math.h>
#include <string.h>

#include "method/fitted/surrogate_fit.h"
#include "numeric/dense.h"

static const double PRIOR_STEP = 0.1; /* of the differences, in the posterior's widths */
/* The length of a new unit's two directions, and the share of the other awkward directions that is mixed into them. */
static const double UNIT_SIZE = 0.4, MIXED_IN = 0.2;

void surrogate_remove_prior(Surrogate *surrogate, const Proposal *proposal, const Objective *climbed)
{
    /* A residual with no slope at all would have no gradient to grow by. */
    const double least_curvature = 0.003;
    const size_t dim = surrogate->dim, length = dim + 1;
    g_autofree double *x = dense_new(dim), *gradient = dense_new(dim), *slopes = dense_new(2 * dim * dim);
    for (size_t row = 0; row < 2 * dim; row++) {
        for (size_t i = 0; i < dim; i++)
            x[i] = surrogate->origin[i] + (row % 2 ? -PRIOR_STEP : PRIOR_STEP) * surrogate->factor[i * dim + row / 2];
        proposal_known_gradient(proposal, x, gradient);
        if (climbed)
            objective_add_barrier(climbed, x, gradient, NULL);
        dense_apply_transposed(surrogate->factor, gradient, dim, dim, slopes + row * dim);
    }
    g_autofree double *curvature = dense_identity(dim), *values = dense_new(dim), *vectors = dense_new(dim * dim);
    for (size_t i = 0; i < dim; i++)
        for (size_t j = 0; j < dim; j++)
            curvature[i * dim + j] += (slopes[2 * i * dim + j] - slopes[(2 * i + 1) * dim + j]) / (2 * PRIOR_STEP);
    if (!dense_eigen(curvature, dim, values, vectors))
        return;
    for (size_t i = 0; i < dim; i++) {
        for (size_t k = 0; k < dim; k++)
            surrogate->input[i * length + k] = vectors[k * dim + i] * sqrt(fmax(values[k], least_curvature));
        surrogate->input[i * length + dim] = -(slopes[2 * i * dim + i] + slopes[(2 * i + 1) * dim + i]) / 2;
    }
    surrogate_prepare(surrogate);
}

void surrogate_match_level(Surrogate *surrogate, const Observations *observations)
{
    const size_t dim = surrogate->dim;
    g_autofree double *offsets = surrogate_predictions(surrogate, observations);
    for (size_t i = 0; i < observations->count; i++)
        offsets[i] = observations->values[i] - offsets[i];
    surrogate->input[dim * surrogate_features(surrogate) + dim] += dense_median(offsets, observations->count);
}

/* As rows, the worst last: the eigenvectors of the inputs' products, weighted by how far the error exceeds its mean. */
static double *awkward_directions(const Surrogate *surrogate, const Observations *observations)
{
    const size_t dim = surrogate->dim, length = dim + 1, count = observations->count;
    g_autofree double *sizes = surrogate_predictions(surrogate, observations), *inputs = dense_new(count * length);
    surrogate_whiten(surrogate, observations->rows, count, inputs);
    double mean = 0;
    for (size_t r = 0; r < count; r++) {
        sizes[r] = sqrt(misfit_of(observations, r, sizes[r]).loss);
        mean += sizes[r] / (double)count;
    }
    for (size_t r = 0; r < count; r++)
        sizes[r] -= mean;
    g_autofree double *products = dense_weighted_products(inputs, sizes, count, length), *values = dense_new(dim);
    for (size_t i = 1; i < dim; i++)
        memmove(products + i * dim, products + i * length, dim * sizeof *products);
    double *directions = dense_identity(dim);
    dense_eigen(products, dim, values, directions);
    return directions;
}

void surrogate_add_units(Surrogate *surrogate, size_t units, const Observations *observations, Random *random)
{
    const size_t dim = surrogate->dim, old_units = surrogate->units, used = MIN(dim, units - old_units);
    g_autofree double *directions = awkward_directions(surrogate, observations);
    surrogate_grow(surrogate, units, random);
    const size_t width = surrogate_features(surrogate);
    g_autofree double *mix = dense_new(used), *direction = dense_new(dim);
    for (size_t k = old_units; k < units; k++) {
        for (size_t j = 0; j < used; j++)
            mix[j] = j == (k - old_units) % used ? 1 : MIXED_IN * random_normal(random) / sqrt((double)used);
        dense_apply_transposed(directions + (dim - used) * dim, mix, used, dim, direction);
        double *gates = surrogate->input + dim + 1 + k, *terms = gates + units;
        /* Equal directions would stay equal. */
        for (size_t i = 0; i < dim; i++) {
            gates[i * width] = UNIT_SIZE * direction[i];
            terms[i * width] = UNIT_SIZE * direction[i] + MIXED_IN * terms[i * width];
        }
    }
    surrogate_prepare(surrogate);
}

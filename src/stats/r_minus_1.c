#include "stats/r_minus_1.h"

#include <math.h>

#include "numeric/dense.h"

/* A direction with less variance than this, in units of the parameters' own, is rounding: some parameter is a linear
 * function of others. */
#define LEAST_VARIANCE 1e-12

/* Fills the rows of `whitening` with directions of unit variance within chains. */
static bool find_whitening(const Moments *within, double *whitening)
{
    const size_t dim = within->dim;
    g_autofree double *sds = dense_new(dim), *correlation = dense_new(dim * dim), *variances = dense_new(dim);
    for (size_t i = 0; i < dim; i++)
        sds[i] = sqrt(within->scatter[i * dim + i] / within->weight);
    for (size_t i = 0; i < dim; i++)
        for (size_t j = 0; j < dim; j++)
            correlation[i * dim + j] = within->scatter[i * dim + j] / within->weight / sds[i] / sds[j];
    if (!dense_eigen(correlation, dim, variances, whitening))
        return false;
    for (size_t i = 0; i < dim; i++)
        for (size_t j = 0; j < dim; j++)
            whitening[i * dim + j] /= sqrt(fmax(variances[i], LEAST_VARIANCE)) * sds[j];
    return true;
}

double r_minus_1(const double *means, size_t chains, const Moments *within)
{
    const size_t dim = within->dim;
    g_autofree double *whitening = dense_new(dim * dim);
    if (chains < 2 || !dim || !find_whitening(within, whitening))
        return NAN;

    g_autoptr(Moments) between = moments_new(dim);
    g_autofree double *offset = dense_new(dim), *whitened = dense_new(dim), *values = dense_new(dim);
    for (size_t c = 0; c < chains; c++) {
        for (size_t i = 0; i < dim; i++)
            offset[i] = means[c * dim + i] - means[i];
        dense_apply(whitening, offset, dim, dim, whitened);
        moments_add(between, whitened, 1);
    }
    /* Exactly zero means copies of one chain, which show nothing. */
    if (!dense_eigen(between->scatter, dim, values, whitening) || !(values[dim - 1] > 0))
        return NAN;
    return values[dim - 1] / (double)(chains - 1);
}

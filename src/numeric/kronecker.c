#include "numeric/kronecker.h"

#include <glib.h>

#include "numeric/dense.h"

/* Added to both parts, which are of order 1, so that idle weights take no wild steps. */
static const double DAMPING = 0.1;

static double *inverse_root(const double *rows, const double *weights, size_t count, size_t width)
{
    g_autofree double *factor = dense_weighted_products(rows, weights, count, width);
    for (size_t i = 0; i < width; i++)
        factor[i * (width + 1)] += DAMPING;
    if (!dense_cholesky(factor, width))
        return dense_identity(width);
    dense_invert_lower(factor, width);
    return g_steal_pointer(&factor);
}

void kronecker_fit(Kronecker *kronecker, const double *lefts, const double *rights, const double *stiffnesses,
                   size_t count, bool normalise_left)
{
    const size_t rows = kronecker->rows, columns = kronecker->columns;
    g_autofree double *left_weights = dense_new(count), *right_weights = dense_new(count);
    double trace = 0;
    for (size_t r = 0; r < count; r++) {
        const double *left = lefts + r * rows, *right = rights + r * columns;
        left_weights[r] = stiffnesses[r] * dense_dot(right, right, columns);
        right_weights[r] = stiffnesses[r] * dense_dot(left, left, rows);
        trace += left_weights[r] * dense_dot(left, left, rows);
    }
    const double side = (double)(normalise_left ? rows : columns);
    for (size_t r = 0; r < count; r++) {
        left_weights[r] *= normalise_left ? side / trace : 1 / side / (double)count;
        right_weights[r] *= normalise_left ? 1 / side / (double)count : side / trace;
    }
    kronecker_clear(kronecker);
    kronecker->left = inverse_root(lefts, left_weights, count, rows);
    kronecker->right = inverse_root(rights, right_weights, count, columns);
    kronecker->right_transposed = dense_new(columns * columns);
    dense_transpose(kronecker->right, columns, columns, kronecker->right_transposed);
}

void kronecker_clear(Kronecker *kronecker)
{
    g_clear_pointer(&kronecker->left, g_free);
    g_clear_pointer(&kronecker->right, g_free);
    g_clear_pointer(&kronecker->right_transposed, g_free);
}

void kronecker_apply(const Kronecker *kronecker, bool is_step, double *matrix)
{
    const size_t rows = kronecker->rows, columns = kronecker->columns;
    g_autofree double *half = dense_new(rows * columns);
    if (is_step) {
        dense_multiply_transposed(kronecker->left, matrix, rows, rows, columns, half);
        dense_multiply(half, kronecker->right, rows, columns, columns, matrix);
    } else {
        dense_multiply(kronecker->left, matrix, rows, rows, columns, half);
        dense_multiply(half, kronecker->right_transposed, rows, columns, columns, matrix);
    }
}

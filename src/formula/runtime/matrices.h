/* Matrix algebra on one point in each lane. */
#ifndef FORMULA_MATRICES_H
#define FORMULA_MATRICES_H

#ifndef FORMULA_LANES_H
#include "formula/runtime/lanes.h"
#endif

/* Enough independent sums to hide the latency of a multiply-add. */
#define ROWS_AT_ONCE 8

/* out = matrix * vector. The matrix is packed: for each ROWS_AT_ONCE rows, `spans` holds the start and end of the
 * columns that are not all zero, and `packed` those columns, one after another. `out` is padded to whole blocks. */
ROUTINE void lanes_apply(const double *packed, const int *spans, long blocks, const Lanes *vector, Lanes *out)
{
    for (long block = 0; block < blocks; block++) {
        Lanes sums[ROWS_AT_ONCE] = {0};
        for (long column = spans[2 * block]; column < spans[2 * block + 1]; column++, packed += ROWS_AT_ONCE) {
#pragma GCC unroll 8
            for (int row = 0; row < ROWS_AT_ONCE; row++)
                sums[row] += packed[row] * vector[column];
        }
#pragma GCC unroll 8
        for (int row = 0; row < ROWS_AT_ONCE; row++)
            out[block * ROWS_AT_ONCE + row] = sums[row];
    }
}

/* Running sums, in steps of 1 or -1. */
INLINE void lanes_accumulate(const Lanes *values, long count, long step, Lanes *out)
{
    Lanes total = splat(0);
    for (long i = 0; i < count; i++)
        out[i * step] = total += values[i * step];
}

INLINE Lanes lanes_dot(const Lanes *a, const Lanes *b, long count)
{
    Lanes even = splat(0), odd = splat(0);
    for (long k = 0; k + 1 < count; k += 2) {
        even += a[k] * b[k];
        odd += a[k + 1] * b[k + 1];
    }
    return count % 2 ? even + odd + a[count - 1] * b[count - 1] : even + odd;
}

/* Fills `out` with the lower Cholesky factor L of the covariance (n by n, with reciprocals on the diagonal), then
 * z = L^-1 residual (n), then -z.z / 2 - ln det L, which is -infinity if there is no factor. */
ROUTINE void lanes_factor(const Lanes *residual, const Lanes *covariance, long n, Lanes *out)
{
    Lanes *z = out + n * n, least = splat(1);
    LogSum determinant = {splat(1), splat(0)};
    for (long i = 0; i < n; i++) {
        Lanes *row = out + i * n;
        for (long j = 0; j < i; j++)
            row[j] = (covariance[i * n + j] - lanes_dot(row, out + j * n, j)) * out[j * n + j];
        const Lanes pivot = covariance[i * n + i] - lanes_dot(row, row, i);
        least = lanes_at_most(least, pivot);
        log_sum_add(&determinant, pivot, i);
        row[i] = 1 / lanes_sqrt(pivot);
        z[i] = (residual[i] - lanes_dot(row, z, i)) * row[i];
    }
    z[n] =
        choose(at_most(least, splat(0)), splat(-INFINITE), -0.5 * (lanes_dot(z, z, n) + log_sum_finish(determinant)));
}

/* Fills `out` with the derivatives of lanes_factor's last value: by the covariance (n by n), then by the residual (n).
 * A further n by n is scratch, for the transpose of L^-1. */
ROUTINE void lanes_factor_gradient(const Lanes *factor, long n, Lanes *out)
{
    Lanes *by_residual = out + n * n, *inverse = by_residual + n;
    for (long j = 0; j < n; j++) {
        Lanes *row = inverse + j * n;
        row[j] = factor[j * n + j];
        for (long i = j + 1; i < n; i++)
            row[i] = -lanes_dot(factor + i * n + j, row + j, i - j) * factor[i * n + i];
        by_residual[j] = -lanes_dot(row + j, factor + n * n + j, n - j);
    }
    for (long i = 0; i < n; i++)
        for (long j = 0; j <= i; j++)
            out[i * n + j] = out[j * n + i] =
                0.5 * (by_residual[i] * by_residual[j] - lanes_dot(inverse + i * n + i, inverse + j * n + i, n - i));
}

#endif

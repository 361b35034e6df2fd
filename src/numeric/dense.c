#include "numeric/dense.h"

#include <float.h>
#include <glib.h>
#include <gsl/gsl_sort_double.h>
#include <gsl/gsl_statistics_double.h>
#include <math.h>
#include <string.h>

#include "numeric/lanes.h"
#include "numeric/product.h"

double *dense_new(size_t count)
{
    return g_new0(double, count);
}

double *dense_copy(const double *values, size_t count)
{
    return g_memdup2(values, count * sizeof *values);
}

double log_sum_exp(const double *values, size_t count)
{
    double largest = -INFINITY, sum = 0;
    for (size_t i = 0; i < count; i++)
        largest = values[i] > largest ? values[i] : largest;
    if (count == 1 || isinf(largest))
        return largest;
    for (size_t i = 0; i < count; i++)
        sum += exp(values[i] - largest);
    return largest + log(sum);
}

double log_add_exp(double a, double b)
{
    return log_sum_exp((const double[]){a, b}, 2);
}

ALWAYS_INLINE double dot(const double *a, const double *b, size_t count)
{
    LaneSums sums = {0};
    size_t i = 0;
    for (; i + LANES <= count; i += LANES)
        FOR_LANES (l)
            sums[l] += a[i + l] * b[i + l];
    double total = lanes_total(sums);
    for (; i < count; i++)
        total += a[i] * b[i];
    return total;
}

/* sum += factor * values */
ALWAYS_INLINE void add_scaled(double *sum, double factor, const double *values, size_t count)
{
#pragma omp simd
    for (size_t i = 0; i < count; i++)
        sum[i] += factor * values[i];
}

VECTORISED double dense_dot(const double *a, const double *b, size_t count)
{
    return dot(a, b, count);
}

VECTORISED void dense_apply(const double *matrix, const double *vector, size_t rows, size_t columns, double *out)
{
    for (size_t i = 0; i < rows; i++)
        out[i] = dot(matrix + i * columns, vector, columns);
}

void dense_multiply(const double *a, const double *b, size_t rows, size_t inner, size_t columns, double *out)
{
    product_of_doubles(&(Product){rows, inner, columns, a, inner, 1, b, columns, out, columns});
}

void dense_multiply_transposed(const double *a, const double *b, size_t rows, size_t inner, size_t columns, double *out)
{
    product_of_doubles(&(Product){rows, inner, columns, a, 1, rows, b, columns, out, columns});
}

double *dense_weighted_products(const double *rows, const double *weights, size_t count, size_t width)
{
    enum { BLOCK = 128 };
    g_autofree double *scaled = dense_new(BLOCK * width);
    double *products = dense_new(width * width);
    for (size_t first = 0; first < count; first += BLOCK) {
        const size_t block = MIN(BLOCK, count - first);
        for (size_t r = 0; r < block; r++)
            for (size_t i = 0; i < width; i++)
                scaled[r * width + i] = weights[first + r] * rows[(first + r) * width + i];
        product_of_doubles(
            &(Product){width, block, width, scaled, 1, width, rows + first * width, width, products, width, true});
    }
    return products;
}

void dense_apply_transposed(const double *matrix, const double *vector, size_t rows, size_t columns, double *out)
{
    dense_multiply(vector, matrix, 1, rows, columns, out);
}

double *dense_sandwich(const double *outer, const double *middle, size_t dim)
{
    g_autofree double *right = dense_new(dim * dim);
    double *result = dense_new(dim * dim);
    dense_transpose(outer, dim, dim, result);
    dense_multiply(middle, result, dim, dim, dim, right);
    dense_multiply(outer, right, dim, dim, dim, result);
    return result;
}

void dense_transpose(const double *matrix, size_t rows, size_t columns, double *out)
{
    for (size_t i = 0; i < rows; i++)
        for (size_t j = 0; j < columns; j++)
            out[j * rows + i] = matrix[i * columns + j];
}

enum { CHOLESKY_BLOCK = 48 };

VECTORISED static bool factor_block(double *block, size_t size, size_t stride)
{
    for (size_t i = 0; i < size; i++) {
        double *row = block + i * stride;
        for (size_t j = 0; j < i; j++)
            row[j] = (row[j] - dot(row, block + j * stride, j)) / block[j * stride + j];
        const double pivot = row[i] - dot(row, row, i);
        if (!(pivot > 0 && isfinite(pivot)))
            return false;
        row[i] = sqrt(pivot);
    }
    return true;
}

/* Solves for the `rest` rows below a factored block, and takes their share out of the matrix beside them. */
VECTORISED static void eliminate_below(double *block, size_t size, size_t rest, size_t stride)
{
    double *below = block + size * stride;
    g_autofree double *columns = dense_new(size * rest);
    g_autofree double *known = dense_new(rest);
    for (size_t j = 0; j < size; j++) {
        dense_apply_transposed(columns, block + j * stride, j, rest, known);
        const double inverse = 1 / block[j * stride + j];
        for (size_t i = 0; i < rest; i++)
            below[i * stride + j] = columns[j * rest + i] = (below[i * stride + j] - known[i]) * inverse;
    }
    /* Only the lower triangle counts, so each band of rows stops at the diagonal. */
    g_autofree double *product = dense_new(CHOLESKY_BLOCK * rest);
    for (size_t first = 0; first < rest; first += CHOLESKY_BLOCK) {
        const size_t rows = MIN(CHOLESKY_BLOCK, rest - first);
        product_of_doubles(
            &(Product){rows, size, first + rows, columns + first, 1, rest, columns, rest, product, rest});
        for (size_t i = 0; i < rows; i++)
            add_scaled(below + (first + i) * stride + size, -1, product + i * rest, first + i + 1);
    }
}

/* GSL's reports an indefinite matrix through its global handler, and is several times slower on large ones. */
bool dense_cholesky(double *matrix, size_t dim)
{
    for (size_t first = 0; first < dim; first += CHOLESKY_BLOCK) {
        const size_t size = MIN(CHOLESKY_BLOCK, dim - first);
        if (!factor_block(matrix + first * (dim + 1), size, dim))
            return false;
        if (first + size < dim)
            eliminate_below(matrix + first * (dim + 1), size, dim - first - size, dim);
    }
    for (size_t i = 0; i < dim; i++)
        memset(matrix + i * (dim + 1) + 1, 0, (dim - i - 1) * sizeof *matrix);
    return true;
}

VECTORISED void dense_invert_lower(double *factor, size_t dim)
{
    for (size_t i = 0; i < dim; i++) {
        double *row = factor + i * dim;
        row[i] = 1 / row[i];
        for (size_t k = 0; k < i; k++) {
            const double weight = -row[k] * row[i];
            row[k] = 0;
            add_scaled(row, weight, factor + k * dim, k + 1);
        }
    }
}

bool dense_invert_symmetric(double *matrix, size_t dim)
{
    if (!dense_cholesky(matrix, dim))
        return false;
    g_autofree double *inverse = dense_copy(matrix, dim * dim);
    dense_invert_lower(inverse, dim);
    dense_multiply_transposed(inverse, inverse, dim, dim, dim, matrix);
    return true;
}

double dense_log_diagonal(const double *factor, size_t dim)
{
    double total = 0;
    for (size_t i = 0; i < dim; i++)
        total += log(factor[i * dim + i]);
    return total;
}

double *dense_identity(size_t dim)
{
    double *matrix = dense_new(dim * dim);
    for (size_t i = 0; i < dim; i++)
        matrix[i * dim + i] = 1;
    return matrix;
}

double dense_median(double *values, size_t count)
{
    return count ? gsl_stats_median(values, 1, count) : NAN;
}

VECTORISED void dense_cholesky_solve(const double *factor, size_t dim, double *vector)
{
    for (size_t i = 0; i < dim; i++)
        vector[i] = (vector[i] - dot(factor + i * dim, vector, i)) / factor[i * dim + i];
    for (size_t i = dim; i-- > 0;) {
        vector[i] /= factor[i * dim + i];
        add_scaled(vector, -vector[i], factor + i * dim, i);
    }
}

/* Householder reflections (Golub and Van Loan, Matrix Computations, 8.3.1). They leave the diagonal of `matrix` in
 * place and `beside` next to it, and are applied to the columns of `basis` too. */
VECTORISED static void tridiagonalise(double *matrix, size_t dim, double *beside, double *basis)
{
    g_autofree double *w = dense_new(dim);
    for (size_t k = 0; k + 1 < dim; k++) {
        const size_t rest = dim - k - 1;
        double *v = matrix + k * (dim + 1) + 1, *block = v + dim;
        const double length = copysign(sqrt(dot(v, v, rest)), v[0]), half_square = length * (length + v[0]);
        beside[k] = -length;
        if (half_square < DBL_MIN)
            continue;
        v[0] += length;
        for (size_t i = 0; i < rest; i++)
            w[i] = dot(block + i * dim, v, rest) / half_square;
        add_scaled(w, -0.5 * dot(w, v, rest) / half_square, v, rest);
        for (size_t i = 0; i < rest; i++) {
            add_scaled(block + i * dim, -v[i], w, rest);
            add_scaled(block + i * dim, -w[i], v, rest);
        }
        for (double *row = basis + k + 1; row < basis + dim * dim; row += dim)
            add_scaled(row, -dot(row, v, rest) / half_square, v, rest);
    }
}

/* An implicit QR step with Wilkinson's shift (8.3.3 there) on elements `first` to `last`. It turns the rows of `basis`.
 */
VECTORISED static void qr_step(double *diagonal, double *beside, size_t first, size_t last, double *basis, size_t dim)
{
    const double gap = (diagonal[last - 1] - diagonal[last]) / 2, coupling = beside[last - 1];
    const double shift = diagonal[last] - coupling * (coupling / (gap + copysign(hypot(gap, coupling), gap)));
    double x = diagonal[first] - shift, bulge = beside[first];
    for (size_t k = first; k < last; k++) {
        const double radius = hypot(x, bulge), c = radius > 0 ? x / radius : 1, s = radius > 0 ? bulge / radius : 0;
        const double mixed = s * (diagonal[k + 1] - diagonal[k]) + 2 * c * beside[k];
        if (k > first)
            beside[k - 1] = radius;
        diagonal[k] += s * mixed;
        diagonal[k + 1] -= s * mixed;
        x = beside[k] = c * mixed - beside[k];
        bulge = s * beside[k + 1];
        beside[k + 1] *= c;
        double *upper = basis + k * dim, *lower = upper + dim;
        for (size_t j = 0; j < dim; j++) {
            const double turned = c * upper[j] + s * lower[j];
            lower[j] = c * lower[j] - s * upper[j];
            upper[j] = turned;
        }
    }
}

bool dense_eigen(const double *matrix, size_t dim, double *values, double *vectors)
{
    double largest = DBL_MIN;
    for (size_t i = 0; i < dim * dim; i++) {
        if (!isfinite(matrix[i]))
            return false;
        largest = MAX(largest, fabs(matrix[i]));
    }
    /* Scaling by a power of two is exact, and keeps squares in range. */
    const double scale = ldexp(1, ilogb(largest));
    g_autofree double *work = dense_new(dim * dim), *basis = dense_identity(dim);
    g_autofree double *diagonal = dense_new(dim), *beside = dense_new(dim);
    for (size_t i = 0; i < dim; i++)
        for (size_t j = 0; j <= i; j++)
            work[i * dim + j] = work[j * dim + i] = matrix[i * dim + j] / scale;
    tridiagonalise(work, dim, beside, basis);
    for (size_t i = 0; i < dim; i++)
        diagonal[i] = work[i * (dim + 1)];
    dense_transpose(basis, dim, dim, work);
    for (size_t end = dim; end > 1;) {
        size_t first = end - 1;
        while (first > 0 && fabs(beside[first - 1]) >
                                DBL_EPSILON * (fabs(diagonal[first - 1]) + fabs(diagonal[first])) + sqrt(DBL_MIN))
            first--;
        if (first > 0)
            beside[first - 1] = 0;
        if (first == end - 1)
            end--;
        else
            qr_step(diagonal, beside, first, end - 1, work, dim);
    }
    g_autofree size_t *order = g_new(size_t, dim);
    gsl_sort_index(order, diagonal, 1, dim);
    for (size_t i = 0; i < dim; i++) {
        values[i] = scale * diagonal[order[i]];
        memcpy(vectors + i * dim, work + order[i] * dim, dim * sizeof *work);
    }
    return true;
}

void dense_from_eigen(const double *values, const double *vectors, size_t dim, double *matrix)
{
    g_autofree double *scaled = dense_new(dim * dim);
    for (size_t i = 0; i < dim * dim; i++)
        scaled[i] = values[i / dim] * vectors[i];
    dense_multiply_transposed(scaled, vectors, dim, dim, dim, matrix);
}

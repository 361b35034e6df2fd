/* Small dense algebra on row-major arrays. It calls no BLAS, not even through GSL, because a threaded one rounds
 * differently with the number of cores that a rank may use. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "base/memory.h"

/* Builds a function for each instruction set, and picks one when the program loads. */
#if defined(__x86_64__) && !defined(__clang__) && __GNUC__ >= 12
#define VECTORISED __attribute__((target_clones("arch=x86-64-v4", "arch=x86-64-v3", "default")))
#else
#define VECTORISED
#endif

/* For the helpers of such a function, which would otherwise be built for the oldest instruction set. */
#define ALWAYS_INLINE __attribute__((always_inline)) static inline

static inline double square(double x)
{
    return x * x;
}

/* Zeros, and a copy. Free both with g_free or FREE_ALL. */
double *dense_new(size_t count);
double *dense_copy(const double *values, size_t count);

/* ln(sum of exp(values)); -INFINITY for none. */
double log_sum_exp(const double *values, size_t count);
double log_add_exp(double a, double b);

double dense_dot(const double *a, const double *b, size_t count);

/* out = matrix * vector, for a matrix of `rows` by `columns`. */
void dense_apply(const double *matrix, const double *vector, size_t rows, size_t columns, double *out);

/* out = transpose(matrix) * vector. The faster of the two. */
void dense_apply_transposed(const double *matrix, const double *vector, size_t rows, size_t columns, double *out);

/* out = a * b, where a is `rows` by `inner` and b is `inner` by `columns`. */
void dense_multiply(const double *a, const double *b, size_t rows, size_t inner, size_t columns, double *out);

/* out = transpose(a) * b, where a is `inner` by `rows` and b is `inner` by `columns`. */
void dense_multiply_transposed(const double *a, const double *b, size_t rows, size_t inner, size_t columns,
                               double *out);

/* The weighted sum of each row's outer product with itself, to be freed with g_free. */
double *dense_weighted_products(const double *rows, const double *weights, size_t count, size_t width);

/* outer * middle * transpose(outer), all square, to be freed with g_free. */
double *dense_sandwich(const double *outer, const double *middle, size_t dim);

void dense_transpose(const double *matrix, size_t rows, size_t columns, double *out);

/* Replaces a symmetric matrix by its lower Cholesky factor, zeros above. False if it is not positive definite. */
bool dense_cholesky(double *matrix, size_t dim);

/* Replaces a lower triangular matrix by its inverse. */
void dense_invert_lower(double *factor, size_t dim);

/* Replaces a symmetric matrix by its inverse. False, with the matrix spoilt, if it is not positive definite. */
bool dense_invert_symmetric(double *matrix, size_t dim);

/* The logarithm of a triangular matrix's determinant. */
double dense_log_diagonal(const double *factor, size_t dim);

/* The identity, to be freed with g_free. */
double *dense_identity(size_t dim);

/* Reorders `values`. NaN for none. */
double dense_median(double *values, size_t count);

/* Solves factor * transpose(factor) * x = vector, in place. */
void dense_cholesky_solve(const double *factor, size_t dim, double *vector);

/* Eigenvalues of a symmetric matrix, ascending, with the eigenvectors as the rows of `vectors`. False if the matrix is
 * not finite. */
bool dense_eigen(const double *matrix, size_t dim, double *values, double *vectors);

/* The reverse: the symmetric matrix with these eigenvalues and eigenvectors. */
void dense_from_eigen(const double *values, const double *vectors, size_t dim, double *matrix);

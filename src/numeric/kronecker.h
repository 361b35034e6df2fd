/* A preconditioner for a matrix of weights, whose curvature is close to a Kronecker product (Martens and Grosse 2015).
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>

typedef struct {
    size_t rows, columns;
    double *left, *right; /* the inverse Cholesky factors of the product's two parts */
    double *right_transposed;
} Kronecker;

/* Each of `count` points has for its derivative the outer product of its rows of `lefts` and `rights`, and adds the
 * square of that, times its stiffness, to a mean curvature. One part is normalised and the other carries the scale,
 * which decides where the damping acts. */
void kronecker_fit(Kronecker *kronecker, const double *lefts, const double *rights, const double *stiffnesses,
                   size_t count, bool normalise_left);
void kronecker_clear(Kronecker *kronecker);

/* Takes a step from the coordinates in which the curvature is about 1, or else a gradient to them. In place. */
void kronecker_apply(const Kronecker *kronecker, bool is_step, double *matrix);

/* A cheap stand-in for a log likelihood, in the shape that most likelihoods have: a sum of squared residuals.
 *
 *     u = whitened x, with a 1 appended        h = gate(G u) * (H u), element by element
 *     r = A u + V h                            value = b u - ln(1 + k |r|^2) / 2k
 *
 * Without units h, and as k goes to 0, it is a quadratic; k makes the tails heavier. Each unit is a linear term whose
 * size varies smoothly along one direction, which is how a scale parameter or a bend enters a model. */
#pragma once

#include "base/pack.h"
#include "numeric/random.h"

typedef struct {
    size_t dim, units;
    double *origin;
    double *factor;    /* x = origin + factor * u; lower triangular */
    double *whitener;  /* u = (x - origin) * whitener; upper triangular */
    double *input;     /* dim + 1 rows, with columns for A (dim), b (1), G (units) and H (units) */
    double *output;    /* for each unit, its column of V */
    double flattening; /* k */
    double *wall;      /* a row on u: where it is negative, the likelihood is -infinity. NULL if none is known */

    /* Set by surrogate_prepare: the two layers in single precision, which is ample and twice as fast. The constant of b
     * is left out, since a log likelihood's level can be huge. */
    float *first, *second, *first_transposed, *second_transposed;
} Surrogate;

static inline size_t surrogate_features(const Surrogate *surrogate)
{
    return surrogate->dim + 1 + 2 * surrogate->units;
}

/* The quadratic of a normal density with this mean and Cholesky factor. It is 0 at the mean. */
Surrogate *surrogate_new(size_t dim, const double *mean, const double *factor);
Surrogate *surrogate_copy(const Surrogate *surrogate);
void surrogate_free(Surrogate *surrogate);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Surrogate, surrogate_free)

/* Call it after any change to `input` or `output` that is made by hand. */
void surrogate_prepare(Surrogate *surrogate);

/* Expresses the same function in the coordinates that this mean and Cholesky factor whiten. */
void surrogate_rebase(Surrogate *surrogate, const double *mean, const double *factor);

/* Adds units that as yet change little. */
void surrogate_grow(Surrogate *surrogate, size_t units, Random *random);

/* `*place` may be NULL. */
void surrogate_pack(Surrogate **place, size_t dim, Pack *pack);

/* Rows of x to rows of u, each dim + 1 long. */
void surrogate_whiten(const Surrogate *surrogate, const double *rows, size_t count, double *inputs);

/* The same in single precision, to be freed with g_free. */
float *surrogate_inputs(const Surrogate *surrogate, const double *rows, size_t count);

/* The intermediate results for some rows, which fitting needs too. */
typedef struct {
    double *squares; /* |r|^2 */
    float *features; /* u * input, with r in the place of A u */
    float *hidden;   /* h */
    float *by_unit;  /* the derivatives by h */
} Activations;

/* Room for `count` rows. Free `squares` with g_free. */
Activations surrogate_activations(const Surrogate *surrogate, size_t count);
/* The first `known` features of each row are already in place. */
void surrogate_forward(const Surrogate *surrogate, const float *inputs, size_t count, size_t known, Activations layers,
                       double *values);

/* Replaces each row's features by its factor times the value's derivatives with respect to them. */
void surrogate_backward(const Surrogate *surrogate, size_t count, Activations layers, const double *factors);

/* The values at rows of x, falling off beyond any wall. */
void surrogate_values(const Surrogate *surrogate, const double *rows, size_t count, double *values);

/* The gradient of that value with respect to u, leaving out the wall. */
void surrogate_gradient(const Surrogate *surrogate, const double *x, double *gradient);

/* Positive on the open side of the wall, and infinite without one. */
double surrogate_clearance(const Surrogate *surrogate, const double *x);

/* The logarithm of that fall, for a row of u. */
double surrogate_log_wall(const Surrogate *surrogate, const double *input);

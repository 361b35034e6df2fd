/* The operations of the graph. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

typedef struct Graph Graph;
typedef struct Node Node;

typedef enum {
    OP_CONSTANT,
    OP_INPUT,    /* the program's inputs, from slot `detail` on */
    OP_DUMMY,    /* the variable of integration of level `detail`, while its integrand is being built */
    OP_ARGUMENT, /* in a body: 0 is the variable of integration, and the integral's captured operands follow */

#define OPERATION(name, ...) OP_##name,
#include "formula/ir/operations.def"
#undef OPERATION

    /* Element by element too. */
    OP_INTEGRAL,  /* (from, to, captured...), with the integrand and its sentinels as bodies */
    OP_COMPANION, /* (integral): its one body, integrated on that integral's panels */

    /* (whole array, element). Indexes count from 0. */
    OP_GATHER,
    OP_LOCATE, /* the segment of an increasing array that holds the element */

    /* Over the elements of one operand. */
    OP_SUM,
    OP_SUM_LOG,
    OP_SUM_LOG1P, /* of an operand that is never negative */
    OP_LARGEST,

    /* From whole arrays to an array. */
    OP_SCATTER,        /* (values, indexes, values, indexes...): adds each value at its index */
    OP_APPLY,          /* (constant matrix, vector); the matrix is transposed if `detail` is 1 */
    OP_ACCUMULATE,     /* running sums; from the end if `detail` is 1 */
    OP_FACTOR,         /* (residual, covariance): see lanes_factor */
    OP_FACTOR_GRADIENT /* (factor): see lanes_factor_gradient; `detail` is the dimension */
} Op;

/* Where an operation changes so fast that quadrature must look out for it. */
typedef enum { FEATURE_NONE, FEATURE_NEAR_ZERO, FEATURE_POLE, FEATURE_KINK, FEATURE_STEP } Feature;

typedef double ScalarFunction(const double *arguments);

typedef struct {
    ScalarFunction *scalar;
    Node *(*derivative)(Graph *graph, Node *node, Node *const *operands, size_t k);
    unsigned arity;
    unsigned cost;       /* roughly, in multiplications */
    const char *name;    /* in formulas, or NULL */
    const char *code;    /* C, with $0... for the operands; NULL if generated code calls back to `scalar` */
    const char *compact; /* C that is quicker to compile, for use outside loops; or NULL */
    const char *library; /* the name in the C library's vector maths, or NULL */
    bool nonnegative;
    Feature feature;
} OpInfo;

/* Only those of operations.def have more than a cost. */
const OpInfo *op_info(Op op);

static inline bool op_is_choice(Op op)
{
    return op == OP_IF_LESS || op == OP_IF_AT_MOST || op == OP_IF_EQUAL;
}

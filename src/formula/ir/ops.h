/* The operations of the graph. */
#pragma once

typedef enum {
    OP_CONSTANT,
    OP_INPUT,    /* the program's inputs, from slot `detail` on */
    OP_DUMMY,    /* the variable of integration of level `detail`, while its integrand is being built */
    OP_ARGUMENT, /* in a body: 0 is the variable of integration, and the integral's captured operands follow */

    /* Element by element. */
    OP_SPREAD, /* a copy with a length of its own, which is never folded */
    OP_ADD,
    OP_SUBTRACT,
    OP_MULTIPLY,
    OP_TIMES, /* a * b, but 0 where a is 0, whatever b is */
    OP_RECIPROCAL,
    OP_IF_LESS, /* a < b ? c : d */
    OP_IF_AT_MOST,
    OP_IF_EQUAL,
    OP_ABS,
    OP_SQRT,
    OP_RECIPROCAL_SQRT,
    OP_EXP,
    OP_DECAY, /* exp(-|x|) */
    OP_LOG,
    OP_LOG1P,
    OP_LOG_SHORTFALL, /* ln x - (x - 1), kept whole because its terms cancel */
    OP_INV_LOGIT,
    OP_STIRLING, /* what Stirling's formula lacks of ln Gamma */
    OP_STIRLING_SLOPE,
    OP_EXPM1,
    OP_POWER,
    OP_SIN,
    OP_COS,
    OP_TAN,
    OP_ATAN,
    OP_ATAN2,
    OP_TANH,
    OP_ERF,
    OP_ERFC,
    OP_LGAMMA,
    OP_DIGAMMA,
    OP_LOG_GAMMA_BELOW, /* (x, shape): the regularised incomplete functions */
    OP_LOG_GAMMA_ABOVE,
    OP_LOG_BETA_BELOW, /* (x, a, b) */
    OP_INTEGRAL,       /* (from, to, captured...), with the integrand and its sentinels as bodies */
    OP_COMPANION,      /* (integral): its one body, integrated on that integral's panels */

    /* (whole array, element). Indexes count from 0. */
    OP_GATHER,
    OP_LOCATE, /* the segment of an increasing array that holds the element */

    /* Over the elements of one operand. */
    OP_SUM,
    OP_SUM_LOG,
    OP_SUM_LOG1P, /* of an operand that is never negative */
    OP_LARGEST,

    /* From whole arrays to an array. */
    OP_SCATTER,      /* (values, indexes, values, indexes...): adds each value at its index */
    OP_APPLY,        /* (constant matrix, vector); the matrix is transposed if `detail` is 1 */
    OP_ACCUMULATE,   /* running sums; from the end if `detail` is 1 */
    OP_FACTOR,       /* (residual, covariance): see lanes_factor */
    OP_FACTOR_SLOPES /* (factor): see lanes_factor_slopes; `detail` is the dimension */
} Op;

typedef double ScalarFunction(const double *arguments);

typedef struct {
    unsigned arity;
    unsigned cost; /* roughly, in multiplications */
    ScalarFunction *scalar;
    const char *code;    /* C, with $0... for the operands; NULL if the program lends `scalar` to generated code */
    const char *compact; /* C that is quicker to compile, for use outside loops; or NULL */
    const char *library; /* the name in the C library's vector maths, or NULL */
} OpInfo;

/* Only operations from OP_SPREAD to OP_LOG_BETA_BELOW have more than a cost. */
const OpInfo *op_info(Op op);

/* Formulas as people write them, such as 1 - 1 / (1 + exp(-x)), round to 0 or overflow long before their logarithms
 * leave the range of a double. That would wall off part of a posterior, so they are put in forms that do not. */
#include <float.h>
#include <math.h>

#include "formula/ir/algebra.h"

/* How far into an expression a pattern is looked for. */
enum { PATTERN_DEPTH = 5 };

Node *softplus(Graph *graph, Node *x)
{
    return add(graph, larger(graph, x, graph_number(graph, 0)), apply(graph, OP_LOG1P, apply(graph, OP_DECAY, x)));
}

Node *log_one_minus_exp(Graph *graph, Node *x)
{
    return logarithm(graph, negated(graph, apply(graph, OP_EXPM1, x)));
}

Node *log_one_minus(Graph *graph, Node *p)
{
    return p->op == OP_EXP ? log_one_minus_exp(graph, p->operands[0]) : apply(graph, OP_LOG1P, negated(graph, p));
}

Node *logit(Graph *graph, Node *p)
{
    return p->op == OP_INV_LOGIT ? p->operands[0] : subtract(graph, logarithm(graph, p), log_one_minus(graph, p));
}

Node *log_add(Graph *graph, Node *a, Node *b, bool guarded)
{
    Node *gap = subtract(graph, a, b);
    Node *sum = add(graph, larger(graph, a, b), apply(graph, OP_LOG1P, apply(graph, OP_DECAY, gap)));
    return guarded ? pick(graph, OP_IF_EQUAL, larger(graph, a, b), graph_number(graph, -INFINITY), a, sum) : sum;
}

Node *normal_cdf(Graph *graph, Node *z)
{
    return scaled(graph, 0.5, apply(graph, OP_ERFC, scaled(graph, -M_SQRT1_2, z)));
}

/* offset + scale S(stretch x), where S is inv_logit or half of erfc. For both, S(x) + S(-x) = 1. */
typedef struct {
    double offset, scale, stretch;
    Op op;
    Node *x; /* NULL if the expression is not of this form */
} Sigmoid;

static bool is_number(const Node *node)
{
    return node_is_constant(node) && node->length == 1;
}

static Sigmoid as_sigmoid(Op op, Node *const *x, int depth)
{
    if (op == OP_INV_LOGIT || op == OP_ERFC)
        return (Sigmoid){0, op == OP_ERFC ? 2 : 1, 1, op, x[0]};
    if (op == OP_TANH || op == OP_ERF)
        return op == OP_TANH ? (Sigmoid){-1, 2, 2, OP_INV_LOGIT, x[0]} : (Sigmoid){-1, 2, -1, OP_ERFC, x[0]};
    if (depth == 0 || (op != OP_ADD && op != OP_SUBTRACT && op != OP_MULTIPLY) || is_number(x[0]) == is_number(x[1]))
        return (Sigmoid){0};
    const size_t k = is_number(x[0]);
    const double number = x[1 - k]->values[0], factor = op == OP_MULTIPLY ? number : op == OP_SUBTRACT && k ? -1 : 1;
    Sigmoid sigmoid = as_sigmoid(x[k]->op, x[k]->operands, depth - 1);
    sigmoid.scale *= factor;
    sigmoid.offset = factor * sigmoid.offset + (op == OP_MULTIPLY ? 0 : op == OP_SUBTRACT && !k ? -number : number);
    return sigmoid;
}

static Node *scaled_sigmoid(Graph *graph, Op op, double scale, Node *x)
{
    return scaled(graph, op == OP_ERFC ? scale / 2 : scale, apply(graph, op, x));
}

Node *sigmoid_with_sign(Graph *graph, Node *p, Node *sign)
{
    const Sigmoid sigmoid = as_sigmoid(p->op, p->operands, 1);
    const bool is_plain = sigmoid.x && sigmoid.offset == 0 && sigmoid.scale == 1 && sigmoid.stretch == 1;
    return is_plain ? scaled_sigmoid(graph, sigmoid.op, 1, multiply(graph, sign, sigmoid.x)) : NULL;
}

/* A sum that tends to zero at one end of its sigmoid, as 1 + erf(x) does. */
static Node *sigmoid_from_zero(Graph *graph, Op op, Node *const *operands)
{
    const Sigmoid sigmoid = as_sigmoid(op, operands, PATTERN_DEPTH);
    const double rounding = 4 * DBL_EPSILON * fabs(sigmoid.scale);
    const double sign = fabs(sigmoid.offset) < rounding ? 1 : fabs(sigmoid.offset + sigmoid.scale) < rounding ? -1 : 0;
    if (!sigmoid.x || sign == 0)
        return NULL;
    return scaled_sigmoid(graph, sigmoid.op, sign * sigmoid.scale, scaled(graph, sign * sigmoid.stretch, sigmoid.x));
}

static Node *complement(Graph *graph, Node *p, int depth);

static Node *plain_complement(Graph *graph, Node *p)
{
    return graph_plain(graph, OP_SUBTRACT, 2, (Node *[]){graph_number(graph, 1), p});
}

static Node *find_reciprocal(Node *product, int depth)
{
    if (product->op != OP_MULTIPLY || depth == 0)
        return product->op == OP_RECIPROCAL ? product : NULL;
    return find_reciprocal(product->operands[1], depth - 1) ?: find_reciprocal(product->operands[0], depth - 1);
}

/* Of a / (a + b). Where b may have overflowed, the plain form is the better. */
static Node *complement_of_share(Graph *graph, Node *p, int depth)
{
    Node *inverse = find_reciprocal(p, depth), *total = inverse ? inverse->operands[0] : p;
    for (size_t k = 0; inverse && total->op == OP_ADD && k < 2; k++)
        if (multiply(graph, total->operands[k], inverse) == p)
            return pick(graph, OP_IF_LESS, p, graph_number(graph, 0.5), plain_complement(graph, p),
                        multiply(graph, total->operands[1 - k], inverse));
    return NULL;
}

static bool add_up_to_one(Graph *graph, Node *a, Node *b)
{
    if (a->op == OP_GATHER && b->op == OP_GATHER && a->operands[1] == b->operands[1])
        return add_up_to_one(graph, a->operands[0], b->operands[0]);
    if (node_is_constant(a) || node_is_constant(b))
        return node_is_constant(a) && node_is_constant(b) && node_is(add(graph, a, b), 1);
    return complement(graph, a, 1) == b || complement(graph, b, 1) == a;
}

/* Of w p + (1 - w) q, where p or q may be left out, as in a floor for guessing. */
static Node *complement_of_blend(Graph *graph, Node *const *terms, int depth)
{
    /* In each term the weight is the first factor, the second, or all of it. */
    for (size_t split = 0; split < 9; split++) {
        Node *weights[2], *shares[2], *one = graph_number(graph, 1);
        for (size_t t = 0, way = split % 3; t < 2; t++, way = split / 3) {
            const bool is_split = way < 2 && terms[t]->op == OP_MULTIPLY;
            weights[t] = is_split ? terms[t]->operands[way] : terms[t];
            shares[t] = is_split ? terms[t]->operands[1 - way] : one;
        }
        if (!add_up_to_one(graph, weights[0], weights[1]))
            continue;
        Node *first = complement(graph, shares[0], depth - 1);
        Node *second = first ? complement(graph, shares[1], depth - 1) : NULL;
        if (second)
            return add(graph, multiply(graph, weights[0], first), multiply(graph, weights[1], second));
    }
    return NULL;
}

/* 1 - p without subtracting from 1, or NULL. */
static Node *complement(Graph *graph, Node *p, int depth)
{
    Node *const *x = p->operands;
    if (node_is(p, 1) || (p->op == OP_SUBTRACT && node_is(x[0], 1)))
        return node_is(p, 1) ? graph_number(graph, 0) : x[1];
    Node *found = sigmoid_from_zero(graph, OP_SUBTRACT, (Node *[]){graph_number(graph, 1), p});
    if (found || depth <= 1 || (found = complement_of_share(graph, p, depth)))
        return found;
    if (p->op == OP_GATHER && (found = complement(graph, x[0], depth - 1)))
        return graph_gather(graph, found, x[1]);
    if (p->op == OP_ADD)
        return complement_of_blend(graph, x, depth);
    if (p->op != OP_MULTIPLY && !op_is_choice(p->op))
        return NULL;
    Node *const *pair = x + p->count - 2;
    Node *first = node_is_constant(pair[0]) ? NULL : complement(graph, pair[0], depth - 1);
    Node *second = node_is_constant(pair[1]) ? NULL : complement(graph, pair[1], depth - 1);
    if (p->op == OP_MULTIPLY)
        return first && second ? add(graph, first, multiply(graph, pair[0], second)) : NULL;
    return first || second ? pick(graph, p->op, x[0], x[1], first ?: plain_complement(graph, pair[0]),
                                  second ?: plain_complement(graph, pair[1]))
                           : NULL;
}

/* The x of 1 + exp(x), or NULL. */
static Node *exponent_beside_one(const Node *sum)
{
    for (size_t k = 0; sum->op == OP_ADD && k < 2; k++)
        if (node_is(sum->operands[k], 1) && sum->operands[1 - k]->op == OP_EXP)
            return sum->operands[1 - k]->operands[0];
    return NULL;
}

/* Writes a sum of products as rest * exp(exponent), with the largest exponent of its terms. Returns the rest, or NULL
 * if some term has no exponential. */
static Node *factor_exponential(Graph *graph, Node *node, int depth, Node **exponent)
{
    Node *const *x = node->operands, *rests[2], *exponents[2] = {NULL, NULL};
    if (node->op == OP_EXP) {
        *exponent = x[0];
        return graph_number(graph, 1);
    }
    if (depth == 0 || (node->op != OP_MULTIPLY && node->op != OP_ADD))
        return NULL;
    for (size_t k = 0; k < 2; k++) {
        rests[k] = factor_exponential(graph, x[k], depth - 1, &exponents[k]);
        if (rests[k] && node->op == OP_MULTIPLY && x[k]->length == node->length) {
            *exponent = exponents[k];
            return multiply(graph, rests[k], x[1 - k]);
        }
    }
    if (node->op == OP_MULTIPLY || !rests[0] || !rests[1])
        return NULL;
    *exponent = larger(graph, exponents[0], exponents[1]);
    Node *lesser = apply(graph, OP_DECAY, subtract(graph, exponents[0], exponents[1]));
    return pick(graph, OP_IF_LESS, exponents[0], exponents[1], add(graph, rests[1], multiply(graph, rests[0], lesser)),
                add(graph, rests[0], multiply(graph, rests[1], lesser)));
}

static Node *stable_logarithm(Graph *graph, Node *x)
{
    Node *factor, *rest = node_unscaled(x, &factor), *exponent = exponent_beside_one(x);
    if (exponent)
        return softplus(graph, exponent);
    if (rest->op == OP_INV_LOGIT || rest->op == OP_ERFC)
        return add(graph, factor ? logarithm(graph, factor) : graph_number(graph, 0),
                   rest->op == OP_ERFC ? apply2(graph, OP_LOG_ERFC, rest->operands[0], rest)
                                       : negated(graph, softplus(graph, negated(graph, rest->operands[0]))));
    if (x->op == OP_SUBTRACT && node_is(x->operands[0], 1) && x->operands[1]->op == OP_EXP)
        return log_one_minus(graph, x->operands[1]);
    rest = factor_exponential(graph, x, PATTERN_DEPTH, &exponent);
    return rest ? add(graph, exponent, logarithm(graph, rest)) : NULL;
}

static Node *stable_log1p(Graph *graph, Node *x)
{
    if (x->op == OP_EXP)
        return softplus(graph, x->operands[0]);
    Node *p = x->op == OP_MULTIPLY ? negated(graph, x) : NULL, *rest = p ? complement(graph, p, PATTERN_DEPTH) : NULL;
    return rest ? logarithm(graph, rest) : NULL;
}

/* exp(x) / (1 + exp(x)), whose second factor has become inv_logit(-x). */
static Node *stable_product(Graph *graph, Node *const *x)
{
    for (size_t k = 0; k < 2; k++)
        if (x[k]->op == OP_EXP && x[1 - k]->op == OP_INV_LOGIT &&
            x[1 - k]->operands[0] == negated(graph, x[k]->operands[0]))
            return apply(graph, OP_INV_LOGIT, x[k]->operands[0]);
    return NULL;
}

Node *stable_form(Graph *graph, Op op, Node *const *x)
{
    switch (op) {
    case OP_ADD:
    case OP_SUBTRACT:
        if (op == OP_SUBTRACT && node_is(x[0], 1))
            return complement(graph, x[1], PATTERN_DEPTH);
        return sigmoid_from_zero(graph, op, x);
    case OP_MULTIPLY:
        return stable_product(graph, x);
    case OP_RECIPROCAL:
        return exponent_beside_one(x[0]) ? apply(graph, OP_INV_LOGIT, negated(graph, exponent_beside_one(x[0]))) : NULL;
    case OP_LOG:
        return stable_logarithm(graph, x[0]);
    case OP_LOG1P:
        return stable_log1p(graph, x[0]);
    default:
        return NULL;
    }
}

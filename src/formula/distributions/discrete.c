/* Distributions of counts, with Stan's arguments. The counts are always data. */
#include <math.h>

#include "formula/distributions/distributions.h"
#include "formula/ir/algebra.h"
#include "formula/ir/special.h"

static Node *log_factorial(Graph *graph, Node *n)
{
    return log_gamma(graph, shifted(graph, n, 1));
}

static Node *at_least_one(Graph *graph, Node *n)
{
    return larger(graph, n, graph_number(graph, 1));
}

/* n ln n - n - ln n!, which does not cancel. */
static Node *log_peak(Graph *graph, Node *n)
{
    Node *positive = at_least_one(graph, n), *zero = graph_number(graph, 0);
    Node *depth = add(graph, scaled(graph, 0.5, logarithm(graph, positive)), apply(graph, OP_STIRLING, positive));
    return pick(graph, OP_IF_EQUAL, n, zero, zero, negated(graph, shifted(graph, depth, LOG_SQRT_2PI)));
}

static void bernoulli_logit_density(Graph *graph, Node *x, Node *const *a, LogDensity *density)
{
    density_add(density, negated(graph, softplus(graph, multiply(graph, one_minus(graph, scaled(graph, 2, x)), a[0]))));
}

static void bernoulli_density(Graph *graph, Node *x, Node *const *a, LogDensity *density)
{
    if (a[0]->op == OP_INV_LOGIT)
        bernoulli_logit_density(graph, x, a[0]->operands, density);
    else
        density_add(density, logarithm(graph, if_else(graph, x, a[0], one_minus(graph, a[0]))));
}

static Node *log_choose(Graph *graph, Node *n, Node *k)
{
    return subtract(graph, log_factorial(graph, n),
                    add(graph, log_factorial(graph, k), log_factorial(graph, subtract(graph, n, k))));
}

static void binomial_logit_density(Graph *graph, Node *x, Node *const *a, LogDensity *density)
{
    Node *against = pick(graph, OP_IF_LESS, a[1], graph_number(graph, 0), x, subtract(graph, x, a[0]));
    Node *shared = multiply(graph, a[0], apply(graph, OP_LOG1P, apply(graph, OP_DECAY, a[1])));
    density_add(density, apply2(graph, OP_TIMES, against, a[1]));
    density_add(density, negated(graph, shared));
    density_add(density, log_choose(graph, a[0], x));
}

static void binomial_density(Graph *graph, Node *x, Node *const *a, LogDensity *density)
{
    if (a[1]->op == OP_INV_LOGIT) {
        binomial_logit_density(graph, x, (Node *[]){a[0], a[1]->operands[0]}, density);
        return;
    }
    density_add(density, apply2(graph, OP_TIMES, x, logarithm(graph, a[1])));
    density_add(density,
                apply2(graph, OP_TIMES, subtract(graph, a[0], x), apply(graph, OP_LOG1P, negated(graph, a[1]))));
    density_add(density, log_choose(graph, a[0], x));
}

static Node *binomial_tail(Graph *graph, Node *x, Node *const *a, bool above)
{
    Node *more = shifted(graph, x, 1), *left = subtract(graph, a[0], x);
    return graph_apply(graph, OP_LOG_BETA_BELOW,
                       above ? (Node *[]){a[1], more, left} : (Node *[]){one_minus(graph, a[1]), left, more});
}

static Node *binomial_logit_tail(Graph *graph, Node *x, Node *const *a, bool above)
{
    return binomial_tail(graph, x, (Node *[]){a[0], apply(graph, OP_INV_LOGIT, a[1])}, above);
}

static Node *bernoulli_tail(Graph *graph, Node *x, Node *const *a, bool above)
{
    return binomial_tail(graph, x, (Node *[]){graph_number(graph, 1), a[0]}, above);
}

static Node *bernoulli_logit_tail(Graph *graph, Node *x, Node *const *a, bool above)
{
    return binomial_logit_tail(graph, x, (Node *[]){graph_number(graph, 1), a[0]}, above);
}

/* Measured from the peak at rate = x, so that rows of large counts do not cancel in the sum. */
static void poisson_density(Graph *graph, Node *x, Node *const *a, LogDensity *density)
{
    Node *log_ratio = subtract(graph, logarithm(graph, a[0]), logarithm(graph, at_least_one(graph, x)));
    density_add(density, subtract(graph, apply2(graph, OP_TIMES, x, log_ratio), subtract(graph, a[0], x)));
    density_add(density, log_peak(graph, x));
}

static Node *poisson_tail(Graph *graph, Node *x, Node *const *a, bool above)
{
    return apply2(graph, above ? OP_LOG_GAMMA_BELOW : OP_LOG_GAMMA_ABOVE, a[0], shifted(graph, x, 1));
}

static void poisson_log_density(Graph *graph, Node *x, Node *const *a, LogDensity *density)
{
    poisson_density(graph, x, (Node *[]){apply(graph, OP_EXP, a[0])}, density);
}

static Node *poisson_log_tail(Graph *graph, Node *x, Node *const *a, bool above)
{
    return poisson_tail(graph, x, (Node *[]){apply(graph, OP_EXP, a[0])}, above);
}

/* Written so that it tends to the Poisson density as the dispersion grows. */
static void neg_binomial_density(Graph *graph, Node *x, Node *const *a, LogDensity *density)
{
    Node *total = add(graph, x, a[1]);
    Node *log_ratio = subtract(graph, logarithm(graph, a[0]), logarithm(graph, at_least_one(graph, x)));
    Node *excess = multiply(graph, total, apply(graph, OP_LOG1P, divide(graph, a[0], a[1])));
    density_add(density, subtract(graph, apply2(graph, OP_TIMES, x, log_ratio), excess));
    /* ln Gamma(x + dispersion) - ln Gamma(dispersion) - x ln dispersion + x: the same for equal counts */
    Node *rising = multiply(graph, shifted(graph, total, -0.5), apply(graph, OP_LOG1P, divide(graph, x, a[1])));
    density_add(density,
                add(graph, rising, subtract(graph, apply(graph, OP_STIRLING, total), apply(graph, OP_STIRLING, a[1]))));
    density_add(density, log_peak(graph, x));
}

static Node *neg_binomial_tail(Graph *graph, Node *x, Node *const *a, bool above)
{
    Node *share = divide(graph, a[!above], add(graph, a[0], a[1])), *more = shifted(graph, x, 1);
    return graph_apply(graph, OP_LOG_BETA_BELOW, (Node *[]){share, above ? more : a[1], above ? a[1] : more});
}

#define FUNCTIONS(name) name##_density, name##_tail, NULL, FAMILY_PLAIN

const Distribution discrete_distributions[] = {
    {"bernoulli", {{"probability", DOMAIN_PROBABILITY}}, SUPPORT_BINARY, FUNCTIONS(bernoulli)},
    {"bernoulli_logit", {{"log_odds", DOMAIN_REAL}}, SUPPORT_BINARY, FUNCTIONS(bernoulli_logit)},
    {"binomial", {{"trials", DOMAIN_COUNT}, {"probability", DOMAIN_PROBABILITY}}, SUPPORT_TRIALS, FUNCTIONS(binomial)},
    {"binomial_logit",
     {{"trials", DOMAIN_COUNT}, {"log_odds", DOMAIN_REAL}},
     SUPPORT_TRIALS,
     FUNCTIONS(binomial_logit)},
    {"poisson", {{"rate", DOMAIN_NONNEGATIVE}}, SUPPORT_COUNT, FUNCTIONS(poisson)},
    {"poisson_log", {{"log_rate", DOMAIN_REAL}}, SUPPORT_COUNT, FUNCTIONS(poisson_log)},
    {"neg_binomial",
     {{"mean", DOMAIN_NONNEGATIVE}, {"dispersion", DOMAIN_POSITIVE}},
     SUPPORT_COUNT,
     FUNCTIONS(neg_binomial)},
    {0},
};

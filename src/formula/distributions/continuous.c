/* Continuous distributions, with Stan's arguments. */
#include <float.h>
#include <gsl/gsl_randist.h>
#include <math.h>

#include "formula/distributions/distributions.h"
#include "formula/ir/algebra.h"
#include "formula/ir/special.h"

/* `a` is the location and the scale. */
static Node *standardised(Graph *graph, Node *x, Node *const *a)
{
    return divide(graph, subtract(graph, x, a[0]), a[1]);
}

/* For a symmetric distribution, the z that has this tail below it. */
static Node *mirrored(Graph *graph, Node *x, Node *const *a, bool above)
{
    return scaled(graph, above ? -1 : 1, standardised(graph, x, a));
}

static void add_scale(Graph *graph, Node *scale, double log_constant, LogDensity *density)
{
    density_add(density, negated(graph, logarithm(graph, scale)));
    density_add(density, graph_number(graph, log_constant));
}

static void normal_density(Graph *graph, Node *x, Node *const *a, LogDensity *density)
{
    /* A scale such as sqrt(error^2 + scatter^2) needs no root. */
    Node *exponent = a[1]->op == OP_SQRT && a[1]->length > 1
                         ? divide(graph, squared(graph, subtract(graph, x, a[0])), a[1]->operands[0])
                         : squared(graph, standardised(graph, x, a));
    density_add(density, scaled(graph, -0.5, exponent));
    add_scale(graph, a[1], -LOG_SQRT_2PI, density);
}

static Node *normal_tail(Graph *graph, Node *x, Node *const *a, bool above)
{
    return logarithm(graph, normal_cdf(graph, mirrored(graph, x, a, above)));
}

static Node *normal_from_edge(Graph *graph, Node *x, Node *edge, Node *const *a, LogDensity *density)
{
    Node *step = subtract(graph, x, edge),
         *derivative = divide(graph, subtract(graph, a[0], edge), squared(graph, a[1]));
    density_add(density, multiply(graph, derivative, step));
    density_add(density, scaled(graph, -0.5, squared(graph, divide(graph, step, a[1]))));
    return derivative;
}

static double normal_draw(Random *random, const double *a)
{
    return a[0] + a[1] * random_normal(random);
}

static void lognormal_density(Graph *graph, Node *x, Node *const *a, LogDensity *density)
{
    normal_density(graph, logarithm(graph, x), a, density);
    density_add(density, negated(graph, logarithm(graph, x)));
}

static Node *lognormal_tail(Graph *graph, Node *x, Node *const *a, bool above)
{
    return normal_tail(graph, logarithm(graph, x), a, above);
}

static Node *lognormal_from_edge(Graph *graph, Node *x, Node *edge, Node *const *a, LogDensity *density)
{
    Node *step = logarithm(graph, divide(graph, x, edge));
    density_add(density, negated(graph, step));
    return normal_from_edge(graph, step, graph_number(graph, 0),
                            (Node *[]){subtract(graph, a[0], logarithm(graph, edge)), a[1]}, density);
}

static double lognormal_draw(Random *random, const double *a)
{
    return exp(normal_draw(random, a));
}

static Node *stirling(Graph *graph, Node *x)
{
    return apply(graph, OP_STIRLING, x);
}

static void student_t_density(Graph *graph, Node *x, Node *const *a, LogDensity *density)
{
    Node *half = scaled(graph, 0.5, a[0]), *power = shifted(graph, half, 0.5);
    /* The absolute value lets the sum over rows see that the ratio is never negative. */
    Node *inverse = apply(graph, OP_ABS, reciprocal(graph, a[0]));
    Node *ratio = multiply(graph, squared(graph, standardised(graph, x, a + 1)), inverse);
    density_add(density, multiply(graph, negated(graph, power), apply(graph, OP_LOG1P, ratio)));
    /* ln Gamma(half + 1/2) - ln Gamma(half) - ln(half) / 2, less the 1/2 below */
    density_add(density, add(graph, multiply(graph, half, apply(graph, OP_LOG1P, inverse)),
                             subtract(graph, stirling(graph, power), stirling(graph, half))));
    add_scale(graph, a[2], -LOG_SQRT_2PI - 0.5, density);
}

static Node *student_t_tail(Graph *graph, Node *x, Node *const *a, bool above)
{
    Node *z = mirrored(graph, x, a + 1, above);
    if (node_is(z, 0))
        return graph_number(graph, -M_LN2);
    Node *log_odds =
        subtract(graph, logarithm(graph, a[0]), scaled(graph, 2, logarithm(graph, apply(graph, OP_ABS, z))));
    Node *beyond =
        graph_apply(graph, OP_LOG_BETA_BELOW, (Node *[]){log_odds, scaled(graph, 0.5, a[0]), graph_number(graph, 0.5)});
    Node *lesser = shifted(graph, beyond, -M_LN2);
    return pick(graph, OP_IF_LESS, z, graph_number(graph, 0), lesser,
                apply(graph, OP_LOG1P, negated(graph, apply(graph, OP_EXP, lesser))));
}

static Node *student_t_from_edge(Graph *graph, Node *x, Node *edge, Node *const *a, LogDensity *density)
{
    Node *step = subtract(graph, x, edge), *offset = subtract(graph, edge, a[1]),
         *power = negated(graph, shifted(graph, a[0], 1));
    Node *spread = add(graph, multiply(graph, a[0], squared(graph, a[2])), squared(graph, offset));
    Node *growth = divide(graph, multiply(graph, step, add(graph, step, scaled(graph, 2, offset))), spread);
    density_add(density, multiply(graph, scaled(graph, 0.5, power), apply(graph, OP_LOG1P, growth)));
    return divide(graph, multiply(graph, power, offset), spread);
}

static double student_t_draw(Random *random, const double *a)
{
    const gsl_rng stream = random_for_gsl(random);
    return a[1] + a[2] * gsl_ran_tdist(&stream, a[0]);
}

static void cauchy_density(Graph *graph, Node *x, Node *const *a, LogDensity *density)
{
    density_add(density, negated(graph, apply(graph, OP_LOG1P, squared(graph, standardised(graph, x, a)))));
    add_scale(graph, a[1], -log(M_PI), density);
}

static Node *cauchy_tail(Graph *graph, Node *x, Node *const *a, bool above)
{
    Node *angle = apply2(graph, OP_ATAN2, graph_number(graph, 1), mirrored(graph, x, a, !above));
    return logarithm(graph, scaled(graph, M_1_PI, angle));
}

static double cauchy_draw(Random *random, const double *a)
{
    return a[0] + a[1] * tan(M_PI * (random_uniform(random) - 0.5));
}

static void laplace_density(Graph *graph, Node *x, Node *const *a, LogDensity *density)
{
    density_add(density, negated(graph, divide(graph, apply(graph, OP_ABS, subtract(graph, x, a[0])), a[1])));
    add_scale(graph, a[1], -M_LN2, density);
}

static Node *laplace_tail(Graph *graph, Node *x, Node *const *a, bool above)
{
    Node *z = mirrored(graph, x, a, above);
    return pick(graph, OP_IF_LESS, z, graph_number(graph, 0), shifted(graph, z, -M_LN2),
                apply(graph, OP_LOG1P, scaled(graph, -0.5, apply(graph, OP_EXP, negated(graph, z)))));
}

/* Far from its centre, the logistic distribution is the same. */
static Node *laplace_from_edge(Graph *graph, Node *x, Node *edge, Node *const *a, LogDensity *density)
{
    Node *derivative =
        divide(graph, pick(graph, OP_IF_LESS, a[0], edge, graph_number(graph, -1), graph_number(graph, 1)), a[1]);
    density_add(density, multiply(graph, derivative, subtract(graph, x, edge)));
    return derivative;
}

static double laplace_draw(Random *random, const double *a)
{
    const gsl_rng stream = random_for_gsl(random);
    return a[0] + gsl_ran_laplace(&stream, a[1]);
}

static void logistic_density(Graph *graph, Node *x, Node *const *a, LogDensity *density)
{
    Node *z = standardised(graph, x, a);
    density_add(density, negated(graph, apply(graph, OP_ABS, z)));
    density_add(density, scaled(graph, -2, apply(graph, OP_LOG1P, apply(graph, OP_DECAY, z))));
    add_scale(graph, a[1], 0, density);
}

static Node *logistic_tail(Graph *graph, Node *x, Node *const *a, bool above)
{
    return negated(graph, softplus(graph, mirrored(graph, x, a, !above)));
}

static double logistic_draw(Random *random, const double *a)
{
    const gsl_rng stream = random_for_gsl(random);
    return a[0] + gsl_ran_logistic(&stream, a[1]);
}

/* Of exponential(1). */
static Node *unit_exponential_tail(Graph *graph, Node *x, bool above)
{
    return above ? negated(graph, x) : log_one_minus_exp(graph, negated(graph, x));
}

static void exponential_density(Graph *graph, Node *x, Node *const *a, LogDensity *density)
{
    density_add(density, logarithm(graph, a[0]));
    density_add(density, negated(graph, multiply(graph, a[0], x)));
}

static Node *exponential_tail(Graph *graph, Node *x, Node *const *a, bool above)
{
    return unit_exponential_tail(graph, multiply(graph, a[0], x), above);
}

static double exponential_draw(Random *random, const double *a)
{
    return -log(random_uniform(random)) / a[0];
}

static Node *weibull_exponent(Graph *graph, Node *x, Node *const *a)
{
    return multiply(graph, a[0], subtract(graph, logarithm(graph, x), logarithm(graph, a[1])));
}

static void weibull_density(Graph *graph, Node *x, Node *const *a, LogDensity *density)
{
    Node *exponent = weibull_exponent(graph, x, a);
    density_add(density, subtract(graph, exponent, apply(graph, OP_EXP, exponent)));
    density_add(density, logarithm(graph, a[0]));
    density_add(density, negated(graph, logarithm(graph, x)));
}

static Node *weibull_tail(Graph *graph, Node *x, Node *const *a, bool above)
{
    Node *exponent = weibull_exponent(graph, x, a);
    Node *tail = unit_exponential_tail(graph, apply(graph, OP_EXP, exponent), above);
    /* Its exponential may underflow. */
    return above ? tail : pick(graph, OP_IF_LESS, exponent, graph_number(graph, log(DBL_EPSILON)), exponent, tail);
}

static double weibull_draw(Random *random, const double *a)
{
    return a[1] * pow(-log(random_uniform(random)), 1 / a[0]);
}

/* ln(x^shape exp(-x) / Gamma(shape)), as the shortfall from its peak, which stays accurate at any shape (Loader 2000).
 */
static void add_gamma_kernel(Graph *graph, Node *x, Node *shape, double sign, LogDensity *density)
{
    if (x != shape)
        density_add(density, scaled(graph, sign,
                                    multiply(graph, shape, apply(graph, OP_LOG_SHORTFALL, divide(graph, x, shape)))));
    Node *peak = subtract(graph, scaled(graph, 0.5, logarithm(graph, shape)), stirling(graph, shape));
    density_add(density, scaled(graph, sign, shifted(graph, peak, -LOG_SQRT_2PI)));
}

static void gamma_density(Graph *graph, Node *x, Node *const *a, LogDensity *density)
{
    add_gamma_kernel(graph, multiply(graph, x, a[1]), a[0], 1, density);
    density_add(density, negated(graph, logarithm(graph, x)));
}

static Node *gamma_tail(Graph *graph, Node *x, Node *const *a, bool above)
{
    return apply2(graph, above ? OP_LOG_GAMMA_ABOVE : OP_LOG_GAMMA_BELOW, multiply(graph, x, a[1]), a[0]);
}

static double gamma_draw(Random *random, const double *a)
{
    const gsl_rng stream = random_for_gsl(random);
    return gsl_ran_gamma(&stream, a[0], 1 / a[1]);
}

static void inv_gamma_density(Graph *graph, Node *x, Node *const *a, LogDensity *density)
{
    add_gamma_kernel(graph, divide(graph, a[1], x), a[0], 1, density);
    density_add(density, negated(graph, logarithm(graph, x)));
}

static Node *inv_gamma_tail(Graph *graph, Node *x, Node *const *a, bool above)
{
    return gamma_tail(graph, reciprocal(graph, x), a, !above);
}

static double inv_gamma_draw(Random *random, const double *a)
{
    return 1 / gamma_draw(random, a);
}

static void beta_density(Graph *graph, Node *x, Node *const *a, LogDensity *density)
{
    Node *total = add(graph, a[0], a[1]), *rest = one_minus(graph, x);
    add_gamma_kernel(graph, multiply(graph, x, total), a[0], 1, density);
    add_gamma_kernel(graph, multiply(graph, rest, total), a[1], 1, density);
    add_gamma_kernel(graph, total, total, -1, density);
    density_add(density, negated(graph, logarithm(graph, multiply(graph, x, rest))));
}

static Node *beta_tail(Graph *graph, Node *x, Node *const *a, bool above)
{
    return graph_apply(graph, OP_LOG_BETA_BELOW,
                       (Node *[]){scaled(graph, above ? -1 : 1, logit(graph, x)), a[above], a[!above]});
}

static double beta_draw(Random *random, const double *a)
{
    const gsl_rng stream = random_for_gsl(random);
    return gsl_ran_beta(&stream, a[0], a[1]);
}

const Distribution continuous_distributions[] = {
    {"normal",
     {{"mean", DOMAIN_REAL}, {"scale", DOMAIN_POSITIVE}},
     SUPPORT_REAL,
     PLAIN_FUNCTIONS(normal),
     normal_from_edge},
    {"student_t",
     {{"degrees", DOMAIN_POSITIVE}, {"location", DOMAIN_REAL}, {"scale", DOMAIN_POSITIVE}},
     SUPPORT_REAL,
     PLAIN_FUNCTIONS(student_t),
     student_t_from_edge},
    {"cauchy", {{"location", DOMAIN_REAL}, {"scale", DOMAIN_POSITIVE}}, SUPPORT_REAL, PLAIN_FUNCTIONS(cauchy)},
    {"laplace",
     {{"location", DOMAIN_REAL}, {"scale", DOMAIN_POSITIVE}},
     SUPPORT_REAL,
     PLAIN_FUNCTIONS(laplace),
     laplace_from_edge},
    {"logistic",
     {{"location", DOMAIN_REAL}, {"scale", DOMAIN_POSITIVE}},
     SUPPORT_REAL,
     PLAIN_FUNCTIONS(logistic),
     laplace_from_edge},
    {"lognormal",
     {{"location", DOMAIN_REAL}, {"scale", DOMAIN_POSITIVE}},
     SUPPORT_POSITIVE,
     PLAIN_FUNCTIONS(lognormal),
     lognormal_from_edge},
    {"exponential", {{"rate", DOMAIN_POSITIVE}}, SUPPORT_NONNEGATIVE, PLAIN_FUNCTIONS(exponential)},
    {"gamma", {{"shape", DOMAIN_POSITIVE}, {"rate", DOMAIN_POSITIVE}}, SUPPORT_POSITIVE, PLAIN_FUNCTIONS(gamma)},
    {"inv_gamma",
     {{"shape", DOMAIN_POSITIVE}, {"scale", DOMAIN_POSITIVE}},
     SUPPORT_POSITIVE,
     PLAIN_FUNCTIONS(inv_gamma)},
    {"weibull", {{"shape", DOMAIN_POSITIVE}, {"scale", DOMAIN_POSITIVE}}, SUPPORT_POSITIVE, PLAIN_FUNCTIONS(weibull)},
    {"beta", {{"a", DOMAIN_POSITIVE}, {"b", DOMAIN_POSITIVE}}, SUPPORT_UNIT, PLAIN_FUNCTIONS(beta)},
    {0},
};

/* Distributions of counts, with Stan's arguments. The counts are always data. */
#include <gsl/gsl_randist.h>
#include <math.h>

#include "formula/distributions/distributions.h"
#include "formula/ir/algebra.h"
#include "formula/ir/special.h"

enum { MOST_GSL_TRIALS = 1 << 30 };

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

static bool is_logarithm_of(const Node *node, const Node *x)
{
    return node->op == OP_LOG && node->operands[0] == x;
}

/* One logarithm serves both outcomes, unless either has a more stable form. */
static void bernoulli_density(Graph *graph, Node *x, Node *const *a, LogDensity *density)
{
    Node *chosen = sigmoid_with_sign(graph, a[0], shifted(graph, scaled(graph, 2, x), -1));
    Node *other = one_minus(graph, a[0]), *yes = logarithm(graph, a[0]), *no = logarithm(graph, other);
    if (!chosen && is_logarithm_of(yes, a[0]) && is_logarithm_of(no, other))
        chosen = if_else(graph, x, a[0], other);
    density_add(density, chosen ? logarithm(graph, chosen) : if_else(graph, x, yes, no));
}

/* k ln(1 + rest / k) */
static Node *log_share(Graph *graph, Node *k, Node *rest)
{
    return apply2(graph, OP_TIMES, k, apply(graph, OP_LOG1P, divide(graph, rest, k)));
}

/* Factorials of a large n would cancel. */
static Node *log_choose(Graph *graph, Node *n, Node *k)
{
    Node *rest = subtract(graph, n, k);
    Node *peaks = subtract(graph, add(graph, log_peak(graph, k), log_peak(graph, rest)), log_peak(graph, n));
    return add(graph, add(graph, log_share(graph, k, rest), log_share(graph, rest, k)), peaks);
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
    density_add(density, apply2(graph, OP_TIMES, subtract(graph, a[0], x), log_one_minus(graph, a[1])));
    density_add(density, log_choose(graph, a[0], x));
}

static Node *binomial_logit_tail(Graph *graph, Node *x, Node *const *a, bool above)
{
    Node *more = shifted(graph, x, 1), *left = subtract(graph, a[0], x);
    return graph_apply(graph, OP_LOG_BETA_BELOW,
                       above ? (Node *[]){a[1], more, left} : (Node *[]){negated(graph, a[1]), left, more});
}

static Node *binomial_tail(Graph *graph, Node *x, Node *const *a, bool above)
{
    return binomial_logit_tail(graph, x, (Node *[]){a[0], logit(graph, a[1])}, above);
}

static Node *binomial_logit_from_edge(Graph *graph, Node *x, Node *edge, Node *const *a, LogDensity *density)
{
    density_add(density, apply2(graph, OP_TIMES, subtract(graph, x, edge), a[1]));
    density_add(density, subtract(graph, log_choose(graph, a[0], x), log_choose(graph, a[0], edge)));
    Node *middle = shifted(graph, edge, 0.5);
    return add(graph, a[1], logarithm(graph, divide(graph, shifted(graph, subtract(graph, a[0], edge), 0.5), middle)));
}

static Node *binomial_from_edge(Graph *graph, Node *x, Node *edge, Node *const *a, LogDensity *density)
{
    return binomial_logit_from_edge(graph, x, edge, (Node *[]){a[0], logit(graph, a[1])}, density);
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

static Node *poisson_log_from_edge(Graph *graph, Node *x, Node *edge, Node *const *a, LogDensity *density)
{
    density_add(density, apply2(graph, OP_TIMES, subtract(graph, x, edge), a[0]));
    density_add(density, subtract(graph, log_factorial(graph, edge), log_factorial(graph, x)));
    return subtract(graph, a[0], logarithm(graph, shifted(graph, edge, 0.5)));
}

static Node *poisson_from_edge(Graph *graph, Node *x, Node *edge, Node *const *a, LogDensity *density)
{
    return poisson_log_from_edge(graph, x, edge, (Node *[]){logarithm(graph, a[0])}, density);
}

/* ln Gamma(x + dispersion) - ln Gamma(dispersion) - x ln dispersion + x: the same for equal counts */
static Node *log_rising(Graph *graph, Node *x, Node *dispersion)
{
    Node *total = add(graph, x, dispersion);
    Node *rising = multiply(graph, shifted(graph, total, -0.5), apply(graph, OP_LOG1P, divide(graph, x, dispersion)));
    return add(graph, rising, subtract(graph, apply(graph, OP_STIRLING, total), apply(graph, OP_STIRLING, dispersion)));
}

/* Written so that it tends to the Poisson density as the dispersion grows. */
static void neg_binomial_density(Graph *graph, Node *x, Node *const *a, LogDensity *density)
{
    Node *total = add(graph, x, a[1]);
    Node *log_ratio = subtract(graph, logarithm(graph, a[0]), logarithm(graph, at_least_one(graph, x)));
    Node *excess = multiply(graph, total, apply(graph, OP_LOG1P, divide(graph, a[0], a[1])));
    density_add(density, subtract(graph, apply2(graph, OP_TIMES, x, log_ratio), excess));
    density_add(density, log_rising(graph, x, a[1]));
    density_add(density, log_peak(graph, x));
}

static Node *neg_binomial_tail(Graph *graph, Node *x, Node *const *a, bool above)
{
    Node *log_odds = subtract(graph, logarithm(graph, a[!above]), logarithm(graph, a[above])),
         *more = shifted(graph, x, 1);
    return graph_apply(graph, OP_LOG_BETA_BELOW, (Node *[]){log_odds, above ? more : a[1], above ? a[1] : more});
}

static Node *neg_binomial_from_edge(Graph *graph, Node *x, Node *edge, Node *const *a, LogDensity *density)
{
    Node *log_rate = subtract(graph, logarithm(graph, a[0]), apply(graph, OP_LOG1P, divide(graph, a[0], a[1])));
    density_add(density, subtract(graph, subtract(graph, log_rising(graph, x, a[1]), log_rising(graph, edge, a[1])),
                                  subtract(graph, x, edge)));
    return add(graph, poisson_log_from_edge(graph, x, edge, &log_rate, density),
               apply(graph, OP_LOG1P, divide(graph, edge, a[1])));
}

static double bernoulli_draw(Random *random, const double *a)
{
    return random_uniform(random) < a[0];
}

static double bernoulli_logit_draw(Random *random, const double *a)
{
    return random_uniform(random) * (1 + exp(-a[0])) < 1;
}

static double binomial_draw(Random *random, const double *a)
{
    const gsl_rng stream = random_for_gsl(random);
    double trials = a[0], probability = a[1], successes = 0;
    /* GSL counts in ints. The median of the trials' uniform numbers settles half of them (Knuth, TAOCP 3.4.1). */
    while (trials > MOST_GSL_TRIALS) {
        const double rank = floor(trials / 2) + 1, median = gsl_ran_beta(&stream, rank, trials + 1 - rank);
        const bool succeeds = median < probability;
        successes += succeeds ? rank : 0;
        trials = succeeds ? trials - rank : rank - 1;
        probability = succeeds ? (probability - median) / (1 - median) : probability / median;
    }
    return successes + gsl_ran_binomial(&stream, probability, (unsigned)trials);
}

static double binomial_logit_draw(Random *random, const double *a)
{
    const double rarer = binomial_draw(random, (double[]){a[0], 1 / (1 + exp(fabs(a[1])))});
    return a[1] < 0 ? rarer : a[0] - rarer;
}

static double poisson_by_inversion(Random *random, double rate)
{
    double count = 0, mass = exp(-rate), left = random_uniform(random) - mass;
    while (left > 0 && mass > 0) {
        mass *= rate / ++count;
        left -= mass;
    }
    return count;
}

/* Transformed rejection (Hoermann 1993, PTRS), whose constants hold from a rate of 10. GSL's overflows an int. */
static double poisson_draw(Random *random, const double *arguments)
{
    const double rate = arguments[0];
    if (rate < 10 || !isfinite(rate))
        return rate < 10 ? poisson_by_inversion(random, rate) : rate;
    const double b = 0.931 + 2.53 * sqrt(rate), a = 0.02483 * b - 0.059;
    for (;;) {
        const double u = random_uniform(random) - 0.5, v = random_uniform(random), edge = 0.5 - fabs(u);
        const double count = floor((2 * a / edge + b) * u + rate + 0.43);
        if (edge >= 0.07 && v <= 0.9277 - 3.6224 / (b - 2))
            return count;
        if (count < 0)
            continue;
        const double log_mass =
            count == 0 ? -rate
                       : count * log_shortfall(rate / count) - 0.5 * log(count) - LOG_SQRT_2PI - stirling_error(count);
        if (log(v * (1.1239 + 1.1328 / (b - 3.4)) / (a / (edge * edge) + b)) <= log_mass)
            return count;
    }
}

static double poisson_log_draw(Random *random, const double *a)
{
    return poisson_draw(random, &(double){exp(a[0])});
}

static double neg_binomial_draw(Random *random, const double *a)
{
    const gsl_rng stream = random_for_gsl(random);
    return poisson_draw(random, &(double){a[0] * (gsl_ran_gamma(&stream, a[1], 1) / a[1])});
}

const Distribution discrete_distributions[] = {
    {"bernoulli", {{"probability", DOMAIN_PROBABILITY}}, SUPPORT_BINARY, PLAIN_FUNCTIONS(bernoulli)},
    {"bernoulli_logit", {{"log_odds", DOMAIN_REAL}}, SUPPORT_BINARY, PLAIN_FUNCTIONS(bernoulli_logit)},
    {"binomial",
     {{"trials", DOMAIN_COUNT}, {"probability", DOMAIN_PROBABILITY}},
     SUPPORT_TRIALS,
     PLAIN_FUNCTIONS(binomial),
     binomial_from_edge},
    {"binomial_logit",
     {{"trials", DOMAIN_COUNT}, {"log_odds", DOMAIN_REAL}},
     SUPPORT_TRIALS,
     PLAIN_FUNCTIONS(binomial_logit),
     binomial_logit_from_edge},
    {"poisson", {{"rate", DOMAIN_NONNEGATIVE}}, SUPPORT_COUNT, PLAIN_FUNCTIONS(poisson), poisson_from_edge},
    {"poisson_log", {{"log_rate", DOMAIN_REAL}}, SUPPORT_COUNT, PLAIN_FUNCTIONS(poisson_log), poisson_log_from_edge},
    {"neg_binomial",
     {{"mean", DOMAIN_NONNEGATIVE}, {"dispersion", DOMAIN_POSITIVE}},
     SUPPORT_COUNT,
     PLAIN_FUNCTIONS(neg_binomial),
     neg_binomial_from_edge},
    {0},
};

/* Distributions between two ends, with bilby's arguments for those that Stan lacks. */
#include <math.h>

#include "formula/distributions/distributions.h"
#include "formula/ir/algebra.h"

/* Where (index + 1) ln(to / from) is below this, a power law's integral is taken from its series. */
#define NEARLY_LOG_UNIFORM 1e-3

static Node *log_between(Graph *graph, Node *from, Node *to)
{
    return logarithm(graph, subtract(graph, to, from));
}

static void uniform_density(Graph *graph, Node *x, Node *const *a, LogDensity *density)
{
    (void)x;
    density_add(density, negated(graph, log_between(graph, a[0], a[1])));
}

static Node *uniform_tail(Graph *graph, Node *x, Node *const *a, bool above)
{
    return subtract(graph, log_between(graph, above ? x : a[0], above ? a[1] : x), log_between(graph, a[0], a[1]));
}

static double uniform_draw(Random *random, const double *a)
{
    return a[0] + (a[1] - a[0]) * random_uniform(random);
}

static void log_uniform_density(Graph *graph, Node *x, Node *const *a, LogDensity *density)
{
    uniform_density(graph, x, (Node *[]){logarithm(graph, a[0]), logarithm(graph, a[1])}, density);
    density_add(density, negated(graph, logarithm(graph, x)));
}

static Node *log_uniform_tail(Graph *graph, Node *x, Node *const *a, bool above)
{
    return uniform_tail(graph, logarithm(graph, x), (Node *[]){logarithm(graph, a[0]), logarithm(graph, a[1])}, above);
}

static double log_uniform_draw(Random *random, const double *a)
{
    return exp(uniform_draw(random, (double[]){log(a[0]), log(a[1])}));
}

/* The logarithm of the integral of x^index. */
static Node *log_power_integral(Graph *graph, Node *index, Node *from, Node *to)
{
    Node *power = shifted(graph, index, 1), *size = apply(graph, OP_ABS, power);
    Node *low = logarithm(graph, from), *high = logarithm(graph, to);
    Node *span = apply(graph, OP_LOG1P, divide(graph, subtract(graph, to, from), from)),
         *drop = multiply(graph, size, span);
    Node *series = add(graph, scaled(graph, 0.5, multiply(graph, power, add(graph, low, high))),
                       add(graph, logarithm(graph, span), scaled(graph, 1.0 / 24, squared(graph, drop))));
    Node *heavier = pick(graph, OP_IF_LESS, power, graph_number(graph, 0), low, high);
    Node *exact = add(graph, multiply(graph, power, heavier),
                      subtract(graph, log_one_minus_exp(graph, negated(graph, drop)), logarithm(graph, size)));
    return pick(graph, OP_IF_LESS, drop, graph_number(graph, NEARLY_LOG_UNIFORM), series, exact);
}

static void power_law_density(Graph *graph, Node *x, Node *const *a, LogDensity *density)
{
    density_add(density, multiply(graph, a[0], logarithm(graph, x)));
    density_add(density, negated(graph, log_power_integral(graph, a[0], a[1], a[2])));
}

static Node *power_law_tail(Graph *graph, Node *x, Node *const *a, bool above)
{
    return subtract(graph, log_power_integral(graph, a[0], above ? x : a[1], above ? a[2] : x),
                    log_power_integral(graph, a[0], a[1], a[2]));
}

static double power_law_draw(Random *random, const double *a)
{
    const double power = a[0] + 1, drop = fabs(power) * log(a[2] / a[1]);
    if (power == 0)
        return log_uniform_draw(random, a + 1);
    return a[power < 0 ? 1 : 2] * exp(log1p(random_uniform(random) * expm1(-drop)) / power);
}

static void sine_density(Graph *graph, Node *x, Node *const *a G_GNUC_UNUSED, LogDensity *density)
{
    density_add(density, shifted(graph, logarithm(graph, apply(graph, OP_SIN, x)), -M_LN2));
}

static Node *sine_tail(Graph *graph, Node *x, Node *const *a G_GNUC_UNUSED, bool above)
{
    return scaled(graph, 2, logarithm(graph, apply(graph, above ? OP_COS : OP_SIN, scaled(graph, 0.5, x))));
}

static double sine_draw(Random *random, const double *a G_GNUC_UNUSED)
{
    return acos(1 - 2 * random_uniform(random));
}

static void cosine_density(Graph *graph, Node *x, Node *const *a G_GNUC_UNUSED, LogDensity *density)
{
    density_add(density, shifted(graph, logarithm(graph, apply(graph, OP_COS, x)), -M_LN2));
}

static Node *cosine_tail(Graph *graph, Node *x, Node *const *a, bool above)
{
    return sine_tail(graph, shifted(graph, scaled(graph, above ? -1 : 1, x), M_PI_2), a, false);
}

static double cosine_draw(Random *random, const double *a)
{
    return sine_draw(random, a) - M_PI_2;
}

const Distribution bounded_distributions[] = {
    {"uniform", {{"from", DOMAIN_REAL}, {"to", DOMAIN_REAL}}, SUPPORT_BETWEEN, PLAIN_FUNCTIONS(uniform)},
    {"log_uniform",
     {{"from", DOMAIN_POSITIVE}, {"to", DOMAIN_POSITIVE}},
     SUPPORT_BETWEEN,
     PLAIN_FUNCTIONS(log_uniform)},
    {"power_law",
     {{"index", DOMAIN_REAL}, {"from", DOMAIN_NONNEGATIVE}, {"to", DOMAIN_UPPER_END}},
     SUPPORT_BETWEEN,
     PLAIN_FUNCTIONS(power_law)},
    {"sine", {{0}}, SUPPORT_POLAR, PLAIN_FUNCTIONS(sine)},
    {"cosine", {{0}}, SUPPORT_LATITUDE, PLAIN_FUNCTIONS(cosine)},
    {0},
};

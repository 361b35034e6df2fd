#include "formula/distributions/draw.h"

#include <gsl/gsl_randist.h>
#include <gsl/gsl_sort_double.h>
#include <math.h>
#include <string.h>

#include "formula/ir/algebra.h"
#include "formula/ir/evaluate.h"
#include "numeric/dense.h"

/* A truncated law is tried by rejection this often, and then inverted. Either way the draw is exact. */
enum { REJECTION_TRIES = 64 };

#define IMPROPER_REACH 2.0

/* A law's mass from its lower bound to its upper, as a function of all operands. */
typedef struct {
    Node *log_mass;
    Evaluator *evaluator;
} Mass;

struct Drawer {
    Graph *graph;
    const Term *term;
    size_t length, count;
    Evaluator *evaluator;
    double *operands; /* of the element being drawn */
    Mass *masses;     /* by each law's first operand, built when first needed */
};

Drawer *drawer_new(Graph *graph, const Term *term, size_t length)
{
    const size_t count = term->operands->len - 1;
    Drawer *drawer = g_new(Drawer, 1);
    *drawer = (Drawer){graph,
                       term,
                       length,
                       count,
                       evaluator_new(graph, (Node *const *)term->operands->pdata, count),
                       dense_new(count),
                       g_new0(Mass, count)};
    return drawer;
}

void drawer_free(Drawer *drawer)
{
    if (!drawer)
        return;
    for (size_t k = 0; k < drawer->count; k++)
        evaluator_free(drawer->masses[k].evaluator);
    evaluator_free(drawer->evaluator);
    FREE_ALL(drawer->operands, drawer->masses, drawer);
}

static double log_mass_up_to(Drawer *drawer, const Law *law, double x)
{
    Mass *mass = &drawer->masses[law->first];
    if (!mass->evaluator) {
        g_autofree Node **operands = g_new(Node *, drawer->count);
        for (size_t k = 0; k < drawer->count; k++)
            operands[k] = graph_leaf(drawer->graph, OP_ARGUMENT, k, 1);
        mass->log_mass = law_log_kept_mass(drawer->graph, law, operands);
        mass->evaluator = evaluator_new(drawer->graph, &mass->log_mass, 1);
    }
    double *upper = &drawer->operands[law->first + LAW_UPPER];
    const double kept = *upper;
    *upper = law_is_discrete(law) ? floor(x) : x;
    evaluator_run(mass->evaluator, drawer->operands);
    *upper = kept;
    return evaluator_at(mass->evaluator, mass->log_mass, 0);
}

/* Doubles in the order of these integers, so that bisection takes 64 steps on any scale. */
static int64_t rank_of(double x)
{
    int64_t bits;
    memcpy(&bits, &x, sizeof bits);
    return bits < 0 ? -(bits & INT64_MAX) : bits;
}

static double with_rank(int64_t rank)
{
    const int64_t bits = rank < 0 ? -rank : rank;
    double x;
    memcpy(&x, &bits, sizeof x);
    return rank < 0 ? -x : x;
}

static double invert(Drawer *drawer, const Law *law, Random *random)
{
    const double *own = drawer->operands + law->first;
    const double goal = log(random_uniform(random)) + log_mass_up_to(drawer, law, own[LAW_UPPER]);
    int64_t low = rank_of(own[LAW_LOWER]) - law_is_discrete(law), high = rank_of(own[LAW_UPPER]);
    while (low < high && low + 1 < high) {
        const int64_t middle = (low >> 1) + (high >> 1) + (low & high & 1);
        *(log_mass_up_to(drawer, law, with_rank(middle)) < goal ? &low : &high) = middle;
    }
    return with_rank(high) + 0.0;
}

static double draw_flat(Random *random, double lower, double upper)
{
    const double u = random_uniform(random), x = IMPROPER_REACH * (2 * u - 1);
    if (isfinite(lower) && isfinite(upper))
        return lower + (upper - lower) * u;
    return isfinite(lower) ? lower + exp(x) : isfinite(upper) ? upper - exp(x) : x;
}

/* GSL's generators may never return from arguments out of range. */
static bool arguments_are_valid(const Law *law, const double *arguments)
{
    for (size_t a = 0; a < law->count; a++)
        if (!domain_holds(law->distribution->arguments[law->distribution->family == FAMILY_PLAIN ? a : 0].domain,
                          arguments[a]))
            return false;
    return true;
}

static double draw_element(Drawer *drawer, const Law *law, Random *random)
{
    const double *own = drawer->operands + law->first, *arguments = own + LAW_ARGUMENTS;
    if (law->distribution->family == FAMILY_FLAT)
        return draw_flat(random, own[LAW_LOWER], own[LAW_UPPER]);
    if (!arguments_are_valid(law, arguments))
        return NAN;
    if (law->distribution->family == FAMILY_CATEGORICAL)
        return 1 + (double)random_choice(random, arguments, law->count);
    for (int attempt = 0; attempt < REJECTION_TRIES; attempt++) {
        const double x = law->components[0]
                             ? draw_element(drawer, law->components[random_uniform(random) >= arguments[0]], random)
                             : law->distribution->draw(random, arguments);
        if (!(x < own[LAW_LOWER] || x > own[LAW_UPPER]))
            return x;
    }
    return invert(drawer, law, random);
}

static void draw_multi_normal(const Drawer *drawer, Random *random, double *values)
{
    Node *const *arguments = (Node *const *)drawer->term->operands->pdata + LAW_ARGUMENTS;
    const size_t dim = drawer->length;
    g_autofree double *factor = dense_new(dim * dim), *white = dense_new(dim);
    for (size_t i = 0; i < dim * dim; i++)
        factor[i] = evaluator_at(drawer->evaluator, arguments[1], i);
    random_normals(random, white, dim);
    const bool is_valid = dense_cholesky(factor, dim);
    for (size_t i = 0; i < dim; i++)
        values[i] = evaluator_at(drawer->evaluator, arguments[0], i) +
                    (is_valid ? dense_dot(factor + i * dim, white, i + 1) : 0);
}

/* Gamma draws over their sum, or as weights with a sum of their own. They are made as logarithms, since a small
 * concentration would underflow. */
static void draw_dirichlet(const Drawer *drawer, Random *random, double *values)
{
    const gsl_rng stream = random_for_gsl(random);
    double total_shape = (double)drawer->length;
    for (size_t i = 0; i < drawer->length; i++) {
        const double shape = evaluator_at(drawer->evaluator, drawer->term->operands->pdata[LAW_ARGUMENTS], i);
        values[i] = domain_holds(DOMAIN_POSITIVE, shape) ? log(gsl_ran_gamma(&stream, shape + 1, 1)) : NAN;
        values[i] += log(random_uniform(random)) / shape;
        total_shape += shape;
    }
    double log_total = log_sum_exp(values, drawer->length);
    if (drawer->term->is_weights && isfinite(log_total))
        log_total -= log(gsl_ran_gamma(&stream, total_shape, 1));
    for (size_t i = 0; i < drawer->length; i++)
        values[i] = exp(values[i] - log_total);
}

void drawer_draw(Drawer *drawer, Random *random, const double *inputs, double *values)
{
    const Law *law = drawer->term->law;
    evaluator_run(drawer->evaluator, inputs);
    if (drawer->term->is_joint || drawer->term->is_weights) {
        (law->distribution->family == FAMILY_MULTI_NORMAL ? draw_multi_normal : draw_dirichlet)(drawer, random, values);
        return;
    }
    for (size_t i = 0; i < drawer->length; i++) {
        for (size_t k = 0; k < drawer->count; k++)
            drawer->operands[k] = evaluator_at(drawer->evaluator, drawer->term->operands->pdata[k], i);
        values[i] = draw_element(drawer, law, random);
        if (isnan(values[i]) && drawer->term->is_declaration)
            values[i] = draw_flat(random, drawer->operands[LAW_LOWER], drawer->operands[LAW_UPPER]);
    }
    if (drawer->term->is_ordered)
        gsl_sort(values, 1, drawer->length);
}

double drawer_draw_element(Drawer *drawer, const double *operands, Random *random)
{
    memcpy(drawer->operands, operands, drawer->count * sizeof *operands);
    return draw_element(drawer, drawer->term->law, random);
}

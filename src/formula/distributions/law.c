#include "formula/distributions/law.h"

#include <float.h>
#include <math.h>

#include "formula/ir/algebra.h"

/* A log density less a log mass of -T is off by 1e-16 T. The expansion about the bound is off by 1 / T. */
#define FAR_LOG_MASS (-1e8)

/* If each count is less likely than the last by this much in the logarithm, only the first has any mass. */
#define STEEP_DECAY 40.0

/* Log tails of -T that lie g apart give the mass between them to 1e-16 T / g, and the midpoint rule gives it to
 * g^2 / 24. The latter is used where g^3 / T is below this. */
#define NARROW_GAP_CUBED 1e-14

void law_free(Law *law)
{
    if (!law)
        return;
    law_free(law->components[0]);
    law_free(law->components[1]);
    g_free(law);
}

bool law_is_discrete(const Law *law)
{
    return law->components[0] ? law_is_discrete(law->components[0]) : distribution_is_discrete(law->distribution);
}

static void own_support(Graph *graph, const Law *law, Node *const *operands, Node **lower, Node **upper)
{
    const Support support = law->distribution->support;
    Node *const *arguments = operands + law->first + LAW_ARGUMENTS;
    static const double ends[SUPPORT_TRIALS + 1][2] = {
        [SUPPORT_REAL] = {-INFINITY, INFINITY},
        [SUPPORT_POSITIVE] = {0, INFINITY},
        [SUPPORT_NONNEGATIVE] = {0, INFINITY},
        [SUPPORT_UNIT] = {0, 1},
        [SUPPORT_POLAR] = {0, M_PI},
        [SUPPORT_LATITUDE] = {-M_PI_2, M_PI_2},
        [SUPPORT_COUNT] = {0, INFINITY},
        [SUPPORT_BINARY] = {0, 1},
    };
    *lower = support == SUPPORT_BETWEEN ? arguments[law->count - 2] : graph_number(graph, ends[support][0]);
    *upper = support == SUPPORT_BETWEEN  ? arguments[law->count - 1]
             : support == SUPPORT_TRIALS ? arguments[0]
                                         : graph_number(graph, ends[support][1]);
}

static Node *tighter(Graph *graph, Node *a, Node *b, bool is_lower, bool constant_only)
{
    const double none = is_lower ? -INFINITY : INFINITY;
    a = constant_only && !node_is_constant(a) ? graph_number(graph, none) : a;
    b = constant_only && !node_is_constant(b) ? graph_number(graph, none) : b;
    if (node_is(a, none) || node_is(b, none))
        return node_is(a, none) ? b : a;
    return is_lower ? larger(graph, a, b) : smaller(graph, a, b);
}

void law_bounds(Graph *graph, const Law *law, Node *const *operands, bool constant_only, Node **lower, Node **upper)
{
    own_support(graph, law, operands, lower, upper);
    if (law->components[0]) {
        Node *lowers[2], *uppers[2];
        for (size_t c = 0; c < 2; c++)
            law_bounds(graph, law->components[c], operands, constant_only, &lowers[c], &uppers[c]);
        *lower = node_is(lowers[1], -INFINITY) ? lowers[1] : smaller(graph, lowers[0], lowers[1]);
        *upper = node_is(uppers[1], INFINITY) ? uppers[1] : larger(graph, uppers[0], uppers[1]);
    }
    *lower = tighter(graph, *lower, operands[law->first + LAW_LOWER], true, constant_only);
    *upper = tighter(graph, *upper, operands[law->first + LAW_UPPER], false, constant_only);
}

bool law_has_gaps(Graph *graph, const Law *law, Node *const *operands)
{
    if (!law->components[0])
        return false;
    Node *lowers[2], *uppers[2];
    for (size_t c = 0; c < 2; c++) {
        if (law_has_gaps(graph, law->components[c], operands))
            return true;
        law_bounds(graph, law->components[c], operands, false, &lowers[c], &uppers[c]);
    }
    return lowers[0] != lowers[1] || uppers[0] != uppers[1];
}

static Node *log_subtract(Graph *graph, Node *a, Node *b)
{
    return add(graph, a, log_one_minus_exp(graph, subtract(graph, b, a)));
}

static Node *log_weight(Graph *graph, const Law *mixture, Node *const *operands, size_t component)
{
    Node *weight = operands[mixture->first + LAW_ARGUMENTS];
    return component ? log_one_minus(graph, weight) : logarithm(graph, weight);
}

/* For any x, in the support or not. */
static Node *log_tail(Graph *graph, const Law *law, Node *const *operands, Node *x, bool above)
{
    Node *lower, *upper, *all = graph_number(graph, 0), *none = graph_number(graph, -INFINITY);
    own_support(graph, law, operands, &lower, &upper);
    Node *tail = law->distribution->log_tail(graph, x, operands + law->first + LAW_ARGUMENTS, above);
    tail = pick(graph, law_is_discrete(law) ? OP_IF_LESS : OP_IF_AT_MOST, x, lower, above ? all : none, tail);
    return pick(graph, OP_IF_AT_MOST, upper, x, above ? none : all, tail);
}

/* For counts, the last value left out. */
static Node *truncated_from(Graph *graph, const Law *law, Node *const *operands)
{
    return shifted(graph, operands[law->first + LAW_LOWER], law_is_discrete(law) ? -1 : 0);
}

Node *law_log_kept_mass(Graph *graph, const Law *law, Node *const *operands)
{
    return law_log_mass(graph, law, operands, truncated_from(graph, law, operands), operands[law->first + LAW_UPPER]);
}

Node *law_log_share(Graph *graph, const Law *law, Node *const *operands, Node *x, bool above)
{
    Node *from = above ? shifted(graph, x, law_is_discrete(law) ? -1 : 0) : truncated_from(graph, law, operands);
    Node *to = above ? operands[law->first + LAW_UPPER] : x;
    return subtract(graph, law_log_mass(graph, law, operands, from, to), law_log_kept_mass(graph, law, operands));
}

static Node *mixture_log_mass(Graph *graph, const Law *law, Node *const *operands, Node *from, Node *to)
{
    Node *masses[2];
    for (size_t c = 0; c < 2; c++) {
        const Law *component = law->components[c];
        Node *lower = tighter(graph, from, truncated_from(graph, component, operands), true, false);
        Node *upper = tighter(graph, to, operands[component->first + LAW_UPPER], false, false);
        masses[c] = add(graph,
                        subtract(graph, law_log_mass(graph, component, operands, lower, upper),
                                 law_log_kept_mass(graph, component, operands)),
                        log_weight(graph, law, operands, c));
    }
    return log_add(graph, masses[0], masses[1], true);
}

/* Densities are expanded in x, in ln x for positive numbers, and in the log odds between 0 and 1. This is the width of
 * an interval in that coordinate. */
static Node *natural_width(Graph *graph, Support support, Node *from, Node *to)
{
    Node *width = subtract(graph, to, from);
    if (support != SUPPORT_POSITIVE && support != SUPPORT_UNIT)
        return support >= SUPPORT_COUNT ? shifted(graph, width, 1) : width;
    Node *logs = apply(graph, OP_LOG1P, divide(graph, width, from));
    return support == SUPPORT_UNIT
               ? add(graph, logs, apply(graph, OP_LOG1P, divide(graph, width, one_minus(graph, to))))
               : logs;
}

/* The logarithm of x's derivative by that coordinate. */
static Node *log_natural_scale(Graph *graph, Support support, Node *x)
{
    Node *sum = support == SUPPORT_POSITIVE || support == SUPPORT_UNIT ? logarithm(graph, x) : graph_number(graph, 0);
    return support == SUPPORT_UNIT ? add(graph, sum, log_one_minus(graph, x)) : sum;
}

/* Scalars first, so that they are added up outside the loop over rows. */
static Node *add_parts(Graph *graph, Node *sum, const LogDensity *density)
{
    for (int is_long = 0; is_long < 2; is_long++)
        for (size_t p = 0; p < density->count; p++)
            if ((density->parts[p]->length > 1) == is_long)
                sum = add(graph, sum, density->parts[p]);
    return sum;
}

static Node *log_mass_by_midpoint(Graph *graph, const Law *law, Node *const *operands, Node *from, Node *to)
{
    const Support support = law->distribution->support;
    Node *middle = support == SUPPORT_POSITIVE ? multiply(graph, apply(graph, OP_SQRT, from), apply(graph, OP_SQRT, to))
                                               : scaled(graph, 0.5, add(graph, from, to));
    LogDensity density = {{log_natural_scale(graph, support, middle)}, 1};
    law->distribution->density(graph, middle, operands + law->first + LAW_ARGUMENTS, &density);
    return add_parts(graph, logarithm(graph, natural_width(graph, support, from, to)), &density);
}

Node *law_log_mass(Graph *graph, const Law *law, Node *const *operands, Node *from, Node *to)
{
    const bool open_below = node_is(from, -INFINITY), open_above = node_is(to, INFINITY);
    Node *none = graph_number(graph, -INFINITY);
    if (law->distribution->family == FAMILY_FLAT) {
        Node *width = subtract(graph, to, from), *zero = graph_number(graph, 0);
        return open_below || open_above
                   ? zero
                   : pick(graph, OP_IF_LESS, width, graph_number(graph, INFINITY), logarithm(graph, width), zero);
    }
    if (open_below && open_above)
        return graph_number(graph, 0);
    if (law->components[0])
        return mixture_log_mass(graph, law, operands, from, to);
    if (open_below || open_above)
        return log_tail(graph, law, operands, open_above ? from : to, open_above);
    /* Of the two differences, the one between smaller tails keeps more digits. */
    Node *below_to = log_tail(graph, law, operands, to, false),
         *above_from = log_tail(graph, law, operands, from, true);
    Node *use_below = compare(graph, OP_IF_LESS, below_to, above_from);
    Node *greater = if_else(graph, use_below, below_to, above_from);
    Node *lesser = if_else(graph, use_below, log_tail(graph, law, operands, from, false),
                           log_tail(graph, law, operands, to, true));
    Node *mass = pick(graph, OP_IF_AT_MOST, greater, lesser, none, log_subtract(graph, greater, lesser));
    if (law_is_discrete(law))
        return mass;
    Node *gap = subtract(graph, greater, lesser);
    mass = pick(graph, OP_IF_LESS, multiply(graph, gap, squared(graph, gap)),
                scaled(graph, NARROW_GAP_CUBED, one_minus(graph, greater)),
                log_mass_by_midpoint(graph, law, operands, from, to), mass);
    return pick(graph, OP_IF_AT_MOST, to, from, none, mass);
}

/* A NaN counts as outside. */
static Node *outside_of(Graph *graph, Node *x, Node *lower, Node *upper, Op relation, Node *outside)
{
    Node *one = graph_number(graph, 1);
    if (!node_is(lower, -INFINITY))
        outside = pick(graph, relation, lower, x, outside, one);
    return node_is(upper, INFINITY) ? outside : pick(graph, relation, x, upper, outside, one);
}

static Node *weighted_density(Graph *graph, Node *log_weight, const LawDensity *density)
{
    return if_else(graph, density->outside, graph_number(graph, -INFINITY),
                   add_parts(graph, log_weight, &density->density));
}

Node *law_density_value(Graph *graph, const LawDensity *density)
{
    return weighted_density(graph, graph_number(graph, 0), density);
}

static LawDensity mixture_density(Graph *graph, const Law *law, Node *const *operands, Node *x)
{
    Node *weighted[2], *outside[2], *zero = graph_number(graph, 0);
    for (size_t c = 0; c < 2; c++) {
        const LawDensity component = law_density(graph, law->components[c], operands, x);
        weighted[c] = weighted_density(graph, log_weight(graph, law, operands, c), &component);
        outside[c] = component.outside;
    }
    const bool guarded = !node_is(outside[0], 0) && !node_is(outside[1], 0);
    return (LawDensity){{{log_add(graph, weighted[0], weighted[1], guarded)}, 1},
                        guarded ? if_else(graph, outside[0], outside[1], zero) : zero};
}

/* Where the bulk lies so far beyond a bound that the density and the mass cancel, measures both from that bound. The
 * mass is then that of an exponential or geometric decay. */
static void expand_about_bound(Graph *graph, const Law *law, Node *const *operands, Node *x, Node *log_mass,
                               LogDensity *density)
{
    const Distribution *distribution = law->distribution;
    Node *const *arguments = operands + law->first + LAW_ARGUMENTS, *lower, *upper, *zero = graph_number(graph, 0);
    law_bounds(graph, law, operands, false, &lower, &upper);
    Node *falls = graph_number(graph, !node_is(lower, -INFINITY));
    if (!node_is(lower, -INFINITY) && !node_is(upper, INFINITY))
        falls =
            compare(graph, OP_IF_LESS, distribution->from_edge(graph, lower, lower, arguments, &(LogDensity){0}), zero);
    LogDensity far = {0};
    Node *edge = if_else(graph, falls, lower, upper),
         *derivative = distribution->from_edge(graph, x, edge, arguments, &far);
    Node *decay = if_else(graph, falls, negated(graph, derivative), derivative);
    Node *is_far = compare(graph, OP_IF_LESS, log_mass, graph_number(graph, FAR_LOG_MASS));
    if (law_is_discrete(law))
        is_far = either(graph, compare(graph, OP_IF_LESS, graph_number(graph, STEEP_DECAY), decay), is_far);
    if (node_is(is_far, 0))
        return;
    density_add(&far, law_is_discrete(law) ? log_one_minus_exp(graph, negated(graph, decay))
                                           : subtract(graph, logarithm(graph, decay),
                                                      log_natural_scale(graph, distribution->support, edge)));
    if (!node_is(lower, -INFINITY) && !node_is(upper, INFINITY)) {
        Node *drop = multiply(graph, decay, natural_width(graph, distribution->support, lower, upper));
        density_add(&far, pick(graph, OP_IF_LESS, drop, graph_number(graph, STEEP_DECAY),
                               negated(graph, log_one_minus_exp(graph, negated(graph, drop))), zero));
    }
    for (size_t p = 0; p < density->count; p++)
        density->parts[p] = if_else(graph, is_far, zero, density->parts[p]);
    for (size_t p = 0; p < far.count; p++)
        density_add(density, if_else(graph, is_far, far.parts[p], zero));
}

LawDensity law_density(Graph *graph, const Law *law, Node *const *operands, Node *x)
{
    const Distribution *distribution = law->distribution;
    LawDensity result = {.outside = graph_number(graph, 0)};
    Node *lower, *upper;
    own_support(graph, law, operands, &lower, &upper);
    if (distribution->family == FAMILY_MIXTURE)
        result = mixture_density(graph, law, operands, x);
    else if (distribution->family == FAMILY_FLAT)
        result.outside = pick(graph, OP_IF_AT_MOST, apply(graph, OP_ABS, x), graph_number(graph, DBL_MAX),
                              result.outside, graph_number(graph, 1));
    else
        distribution->density(graph, x, operands + law->first + LAW_ARGUMENTS, &result.density);
    const bool is_open = distribution->support == SUPPORT_POSITIVE || distribution->support == SUPPORT_UNIT;
    result.outside = outside_of(graph, x, lower, upper, is_open ? OP_IF_LESS : OP_IF_AT_MOST, result.outside);
    result.outside = outside_of(graph, x, operands[law->first + LAW_LOWER], operands[law->first + LAW_UPPER],
                                OP_IF_AT_MOST, result.outside);
    Node *log_mass = law_log_kept_mass(graph, law, operands);
    density_add(&result.density, negated(graph, log_mass));
    if (distribution->from_edge && !node_is(log_mass, 0))
        expand_about_bound(graph, law, operands, x, log_mass, &result.density);
    return result;
}

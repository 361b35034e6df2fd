#include "formula/distributions/law.h"

#include <float.h>
#include <math.h>

#include "formula/ir/algebra.h"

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
    *lower = support == SUPPORT_BETWEEN ? arguments[0] : graph_number(graph, support == SUPPORT_REAL ? -INFINITY : 0);
    *upper = support == SUPPORT_BETWEEN ? arguments[1]
             : support == SUPPORT_TRIALS
                 ? arguments[0]
                 : graph_number(graph, support == SUPPORT_UNIT || support == SUPPORT_BINARY ? 1 : INFINITY);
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
    return add(graph, a, logarithm(graph, negated(graph, apply(graph, OP_EXPM1, subtract(graph, b, a)))));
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
    return pick(graph, OP_IF_AT_MOST, greater, lesser, none, log_subtract(graph, greater, lesser));
}

/* A NaN counts as outside. */
static Node *outside_of(Graph *graph, Node *x, Node *lower, Node *upper, Op relation, Node *outside)
{
    Node *one = graph_number(graph, 1);
    if (!node_is(lower, -INFINITY))
        outside = pick(graph, relation, lower, x, outside, one);
    return node_is(upper, INFINITY) ? outside : pick(graph, relation, x, upper, outside, one);
}

/* Scalars first, so that they are added up outside the loop over rows. */
static Node *add_parts(Graph *graph, Node *sum, const LawDensity *density)
{
    for (int is_long = 0; is_long < 2; is_long++)
        for (size_t p = 0; p < density->density.count; p++)
            if ((density->density.parts[p]->length > 1) == is_long)
                sum = add(graph, sum, density->density.parts[p]);
    return if_else(graph, density->outside, graph_number(graph, -INFINITY), sum);
}

Node *law_density_value(Graph *graph, const LawDensity *density)
{
    return add_parts(graph, graph_number(graph, 0), density);
}

static LawDensity mixture_density(Graph *graph, const Law *law, Node *const *operands, Node *x)
{
    Node *weighted[2], *outside[2], *zero = graph_number(graph, 0);
    for (size_t c = 0; c < 2; c++) {
        const LawDensity component = law_density(graph, law->components[c], operands, x);
        weighted[c] = add_parts(graph, log_weight(graph, law, operands, c), &component);
        outside[c] = component.outside;
    }
    const bool guarded = !node_is(outside[0], 0) && !node_is(outside[1], 0);
    return (LawDensity){{{log_add(graph, weighted[0], weighted[1], guarded)}, 1},
                        guarded ? if_else(graph, outside[0], outside[1], zero) : zero};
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
    density_add(&result.density, negated(graph, law_log_kept_mass(graph, law, operands)));
    return result;
}

/* Keeps a distribution's arguments and values in range: data by an error at once, and the rest by refusing points. */
#include <math.h>

#include "formula/internal.h"
#include "formula/ir/algebra.h"
#include "formula/opt/sums.h"

static const char *const domain_names[] = {
    "finite", "positive", "zero or positive", "between 0 and 1", "a whole number from 0 up, given as data", "positive"};

void refuse_where(TermBuilder *builder, Node *condition)
{
    Graph *graph = builder->scope->graph;
    builder->term->refused = add(graph, builder->term->refused, graph_sum(graph, condition, condition->length));
}

/* The first element in which a constant condition holds, or -1. */
static ptrdiff_t first_holding(const Node *condition)
{
    for (size_t i = 0; i < condition->length; i++)
        if (condition->values[i] != 0)
            return (ptrdiff_t)i;
    return -1;
}

/* False for a NaN, which has to come through to be reported. Where a long vector cannot be negative, the density itself
 * deals with zero. */
static Node *out_of_domain(Graph *graph, Node *x, Domain domain)
{
    Node *zero = graph_number(graph, 0);
    if (domain == DOMAIN_REAL || sigmoid_with_sign(graph, x, graph_number(graph, 1)))
        return zero;
    Node *low =
        x->length > 1 && node_is_nonnegative(x)
            ? zero
            : compare(graph, domain == DOMAIN_POSITIVE || domain == DOMAIN_UPPER_END ? OP_IF_AT_MOST : OP_IF_LESS, x,
                      zero);
    return domain == DOMAIN_PROBABILITY ? either(graph, compare(graph, OP_IF_LESS, graph_number(graph, 1), x), low)
                                        : low;
}

static bool is_arithmetic(const Node *node, const void *context)
{
    (void)context;
    return node->op == OP_CONSTANT || node->op == OP_ADD || node->op == OP_SUBTRACT || node->op == OP_MULTIPLY;
}

bool check_rows_defined(Scope *scope, const Syntax *syntax, const Value *value, bool allows_infinity)
{
    g_autoptr(GPtrArray) nodes = graph_reach_within(scope->graph, &value->node, 1, is_arithmetic, NULL);
    for (size_t n = 0; n < nodes->len; n++) {
        const Node *node = nodes->pdata[n];
        for (size_t i = 0; node_is_constant(node) && i < node->length; i++) {
            if (isfinite(node->values[i]) || (allows_infinity && isinf(node->values[i])))
                continue;
            g_autofree char *place = value_locate(value, i);
            return scope_fail(scope, syntax,
                              "`%.*s` is %s%s, whatever the parameters; look for a root, a logarithm or a division "
                              "that the data does not allow",
                              SYNTAX_QUOTE(syntax), isnan(node->values[i]) ? "NaN" : "infinite", place);
        }
    }
    return true;
}

bool check_domain(TermBuilder *builder, size_t index, Domain domain, const char *what)
{
    const Value *value = operand(builder, index);
    const Syntax *syntax = builder->syntaxes->pdata[index];
    if (!node_is_constant(value->node)) {
        if (!check_rows_defined(builder->scope, syntax, value, law_is_discrete(builder->term->law)))
            return false;
        refuse_where(builder, out_of_domain(builder->scope->graph, value->node, domain));
        return domain != DOMAIN_COUNT ||
               scope_fail(builder->scope, syntax, "%s must be %s", what, domain_names[domain]);
    }
    for (size_t i = 0; i < value->node->length; i++) {
        if (domain_holds(domain, value->node->values[i]))
            continue;
        g_autofree char *place = value_locate(value, i);
        return scope_fail(builder->scope, syntax, "%s must be %s, but it is %.15g%s", what,
                          domain_names[isfinite(value->node->values[i]) ? domain : DOMAIN_REAL], value->node->values[i],
                          place);
    }
    return true;
}

static bool check_order(TermBuilder *builder, const Law *law, size_t first)
{
    Node *lower = operand(builder, first)->node, *upper = operand(builder, first + 1)->node;
    Graph *graph = builder->scope->graph;
    Node *empty = pick(graph, law_is_discrete(law) ? OP_IF_AT_MOST : OP_IF_LESS, lower, upper, graph_number(graph, 0),
                       graph_number(graph, 1));
    if (!node_is_constant(empty)) {
        if (!node_is(lower, -INFINITY) && !node_is(upper, INFINITY))
            refuse_where(builder, empty);
        return true;
    }
    const ptrdiff_t row = first_holding(empty);
    if (row < 0)
        return true;
    if (!node_is_constant(lower) || !node_is_constant(upper))
        return scope_fail(builder->scope, builder->syntaxes->pdata[first], "the lower bound must be below the upper");
    g_autofree char *place = value_locate(operand(builder, first + (upper->length > 1)), (size_t)row);
    return scope_fail(builder->scope, builder->syntaxes->pdata[first],
                      "the lower bound, %.15g, must be below the upper, %.15g%s", node_at(lower, (size_t)row),
                      node_at(upper, (size_t)row), place);
}

static bool check_ends(TermBuilder *builder, const Law *law)
{
    Graph *graph = builder->scope->graph;
    if (!check_order(builder, law, law->first + LAW_ARGUMENTS + law->count - 2))
        return false;
    LogDensity density = {0};
    law->distribution->density(graph, graph_number(graph, 1),
                               (Node *const *)builder->term->operands->pdata + law->first + LAW_ARGUMENTS, &density);
    for (size_t p = 0; p < density.count; p++)
        if (node_is_constant(density.parts[p]) && !node_is_finite(density.parts[p]))
            return scope_fail(builder->scope, law->syntax, "this %s has no finite integral between its ends",
                              law->syntax->name);
    return true;
}

bool check_law_arguments(TermBuilder *builder, const Law *law)
{
    const Distribution *distribution = law->distribution;
    for (size_t a = 0; a < law->count; a++) {
        g_autofree char *what =
            g_strdup_printf("the argument `%s` of %s", distribution->arguments[a].name, distribution->name);
        if (!check_domain(builder, law->first + LAW_ARGUMENTS + a, distribution->arguments[a].domain, what))
            return false;
    }
    for (size_t b = law->first; b < law->first + LAW_ARGUMENTS && law_is_discrete(law); b++)
        if (builder->syntaxes->pdata[b] != law->syntax && !node_is(operand(builder, b)->node, INFINITY) &&
            !check_domain(builder, b, DOMAIN_COUNT, "a bound on a count"))
            return false;
    return check_order(builder, law, law->first + LAW_LOWER) &&
           (distribution->support != SUPPORT_BETWEEN || check_ends(builder, law)) &&
           (!law->components[0] ||
            (check_law_arguments(builder, law->components[0]) && check_law_arguments(builder, law->components[1])));
}

bool check_support(TermBuilder *builder, const Value *x, Node *outside)
{
    const Term *term = builder->term;
    Graph *graph = builder->scope->graph;
    Node *const *operands = (Node *const *)term->operands->pdata, *lower, *upper;
    law_bounds(graph, term->law, operands, true, &lower, &upper);
    const ptrdiff_t empty =
        first_holding(compare(graph, law_is_discrete(term->law) ? OP_IF_LESS : OP_IF_AT_MOST, upper, lower));
    if (empty >= 0)
        return scope_fail(builder->scope, term->body, "these bounds leave nothing of %s", term->body->name);
    if (!node_is_constant(x->node))
        return !law_is_discrete(term->law) ||
               scope_fail(builder->scope, term->body,
                          "%s is a distribution of counts, which must be data; parameters are continuous",
                          term->body->name);
    for (size_t i = 0; i < builder->term->shape.length; i++) {
        const double value = node_at(x->node, i);
        if (builder->scope->fit && isnan(value)) /* yet to be observed */
            continue;
        if (isfinite(value) && value >= node_at(lower, i) && value <= node_at(upper, i) &&
            (!law_is_discrete(term->law) || value == floor(value)) &&
            (!node_is_constant(outside) || node_at(outside, i) == 0))
            continue;
        g_autofree char *place = value_locate(x, i);
        return scope_fail(builder->scope, term->key,
                          "`%.*s` is %.15g%s, outside the support of %s: %s between %.15g and %.15g",
                          SYNTAX_QUOTE(term->key), value, place, term->body->name,
                          law_is_discrete(term->law)                                 ? "whole numbers"
                          : value == node_at(lower, i) || value == node_at(upper, i) ? "strictly"
                                                                                     : "numbers",
                          node_at(lower, i), node_at(upper, i));
    }
    return true;
}

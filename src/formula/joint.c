/* Laws that tie the elements of a vector together, and categorical, which takes such a vector. */
#include <math.h>

#include "formula/internal.h"
#include "formula/ir/algebra.h"
#include "formula/labels.h"
#include "formula/opt/sums.h"

/* Each is an operand of its own. */
enum { MAX_CATEGORIES = 20000 };

/* Shares are often saved with six digits. */
#define SUM_TOLERANCE 1e-5

bool build_multi_normal(TermBuilder *builder)
{
    const size_t mean = LAW_ARGUMENTS, covariance = mean + 1, x = mean + 2;
    if (!check_domain(builder, mean, DOMAIN_REAL, "the mean") ||
        !check_domain(builder, covariance, DOMAIN_REAL, "the covariance") ||
        !check_domain(builder, x, DOMAIN_REAL, "the value"))
        return false;
    Node *residual = subtract(builder->scope->graph, operand(builder, x)->node, operand(builder, mean)->node);
    if (operand(builder, x)->shape != DATA_VECTOR)
        return scope_fail(builder->scope, builder->term->key, "multi_normal is a distribution of a vector");
    Node *density = multi_normal_density(builder->scope, residual, builder->term->shape.length,
                                         builder->syntaxes->pdata[covariance], operand(builder, covariance));
    builder->term->smooth = builder->term->pointwise = density;
    return density;
}

Symbol *term_sampled_symbol(Scope *scope, Symbol *symbol)
{
    if (distribution_find(symbol->body->name)->family != FAMILY_DIRICHLET)
        return symbol;
    if (symbol->key->kind != SYNTAX_INDEX) {
        scope_fail(scope, symbol->key, "dirichlet is a distribution of a vector; declare it as %s[3], say",
                   symbol->name);
        return NULL;
    }
    g_autofree char *name = g_strconcat(symbol->name, "_weight", NULL);
    Symbol *weights = symbol->weights = scope_declare(scope, "dirichlet", symbol->entry, name);
    if (weights) {
        weights->key = symbol->key;
        weights->body = symbol->body;
    }
    return weights;
}

void build_weights(TermBuilder *builder)
{
    Graph *graph = builder->scope->graph;
    Term *term = builder->term;
    const size_t count = term->shape.length;
    Node *shape = graph_total(graph, operand(builder, LAW_ARGUMENTS)->node, count);
    Node *sum = graph_total(graph, operand(builder, builder->values->len - 1)->node, count);
    Node *norm = subtract(graph, log_gamma(graph, shape), log_gamma(graph, shifted(graph, shape, (double)count)));
    term->smooth = add(graph, term->smooth, add(graph, scaled(graph, (double)count, logarithm(graph, sum)), norm));
}

bool build_dirichlet(TermBuilder *builder)
{
    Graph *graph = builder->scope->graph;
    Term *term = builder->term;
    const size_t length = term->shape.length;
    Node *shapes = operand(builder, LAW_ARGUMENTS)->node, *x = operand(builder, LAW_ARGUMENTS + 1)->node;
    if (operand(builder, LAW_ARGUMENTS + 1)->shape != DATA_VECTOR)
        return scope_fail(builder->scope, term->key, "dirichlet is a distribution of a vector");
    const bool is_unobserved = builder->scope->fit && node_is_constant(x) && isnan(x->values[0]);
    if (!check_domain(builder, LAW_ARGUMENTS, DOMAIN_POSITIVE, "the concentration") ||
        (!is_unobserved && !check_domain(builder, LAW_ARGUMENTS + 1, DOMAIN_POSITIVE, "each share")))
        return false;
    Node *total = graph_total(graph, x, length);
    Node *is_off =
        compare(graph, OP_IF_LESS, graph_number(graph, SUM_TOLERANCE), apply(graph, OP_ABS, shifted(graph, total, -1)));
    if (node_is(is_off, 1))
        return scope_fail(builder->scope, term->key,
                          "the shares add up to %.15g rather than 1; divide them by their sum", total->values[0]);
    refuse_where(builder, is_off);
    Node *each =
        subtract(graph, multiply(graph, shifted(graph, shapes, -1), logarithm(graph, x)), log_gamma(graph, shapes));
    term->smooth = term->pointwise =
        add(graph, graph_sum(graph, each, length), log_gamma(graph, graph_total(graph, shapes, length)));
    return true;
}

bool read_categories(TermBuilder *builder, Law *law)
{
    const Syntax *syntax = syntax_child(law->syntax, 0);
    Value *categories = &builder->categories;
    if (!check_numbers(builder->scope, syntax, NULL, categories))
        return false;
    if (categories->shape != DATA_VECTOR || categories->length > MAX_CATEGORIES)
        return scope_fail(builder->scope, syntax,
                          "categorical takes one vector of at most %d probabilities, or an argument for each category",
                          MAX_CATEGORIES);
    law->count = categories->length;
    for (size_t k = 0; k < law->count; k++)
        add_value(builder, syntax, value_scalar(graph_element(builder->scope->graph, categories->node, k)));
    return true;
}

bool number_categories(TermBuilder *builder, Value *x)
{
    Scope *scope = builder->scope;
    const Term *term = builder->term;
    if (x->node && !node_is_constant(x->node))
        return scope_fail(scope, term->body, "categories must be data; parameters are continuous");
    if (x->node && scope->fit && isnan(x->node->values[0])) /* yet to be observed */
        return true;
    Value all = value_vector(NULL, term->law->count);
    all.labels = builder->categories.labels;
    if (!all.labels && x->array && x->array->levels) {
        all.labels = labels_of(scope, x);
        if (all.labels->count != all.length)
            return scope_fail(scope, term->key, "this column holds %zu categories, but there are %zu probabilities",
                              all.labels->count, all.length);
    }
    Node *places =
        index_places(scope, builder->categories.node ? syntax_child(term->body, 0) : term->body, term->key, &all, x);
    if (places)
        *x = (Value){shifted(scope->graph, places, 1), x->shape, x->length, x->columns, x->labels, x->rows};
    return places;
}

bool build_categorical(TermBuilder *builder)
{
    Graph *graph = builder->scope->graph;
    Term *term = builder->term;
    Node *x = operand(builder, builder->values->len - 1)->node, *vector = builder->categories.node;
    Node *chosen = graph_number(graph, 0), *total = chosen;
    if (vector) {
        add_value(builder, syntax_child(term->body, 0), builder->categories);
        if (!check_domain(builder, builder->values->len - 1, DOMAIN_NONNEGATIVE, "a probability"))
            return false;
        chosen = node_is_finite(x) ? graph_gather(graph, vector, shifted(graph, x, -1)) : x;
        total = graph_total(graph, vector, term->law->count);
    }
    Node *log_chosen = logarithm(graph, chosen);
    for (size_t k = 0; k < term->law->count && !vector; k++) {
        Node *weight = operand(builder, LAW_ARGUMENTS + k)->node;
        if (!check_domain(builder, LAW_ARGUMENTS + k, DOMAIN_NONNEGATIVE, "a probability"))
            return false;
        log_chosen =
            pick(graph, OP_IF_EQUAL, x, graph_number(graph, (double)k + 1), logarithm(graph, weight), log_chosen);
        total = add(graph, total, weight);
    }
    term_add_part(graph, term, log_chosen, term->is_measured);
    term_add_part(graph, term, negated(graph, logarithm(graph, total)), term->is_measured);
    term->pointwise = subtract(graph, log_chosen, logarithm(graph, total));
    return true;
}

/* Each of the n! orders of like elements has the same mass. */
bool build_order(TermBuilder *builder)
{
    Graph *graph = builder->scope->graph;
    Term *term = builder->term;
    const Syntax *syntax = syntax_keyword(term->body, "ordered");
    if (!scope_flag(builder->scope, term->body, "ordered", &term->is_ordered))
        return false;
    if (!term->is_ordered)
        return true;
    const size_t length = term->shape.length, last = term->operands->len - 1;
    if (length < 2)
        return scope_fail(builder->scope, syntax, "only a vector of two or more elements can be ordered");
    for (size_t k = 0; k < last; k++)
        if (operand(builder, k)->node->length > 1)
            return scope_fail(builder->scope, builder->syntaxes->pdata[k],
                              "the elements of an ordered vector share one prior; for different ones, write "
                              "require = v[:length(v) - 1] < v[2:] in [prior]");
    Node *x = operand(builder, last)->node;
    refuse_where(builder, compare(graph, OP_IF_AT_MOST, graph_gather(graph, x, graph_range(graph, 1, length - 1)),
                                  graph_gather(graph, x, graph_range(graph, 0, length - 1))));
    term->smooth = shifted(graph, term->smooth, lgamma((double)length + 1));
    return true;
}

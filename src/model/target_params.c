/* The [params] section: shapes, priors, bounds and draws. */
#include <float.h>
#include <gsl/gsl_sort_double.h>
#include <math.h>

#include "formula/check.h"
#include "formula/functions.h"
#include "formula/ir/algebra.h"
#include "formula/labels.h"
#include "model/internal.h"

/* Without width=, chains start within this share of the start's size, or of a bounded range if that is less. */
#define DEFAULT_WIDTH 0.1

/* Up to this shape a gamma prior is vague, and chains start within this many powers of e of its centre. */
static const double VAGUE_SHAPE = 0.25, VAGUE_REACH = 2;
/* From this scale up a normal prior about zero may be vague, as is a precision of 0.001. This share of the starts then
 * take it as a standard normal. */
static const double VAGUE_SCALE = 30, NARROW_SHARE = 0.5;

/* A start that keeps missing the bounds is taken as given. */
enum { START_TRIES = 100 };

const char *const cosmetic_keywords[] = {"label", "start", "width", "jacobian", NULL};
static const char *const keywords[] = {"label", "start", "width", "periodic", NULL};

void parameter_free(Parameter *parameter)
{
    drawer_free(parameter->drawer);
    term_free(parameter->prior);
    g_free(parameter);
}

/* In [params], a call of something unknown was meant as a prior. */
static bool is_meant_as_prior(Scope *scope, const Syntax *body)
{
    if (body->kind == SYNTAX_NAME)
        return distribution_find(body->name) && !g_hash_table_contains(scope->names, body->name);
    return body->kind == SYNTAX_CALL && !g_hash_table_contains(scope->functions, body->name) && !functions_has(body);
}

bool parameters_shape(Target *target)
{
    Scope *scope = target->parts->scope;
    GPtrArray *parameters = target->parts->parameters;
    for (size_t s = 0; s < scope->symbols->len; s++) {
        Symbol *symbol = scope->symbols->pdata[s];
        if (!g_str_equal(symbol->section, "params") || !is_meant_as_prior(scope, symbol->body))
            continue;
        if (!term_require_law(scope, symbol->body))
            return false;
        Symbol *sampled = term_sampled_symbol(scope, symbol);
        if (!sampled)
            return false;
        if (sampled != symbol)
            g_ptr_array_insert(target->parts->derived, 0, symbol);
        sampled->kind = SYMBOL_INPUT;
        g_ptr_array_add(parameters, g_new0(Parameter, 1));
        ((Parameter *)parameters->pdata[parameters->len - 1])->symbol = sampled;
    }
    for (size_t p = 0; p < parameters->len; p++) {
        Parameter *parameter = parameters->pdata[p];
        Symbol *symbol = parameter->symbol;
        if (!check_extent(scope, symbol->key, &symbol->value))
            return false;
        parameter->first = target->dim;
        target->dim += symbol->value.length;
        if (target->dim > MAX_PARAMETERS)
            return scope_fail(scope, symbol->key, "this makes %zu parameters, and the limit is %d", target->dim,
                              MAX_PARAMETERS);
        symbol->value.node = graph_leaf(scope->graph, OP_INPUT, parameter->first, symbol->value.length);
        symbol->known = symbol->used = true;
    }
    return true;
}

static bool read_constant(Scope *scope, const Parameter *parameter, const char *keyword, Node **constant)
{
    const Symbol *symbol = parameter->symbol;
    const Syntax *syntax = syntax_keyword(symbol->body, keyword);
    Value value;
    if (!syntax)
        return true;
    if (!check_numbers(scope, syntax, NULL, &value) || !check_fits(scope, symbol->key, &symbol->value, syntax, &value))
        return false;
    *constant = value.node;
    return node_is_finite(value.node) || scope_fail(scope, syntax, "%s= must be a finite number", keyword);
}

static bool read_options(Scope *scope, Parameter *parameter)
{
    const Syntax *body = parameter->symbol->body;
    if (!scope_flag(scope, body, "periodic", &parameter->periodic) ||
        !read_constant(scope, parameter, "start", &parameter->start) ||
        !read_constant(scope, parameter, "width", &parameter->width))
        return false;
    if (parameter->width && !parameter->start)
        return scope_fail(scope, syntax_keyword(body, "width"), "width= needs a start= to be the width around");
    return !parameter->width || node_is_nonnegative(parameter->width) ||
           scope_fail(scope, syntax_keyword(body, "width"), "width= must not be negative");
}

static bool check_column(Scope *scope, const Parameter *parameter, const Column *column, size_t index, bool has_walls)
{
    const Syntax *body = parameter->symbol->body;
    if (parameter->periodic && (has_walls || !isfinite(column->upper - column->lower)))
        return scope_fail(scope, syntax_keyword(body, "periodic"),
                          "a periodic parameter needs two fixed bounds, one period apart");
    const double start = parameter->start ? node_at(parameter->start, index) : column->lower;
    return parameter->periodic || (start >= column->lower && start <= column->upper) ||
           scope_fail(scope, syntax_keyword(body, "start"),
                      "%s would start at %.15g, outside its bounds, %.15g to %.15g", column->name, start, column->lower,
                      column->upper);
}

Column *add_symbol_columns(Schema *schema, const Symbol *symbol, Role role)
{
    const Labels *labels = symbol->value.labels;
    g_auto(GStrv) elements = value_labels(&symbol->value);
    return schema_add(schema, &(Variable){.name = symbol->name,
                                          .label = symbol->label,
                                          .role = role,
                                          .elements = elements,
                                          .integer_labels = !labels || labels->are_integers});
}

static bool add_columns(Target *target, Parameter *parameter)
{
    Scope *scope = target->parts->scope;
    const Value *value = &parameter->symbol->value;
    const Law *law = parameter->prior->law;
    Node *const *operands = (Node *const *)parameter->prior->operands->pdata, *lower, *upper, *moving_lower,
                *moving_upper;
    law_bounds(scope->graph, law, operands, true, &lower, &upper);
    law_bounds(scope->graph, law, operands, false, &moving_lower, &moving_upper);
    const bool bounds_move = lower != moving_lower || upper != moving_upper;
    const bool order_is_wall = parameter->prior->is_ordered && parameter->periodic; /* else Space takes its gaps */
    target->has_walls |= bounds_move || order_is_wall || law_has_gaps(scope->graph, law, operands);
    value->node->nonnegative = node_is_nonnegative(lower);

    Column *columns = add_symbol_columns(target->schema, parameter->symbol, ROLE_PARAMETER);
    for (size_t i = 0; i < value->length; i++) {
        columns[i].lower = node_at(lower, i);
        columns[i].upper = node_at(upper, i);
        columns[i].periodic = parameter->periodic;
        target->improper[parameter->first + i] =
            law->distribution->family == FAMILY_FLAT && ((node_is_constant(moving_lower) && isinf(columns[i].lower)) ||
                                                         (node_is_constant(moving_upper) && isinf(columns[i].upper)));
        if (!check_column(scope, parameter, &columns[i], i, bounds_move))
            return false;
    }
    return true;
}

typedef enum { UNVISITED, VISITING, ORDERED } Visit;

/* Appends a parameter to the order of drawing, after those that its prior depends on. */
static bool order_parameter(Target *target, Parameter *const *by_slot, Visit *visits, Parameter *parameter)
{
    Scope *scope = target->parts->scope;
    const Term *prior = parameter->prior;
    if (visits[parameter->first] == ORDERED)
        return true;
    if (visits[parameter->first] == VISITING)
        return scope_fail(scope, prior->body,
                          "the prior of `%s` depends on `%s` itself, a cycle; a joint prior belongs in [prior]",
                          parameter->symbol->name, parameter->symbol->name);
    visits[parameter->first] = VISITING;
    g_autoptr(GPtrArray) reach =
        graph_reach(scope->graph, (Node *const *)prior->operands->pdata, prior->operands->len - 1);
    for (size_t i = 0; i < reach->len; i++) {
        const Node *node = reach->pdata[i];
        if (node->op == OP_INPUT && node->detail >= target->dim)
            return scope_fail(scope, prior->body,
                              "a prior in [params] cannot use what a plugin derives; put that in [prior]");
        if (node->op == OP_INPUT && !order_parameter(target, by_slot, visits, by_slot[node->detail]))
            return false;
    }
    visits[parameter->first] = ORDERED;
    g_ptr_array_add(target->parts->draw_order, parameter);
    return true;
}

bool parameters_build(Target *target)
{
    Scope *scope = target->parts->scope;
    const GPtrArray *parameters = target->parts->parameters;
    g_autofree Parameter **by_slot = g_new0(Parameter *, target->dim);
    g_autofree Visit *visits = g_new0(Visit, target->dim);
    target->improper = g_new0(bool, target->dim);
    for (size_t p = 0; p < parameters->len; p++) {
        Parameter *parameter = parameters->pdata[p];
        const Symbol *symbol = parameter->symbol;
        by_slot[parameter->first] = parameter;
        parameter->prior = term_from_law(scope, symbol->key, symbol->value, symbol->body, keywords, true);
        if (!parameter->prior || !read_options(scope, parameter) || !add_columns(target, parameter))
            return false;
        parameter->drawer = drawer_new(scope->graph, parameter->prior, symbol->value.length);
    }
    for (size_t p = 0; p < parameters->len; p++)
        if (!order_parameter(target, by_slot, visits, parameters->pdata[p]))
            return false;
    return true;
}

/* A draw may round onto a bound, or overflow, where the density is then zero. */
static double just_inside(const Column *column, double x)
{
    const double lower = fmax(nextafter(column->lower, INFINITY), column->lower == 0 ? DBL_MIN : -DBL_MAX);
    return fmin(fmax(x, lower), nextafter(column->upper, -INFINITY));
}

static double draw_near_start(const Parameter *parameter, size_t index, const Column *column, Random *random)
{
    const double start = node_at(parameter->start, index), range = column->upper - column->lower;
    const double width =
        parameter->width ? node_at(parameter->width, index) : DEFAULT_WIDTH * fmin(start != 0 ? fabs(start) : 1, range);
    for (int attempt = 0; attempt < START_TRIES; attempt++) {
        const double x = start + width * random_normal(random);
        if (column->periodic)
            return x - range * floor((x - column->lower) / range);
        if (x >= column->lower && x <= column->upper)
            return x;
    }
    return start;
}

/* An argument of a prior, or NaN unless it is a constant. */
static double argument_of(const Parameter *parameter, size_t argument, size_t index)
{
    const Node *node = parameter->prior->operands->pdata[LAW_ARGUMENTS + argument];
    return node_is_constant(node) ? node_at(node, index) : NAN;
}

/* A start for a textbook vague prior, or `drawn` for any other. Draws from a gamma prior of tiny shape span hundreds of
 * powers of ten. Those from a wide normal prior overflow an exponential, but it may be wide in earnest, so it is left
 * alone unless `*narrow`: one toss for all parameters, or -1 until it is needed. */
static double tame(const Parameter *parameter, size_t index, Random *random, int *narrow, double drawn)
{
    const char *name = parameter->prior->law->distribution->name;
    const bool is_gamma = g_str_equal(name, "gamma");
    if (!is_gamma && !g_str_equal(name, "inv_gamma") && !g_str_equal(name, "normal"))
        return drawn;
    const double first = argument_of(parameter, 0, index), second = argument_of(parameter, 1, index);
    if (g_str_equal(name, "normal")) {
        if (first != 0 || !(second >= VAGUE_SCALE))
            return drawn;
        *narrow = *narrow < 0 ? random_uniform(random) < NARROW_SHARE : *narrow;
        return *narrow ? drawn / second : drawn;
    }
    if (!(first <= VAGUE_SHAPE && second > 0))
        return drawn;
    return pow(first / second, is_gamma ? 1 : -1) * exp(VAGUE_REACH * (2 * random_uniform(random) - 1));
}

static void draw(Target *target, Random *random, bool is_start, bool tames, double *theta)
{
    if (target->stan)
        stan_draw_start(target->stan, random, is_start, theta);
    const GPtrArray *order = target->parts->draw_order;
    int narrow = -1;
    for (size_t p = 0; p < order->len; p++) {
        const Parameter *parameter = order->pdata[p];
        double *values = theta + parameter->first;
        if (!parameter->start || !is_start)
            drawer_draw(parameter->drawer, random, theta, values);
        for (size_t i = 0; i < parameter->symbol->value.length; i++) {
            const Column *column = &target->schema->columns[parameter->first + i];
            if (parameter->start && (is_start || target->improper[parameter->first + i]))
                values[i] = draw_near_start(parameter, i, column, random);
            const double tamed = tames && !parameter->start ? tame(parameter, i, random, &narrow, values[i]) : NAN;
            if (tamed > column->lower && tamed < column->upper)
                values[i] = tamed;
            values[i] = just_inside(column, values[i]);
        }
        if (parameter->prior->is_ordered)
            gsl_sort(values, 1, parameter->symbol->value.length);
    }
}

void target_draw_start(Target *target, Random *random, double *theta)
{
    draw(target, random, true, true, theta);
}

void target_draw_prior(Target *target, Random *random, double *theta)
{
    draw(target, random, false, false, theta);
}

void target_draw_for_search(Target *target, Random *random, double *theta)
{
    draw(target, random, false, true, theta);
}

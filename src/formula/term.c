#include "formula/term.h"

#include <math.h>
#include <string.h>

#include "base/nearest.h"
#include "formula/check.h"
#include "formula/distributions/law.h"
#include "formula/internal.h"
#include "formula/ir/algebra.h"
#include "formula/ir/rows.h"
#include "formula/labels.h"
#include "formula/opt/sums.h"
#include "numeric/dense.h"

static const char *const limit_keywords[] = {"is_upper_limit", "is_lower_limit"};

static bool term_is_law(const Scope *scope, const Syntax *syntax)
{
    return syntax->kind == SYNTAX_CALL && distribution_find(syntax->name) &&
           !g_hash_table_contains(scope->functions, syntax->name);
}

bool term_require_law(Scope *scope, const Syntax *syntax)
{
    if (term_is_law(scope, syntax))
        return true;
    if (syntax->kind == SYNTAX_NAME && distribution_find(syntax->name))
        return scope_fail(scope, syntax, "a distribution needs its brackets: %s(...)", syntax->name);
    if (syntax->kind != SYNTAX_CALL || syntax->spot != syntax->start || !g_ascii_isalpha(*syntax->name))
        return scope_fail(scope, syntax,
                          "expected a distribution, such as normal(0, 1). A term that is written out is called "
                          "log_density or log_density_NAME, and a constraint require or require_NAME");
    g_autofree const char **names = distribution_names();
    g_autofree char *lower = g_ascii_strdown(syntax->name, -1);
    g_autofree char *advice = nearest_advice(g_str_has_prefix(lower, "gauss") ? "normal" : lower, names);
    return scope_fail(scope, syntax, "unknown distribution `%s`; %s", syntax->name, advice);
}

void add_value(TermBuilder *builder, const Syntax *syntax, Value value)
{
    g_array_append_val(builder->values, value);
    g_ptr_array_add(builder->syntaxes, (gpointer)syntax);
}

/* `syntax` is NULL for a bound that was not given. */
static bool add_operand(TermBuilder *builder, const Syntax *call, const Syntax *syntax, double otherwise)
{
    Value value = value_scalar(graph_number(builder->scope->graph, otherwise));
    if (syntax && !check_numbers(builder->scope, syntax, NULL, &value))
        return false;
    add_value(builder, syntax ? syntax : call, value);
    return true;
}

static size_t arity(const Distribution *distribution)
{
    size_t count = 0;
    while (count < MAX_ARGUMENTS && distribution->arguments[count].name)
        count++;
    return count;
}

static bool check_form(const TermBuilder *builder, const Syntax *call, const Distribution *distribution,
                       const char *const *keywords)
{
    Scope *scope = builder->scope;
    const Family family = distribution->family;
    if (call->count != arity(distribution) && (family != FAMILY_CATEGORICAL || call->count == 0)) {
        g_autoptr(GString) names = g_string_new(NULL);
        for (size_t a = 0; a < arity(distribution); a++)
            g_string_append_printf(names, "%s%s", a ? ", " : "", distribution->arguments[a].name);
        return scope_fail(scope, call, "write %s(%s), with %zu unnamed argument%s, not %zu%s", call->name, names->str,
                          arity(distribution), arity(distribution) == 1 ? "" : "s", call->count,
                          call->count > arity(distribution) ? "; bounds are written lower= and upper=" : "");
    }
    g_autoptr(GPtrArray) known = g_ptr_array_new();
    for (size_t k = 0; k < 2 && family <= FAMILY_MIXTURE; k++) {
        g_ptr_array_add(known, k ? "upper" : "lower");
        if (call == builder->term->body && !builder->term->is_declaration && family != FAMILY_FLAT)
            g_ptr_array_add(known, (char *)limit_keywords[k]);
    }
    if (call == builder->term->body && builder->term->is_declaration && family <= FAMILY_MIXTURE)
        g_ptr_array_add(known, "ordered");
    for (; keywords && *keywords; keywords++)
        g_ptr_array_add(known, (char *)*keywords);
    g_ptr_array_add(known, NULL);
    for (size_t c = call->count; c < call->children->len; c++) {
        const Syntax *argument = syntax_child(call, c);
        if (g_strv_contains((const char *const *)known->pdata, argument->keyword))
            continue;
        g_autofree char *advice =
            known->len > 1 ? nearest_advice(argument->keyword, (const char *const *)known->pdata) : NULL;
        return entry_fail_at(call->entry, argument->start, scope->error, "%s takes no `%s=` here%s%s", call->name,
                             argument->keyword, advice ? "; " : "", advice ? advice : "");
    }
    return true;
}

static Law *read_law(TermBuilder *builder, const Syntax *call, const char *const *keywords);

static bool read_components(TermBuilder *builder, Law *mixture)
{
    for (size_t c = 0; c < 2; c++) {
        const Syntax *syntax = syntax_child(mixture->syntax, c + 1);
        const Law *law = mixture->components[c] = read_law(builder, syntax, NULL);
        if (!law)
            return false;
        if (law->distribution->family == FAMILY_FLAT || law->distribution->family > FAMILY_MIXTURE)
            return scope_fail(builder->scope, syntax, "%s cannot be part of a mixture", syntax->name);
    }
    return law_is_discrete(mixture->components[0]) == law_is_discrete(mixture->components[1]) ||
           scope_fail(builder->scope, mixture->syntax,
                      "the parts of a mixture must both be continuous, or both be of counts");
}

static Law *read_law(TermBuilder *builder, const Syntax *call, const char *const *keywords)
{
    if (!term_require_law(builder->scope, call))
        return NULL;
    g_autoptr(Law) law = g_new(Law, 1);
    *law = (Law){distribution_find(call->name), call, builder->values->len};
    const bool is_mixture = law->distribution->family == FAMILY_MIXTURE;
    law->count = is_mixture ? 1 : call->count;
    if (!check_form(builder, call, law->distribution, keywords) ||
        !add_operand(builder, call, syntax_keyword(call, "lower"), -INFINITY) ||
        !add_operand(builder, call, syntax_keyword(call, "upper"), INFINITY))
        return NULL;
    if (law->distribution->family == FAMILY_CATEGORICAL && call->count == 1)
        return read_categories(builder, law) ? g_steal_pointer(&law) : NULL;
    for (size_t a = 0; a < law->count; a++)
        if (!add_operand(builder, call, syntax_child(call, a), 0))
            return NULL;
    return !is_mixture || read_components(builder, law) ? g_steal_pointer(&law) : NULL;
}

/* Only the common case is recognised: a positive quantity with a distribution on the positive numbers. */
static bool is_always_inside(Graph *graph, const Term *term, const Node *x)
{
    Node *const *operands = (Node *const *)term->operands->pdata, *lower, *upper;
    law_bounds(graph, term->law, operands, false, &lower, &upper);
    return node_is(lower, 0) && node_is(upper, INFINITY) && node_is_nonnegative(x) &&
           !law_has_gaps(graph, term->law, operands);
}

void term_add_part(Graph *graph, Term *term, Node *part, Node *holds)
{
    size_t count = node_is(holds, 0) ? 0 : term->shape.length;
    if (holds->length > 1) {
        double *rows = dense_new(count);
        count = 0;
        for (size_t i = 0; i < holds->length; i++)
            if (holds->values[i] != 0)
                rows[count++] = (double)i;
        part = graph_take(graph, part, graph_table(graph, rows, count));
    }
    if (count)
        term->smooth = add(graph, term->smooth, graph_sum(graph, part, count));
}

static bool has_limits(const Term *term)
{
    return syntax_keyword(term->body, limit_keywords[0]) || syntax_keyword(term->body, limit_keywords[1]);
}

/* The two conditions are the operands before x. */
static bool check_limits(TermBuilder *builder)
{
    Graph *graph = builder->scope->graph;
    const size_t first = builder->values->len - 3;
    Node *count = graph_number(graph, 0);
    for (size_t k = 0; k < 2; k++) {
        const Value *flags = operand(builder, first + k);
        const Syntax *syntax = builder->syntaxes->pdata[first + k];
        for (size_t i = 0; i < flags->node->length; i++)
            if (!node_is_constant(flags->node) || (flags->node->values[i] != 0 && flags->node->values[i] != 1))
                return scope_fail(builder->scope, syntax,
                                  "%s= takes a condition on the data, or a column of 0 and 1; the limit itself goes on "
                                  "the left side",
                                  limit_keywords[k]);
        count = add(graph, count, flags->node);
        for (size_t i = 0; i < count->length; i++) {
            g_autofree char *place = count->values[i] > 1 ? value_locate(&builder->term->shape, i) : NULL;
            if (place)
                return scope_fail(builder->scope, syntax, "a value cannot be both an upper and a lower limit%s", place);
        }
    }
    builder->term->is_measured = one_minus(graph, count);
    return true;
}

static bool build_elementwise(TermBuilder *builder)
{
    Term *term = builder->term;
    Graph *graph = builder->scope->graph;
    Node *const *operands = (Node *const *)term->operands->pdata;
    const Value *x = operand(builder, builder->values->len - 1);
    if (!check_law_arguments(builder, term->law) || (has_limits(term) && !check_limits(builder)))
        return false;
    const LawDensity density = law_density(graph, term->law, operands, x->node);
    Node *outside = if_else(graph, term->is_measured, density.outside, graph_number(graph, 0));
    if (!check_support(builder, x, outside))
        return false;
    for (size_t p = 0; p < density.density.count; p++)
        term_add_part(graph, term, density.density.parts[p], term->is_measured);
    term->pointwise = law_density_value(graph, &density);
    for (size_t k = 0; k < 2 && has_limits(term); k++) {
        Node *is_limit = operands[term->operands->len - 3 + k],
             *share = law_log_share(graph, term->law, operands, x->node, k);
        term_add_part(graph, term, share, is_limit);
        term->pointwise = if_else(graph, is_limit, share, term->pointwise);
    }
    refuse_where(builder, outside);
    term->has_walls = !node_is_constant(outside) && !is_always_inside(graph, term, x->node);
    if (term->is_weights)
        build_weights(builder);
    return !syntax_keyword(term->body, "ordered") || build_order(builder);
}

/* Brings the operands, up to `count`, and x to one shape. */
static bool align_operands(TermBuilder *builder, size_t count)
{
    const size_t last = builder->values->len - 1;
    const Syntax **syntaxes = (const Syntax **)builder->syntaxes->pdata;
    g_autofree Value *values = g_new(Value, count + 1);
    g_autofree const Syntax **operands = g_new(const Syntax *, count + 1);
    for (size_t v = 0; v <= count; v++) {
        values[v] = *operand(builder, v ? v - 1 : last);
        operands[v] = syntaxes[v ? v - 1 : last];
        if (v && builder->term->is_declaration &&
            !check_fits(builder->scope, operands[0], &values[0], operands[v], &values[v]))
            return false;
    }
    Value joint;
    if (!values_align(builder->scope, builder->term->body, operands, values, count + 1, &joint))
        return false;
    builder->term->shape = joint;
    for (size_t v = 0; v <= count; v++) {
        Value *value = operand(builder, v ? v - 1 : last);
        if (count < last && values[v].node != value->node)
            return scope_fail(builder->scope, operands[v],
                              "the rows of `%.*s` are not in the order of the labels, so the "
                              "order of the covariance is unclear; index the labelled vector by its column",
                              SYNTAX_QUOTE(operands[v]));
        *value = value->shape == DATA_SCALAR ? *value : values[v];
    }
    for (size_t v = 0; v <= last; v++)
        g_ptr_array_add(builder->term->operands, operand(builder, v)->node);
    return true;
}

static Term *term_new(Graph *graph, const Syntax *key, const Syntax *body)
{
    Term *term = g_new(Term, 1);
    *term = (Term){key,
                   body,
                   graph_number(graph, 0),
                   graph_number(graph, 0),
                   g_ptr_array_new(),
                   .is_measured = graph_number(graph, 1)};
    return term;
}

void term_free(Term *term)
{
    if (!term)
        return;
    g_ptr_array_unref(term->operands);
    law_free(term->law);
    g_free(term);
}

Term *term_from_law(Scope *scope, const Syntax *key, Value x, const Syntax *body, const char *const *keywords,
                    bool is_declaration)
{
    g_autoptr(Term) term = term_new(scope->graph, key, body);
    g_autoptr(GArray) values = g_array_new(FALSE, FALSE, sizeof(Value));
    g_autoptr(GPtrArray) syntaxes = g_ptr_array_new();
    term->is_declaration = is_declaration;
    TermBuilder builder = {scope, values, syntaxes, term};
    if (!(term->law = read_law(&builder, body, keywords)))
        return NULL;
    term->is_weights = is_declaration && term->law->distribution->family == FAMILY_DIRICHLET;
    if (term->is_weights) {
        term->law->distribution = distribution_find("gamma");
        term->law->count++;
        add_operand(&builder, body, NULL, 1);
    }
    const Family family = term->law->distribution->family;
    term->is_joint = family == FAMILY_MULTI_NORMAL || family == FAMILY_DIRICHLET;
    for (size_t k = 0; k < 2 && has_limits(term); k++)
        if (!add_operand(&builder, body, syntax_keyword(body, limit_keywords[k]), 0))
            return NULL;
    if (!(family == FAMILY_CATEGORICAL ? number_categories(&builder, &x) : require_numbers(scope, key, &x)))
        return NULL;
    const size_t aligned = values->len - (family == FAMILY_MULTI_NORMAL);
    add_value(&builder, key, x);
    bool (*const build)(TermBuilder *) = family == FAMILY_MULTI_NORMAL  ? build_multi_normal
                                         : family == FAMILY_DIRICHLET   ? build_dirichlet
                                         : family == FAMILY_CATEGORICAL ? build_categorical
                                                                        : build_elementwise;
    if (!align_operands(&builder, aligned) || !build(&builder))
        return NULL;
    return g_steal_pointer(&term);
}

bool key_is(const Syntax *key, const char *word)
{
    const size_t length = strlen(word);
    return syntax_is_plain_name(key) && g_ascii_strncasecmp(key->name, word, length) == 0 &&
           (key->name[length] == '\0' || key->name[length] == '_');
}

bool term_is_constraint(const Term *term)
{
    return !term->law && key_is(term->key, "require");
}

/* A density that is written out makes a wall with -inf, or with the logarithm of a condition. */
static bool may_have_walls(Graph *graph, Node *density)
{
    g_autoptr(GPtrArray) nodes = graph_reach(graph, &density, 1);
    for (size_t i = 0; i < nodes->len; i++) {
        const Node *node = nodes->pdata[i], *operand = node->count ? node->operands[0] : node;
        if (node_is(node, -INFINITY) || ((node->op == OP_LOG || node->op == OP_SUM_LOG) && op_is_choice(operand->op)))
            return true;
    }
    return false;
}

static Term *term_written_out(Scope *scope, const Syntax *key, const Syntax *body)
{
    Graph *graph = scope->graph;
    g_autoptr(Term) term = term_new(graph, key, body);
    Value value;
    if (!check_numbers(scope, body, NULL, &value) || !check_rows_defined(scope, body, &value, true))
        return NULL;
    g_ptr_array_add(term->operands, value.node);
    if (term_is_constraint(term)) {
        const Op op = value.node->op;
        Node *zero = graph_number(graph, 0), *one = graph_number(graph, 1);
        const bool is_condition = node_is_constant(value.node) || op_is_choice(op) ||
                                  (op == OP_GATHER && op_is_choice(value.node->operands[0]->op));
        if (!is_condition) {
            scope_fail(scope, body, "a constraint must be a condition, such as a + b < 1");
            return NULL;
        }
        term->refused = graph_sum(graph, if_else(graph, value.node, zero, one), value.length);
    } else {
        term->smooth = graph_sum(graph, value.node, value.length);
        term->pointwise = value.node;
        term->shape = value;
    }
    term->has_walls = !node_is_constant(term->refused) || may_have_walls(graph, term->smooth);
    if (node_is_constant(term->refused) && !node_is(term->refused, 0)) {
        scope_fail(scope, body, "this constraint can never hold");
        return NULL;
    }
    return g_steal_pointer(&term);
}

Term *term_from_entry(Scope *scope, const Entry *entry, const GPtrArray *section, bool is_prior)
{
    const Syntax *key = scope_parse(scope, entry, entry->key);
    const Syntax *body = key ? scope_parse(scope, entry, entry->value) : NULL;
    if (!body)
        return NULL;
    if (!term_is_law(scope, body) && (key_is(key, "require") || key_is(key, "log_density")))
        return term_written_out(scope, key, body);
    Value x;
    if (!term_require_law(scope, body) || !check_value(scope, key, NULL, &x))
        return NULL;
    g_autoptr(Term) term = term_from_law(scope, key, x, body, (const char *[]){"jacobian", NULL}, false);
    return term && term_add_jacobian(scope, term, &x, section, is_prior) ? g_steal_pointer(&term) : NULL;
}

Node *term_value(Graph *graph, Node *smooth, Node *refused)
{
    return pick(graph, OP_IF_LESS, graph_number(graph, 0), refused, graph_number(graph, -INFINITY), smooth);
}

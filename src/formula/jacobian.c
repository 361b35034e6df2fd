/* log(y) = normal(m, s) says the same as y = lognormal(m, s), once the Jacobian of the left side is added. This finds
 * the variable that a left side transforms, and refuses to guess where a guess could change the posterior. */
#include <math.h>

#include "base/log.h"
#include "formula/internal.h"
#include "formula/ir/algebra.h"
#include "formula/ir/evaluate.h"
#include "formula/labels.h"
#include "formula/opt/differentiate.h"
#include "formula/opt/sums.h"

/* Data is folded as formulas are built, so the left side is built again on copies of its data that are not. */
typedef struct Trace {
    GHashTable *values; /* from Symbol to Value */
    GPtrArray *symbols; /* data and parameters, in the order written */
    bool takes_scalars; /* single numbers of data count too */
} Trace;

/* A variable of which each element gives one element of the left side. */
typedef struct {
    const Symbol *symbol;
    Node *log_jacobian; /* constant unless it depends on parameters */
} Candidate;

bool trace_symbol(Scope *scope, Symbol *symbol, Value *value)
{
    Trace *trace = scope->trace;
    const Value *known = g_hash_table_lookup(trace->values, symbol);
    *value = known ? *known : symbol->value;
    if (known)
        return true;
    if (symbol->kind == SYMBOL_DEFINITION && !symbol->weights && value->node) {
        Value shape = *value;
        if (!check_value(scope, symbol->body, NULL, value) ||
            (symbol->key->kind == SYNTAX_INDEX && !check_fits(scope, symbol->key, &shape, symbol->body, value)))
            return false;
    } else if (symbol->array && !symbol->array->levels && (value->shape != DATA_SCALAR || trace->takes_scalars)) {
        value->node = graph_spread(scope->graph, value->node, value->length);
        g_ptr_array_add(trace->symbols, symbol);
    } else if (symbol->kind == SYMBOL_INPUT && symbol->body) {
        g_ptr_array_add(trace->symbols, symbol);
    }
    g_hash_table_insert(trace->values, symbol, g_memdup2(value, sizeof *value));
    return true;
}

/* Whether the node is made element by element from others that vary. */
static bool is_elementwise(const Node *node)
{
    bool varies = false;
    for (size_t k = 0; k < node->count; k++) {
        if (!node_is_constant(node->operands[k]) && !node_maps_operand(node, k))
            return false;
        varies |= !node_is_constant(node->operands[k]);
    }
    return varies;
}

/* What the elements of `root` are made from, other than constants. */
static GPtrArray *find_sources(Node *root)
{
    g_autoptr(GPtrArray) nodes = g_ptr_array_new();
    g_autoptr(GHashTable) seen = g_hash_table_new(NULL, NULL);
    GPtrArray *sources = g_ptr_array_new();
    g_ptr_array_add(nodes, root);
    for (size_t next = 0; next < nodes->len; next++) {
        Node *node = nodes->pdata[next];
        if (node_is_constant(node) || !g_hash_table_add(seen, node))
            continue;
        if (!is_elementwise(node))
            g_ptr_array_add(sources, node);
        for (size_t k = 0; k < node->count && is_elementwise(node); k++)
            g_ptr_array_add(nodes, node->operands[k]);
    }
    g_ptr_array_sort(sources, node_compare_ids);
    return sources;
}

/* Whether it picks some elements of a vector, as y[2:] does, rather than repeating them. */
static bool is_selection(const Node *node)
{
    return node->op == OP_GATHER && node_is_constant(node->operands[1]) && node->length <= node->operands[0]->length;
}

static size_t count_sources(Node *root)
{
    g_autoptr(GPtrArray) sources = find_sources(root);
    Node *only = sources->len == 1 ? sources->pdata[0] : NULL;
    return only && is_selection(only) ? count_sources(only->operands[0]) : sources->len;
}

/* NULL unless each element of `root` is made from one of `variable`. */
static Node *log_jacobian_by(Graph *graph, Node *root, const Node *variable)
{
    g_autoptr(GPtrArray) sources = find_sources(root);
    for (size_t k = 0; k < sources->len; k++) {
        Node *source = sources->pdata[k], *inner = source == variable ? graph_number(graph, 0) : NULL, *derivative;
        if (is_selection(source) && (inner = log_jacobian_by(graph, source->operands[0], variable)))
            inner = graph_gather(graph, inner, source->operands[1]);
        if (!inner || source->length != root->length)
            continue;
        differentiate(graph, graph_total(graph, root, root->length), &source, 1, &derivative);
        if (!node_is(derivative, 0))
            return add(graph, inner, logarithm(graph, apply(graph, OP_ABS, derivative)));
    }
    return NULL;
}

static Node *fold_if_fixed(Graph *graph, Node *log_jacobian)
{
    g_autoptr(GPtrArray) reach = graph_reach(graph, &log_jacobian, 1);
    for (size_t i = 0; i < reach->len; i++)
        if (((const Node *)reach->pdata[i])->op == OP_INPUT)
            return log_jacobian;
    if (node_is_constant(log_jacobian))
        return log_jacobian;
    g_autoptr(Evaluator) evaluator = evaluator_new(graph, &log_jacobian, 1);
    evaluator_run(evaluator, NULL);
    return graph_constant(graph, evaluator_take(evaluator, log_jacobian), log_jacobian->length);
}

/* Lists the candidates among the data, or among the parameters, in the order written. */
static void find_candidates(Scope *scope, const Term *term, const Value *left, bool traces_data, GArray *candidates)
{
    g_autoptr(GHashTable) values = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    g_autoptr(GPtrArray) symbols = g_ptr_array_new();
    g_autoptr(GError) ignored = NULL; /* as where a function uses its argument as an index */
    GError **error = scope->error;
    Value traced;
    scope->trace = &(Trace){values, symbols, left->shape == DATA_SCALAR && node_is_constant(left->node)};
    scope->error = &ignored;
    const bool is_traced = check_value(scope, term->key, NULL, &traced);
    scope->trace = NULL;
    scope->error = error;
    if (traces_data && !is_traced)
        return;

    for (size_t s = 0; s < symbols->len; s++) {
        const Symbol *symbol = symbols->pdata[s];
        const Node *variable = ((const Value *)g_hash_table_lookup(values, symbol))->node;
        if (traces_data != (symbol->array != NULL))
            continue;
        Node *log_jacobian = log_jacobian_by(scope->graph, traces_data ? traced.node : left->node, variable);
        if (log_jacobian)
            g_array_append_vals(candidates, &(Candidate){symbol, fold_if_fixed(scope->graph, log_jacobian)}, 1);
    }
}

static bool mentions(Scope *scope, const Syntax *syntax, const Symbol *symbol, GHashTable *seen)
{
    GHashTable *table = syntax->kind == SYNTAX_CALL   ? scope->functions
                        : syntax->kind == SYNTAX_NAME ? scope->names
                                                      : NULL;
    const Symbol *named = table ? g_hash_table_lookup(table, syntax->name) : NULL;
    if (syntax->kind == SYNTAX_NAME &&
        (g_str_equal(syntax->name, symbol->name) || (symbol->array && !g_strcmp0(syntax->name, symbol->array->header))))
        return true;
    if (named && named->body && named->kind != SYMBOL_INPUT && g_hash_table_add(seen, (gpointer)named) &&
        mentions(scope, named->body, symbol, seen))
        return true;
    for (size_t c = 0; c < syntax->children->len; c++)
        if (mentions(scope, syntax_child(syntax, c), symbol, seen))
            return true;
    return false;
}

static bool fail_to_choose(Scope *scope, const Term *term, const Candidate *candidate, const char *doubt)
{
    const char *name = candidate->symbol->name;
    return scope_fail(scope, term->key,
                      "the left side transforms `%s`, %s. Add jacobian=%s to %s(...) if this line is a distribution of "
                      "`%s` that needs the Jacobian of the left side, or jacobian=no if it is right as it stands",
                      name, doubt, name, term->body->name, name);
}

static bool check_not_written_out(Scope *scope, const Term *term, const Candidate *candidate, const GPtrArray *section)
{
    g_autoptr(GHashTable) seen = g_hash_table_new(NULL, NULL);
    for (size_t e = 0; e < section->len; e++) {
        const Entry *entry = section->pdata[e];
        const Syntax *key = scope_parse(scope, entry, entry->key);
        const Syntax *body = key && key_is(key, "log_density") ? scope_parse(scope, entry, entry->value) : key;
        if (!body)
            return false;
        if (body != key && mentions(scope, body, candidate->symbol, seen))
            return fail_to_choose(scope, term, candidate, "and a log_density line may already hold its Jacobian");
    }
    return true;
}

static bool add_jacobian(Scope *scope, Term *term, const Value *left, const Candidate *candidate)
{
    Graph *graph = scope->graph;
    Value both[2] = {term->shape, *left}, joint;
    both[1].node = candidate->log_jacobian;
    if (!values_align(scope, term->key, (const Syntax *[]){term->key, term->key}, both, 2, &joint))
        return false;
    Node *part = if_else(graph, term->is_measured, both[1].node, graph_number(graph, 0));
    if (node_is_constant(part) && !node_is_finite(part)) {
        if (!scope->fit)
            log_warning("%s: the Jacobian of `%s` is zero or infinite in some row, so it is left out. That leaves the "
                        "posterior alone, but the evidence compares only with models of the same left side",
                        term->key->entry->origin, term->key->entry->key);
        return true;
    }
    if (!is_differentiable(graph, part))
        return scope_fail(scope, term->key,
                          "the Jacobian of this left side has no gradient; write it out as a "
                          "log_density, and add jacobian=no here");
    term_add_part(graph, term, part, term->is_measured);
    term->pointwise = add(graph, term->pointwise, term->is_joint ? graph_sum(graph, part, term->shape.length) : part);
    term->jacobian_by = node_is(part, 0) ? NULL : candidate->symbol->name;
    return true;
}

/* In a * x + b = normal(y, s), the observations are on the right. */
static bool is_model_of_location(const Term *term, const Value *left)
{
    for (size_t a = 0; a < term->law->count && !node_is_constant(left->node); a++) {
        const char *name = term->law->distribution->arguments[a].name;
        const Node *argument = term->operands->pdata[LAW_ARGUMENTS + a];
        if ((g_str_equal(name, "mean") || g_str_equal(name, "location")) && node_is_constant(argument) &&
            argument->length > 1)
            return true;
    }
    return false;
}

/* The observation is the first data whose Jacobian leaves the posterior alone. */
static bool choose_observation(Scope *scope, const Term *term, const GArray *candidates, const Candidate **chosen)
{
    for (size_t c = 0; c < candidates->len && !*chosen; c++)
        if (node_is_constant(g_array_index(candidates, Candidate, c).log_jacobian))
            *chosen = &g_array_index(candidates, Candidate, c);
    return *chosen || !candidates->len ||
           fail_to_choose(scope, term, &g_array_index(candidates, Candidate, 0),
                          "by an amount that depends on parameters");
}

/* A function of several parameters is a constraint on them, unless it has to serve as the prior of one. */
static bool choose_parameter(Scope *scope, const Term *term, const GArray *candidates, size_t sources,
                             const Candidate **chosen)
{
    const Candidate *first = (const Candidate *)(void *)candidates->data;
    for (size_t c = 0; c < candidates->len; c++)
        if (node_is_constant(first[c].log_jacobian))
            return true;
    for (size_t c = 0; c < candidates->len; c++) {
        const Syntax *prior = first[c].symbol->body;
        const bool is_flat = g_str_equal(prior->name, "flat");
        if (sources == 1) {
            *chosen = first;
            return is_flat || fail_to_choose(scope, term, first, "which has a prior in [params] too");
        }
        if (is_flat && !(syntax_keyword(prior, "lower") && syntax_keyword(prior, "upper")))
            return fail_to_choose(scope, term, &first[c], "which has no proper prior of its own");
    }
    return true;
}

static bool add_named_jacobian(Scope *scope, Term *term, const Value *left, const Syntax *name)
{
    Symbol *symbol = NULL;
    if (name->kind == SYNTAX_NAME && !scope_find(scope, name, &symbol))
        return false;
    g_autoptr(GArray) candidates = g_array_new(FALSE, FALSE, sizeof(Candidate));
    if (symbol)
        find_candidates(scope, term, left, symbol->array, candidates);
    for (size_t c = 0; symbol && c < candidates->len; c++)
        if (g_array_index(candidates, Candidate, c).symbol == symbol)
            return add_jacobian(scope, term, left, &g_array_index(candidates, Candidate, c));
    return scope_fail(scope, name,
                      "jacobian= takes no, or the data or parameter that the left side transforms element by element");
}

bool term_add_jacobian(Scope *scope, Term *term, const Value *left, const GPtrArray *section, bool is_prior)
{
    const Syntax *name = syntax_keyword(term->body, "jacobian");
    const bool has_none = law_is_discrete(term->law) || term->law->distribution->family == FAMILY_DIRICHLET;
    if (name && syntax_is_plain_name(name) && g_ascii_strcasecmp(name->name, "no") == 0)
        return true;
    if (name)
        return has_none ? scope_fail(scope, name, "%s takes no Jacobian", term->body->name)
                        : add_named_jacobian(scope, term, left, name);
    if (has_none || left->array || left->node->op == OP_INPUT || (!is_prior && is_model_of_location(term, left)))
        return true;
    g_autoptr(GArray) candidates = g_array_new(FALSE, FALSE, sizeof(Candidate));
    find_candidates(scope, term, left, !is_prior, candidates);
    const Candidate *chosen = NULL;
    if (!(is_prior ? choose_parameter(scope, term, candidates, count_sources(left->node), &chosen)
                   : choose_observation(scope, term, candidates, &chosen)))
        return false;
    return !chosen || node_is(chosen->log_jacobian, 0) ||
           (check_not_written_out(scope, term, chosen, section) && add_jacobian(scope, term, left, chosen));
}

/* Works out what a request for a band means in a run's formulas. */
#include <math.h>
#include <string.h>

#include "base/log.h"
#include "formula/check.h"
#include "formula/labels.h"
#include "formula/new_data.h"
#include "numeric/dense.h"
#include "predict/internal.h"
#include "stats/sort.h"

enum {
    GRID_POINTS = 400,
    TYPICAL_DRAWS = 64, /* for the size of a fitted error bar */
    MOST_POINTS = 4000, /* more only hide one another */
};

/* A curve on the grid is the same curve if it differs by less than this, which allows for quadrature. */
#define SAME_CURVE 1e-6

/* The request's formulas join [model] under these names, so that their columns are read. */
enum { CURVE, ACROSS, POINT_X, POINT_Y, POINT_ERROR, FORMULAS };
static const char *const formula_names[FORMULAS] = {"_curve", "_x", "_points_x", "_points_y", "_points_error"};

typedef struct {
    Band *band;
    Fit *fit;
    Scope *scope;
    Symbol *formulas[FORMULAS];
    Value curve, x; /* in the same order */
} BandBuilder;

static bool defines_function(const Config *config, const char *name)
{
    const GPtrArray *entries = config_entries(config, "model");
    for (guint e = 0; e < entries->len; e++) {
        const char *key = ((const Entry *)entries->pdata[e])->key;
        if (g_str_has_prefix(key, name) && key[strlen(name) + strspn(key + strlen(name), " ")] == '(')
            return true;
    }
    return false;
}

/* Up to three formulas. A comma within brackets or quotes belongs to its formula. */
static char **split_points(const char *text)
{
    char **parts = g_new0(char *, 4), quote = 0;
    int count = 0, depth = 0;
    for (const char *at = text; at && *at && count < 2; at++) {
        if (quote) {
            if (*at == quote)
                quote = 0;
        } else if (strchr("\"'`", *at)) {
            quote = *at;
        } else if (*at == ',' && !depth) {
            parts[count++] = g_strndup(text, (size_t)(at - text));
            text = at + 1;
        } else {
            depth += (*at == '(' || *at == '[') - (*at == ')' || *at == ']');
        }
    }
    parts[count] = g_strdup(text);
    return parts;
}

static Fit *open_with_formulas(const Samples *run, const BandRequest *request, GError **error)
{
    g_autoptr(Config) config = run_config(run);
    g_autofree char *curve = config && request->x && defines_function(config, request->curve)
                                 ? g_strdup_printf("%s(%s)", request->curve, request->x)
                                 : g_strdup(request->curve);
    g_auto(GStrv) points = split_points(request->points);
    if (request->points &&
        (!request->x || g_strv_length(points) < 2 || g_strv_contains((const char *const *)points, ""))) {
        fail_input(error, "--points %s: write it as X,Y or X,Y,ERROR, together with --x NAME", request->points);
        return NULL;
    }
    const char *texts[FORMULAS] = {curve, request->x};
    memcpy(texts + POINT_X, points, g_strv_length(points) * sizeof *points);
    g_autoptr(GPtrArray) lines = g_ptr_array_new_with_free_func(g_free);
    for (size_t f = 0; f < FORMULAS && texts[f]; f++)
        g_ptr_array_add(lines, g_strdup_printf("model.%s=%s", formula_names[f], texts[f]));
    for (char *const *line = request->data; line && *line; line++) {
        g_auto(GStrv) parts = g_strsplit(*line, "=", 2);
        if (g_strv_length(parts) < 2) {
            fail_input(error, "--data %s: write it as NAME=FILE", *line);
            return NULL;
        }
        g_ptr_array_add(lines, data_override(&(Entry){parts[0], ""}, parts[1]));
    }
    g_ptr_array_add(lines, NULL);
    return fit_open_with(run, (char *const *)lines->pdata, error);
}

/* The mean over a few draws, or the value at the first. */
static double *typical_values(Fit *fit, Node *node, size_t length, size_t draws, GError **error)
{
    if (!fit_can_evaluate(fit, FROM_POSTERIOR, &node, 1, error))
        return NULL;
    g_autoptr(Evaluator) evaluator = evaluator_new(target_scope(fit->target)->graph, &node, 1);
    g_autofree double *inputs = dense_new(fit->input_count), *values = dense_new(length);
    for (size_t d = 0; d < (node_is_constant(node) ? 1 : draws); d++) {
        if (!fit_inputs(fit, FROM_POSTERIOR, d * fit_draws(fit) / draws, inputs, error))
            return NULL;
        evaluator_run(evaluator, inputs);
        for (size_t i = 0; i < length; i++)
            values[i] += (evaluator_at(evaluator, node, i) - values[i]) / (double)(d + 1);
    }
    return g_steal_pointer(&values);
}

/* `nodes` has x, y, and the error or NULL. */
static bool add_points(BandBuilder *builder, Node *const *nodes, size_t length, GError **error)
{
    g_autoptr(GPtrArray) columns = g_ptr_array_new_with_free_func(g_free);
    for (size_t k = 0; k < 3; k++) {
        g_ptr_array_add(columns, nodes[k] ? typical_values(builder->fit, nodes[k], length, TYPICAL_DRAWS, error)
                                          : dense_new(length));
        if (!columns->pdata[k])
            return false;
    }
    double *const *values = (double *const *)columns->pdata;
    const size_t count = MIN(length, MOST_POINTS);
    for (size_t i = 0; i < count; i++) {
        const size_t row = i * length / count;
        const BandPoint point = {values[0][row], values[1][row], values[2][row]};
        g_array_append_val(builder->band->points, point);
    }
    if (count < length)
        log_note("The plot shows %zu of the %zu points.", count, length);
    builder->band->errors_are_fitted = nodes[2] && !node_is_constant(nodes[2]);
    return true;
}

/* Brings formulas to one shape. */
static bool align(BandBuilder *builder, size_t first, size_t count, Value *values, Value *joint)
{
    const Syntax *syntaxes[FORMULAS];
    for (size_t k = 0; k < count; k++) {
        values[k] = builder->formulas[first + k]->value;
        syntaxes[k] = builder->formulas[first + k]->body;
        if (!require_numbers(builder->scope, syntaxes[k], &values[k]))
            return false;
    }
    return values_align(builder->scope, builder->formulas[first]->body, syntaxes, values, count, joint);
}

static bool add_named_points(BandBuilder *builder, GError **error)
{
    Value values[3] = {0}, joint;
    builder->band->points_name = g_strdup(builder->formulas[POINT_Y]->entry->value);
    return align(builder, POINT_X, builder->formulas[POINT_ERROR] ? 3 : 2, values, &joint) &&
           add_points(builder, (Node *[]){values[0].node, values[1].node, values[2].node}, joint.length, error);
}

static bool has_rows_of(const Observable *observable, const Value *x)
{
    const Value *shape = &observable->term->shape;
    return observable->observed && shape->length == x->length && shape->labels == x->labels &&
           (!shape->rows || !x->rows || !g_strcmp0(shape->rows->table, x->rows->table));
}

/* Among the lines with the rows of x: the one whose argument is the curve, or else holds it, or else the only one. */
static const Observable *find_observations(const BandBuilder *builder, const GPtrArray *observables)
{
    const Observable *found = NULL;
    int closest = 0;
    for (guint o = 0; o < observables->len; o++) {
        const Observable *observable = observables->pdata[o];
        GPtrArray *operands = observable->term->operands;
        if (!has_rows_of(observable, &builder->x))
            continue;
        g_autoptr(GPtrArray) reach = graph_reach(builder->scope->graph, (Node *const *)operands->pdata, operands->len);
        const int closeness =
            1 + (reach_find(reach, builder->curve.node) >= 0) + g_ptr_array_find(operands, builder->curve.node, NULL);
        found = closeness > closest ? observable : closeness == closest ? NULL : found;
        closest = MAX(closest, closeness);
    }
    return found;
}

/* The function that takes the curve to the scale of the observations, if it is a linear predictor; else NULL. */
static const char *inverse_link(const Observable *observable, const Node *curve)
{
    const Law *law = observable->term->law;
    for (size_t a = 0; a < MIN(law->count, MAX_ARGUMENTS) && law->distribution->arguments[a].name; a++) {
        const Node *argument = observable->term->operands->pdata[LAW_ARGUMENTS + a];
        const char *name = law->distribution->arguments[a].name;
        const bool is_logarithm =
            g_str_equal(name, "log_rate") || (g_str_equal(law->distribution->name, "lognormal") && !a);
        if (argument == curve ? is_logarithm : argument->op == OP_EXP && argument->operands[0] == curve)
            return "exp";
        if (argument == curve ? g_str_equal(name, "log_odds")
                              : argument->op == OP_INV_LOGIT && argument->operands[0] == curve)
            return "inv_logit";
    }
    return NULL;
}

/* Of sqrt(error^2 + scatter^2), the error. */
static Node *measured_part(Graph *graph, Node *scale)
{
    const Node *sum = scale->op == OP_SQRT && scale->operands[0]->op == OP_ADD ? scale->operands[0] : NULL;
    for (size_t k = 0; sum && k < 2; k++)
        if (node_is_constant(sum->operands[k]) && node_is_nonnegative(sum->operands[k]))
            return apply(graph, OP_SQRT, sum->operands[k]);
    return scale;
}

/* The half length of an error bar: the scale of a distribution that has a location too. */
static Node *error_of(Graph *graph, const Observable *observable)
{
    const Law *law = observable->term->law;
    Node *const *arguments = (Node *const *)observable->term->operands->pdata + LAW_ARGUMENTS;
    if (observable_is_multi_normal(observable)) {
        Node *diagonal = scaled(graph, (double)observable->length + 1, graph_range(graph, 0, observable->length));
        return apply(graph, OP_SQRT, graph_gather(graph, arguments[1], diagonal));
    }
    for (size_t a = 0; law->distribution->support == SUPPORT_REAL && a < MIN(law->count, MAX_ARGUMENTS); a++)
        if (!g_strcmp0(law->distribution->arguments[a].name, "scale"))
            return measured_part(graph, arguments[a]);
    return NULL;
}

static bool is_probability(const Band *band)
{
    for (guint s = 0; s < band->steps->len; s++)
        if (g_array_index(band->steps, BandStep, s).levels[BAND_UPPER_95] > 1)
            return false;
    return true;
}

static bool add_observations(BandBuilder *builder, const Observable *observable, GError **error)
{
    Band *band = builder->band;
    Graph *graph = builder->scope->graph;
    const Term *term = observable->term;
    Node *y = term->operands->pdata[term->operands->len - 1];
    const bool is_share =
        term->law->distribution->support == SUPPORT_TRIALS && !band->is_predictive && is_probability(band);
    band->points_name = g_strconcat(term->key->entry->key, is_share ? " / trials" : "", NULL);
    Node *nodes[] = {builder->x.node, is_share ? divide(graph, y, term->operands->pdata[LAW_ARGUMENTS]) : y,
                     band->is_predictive ? NULL : error_of(graph, observable)};
    if (!add_points(builder, nodes, observable->length, error))
        return false;
    Node *const *limits = (Node *const *)term->operands->pdata + term->operands->len - 3; /* upper, then lower */
    for (guint p = 0; !node_is(term->is_measured, 1) && p < band->points->len; p++) {
        const size_t row = p * observable->length / band->points->len;
        g_array_index(band->points, BandPoint, p).limit = (int)(node_at(limits[1], row) - node_at(limits[0], row));
    }
    return true;
}

/* What a formula is the mere name of, or NULL. */
static Symbol *named_symbol(const BandBuilder *builder, size_t formula)
{
    const Syntax *body = builder->formulas[formula]->body;
    Symbol *symbol = NULL;
    return body->kind == SYNTAX_NAME && scope_find(builder->scope, body, &symbol) ? symbol : NULL;
}

/* The curve at the places `grid`, if x is all that it needs of the rows. The last two places are the first and the last
 * row's, where the two must agree. */
static Node *curve_on_grid(BandBuilder *builder, const double *grid, size_t length)
{
    Symbol *across = named_symbol(builder, ACROSS), *curve = builder->formulas[CURVE];
    if (!across || !node_is_constant(builder->x.node) || builder->x.length == length)
        return NULL;
    Scope *scope = builder->scope;
    GError **error = g_steal_pointer(&scope->error);
    scope_rework(scope);
    across->value = value_vector(graph_table(scope->graph, dense_copy(grid, length), length), length);
    across->known = true;
    const bool is_function = check_symbol(scope, curve, NULL) && curve->value.length == length;
    scope->error = error;
    g_autofree double *before =
        is_function ? typical_values(builder->fit, builder->curve.node, builder->x.length, 1, NULL) : NULL;
    g_autofree double *after = before ? typical_values(builder->fit, curve->value.node, length, 1, NULL) : NULL;
    for (size_t end = 0; after && end < 2; end++) {
        const double expected = before[end * (builder->x.length - 1)];
        if (!(fabs(after[length - 2 + end] - expected) <= SAME_CURVE * fabs(expected)))
            return NULL;
    }
    return after ? curve->value.node : NULL;
}

static bool add_curve(BandBuilder *builder, const BandRequest *request, Observable *observable, GError **error)
{
    const size_t length = builder->x.length;
    g_autofree double *x = typical_values(builder->fit, builder->x.node, length, TYPICAL_DRAWS, error);
    double range[2], grid[GRID_POINTS + 2];
    if (!x)
        return false;
    find_range(x, length, range);
    const double from = isnan(request->from) ? range[0] : request->from,
                 to = isnan(request->to) ? range[1] : request->to;
    for (size_t i = 0; i < GRID_POINTS; i++)
        grid[i] = from + (to - from) * (double)i / (GRID_POINTS - 1);
    grid[GRID_POINTS] = x[0];
    grid[GRID_POINTS + 1] = x[length - 1];
    Node *smooth = observable ? NULL : curve_on_grid(builder, grid, G_N_ELEMENTS(grid));
    return smooth ? band_add_rows(builder->band, builder->fit, smooth, NULL, grid, GRID_POINTS, error)
                  : band_add_rows(builder->band, builder->fit, builder->curve.node, observable, x, length, error);
}

static Observable *find_left_side(const BandBuilder *builder, const GPtrArray *observables)
{
    for (guint o = 0; o < observables->len; o++) {
        Observable *observable = observables->pdata[o];
        const char *const none[] = {NULL};
        g_autoptr(GString) left = g_string_new(NULL), curve = g_string_new(NULL);
        syntax_spell(observable->term->key, none, left);
        syntax_spell(builder->formulas[CURVE]->body, none, curve);
        if (observable->observed && g_string_equal(left, curve))
            return observable;
    }
    return NULL;
}

static char *label_of(const BandBuilder *builder, size_t formula)
{
    const Symbol *symbol = builder->formulas[formula] ? named_symbol(builder, formula) : NULL;
    return symbol ? g_strdup(symbol->label) : NULL;
}

static bool build(BandBuilder *builder, const BandRequest *request, GError **error)
{
    Band *band = builder->band;
    g_autoptr(GPtrArray) observables = observables_find(builder->fit, NULL);
    Observable *replicated = find_left_side(builder, observables);
    band->is_predictive = replicated;
    band->label = label_of(builder, CURVE);
    band->x_label = label_of(builder, ACROSS);
    if (!request->x && replicated && !node_is(replicated->term->is_measured, 1))
        return fail_input(error, "some of `%s` are limits, which a histogram cannot show; add --x NAME",
                          request->curve);
    if (!request->x)
        return replicated ? band_add_histogram(band, builder->fit, replicated, error)
                          : fail_input(error, "say what `%s` is to be drawn against, with --x NAME", request->curve);
    Value both[2], joint;
    if (!align(builder, CURVE, 2, both, &joint))
        return false;
    builder->curve = both[CURVE];
    builder->x = both[ACROSS];
    if (builder->x.shape != DATA_VECTOR)
        return fail_input(error, "--x must be a column or a vector, which `%s` is not", request->x);
    if (replicated && !has_rows_of(replicated, &builder->x))
        return fail_input(error, "`%s` and `%s` do not have the same rows in the same order", request->curve,
                          request->x);
    const Observable *observed = replicated ? replicated : find_observations(builder, observables);
    if (!request->points && !observed)
        log_note("No line of [likelihood] is plainly about this curve; name its data with --points X,Y[,ERROR].");
    const char *link = !request->points && observed && !replicated ? inverse_link(observed, builder->curve.node) : NULL;
    if (link)
        log_note("The points are left out, since `%s` is on another scale. To see them, draw '%s(%s)'.", observed->name,
                 link, request->curve);
    /* The named points come first, since the curve's grid takes the place of x. */
    if ((request->points && !add_named_points(builder, error)) || !add_curve(builder, request, replicated, error))
        return false;
    return request->points || !observed || link || add_observations(builder, observed, error);
}

Band *band_new(const Samples *run, const BandRequest *request, GError **error)
{
    g_autoptr(Fit) fit = open_with_formulas(run, request, error);
    if (!fit)
        return NULL;
    g_autoptr(Band) band = g_new(Band, 1);
    *band = (Band){g_array_new(FALSE, FALSE, sizeof(BandStep)), g_array_new(FALSE, FALSE, sizeof(BandPoint))};
    BandBuilder builder = {band, fit, target_scope(fit->target)};
    builder.scope->error = error;
    for (size_t f = 0; f < FORMULAS; f++)
        builder.formulas[f] = g_hash_table_lookup(builder.scope->names, formula_names[f]);
    if (!build(&builder, request, error))
        return NULL;
    if (band->steps->len)
        return g_steal_pointer(&band);
    fail_input(error, "`%s` is nowhere finite", request->curve);
    return NULL;
}

void band_free(Band *band)
{
    g_array_unref(band->steps);
    g_array_unref(band->points);
    FREE_ALL(band->x_label, band->label, band->points_name, band);
}

char **band_checkable(const Samples *run, GError **error)
{
    g_autoptr(Fit) fit = fit_open(run, error);
    g_autoptr(GPtrArray) observables = fit ? observables_find(fit, NULL) : NULL;
    char **names = fit ? g_new0(char *, observables->len + 1) : NULL;
    for (guint o = 0, count = 0; fit && o < observables->len; o++) {
        const Observable *observable = observables->pdata[o];
        if (observable->observed && observable->length > 1 && node_is(observable->term->is_measured, 1))
            names[count++] = g_strdup(observable->term->key->entry->key);
    }
    return names;
}

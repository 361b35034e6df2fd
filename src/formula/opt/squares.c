/* A residual is taken apart into terms, each an unknown times a column of data. An unknown is global (one value for all
 * rows) or local (one for each group of rows, as level[county] is). Rotating the rows of a group leaves the sum of
 * squares alone, and leaves one row for each local unknown; the remaining rows of all groups rotate down to one for
 * each global unknown. Unlike the normal equations, this keeps its digits at large offsets. */
#include <math.h>
#include <string.h>

#include "formula/ir/algebra.h"
#include "formula/ir/rows.h"
#include "formula/opt/sums.h"
#include "numeric/dense.h"

enum {
    MAX_STEPS = 2000,   /* in taking a residual apart */
    MAX_COLUMNS = 1000, /* the factorisation costs as much as this many gradients */
    GAIN = 2,           /* the least factor by which the rows must shrink */
};

typedef struct {
    Node *unknown; /* a scalar, a value for each row, or with `matrix` a vector */
    Node *column;  /* constant */
    Node *matrix;  /* or NULL; its rows are multiplied by `column` */
} Summand;

typedef struct {
    Graph *graph;
    size_t length, steps;
    GArray *locals, *globals; /* Summand */
    Node *offset;             /* constant */
    Node *weight;             /* a local factor of the whole residual, or NULL */
    size_t width;             /* columns of data: locals, globals, and last the offset */
} Design;

static void add_term(Design *design, GArray *terms, Summand term)
{
    for (size_t t = 0; t < terms->len && !term.matrix; t++) {
        Summand *earlier = &g_array_index(terms, Summand, t);
        if (earlier->unknown == term.unknown && !earlier->matrix) {
            earlier->column = add(design->graph, earlier->column, term.column);
            return;
        }
    }
    g_array_append_val(terms, term);
    design->width += term.matrix ? term.unknown->length : 1;
}

/* Adds factor * column * node, where `factor` is a scalar and `column` is constant. */
static void take_apart(Design *design, Node *node, Node *factor, Node *column)
{
    Graph *graph = design->graph;
    Node *const *x = node->operands;
    if (++design->steps > MAX_STEPS)
        return;
    if (node_is_constant(node) && node_is(factor, 1)) {
        design->offset = add(graph, design->offset, multiply(graph, column, node));
    } else if (node_is_constant(node)) {
        add_term(design, design->globals, (Summand){factor, multiply(graph, column, node), NULL});
    } else if (node->length == 1) {
        add_term(design, design->globals, (Summand){multiply(graph, factor, node), column, NULL});
    } else if (node->op == OP_ADD || node->op == OP_SUBTRACT) {
        take_apart(design, x[0], factor, column);
        take_apart(design, x[1], factor, node->op == OP_ADD ? column : negated(graph, column));
    } else if (node->op == OP_MULTIPLY && node_is_constant(x[0])) {
        take_apart(design, x[1], factor, multiply(graph, column, x[0]));
    } else if (node->op == OP_MULTIPLY && x[0]->length == 1) {
        take_apart(design, x[1], multiply(graph, factor, x[0]), column);
    } else if (node->op == OP_APPLY) {
        add_term(design, design->globals, (Summand){multiply(graph, factor, x[1]), column, x[0]});
    } else {
        add_term(design, design->locals, (Summand){multiply(graph, factor, node), column, NULL});
    }
}

static void fill_row(const Design *design, size_t row, double *out)
{
    const GArray *both[] = {design->locals, design->globals};
    for (size_t kind = 0; kind < 2; kind++) {
        for (size_t t = 0; t < both[kind]->len; t++) {
            const Summand *term = &g_array_index(both[kind], Summand, t);
            const size_t count = term->matrix ? term->unknown->length : 1;
            for (size_t j = 0; j < count; j++)
                *out++ = node_at(term->column, row) * (term->matrix ? term->matrix->values[row * count + j] : 1);
        }
    }
    *out = node_at(design->offset, row);
}

/* Givens rotations clear `row` from column `first` to `end`, into those rows of an upper triangle. */
VECTORISED static void absorb(double *triangle, size_t first, size_t end, size_t width, double *restrict row)
{
    for (size_t k = first; k < end; k++) {
        double *restrict pivot = triangle + k * width;
        if (row[k] == 0)
            continue;
        const double sum = square(pivot[k]) + square(row[k]);
        const double norm = sum > 1e-280 && sum < 1e280 ? sqrt(sum) : hypot(pivot[k], row[k]);
        const double cosine = pivot[k] / norm, sine = row[k] / norm;
#pragma omp simd
        for (size_t j = k; j < width; j++) {
            const double above = pivot[j];
            pivot[j] = cosine * above + sine * row[j];
            row[j] = cosine * row[j] - sine * above;
        }
    }
}

static Node *columns_of(Graph *graph, const double *rows, size_t count, size_t width, size_t first, size_t columns)
{
    double *values = dense_new(count * columns);
    for (size_t i = 0; i < count; i++)
        memcpy(values + i * columns, rows + i * width + first, columns * sizeof(double));
    return columns == 1 ? graph_constant(graph, values, count) : graph_table(graph, values, count * columns);
}

/* The sum of squares of `count` rotated rows. `origins` has a row of the data from the group of each, or is NULL. */
static Node *sum_rotated(const Design *design, const double *rows, size_t count, Node *origins)
{
    Graph *graph = design->graph;
    const size_t width = design->width;
    Node *residual = columns_of(graph, rows, count, width, width - 1, 1);
    size_t next = 0;
    for (; next < design->locals->len && origins; next++) {
        Node *unknown = graph_take(graph, g_array_index(design->locals, Summand, next).unknown, origins);
        residual = add(graph, residual, multiply(graph, unknown, columns_of(graph, rows, count, width, next, 1)));
    }
    next = design->locals->len;
    for (size_t t = 0; t < design->globals->len; t++) {
        const Summand *term = &g_array_index(design->globals, Summand, t);
        const size_t columns = term->matrix ? term->unknown->length : 1;
        Node *data = columns_of(graph, rows, count, width, next, columns);
        residual = add(graph, residual,
                       term->matrix ? graph_matrix_times(graph, data, count, columns, term->unknown)
                                    : multiply(graph, term->unknown, data));
        next += columns;
    }
    if (design->weight)
        residual = multiply(graph, residual, graph_take(graph, design->weight, origins));
    return graph_total(graph, squared(graph, residual), count);
}

/* Each group keeps `kept` rows. */
static Node *sum_by_groups(const Design *design, const Groups *groups, size_t kept)
{
    const size_t width = design->width;
    g_autofree double *local = dense_new(groups->count * kept * width + 1), *global = dense_new(width * width);
    g_autofree double *row = dense_new(width);
    for (size_t i = 0; i < design->length; i++) {
        fill_row(design, i, row);
        absorb(local + groups->of_row[i] * kept * width, 0, kept, width, row);
        absorb(global, kept, width, width, row);
    }
    Node *sum =
        kept < width ? sum_rotated(design, global + kept * width, width - kept, NULL) : graph_number(design->graph, 0);
    if (kept == 0)
        return sum;
    const size_t count = groups->count * kept;
    double *origins = dense_new(count);
    for (size_t i = 0; i < count; i++)
        origins[i] = groups->first_row[i / kept];
    return add(design->graph, sum, sum_rotated(design, local, count, graph_constant(design->graph, origins, count)));
}

static Node *sum_with_weight(Graph *graph, Node *residual, Node *weight)
{
    g_autoptr(GArray) locals = g_array_new(FALSE, FALSE, sizeof(Summand));
    g_autoptr(GArray) globals = g_array_new(FALSE, FALSE, sizeof(Summand));
    Design design = {graph, residual->length, 0, locals, globals, graph_number(graph, 0), weight, 1};
    take_apart(&design, residual, graph_number(graph, 1), graph_number(graph, 1));
    const size_t kept = weight ? design.width : locals->len, room = design.length / GAIN;
    if (design.steps > MAX_STEPS || design.width > MIN(room, MAX_COLUMNS))
        return NULL;

    g_autoptr(GPtrArray) keys = g_ptr_array_new();
    for (size_t t = 0; t < locals->len; t++)
        g_ptr_array_add(keys, g_array_index(locals, Summand, t).unknown);
    if (weight)
        g_ptr_array_add(keys, weight);
    g_autoptr(Groups) groups = groups_find((Node **)keys->pdata, keys->len, design.length, room / MAX(kept, 1));
    return groups ? sum_by_groups(&design, groups, kept) : NULL;
}

Node *graph_sum_of_squares(Graph *graph, Node *residual)
{
    Node *sum = sum_with_weight(graph, residual, NULL), *const *x = residual->operands;
    if (residual->op != OP_MULTIPLY || node_is_constant(x[0]) || x[0]->length == 1)
        return sum;
    for (size_t k = 0; k < 2 && !sum; k++)
        sum = sum_with_weight(graph, x[k], x[1 - k]);
    return sum;
}

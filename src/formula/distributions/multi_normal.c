#include "formula/distributions/law.h"

#include <math.h>

#include "formula/ir/algebra.h"
#include "formula/ir/special.h"
#include "numeric/dense.h"

/* As a correlation. Matrices are often saved with six digits. */
#define ASYMMETRY_TOLERANCE 1e-5

static bool symmetrise(Scope *scope, const Syntax *syntax, const Node *covariance, size_t dim, double *matrix)
{
    for (size_t i = 0; i < dim; i++) {
        for (size_t j = 0; j <= i; j++) {
            const double below = node_at(covariance, i * dim + j), above = node_at(covariance, j * dim + i);
            const double scale = sqrt(node_at(covariance, i * dim + i)) * sqrt(node_at(covariance, j * dim + j));
            if (fabs(below - above) > ASYMMETRY_TOLERANCE * scale)
                return scope_fail(scope, syntax,
                                  "a covariance must be symmetric, but [%zu, %zu] is %.15g and [%zu, %zu] is %.15g",
                                  i + 1, j + 1, below, j + 1, i + 1, above);
            matrix[i * dim + j] = matrix[j * dim + i] = (below + above) / 2;
        }
    }
    return true;
}

/* For a covariance that is `factor` times data, the inverse of its Cholesky factor is worked out once. */
static Node *whitened_density(Scope *scope, Node *residual, size_t dim, const Syntax *syntax, Node *factor,
                              const Node *covariance)
{
    Graph *graph = scope->graph;
    g_autofree double *matrix = dense_new(dim * dim);
    if (!symmetrise(scope, syntax, covariance, dim, matrix))
        return NULL;
    if (!dense_cholesky(matrix, dim)) {
        scope_fail(scope, syntax, "this covariance is not positive definite");
        return NULL;
    }
    const double log_determinant = 2 * dense_log_diagonal(matrix, dim);
    dense_invert_lower(matrix, dim);
    Node *white =
        graph_matrix_times(graph, graph_table(graph, g_steal_pointer(&matrix), dim * dim), dim, dim, residual);
    Node *distance = divide(graph, graph_total(graph, squared(graph, white), dim), factor);
    Node *volume = shifted(graph, scaled(graph, (double)dim, logarithm(graph, factor)), log_determinant);
    return scaled(graph, -0.5, add(graph, distance, volume));
}

/* Only the symmetric part counts, so that the gradient is that of the value. */
static Node *factored_density(Graph *graph, Node *residual, size_t dim, Node *covariance)
{
    double *places = dense_new(dim * dim);
    for (size_t i = 0; i < dim; i++)
        for (size_t j = 0; j < dim; j++)
            places[i * dim + j] = (double)(j * dim + i);
    Node *transposed = graph_gather(graph, covariance, graph_table(graph, places, dim * dim));
    Node *operands[] = {graph_spread(graph, residual, dim),
                        graph_spread(graph, scaled(graph, 0.5, add(graph, covariance, transposed)), dim * dim)};
    const size_t length = dim * dim + dim + 1;
    return graph_element(graph, graph_node(graph, &(Node){.op = OP_FACTOR, .count = 2, .length = length}, operands),
                         length - 1);
}

Node *multi_normal_density(Scope *scope, Node *residual, size_t dim, const Syntax *syntax, const Value *covariance)
{
    Graph *graph = scope->graph;
    if (covariance->shape != DATA_MATRIX || covariance->columns != dim || covariance->length != dim * dim) {
        g_autofree char *described = value_describe(covariance);
        scope_fail(scope, syntax, "lengths differ: the covariance must be a %zu by %zu matrix, but `%.*s` is %s", dim,
                   dim, SYNTAX_QUOTE(syntax), described);
        return NULL;
    }
    Node *factor, *rest = node_unscaled(covariance->node, &factor);
    Node *density = node_is_constant(rest)
                        ? whitened_density(scope, residual, dim, syntax, factor ? factor : graph_number(graph, 1), rest)
                        : factored_density(graph, residual, dim, covariance->node);
    return density ? shifted(graph, density, -LOG_SQRT_2PI * (double)dim) : NULL;
}

#include "formula/ir/rows.h"

#include <gsl/gsl_sort_double.h>
#include <stdint.h>
#include <string.h>

#include "formula/ir/algebra.h"
#include "numeric/dense.h"

/* Ends the search early on long tables of continuous data. */
enum { MAX_GROUPS = 1 << 18 };

Node *graph_copy(Graph *graph, const GPtrArray *reach, NodeReplacer *replace, void *context)
{
    g_autofree Node **copies = g_new(Node *, reach->len);
    Node *last = NULL;
    for (size_t i = 0; i < reach->len; i++) {
        Node *node = reach->pdata[i];
        last = replace(graph, node, context);
        if (!last && node->count) {
            g_autofree Node **operands = g_new(Node *, node->count);
            for (size_t k = 0; k < node->count; k++) {
                const ptrdiff_t place = node_maps_operand(node, k) ? reach_find(reach, node->operands[k]) : -1;
                operands[k] = place < 0 ? node->operands[k] : copies[place];
            }
            last = graph_rebuild(graph, node, operands);
        }
        copies[i] = last = last ? last : node;
    }
    return last;
}

/* Whether a row of the node follows from the same row of its operands. */
static bool is_rowwise(const Node *node)
{
    return node->count > 0 && node->op <= OP_LOCATE;
}

/* The nodes that have a value for each row of the roots, operands first. */
static GPtrArray *row_nodes(Node *const *roots, size_t count)
{
    g_autoptr(GHashTable) seen = g_hash_table_new(NULL, NULL);
    GPtrArray *nodes = g_ptr_array_new();
    for (size_t r = 0; r < count; r++)
        if (roots[r]->length > 1 && g_hash_table_add(seen, roots[r]))
            g_ptr_array_add(nodes, roots[r]);
    for (size_t next = 0; next < nodes->len; next++) {
        const Node *node = nodes->pdata[next];
        for (size_t k = 0; k < node->count; k++)
            if (node_maps_operand(node, k) && node->operands[k]->length > 1 &&
                g_hash_table_add(seen, node->operands[k]))
                g_ptr_array_add(nodes, node->operands[k]);
    }
    g_ptr_array_sort(nodes, node_compare_ids);
    return nodes;
}

/* Of a matrix times a vector. */
static Node *take_from_product(Graph *graph, const Node *product, const Node *rows)
{
    const size_t columns = product->operands[1]->length;
    double *matrix = dense_new(rows->length * columns);
    for (size_t i = 0; i < rows->length; i++)
        memcpy(matrix + i * columns, product->operands[0]->values + (size_t)rows->values[i] * columns,
               columns * sizeof *matrix);
    return graph_matrix_times(graph, graph_table(graph, matrix, rows->length * columns), rows->length, columns,
                              product->operands[1]);
}

static Node *take_from_source(Graph *graph, Node *node, void *context)
{
    Node *rows = context;
    if (node->op == OP_APPLY && !node->detail && node_is_constant(rows) && rows->length > 1 &&
        rows->length < node->length)
        return take_from_product(graph, node, rows);
    return is_rowwise(node) ? NULL : graph_gather(graph, node, rows);
}

Node *graph_take(Graph *graph, Node *node, Node *rows)
{
    g_autoptr(GPtrArray) nodes = row_nodes(&node, 1);
    return nodes->len ? graph_copy(graph, nodes, take_from_source, rows) : node;
}

static uint64_t bits_at(const GPtrArray *columns, size_t column, size_t row)
{
    uint64_t bits;
    memcpy(&bits, (const double *)columns->pdata[column] + row, sizeof bits);
    return bits;
}

static size_t hash_row(const GPtrArray *columns, size_t row)
{
    uint64_t hash = 0;
    for (size_t c = 0; c < columns->len; c++) {
        hash ^= bits_at(columns, c, row);
        hash = (hash ^ (hash >> 32)) * 0x9e3779b97f4a7c15U;
    }
    return hash >> 32;
}

static bool rows_equal(const GPtrArray *columns, size_t a, size_t b)
{
    for (size_t c = 0; c < columns->len; c++)
        if (bits_at(columns, c, a) != bits_at(columns, c, b))
            return false;
    return true;
}

/* By a column of indexes, the order tends to make a gather needless. */
static void sort_groups(Groups *groups, const double *column, size_t length)
{
    const size_t count = groups->count;
    g_autofree double *keys = dense_new(count), *first_row = dense_copy(groups->first_row, count),
                      *size = dense_copy(groups->size, count);
    g_autofree size_t *order = g_new(size_t, count), *ranks = g_new(size_t, count);
    for (size_t g = 0; g < count; g++)
        keys[g] = column[(size_t)first_row[g]];
    gsl_sort_index(order, keys, 1, count);
    for (size_t g = 0; g < count; g++) {
        ranks[order[g]] = g;
        groups->first_row[g] = first_row[order[g]];
        groups->size[g] = size[order[g]];
    }
    for (size_t row = 0; row < length; row++)
        groups->of_row[row] = ranks[groups->of_row[row]];
}

static Groups *group_by(const GPtrArray *columns, size_t length, size_t most)
{
    g_autoptr(Groups) groups = g_new(Groups, 1);
    *groups = (Groups){0, g_new(unsigned, length), dense_new(most + 1), dense_new(most + 1)};
    const size_t capacity = (size_t)2 << g_bit_storage(most);
    g_autofree unsigned *slots = g_new0(unsigned, capacity); /* a group's number plus one */
    for (size_t row = 0; row < length; row++) {
        size_t slot = hash_row(columns, row) & (capacity - 1);
        while (slots[slot] && !rows_equal(columns, row, (size_t)groups->first_row[slots[slot] - 1]))
            slot = (slot + 1) & (capacity - 1);
        if (!slots[slot]) {
            if (groups->count == most)
                return NULL;
            groups->first_row[groups->count] = (double)row;
            slots[slot] = ++groups->count;
        }
        groups->of_row[row] = slots[slot] - 1;
        groups->size[slots[slot] - 1]++;
    }
    if (columns->len)
        sort_groups(groups, columns->pdata[0], length);
    return g_steal_pointer(&groups);
}

Groups *groups_find(Node *const *expressions, size_t count, size_t length, size_t most)
{
    g_autoptr(GPtrArray) nodes = row_nodes(expressions, count);
    g_autoptr(GPtrArray) columns = g_ptr_array_new();
    for (size_t i = 0; i < nodes->len; i++) {
        const Node *node = nodes->pdata[i];
        if (node_is_constant(node))
            g_ptr_array_add(columns, node->values);
        else if (!is_rowwise(node))
            return NULL;
    }
    return group_by(columns, length, MIN(most, MAX_GROUPS));
}

void groups_free(Groups *groups)
{
    if (!groups)
        return;
    FREE_ALL(groups->of_row, groups->first_row, groups->size, groups);
}

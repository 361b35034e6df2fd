/* Indexes and slices, by position or by label. */
#include <math.h>

#include "formula/internal.h"
#include "formula/ir/algebra.h"
#include "formula/labels.h"
#include "numeric/dense.h"

static Node *places_by_label(Scope *scope, const Syntax *vector, const Syntax *where, const Labels *labels,
                             const Value *keys)
{
    g_autofree double *places = find_labels(labels, keys);
    for (size_t i = 0; i < keys->length; i++) {
        if (places[i] >= 0)
            continue;
        g_autofree char *key = spell_key(keys, i), *place = value_locate(keys, i);
        g_autofree char *range = labels->names[0] ? g_strdup_printf("; its labels run from `%s` to `%s`",
                                                                    labels->names[0], labels->names[labels->count - 1])
                                                  : NULL;
        scope_fail(scope, where, "index out of range: `%.*s` has no element `%s`%s%s", SYNTAX_QUOTE(vector), key, place,
                   range ?: "");
        return NULL;
    }
    return graph_constant(scope->graph, g_steal_pointer(&places), keys->length);
}

static Node *places_by_count(Scope *scope, const Syntax *vector, const Syntax *where, size_t extent, const Value *index)
{
    if (!index->node || value_is_text(index)) {
        scope_fail(scope, where, "`%.*s` holds text, so `%.*s` must be declared over it, as in %.*s[%.*s] = ...",
                   SYNTAX_QUOTE(where), SYNTAX_QUOTE(vector), SYNTAX_QUOTE(vector), SYNTAX_QUOTE(where));
        return NULL;
    }
    for (size_t i = 0; i < index->node->length; i++) {
        const double key = index->node->values[i];
        if (key >= 1 && key <= (double)extent && key == floor(key))
            continue;
        g_autofree char *place = value_locate(index, i);
        scope_fail(scope, where, "index out of range: %.15g%s, where `%.*s` takes whole numbers from 1 to %zu", key,
                   place, SYNTAX_QUOTE(vector), extent);
        return NULL;
    }
    return shifted(scope->graph, index->node, -1);
}

static bool names_any(const Labels *labels, const Value *keys)
{
    g_autofree double *places = find_labels(labels, keys);
    for (size_t i = 0; i < keys->length; i++)
        if (places[i] >= 0)
            return true;
    return false;
}

static bool is_increasing(const DataArray *column)
{
    for (size_t row = 1; row < column->rows; row++)
        if (column->values[row] <= column->values[row - 1])
            return false;
    return true;
}

/* uranium[county] looks rows up, if uranium's own table has a column county that names each row, and so does
 * y[steps.t - 1]. Numbers in the very column that indexes are positions, but in y[t - 1] they may not be meant so. */
static bool label_by_sibling(Scope *scope, const Syntax *where, Value *vector, const Value *index)
{
    Symbol *key = !vector->labels ? scope_sibling(scope, vector->rows, index->origin->name) : NULL;
    if (!key || (key->array == index->array && !key->array->levels))
        return true;
    if (!check_symbol(scope, key, where))
        return false;
    const Labels *labels = labels_of(scope, &key->value);
    const bool is_own = key->array == index->origin && !index->array;
    if (labels->count != vector->length || (!index->array && !names_any(labels, index)) ||
        (is_own && is_increasing(key->array)))
        return true;
    if (labels->numbers)
        g_array_append_vals(scope->lookups, &(Lookup){where, vector->rows, key, NULL}, 1);
    return is_own || order_by_label(scope, where, labels, vector);
}

Node *index_places(Scope *scope, const Syntax *of, const Syntax *where, const Value *vector, const Value *index)
{
    if (index->node && (!node_is_constant(index->node) || index->shape == DATA_MATRIX)) {
        scope_fail(scope, where, "an index must be a number or a column of data; see also interp()");
        return NULL;
    }
    if (vector->labels)
        return places_by_label(scope, of, where, vector->labels, index);
    Node *places = places_by_count(scope, of, where, vector->length, index);
    if (places && vector->rows && vector->rows->table && (vector->array || index->shape != DATA_SCALAR))
        g_array_append_vals(scope->lookups, &(Lookup){where, vector->rows, NULL, places}, 1);
    return places;
}

static bool check_one_meaning(Scope *scope, const Lookup *by_label, const Lookup *by_position)
{
    const DataArray *key = by_label->key->array;
    const Labels *labels = labels_of(scope, &by_label->key->value);
    const Value numbers = value_vector(shifted(scope->graph, by_position->places, 1), by_position->places->length);
    g_autofree double *found = find_labels(labels, &numbers);
    for (size_t i = 0; i < numbers.length; i++) {
        const double number = numbers.node->values[i];
        if (found[i] >= 0 && key->values[(size_t)number - 1] != number)
            return scope_fail(scope, by_position->syntax,
                              "this index could mean row %.15g of %s, or its row where `%s` is %.15g, since `%s` also "
                              "indexes that table (%s); let `%s` count the rows from 1, in order, or work this index "
                              "out from another table's `%s`",
                              number, key->table, key->name, number, key->name, by_label->syntax->entry->origin,
                              key->name, key->name);
    }
    return true;
}

bool check_lookups(Scope *scope)
{
    const Lookup *first = (const Lookup *)(void *)scope->lookups->data;
    g_autoptr(GHashTable) keys = g_hash_table_new(NULL, NULL);
    for (size_t l = 0; l < scope->lookups->len; l++) {
        if (!first[l].key || !g_hash_table_add(keys, first[l].key))
            continue;
        for (const Lookup *other = first; other < first + scope->lookups->len; other++)
            if (other->places && g_str_equal(other->rows->table, first[l].rows->table) &&
                !check_one_meaning(scope, &first[l], other))
                return false;
    }
    return true;
}

/* In z[Hennepin], a word that names nothing is a label. */
static bool check_subscript(Scope *scope, const Syntax *syntax, const Bindings *bindings, const Value *vector,
                            Value *index)
{
    if (syntax_is_plain_name(syntax) && !bindings_find(bindings, syntax) &&
        !g_hash_table_contains(scope->names, syntax->name) && vector->labels &&
        g_strv_contains((const char *const *)vector->labels->names, syntax->name)) {
        *index = value_scalar(NULL);
        index->text = syntax->name;
        return true;
    }
    struct Trace *trace = g_steal_pointer(&scope->trace);
    const bool checked = check_value(scope, syntax, bindings, index);
    scope->trace = trace;
    return checked;
}

/* Each end means what it would as an index. */
static bool check_slice(Scope *scope, const Syntax *of, const Syntax *slice, const Bindings *bindings,
                        const Value *vector, Value *places)
{
    size_t ends[2] = {0, vector->length - 1};
    for (size_t e = 0; e < 2; e++) {
        const Syntax *syntax = syntax_child(slice, e);
        Value end;
        if (syntax->kind == SYNTAX_NUMBER && isinf(syntax->number))
            continue;
        if (!check_subscript(scope, syntax, bindings, vector, &end))
            return false;
        if (end.shape != DATA_SCALAR)
            return scope_fail(scope, syntax, "each end of a slice must be one number");
        const Node *place = index_places(scope, of, syntax, vector, &end);
        if (!place)
            return false;
        ends[e] = (size_t)place->values[0];
    }
    if (ends[1] < ends[0])
        return scope_fail(scope, slice, "this slice is empty");
    const size_t length = ends[1] - ends[0] + 1;
    *places = value_vector(graph_range(scope->graph, ends[0], length), length);
    return true;
}

/* The places, from 0, that subscript k picks from `vector`, which it may put in the order of its labels. */
static bool check_places(Scope *scope, const Syntax *syntax, size_t k, const Bindings *bindings, Value *vector,
                         Value *places)
{
    const Syntax *of = syntax_child(syntax, 0), *where = syntax_child(syntax, k);
    if (where->kind == SYNTAX_SLICE)
        return check_slice(scope, of, where, bindings, vector, places);
    if (!check_subscript(scope, where, bindings, vector, places) ||
        (places->origin && places->node && node_is_constant(places->node) &&
         !label_by_sibling(scope, of, vector, places)))
        return false;
    places->node = index_places(scope, of, where, vector, places);
    return places->node;
}

/* Every column that is picked, in every row that is picked. */
static bool take_block(Scope *scope, const Syntax *syntax, const Value *matrix, const Value *rows, const Value *columns,
                       Value *result)
{
    const size_t length = rows->length * columns->length;
    if (length > MAX(matrix->length, MAX_ELEMENTS))
        return scope_fail(scope, syntax, "this would have %zu elements, and the limit is %d", length, MAX_ELEMENTS);
    double *places = dense_new(length);
    for (size_t i = 0; i < length; i++)
        places[i] = node_at(rows->node, i / columns->length) * (double)matrix->columns +
                    node_at(columns->node, i % columns->length);
    *result = value_vector(graph_constant(scope->graph, places, length), length);
    if (rows->shape != DATA_SCALAR && columns->shape != DATA_SCALAR)
        *result = (Value){result->node, DATA_MATRIX, length, .columns = columns->length};
    return true;
}

static bool check_matrix_places(Scope *scope, const Syntax *syntax, const Bindings *bindings, const Value *matrix,
                                Value *result)
{
    const Syntax *const *subscripts = (const Syntax *const *)syntax->children->pdata + 1;
    Value axes[2] = {value_vector(NULL, matrix->length / matrix->columns), value_vector(NULL, matrix->columns)};
    Value places[2] = {0};
    for (size_t k = 0; k < 2; k++)
        if (!check_places(scope, syntax, k + 1, bindings, &axes[k], &places[k]))
            return false;
    if (subscripts[0]->kind == SYNTAX_SLICE || subscripts[1]->kind == SYNTAX_SLICE)
        return take_block(scope, syntax, matrix, &places[0], &places[1], result);
    if (!values_align(scope, syntax, subscripts, places, 2, result))
        return false;
    result->node = add(scope->graph, scaled(scope->graph, (double)matrix->columns, places[0].node), places[1].node);
    return true;
}

bool check_index(Scope *scope, const Syntax *syntax, const Bindings *bindings, Value *result)
{
    Value array;
    if (!check_numbers(scope, syntax_child(syntax, 0), bindings, &array))
        return false;
    if (syntax->count - 1 != (size_t)array.shape) {
        g_autofree char *described = value_describe(&array);
        return scope_fail(scope, syntax, "`%.*s` is %s, so it takes %s", SYNTAX_QUOTE(syntax_child(syntax, 0)),
                          described,
                          (const char *[]){"no index", "one index", "two indexes, [row, column]"}[array.shape]);
    }
    if (syntax->count == 1)
        return scope_fail(scope, syntax, "expected an index");
    const DataArray *origin = array.origin;
    Value places = {0};
    if (!(array.shape == DATA_MATRIX ? check_matrix_places(scope, syntax, bindings, &array, &places)
                                     : check_places(scope, syntax, 1, bindings, &array, &places)))
        return false;
    *result = (Value){graph_gather(scope->graph, array.node, places.node),
                      places.shape,
                      places.length,
                      places.columns,
                      places.labels,
                      places.rows,
                      .origin = origin};
    return true;
}

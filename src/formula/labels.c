#include "formula/labels.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/nearest.h"
#include "formula/internal.h"
#include "formula/ir/algebra.h"
#include "numeric/dense.h"

static int compare_numbers(const void *a, const void *b)
{
    const double x = *(const double *)a, y = *(const double *)b;
    return (x > y) - (x < y);
}

static guint hash_number(gconstpointer key)
{
    const double number = *(const double *)key + 0.0; /* -0 is 0 */
    guint64 bits;
    memcpy(&bits, &number, sizeof bits);
    return (guint)(((bits ^ (bits >> 32)) * 0x9e3779b97f4a7c15U) >> 32);
}

/* The fewest digits that read back as the same number. */
static char *spell_number(double number)
{
    char text[G_ASCII_DTOSTR_BUF_SIZE];
    const char *const formats[] = {fabs(number) < 0x1p63 && number == floor(number) ? "%.0f" : "%.15g", "%.16g",
                                   "%.17g"};
    for (size_t f = 0; f < G_N_ELEMENTS(formats); f++)
        if (g_ascii_strtod(g_ascii_formatd(text, sizeof text, formats[f], number + 0.0), NULL) == number)
            break;
    return g_strdup(text);
}

static void list_numbers(const Node *column, Labels *labels)
{
    g_autoptr(GHashTable) seen = g_hash_table_new(hash_number, g_double_equal);
    GArray *numbers = g_array_new(FALSE, FALSE, sizeof(double));
    for (size_t i = 0; i < column->length; i++)
        if (g_hash_table_add(seen, &column->values[i]))
            g_array_append_val(numbers, column->values[i]);
    g_array_sort(numbers, compare_numbers);
    labels->count = numbers->len;
    labels->numbers = (double *)(void *)g_array_free(numbers, FALSE);
    labels->names = g_new0(char *, labels->count + 1);
    labels->are_integers = true;
    for (size_t k = 0; k < labels->count && labels->count <= MAX_PARAMETERS; k++) {
        labels->names[k] = spell_number(labels->numbers[k]);
        labels->are_integers &= labels->numbers[k] == floor(labels->numbers[k]) && fabs(labels->numbers[k]) < 0x1p63;
    }
}

const Labels *labels_of(Scope *scope, const Value *column)
{
    gpointer key = column->array ? (gpointer)column->array : column->node;
    Labels *labels = g_hash_table_lookup(scope->labels, key);
    if (labels)
        return labels;
    labels = g_new0(Labels, 1);
    labels->column = column->array;
    if (column->array && column->array->levels) {
        labels->names = g_strdupv(column->array->levels);
        labels->count = g_strv_length(labels->names);
    } else {
        list_numbers(column->node, labels);
    }
    g_hash_table_insert(scope->labels, key, labels);
    return labels;
}

char **value_labels(const Value *value)
{
    if (value->shape == DATA_SCALAR || value->labels)
        return value->labels ? g_strdupv(value->labels->names) : NULL;
    char **names = g_new0(char *, value->length + 1);
    for (size_t i = 0; i < value->length; i++)
        names[i] = g_strdup_printf("%zu", i + 1);
    return names;
}

/* From each name to its place plus one. */
static GHashTable *places_of(char *const *names)
{
    GHashTable *places = g_hash_table_new(g_str_hash, g_str_equal);
    for (size_t k = 0; names[k]; k++)
        g_hash_table_insert(places, names[k], GSIZE_TO_POINTER(k + 1));
    return places;
}

static double place_of(GHashTable *places, const char *name)
{
    return (double)GPOINTER_TO_SIZE(g_hash_table_lookup(places, name)) - 1;
}

double *find_labels(const Labels *labels, const Value *keys)
{
    double *found = dense_new(keys->length);
    g_autoptr(GHashTable) places = places_of(labels->names);
    for (size_t i = 0; i < keys->length; i++) {
        const double key = keys->text ? 0 : node_at(keys->node, i);
        if (value_is_text(keys)) {
            found[i] = place_of(places, keys->text ? keys->text : keys->array->levels[(size_t)key]);
        } else if (labels->numbers) {
            const double *place = bsearch(&key, labels->numbers, labels->count, sizeof key, compare_numbers);
            found[i] = place && !isnan(key) ? (double)(place - labels->numbers) : -1;
        } else {
            g_autofree char *name = spell_number(key);
            found[i] = place_of(places, name);
        }
    }
    return found;
}

char *spell_key(const Value *keys, size_t index)
{
    if (keys->text)
        return g_strdup(keys->text);
    const double key = node_at(keys->node, index);
    return value_is_text(keys) ? g_strdup(keys->array->levels[(size_t)key]) : spell_number(key);
}

bool order_by_label(Scope *scope, const Syntax *where, const Labels *labels, Value *value)
{
    Symbol *key = labels->column && !value->labels && value->length == labels->count
                      ? scope_sibling(scope, value->rows, labels->column->name)
                      : NULL;
    if (!key)
        return true;
    if (!check_symbol(scope, key, where))
        return false;
    g_autofree double *places = find_labels(labels, &key->value), *rows = dense_new(labels->count);
    g_autofree bool *taken = g_new0(bool, labels->count);
    for (size_t i = 0; i < labels->count; i++) {
        if (places[i] < 0 || taken[(size_t)places[i]]) {
            g_autofree char *name = spell_key(&key->value, i), *place = value_locate(&key->value, i);
            return scope_fail(scope, where, "the rows of `%.*s` must line up with the labels from `%s`, but `%s`%s %s",
                              SYNTAX_QUOTE(where), key->name, name, place,
                              places[i] < 0 ? "is not among them" : "comes twice");
        }
        taken[(size_t)places[i]] = true;
        rows[(size_t)places[i]] = (double)i;
    }
    Node *order = graph_table(scope->graph, g_steal_pointer(&rows), labels->count);
    *value = (Value){graph_gather(scope->graph, value->node, order), DATA_VECTOR, value->length, 1, .labels = labels};
    return true;
}

static gpointer row_key(const DataArray *column, size_t row)
{
    return column->levels ? (gpointer)column->levels[(size_t)column->values[row]] : &column->values[row];
}

/* Whether two columns name the same rows in different orders. Numbers can meet by chance, so all of them must. */
static bool is_shuffled(const DataArray *a, const DataArray *b)
{
    if (a->unusable || b->unusable || !a->levels != !b->levels)
        return false;
    if (!a->levels) { /* settles most pairs of long columns without a hash table */
        size_t row = 0;
        while (row < b->rows && b->values[row] != a->values[0])
            row++;
        if (row == b->rows || !memcmp(a->values, b->values, a->rows * sizeof *a->values))
            return false;
    }
    g_autoptr(GHashTable) rows =
        a->levels ? g_hash_table_new(g_str_hash, g_str_equal) : g_hash_table_new(hash_number, g_double_equal);
    for (size_t row = 0; row < a->rows; row++)
        if (!g_hash_table_insert(rows, row_key(a, row), GSIZE_TO_POINTER(row + 1)))
            return false;
    bool moved = false;
    for (size_t row = 0; row < b->rows; row++) {
        const size_t place = GPOINTER_TO_SIZE(g_hash_table_lookup(rows, row_key(b, row)));
        if (!place && !a->levels)
            return false;
        moved |= place && place != row + 1;
        g_hash_table_remove(rows, row_key(b, row));
    }
    return moved;
}

/* Columns of two tables go by position, which is a mistake if the tables themselves say otherwise. */
static bool check_same_order(Scope *scope, const Syntax *where, const DataArray *first, const DataArray *second)
{
    if (!first || !first->table || !second->table || g_str_equal(first->table, second->table))
        return true;
    for (size_t s = 0; s < scope->symbols->len; s++) {
        const DataArray *key = ((Symbol *)scope->symbols->pdata[s])->array;
        const Symbol *twin =
            key && !g_strcmp0(key->table, first->table) ? scope_sibling(scope, second, key->name) : NULL;
        if (twin && is_shuffled(key, twin->array))
            return scope_fail(scope, where,
                              "the tables %s and %s list `%s` in different orders; to match their rows, index the "
                              "columns of %s with [%s.%s], or else rename `%s` in one table",
                              first->table, second->table, key->name, second->table, first->table, key->name,
                              key->name);
    }
    return true;
}

static bool fail_mismatch(Scope *scope, const Syntax *where, const Syntax *const syntaxes[2], const Value *a,
                          const Value *b)
{
    g_autofree char *first = value_describe(a), *second = value_describe(b);
    const Value *labelled = a->labels ? a : b;
    const char *column = labelled->labels && labelled->labels->column ? labelled->labels->column->name : NULL;
    g_autofree char *advice = column ? g_strdup_printf("; to match it with rows, index it: [%s]", column)
                              : (a->shape == DATA_MATRIX) != (b->shape == DATA_MATRIX)
                                  ? g_strdup("; their product is dot(matrix, vector)")
                                  : g_strdup("");
    return scope_fail(scope, where, "lengths differ: `%.*s` is %s, but `%.*s` is %s%s", SYNTAX_QUOTE(syntaxes[0]),
                      first, SYNTAX_QUOTE(syntaxes[1]), second, advice);
}

static bool labels_clash(const Labels *a, const Labels *b)
{
    return a && b && a != b && !g_strv_equal((const char *const *)a->names, (const char *const *)b->names);
}

bool values_align(Scope *scope, const Syntax *where, const Syntax *const *operands, Value *values, size_t count,
                  Value *joint)
{
    *joint = value_scalar(NULL);
    const Syntax *leader = NULL;
    for (size_t v = 0; v < count; v++) {
        const Value *value = &values[v];
        if (value->shape == DATA_SCALAR)
            continue;
        if (leader &&
            (value->shape != joint->shape || value->length != joint->length || value->columns != joint->columns))
            return fail_mismatch(scope, where, (const Syntax *[]){leader, operands[v]}, joint, value);
        if (leader && labels_clash(joint->labels, value->labels))
            return scope_fail(scope, where, "`%.*s` and `%.*s` have different labels; index each by its column",
                              SYNTAX_QUOTE(leader), SYNTAX_QUOTE(operands[v]));
        leader = leader && !value->labels ? leader : operands[v];
        *joint = (Value){NULL,
                         value->shape,
                         value->length,
                         value->columns,
                         joint->labels ? joint->labels : value->labels,
                         .rows = joint->rows ? joint->rows : value->rows};
    }
    for (size_t v = 0; v < count; v++) {
        if (values[v].shape != DATA_VECTOR || values[v].labels || !values[v].rows)
            continue;
        if (joint->labels ? !order_by_label(scope, operands[v], joint->labels, &values[v])
                          : !check_same_order(scope, operands[v], joint->rows, values[v].rows))
            return false;
    }
    return true;
}

bool values_code_text(Scope *scope, const Syntax *const *operands, Value *values)
{
    const size_t c = !values[0].text && value_is_text(&values[0]) ? 0 : 1;
    Value *column = &values[c], *other = &values[1 - c];
    if (column->text || !value_is_text(column) || !value_is_text(other))
        return require_numbers(scope, operands[0], &values[0]) && require_numbers(scope, operands[1], &values[1]);
    const Labels *labels = labels_of(scope, column);
    other->node = graph_constant(scope->graph, find_labels(labels, other), other->length);
    if (other->text && node_is(other->node, -1)) {
        g_autofree char *advice = nearest_advice(other->text, (const char *const *)labels->names);
        return scope_fail(scope, operands[1 - c], "`%.*s` never holds `%s`; %s", SYNTAX_QUOTE(operands[c]), other->text,
                          advice);
    }
    other->text = NULL;
    other->array = column->array = NULL;
    return true;
}

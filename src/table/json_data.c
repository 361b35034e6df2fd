/* Data in JSON, as CmdStan reads it. A member that a model cannot use is an error only if the model names it. */
#include "base/json.h"
#include "config/text.h"
#include "numeric/dense.h"
#include "table/internal.h"

/* Returns why not, or NULL. */
static const char *read_numbers(const json_t *list, double *values)
{
    for (size_t i = 0; i < json_array_size(list); i++) {
        const json_t *element = json_array_get(list, i);
        if (json_is_array(element))
            return "has more than two dimensions, or mixes numbers and arrays";
        if (json_is_null(element))
            return "has an infinite or missing value";
        if (!json_is_number(element) && !json_is_boolean(element))
            return "holds something other than finite numbers";
        values[i] = json_is_number(element) ? json_number_value(element) : json_is_true(element);
    }
    return NULL;
}

static const char *read_matrix(const json_t *rows, DataArray *array)
{
    const size_t columns = json_array_size(json_array_get(rows, 0));
    for (size_t r = 0; r < array->rows; r++)
        if (!columns || json_array_size(json_array_get(rows, r)) != columns)
            return "has rows that are empty or differ in length";
    array->shape = DATA_MATRIX;
    array->columns = columns;
    array->values = g_renew(double, array->values, array->rows *columns);
    memset(array->values, 0, array->rows * columns * sizeof(double));
    const char *flaw = NULL;
    for (size_t r = 0; r < array->rows && !flaw; r++)
        flaw = read_numbers(json_array_get(rows, r), array->values + r * columns);
    return flaw;
}

static const char *read_texts(const json_t *list, DataArray *array)
{
    for (size_t i = 0; i < array->rows; i++)
        if (!json_is_string(json_array_get(list, i)))
            return "mixes text with other values";
    g_autoptr(GHashTable) order = g_hash_table_new(g_str_hash, g_str_equal);
    for (size_t i = 0; i < array->rows; i++) {
        const char *text = json_string_value(json_array_get(list, i));
        if (!g_hash_table_contains(order, text))
            g_hash_table_insert(order, g_strdup(text), GSIZE_TO_POINTER(g_hash_table_size(order)));
        array->values[i] = (double)GPOINTER_TO_SIZE(g_hash_table_lookup(order, text));
    }
    data_array_sort_levels(array, order);
    array->not_numeric = g_strdup_printf("%s: `%s` holds text, not numbers", array->file, array->name);
    return NULL;
}

static void read_member(json_t *value, const char *path, DataArray *array)
{
    g_autoptr(json_t) list = json_is_array(value) ? json_incref(value) : json_pack("[O]", value);
    const json_t *first = json_array_get(list, 0);
    array->file = g_strdup(path);
    array->shape = json_is_array(value) ? DATA_VECTOR : DATA_SCALAR;
    array->rows = MAX(json_array_size(list), 1);
    array->values = dense_new(array->rows);
    const char *flaw = !first                                          ? "is empty"
                       : json_is_array(first)                          ? read_matrix(list, array)
                       : json_is_string(first) && json_is_array(value) ? read_texts(list, array)
                                                                       : read_numbers(list, array->values);
    if (flaw)
        array->unusable = g_strdup_printf("%s: `%s` %s", path, array->name, flaw);
}

bool json_data_read(const char *text, const char *path, const Entry *entry, GPtrArray *arrays, GError **error)
{
    g_autofree char *strict = text_strict_json(text, "null");
    json_error_t cause;
    g_autoptr(json_t) root = json_loads(strict, JSON_REJECT_DUPLICATES | JSON_DECODE_INT_AS_REAL, &cause);
    if (!root) {
        g_autofree char *reason = g_utf8_make_valid(cause.text, -1);
        return fail_input(error, "%s, line %d: this is not JSON: %s", path, cause.line, reason);
    }
    if (json_is_object(json_array_get(root, 0)) || (json_is_object(root) && !json_object_size(root)))
        return fail_input(error, "%s must be an object with an array for each name, such as {\"y\": [1, 2]}", path);
    if (json_is_array(root))
        read_member(root, path, data_array_new(entry->key, entry, arrays));
    const char *key = NULL;
    json_t *value = NULL;
    g_autoptr(GHashTable) taken = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    json_object_foreach(root, key, value)
    {
        /* A key that has no identifier to itself stays as it is written. */
        g_autofree char *name = dialect_identifier(key);
        const bool is_free = *name && !json_object_get(root, name) && g_hash_table_add(taken, g_strdup(name));
        read_member(value, path, data_array_new(is_free ? name : key, entry, arrays));
    }
    return true;
}

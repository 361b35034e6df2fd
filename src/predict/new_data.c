/* New data seldom has the observations, or all the labels, of the data that was fitted. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "numeric/dense.h"
#include "predict/internal.h"
#include "store/reader.h"

/* A new file stays within the old one's matrix(...) or table(...). */
char *data_override(const Entry *entry, const char *value)
{
    g_autofree char *file =
        g_strndup(value, strstr(value, ":/") ? (size_t)(strstr(value, ":/") - value) : strlen(value));
    if (!g_file_test(file, G_FILE_TEST_EXISTS) && !g_regex_match_simple("^[^(]*\\.[A-Za-z]\\w*$", file, 0, 0))
        return g_strdup_printf("data.%s=%s", entry->key, value);
    g_autofree char *absolute = g_canonicalize_filename(file, NULL);
    g_auto(GStrv) call = g_regex_split_simple("^((?:matrix|table)\\s*\\()\\s*(?:\"[^\"]*\"|'[^']*'|[^,)]*)",
                                              entry->value, G_REGEX_CASELESS, 0);
    const bool is_call = g_strv_length(call) == 3;
    return g_strdup_printf("data.%s=%s\"%s%s\"%s", entry->key, is_call ? call[1] : "", absolute, value + strlen(file),
                           is_call ? call[2] : "");
}

static DataArray *find_twin(const Data *data, const DataArray *old)
{
    for (guint a = 0; a < data->arrays->len; a++) {
        DataArray *array = data->arrays->pdata[a];
        if (g_str_equal(array->name, old->name) && !g_strcmp0(array->table, old->table))
            return array;
    }
    return NULL;
}

static int compare_texts(const void *a, const void *b)
{
    return strcmp(*(char *const *)a, *(char *const *)b);
}

static void merge_levels(DataArray *array, char **fitted)
{
    g_autoptr(GHashTable) all = g_hash_table_new(g_str_hash, g_str_equal);
    for (int side = 0; side < 2; side++)
        for (char **level = side ? fitted : array->levels; *level; level++)
            g_hash_table_add(all, *level);
    guint count = 0;
    g_autofree char **merged = (char **)g_hash_table_get_keys_as_array(all, &count);
    qsort(merged, count, sizeof *merged, compare_texts);
    for (size_t row = 0; row < array->rows; row++) {
        char **place =
            bsearch(&array->levels[(size_t)array->values[row]], merged, count, sizeof *merged, compare_texts);
        array->values[row] = (double)(place - merged);
    }
    g_auto(GStrv) own = array->levels;
    array->levels = g_strdupv(merged);
}

/* The arrays that a left side is made of, apart from its indexes. */
static void gather_observed(Scope *scope, const Syntax *syntax, GHashTable *arrays)
{
    Symbol *symbol = NULL;
    if (syntax->kind == SYNTAX_NAME && scope_find(scope, syntax, &symbol) && symbol) {
        if (symbol->array && symbol->array->shape != DATA_SCALAR)
            g_hash_table_add(arrays, (gpointer)symbol->array);
        else if (symbol->kind == SYMBOL_DEFINITION)
            gather_observed(scope, symbol->body, arrays);
    }
    for (guint c = 0; syntax->children && c < (syntax->kind == SYNTAX_INDEX ? 1 : syntax->children->len); c++)
        gather_observed(scope, syntax_child(syntax, c), arrays);
}

static bool is_blank(const DataArray *array)
{
    for (size_t i = 0; i < array->rows * array->columns; i++)
        if (array->levels || !isnan(array->values[i]))
            return false;
    return true;
}

/* A replaced array that has the new rows for the observations `old`: one of the same table, or else one that had as
 * many rows in the fit. */
static const DataArray *find_new_rows(const Data *data, const char *const *replaced, const Scope *fit,
                                      const DataArray *old)
{
    const bool is_replaced = g_strv_contains(replaced, old->entry->key);
    for (guint s = 0; s < fit->symbols->len; s++) {
        const DataArray *other = ((const Symbol *)fit->symbols->pdata[s])->array;
        if (!other || other->shape == DATA_SCALAR || !g_strv_contains(replaced, other->entry->key))
            continue;
        const DataArray *twin = find_twin(data, other);
        if (twin && (is_replaced ? other->entry == old->entry : other->rows == old->rows))
            return twin;
    }
    return NULL;
}

static void blank_observations(Data *data, const char *const *replaced, const Scope *fit, const DataArray *old)
{
    DataArray *array = find_twin(data, old);
    const DataArray *rows = find_new_rows(data, replaced, fit, old);
    if (!rows || (array && g_strv_contains(replaced, old->entry->key) && !is_blank(array)))
        return;
    if (!array) {
        array = data_array_new(old->name, rows->entry, data->arrays);
        array->header = g_strdup(old->header);
        array->table = g_strdup(old->table);
        array->file = g_strdup(rows->file);
    }
    g_clear_pointer(&array->unusable, g_free);
    g_clear_pointer(&array->levels, g_strfreev);
    array->shape = old->shape;
    array->rows = rows->rows;
    array->columns = old->columns;
    array->values = g_renew(double, array->values, (array->rows * array->columns));
    for (size_t i = 0; i < array->rows * array->columns; i++)
        array->values[i] = NAN;
}

Data *new_data_load(const Config *config, const char *const *replaced, const Target *fit, GError **error)
{
    Data *data = data_load(&team_of_one, config, store_read_dataset, error);
    if (!data)
        return NULL;
    Scope *scope = target_scope(fit);
    g_autoptr(GHashTable) observed = g_hash_table_new(NULL, NULL);
    g_autoptr(GPtrArray) terms = target_likelihood_terms(fit);
    for (guint t = 0; t < terms->len; t++)
        if (((const Term *)terms->pdata[t])->law)
            gather_observed(scope, ((const Term *)terms->pdata[t])->key, observed);
    for (guint s = 0; s < scope->symbols->len; s++) {
        const DataArray *old = ((const Symbol *)scope->symbols->pdata[s])->array;
        DataArray *array = old && old->levels ? find_twin(data, old) : NULL;
        if (array && array->levels && !array->unusable)
            merge_levels(array, old->levels);
        else if (old && !old->levels && g_hash_table_contains(observed, old))
            blank_observations(data, replaced, scope, old);
    }
    return data;
}

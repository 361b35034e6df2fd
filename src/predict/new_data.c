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
    if (!g_file_test(file, G_FILE_TEST_EXISTS) &&
        !g_regex_match_simple("^[^(]*\\.[A-Za-z]\\w*$|^[A-Za-z/~][\\w/-]*$", file, 0, 0))
        return g_strdup_printf("data.%s=%s", entry->key, value);
    g_autofree char *absolute = *file == '~' ? g_strdup(file) : g_canonicalize_filename(file, NULL);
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

typedef enum { USE_VALUES, USE_ANY } ArrayUse; /* values leave out the indexes */

static bool is_limit(const Syntax *syntax)
{
    return syntax->keyword && g_str_has_suffix(syntax->keyword, "_limit");
}

/* Adds the symbols that a formula is made of, through definitions and functions, but not into a condition for limits.
 */
static void gather(Scope *scope, const Syntax *syntax, ArrayUse use, GHashTable *symbols)
{
    Symbol *symbol = syntax->name ? g_hash_table_lookup(scope->functions, syntax->name) : NULL;
    if (syntax->kind == SYNTAX_NAME && !symbol) {
        GError **error = g_steal_pointer(&scope->error); /* a function's argument may look like an ambiguous column */
        scope_find(scope, syntax, &symbol);
        scope->error = error;
    }
    if (symbol && g_hash_table_add(symbols, symbol) && symbol->body && symbol->kind != SYMBOL_INPUT)
        gather(scope, symbol->body, use, symbols);
    const bool is_index = syntax->kind == SYNTAX_INDEX && use == USE_VALUES;
    for (guint c = 0; syntax->children && c < (is_index ? 1 : syntax->children->len); c++)
        if (!is_limit(syntax_child(syntax, c)))
            gather(scope, syntax_child(syntax, c), use, symbols);
}

static GList *symbols_in(Scope *scope, const Syntax *syntax, ArrayUse use)
{
    g_autoptr(GHashTable) symbols = g_hash_table_new(NULL, NULL);
    gather(scope, syntax, use, symbols);
    return g_hash_table_get_keys(symbols);
}

bool new_data_reaches(const Fit *fit, const Syntax *syntax)
{
    g_autoptr(GList) symbols = fit->replaced ? symbols_in(target_scope(fit->target), syntax, USE_ANY) : NULL;
    for (const GList *item = symbols; item; item = item->next) {
        const Symbol *symbol = item->data;
        if (g_str_equal(symbol->section, "data") &&
            g_strv_contains((const char *const *)fit->replaced, symbol->entry->key))
            return true;
    }
    return false;
}

/* A `sum(x)` or an `x[1]` of data alone, within a formula or the definitions in it; or NULL. */
static const Syntax *find_origin(Scope *scope, const Syntax *syntax)
{
    g_autoptr(GList) symbols = symbols_in(scope, syntax, USE_VALUES);
    for (const GList *item = symbols; item; item = item->next)
        if (((const Symbol *)item->data)->kind == SYMBOL_INPUT)
            return NULL;
    if ((syntax->kind == SYNTAX_CALL && g_str_equal(syntax->name, "sum")) ||
        (syntax->kind == SYNTAX_INDEX && syntax_child(syntax, 1)->kind == SYNTAX_NUMBER))
        return syntax;
    const Syntax *found = NULL;
    for (const GList *item = symbols; item && !found && syntax->kind == SYNTAX_NAME; item = item->next) {
        const Symbol *symbol = item->data;
        if (symbol->kind == SYMBOL_DEFINITION && g_str_equal(symbol->name, syntax->name))
            found = find_origin(scope, symbol->body);
    }
    for (guint c = 0; !found && syntax->children && c < syntax->children->len; c++)
        found = find_origin(scope, syntax_child(syntax, c));
    return found;
}

/* In `t - t[1]` the origin would move with the new data, and the parameters would no longer mean what they did. */
static bool check_origins(const Fit *fit, const Syntax *syntax, GError **error)
{
    Scope *scope = target_scope(fit->fitted);
    const bool subtracts = syntax->kind == SYNTAX_CALL && g_str_equal(syntax->name, "-") && syntax->count == 2;
    const Syntax *origin = subtracts ? find_origin(scope, syntax_child(syntax, 1)) : NULL;
    g_autoptr(GList) own = origin ? symbols_in(scope, origin, USE_VALUES) : NULL;
    g_autoptr(GList) left = origin && !find_origin(scope, syntax_child(syntax, 0))
                                ? symbols_in(scope, syntax_child(syntax, 0), USE_VALUES)
                                : NULL;
    for (const GList *item = left; item; item = item->next) {
        const Symbol *symbol = item->data;
        if (symbol->array && g_list_find(own, symbol) &&
            g_strv_contains((const char *const *)fit->replaced, symbol->entry->key))
            return entry_fail_at(syntax->entry, syntax->spot, error,
                                 "`%.*s` would change with the new data, and move the origin of `%s`. Fit again with a "
                                 "number, or with mean(), min() or max(), which keep their values",
                                 SYNTAX_QUOTE(origin), symbol->name);
    }
    for (guint c = 0; syntax->children && c < syntax->children->len; c++)
        if (!check_origins(fit, syntax_child(syntax, c), error))
            return false;
    return true;
}

/* In the terms of the likelihood, and in all that they are made of. */
static bool check_all_origins(const Fit *fit, GError **error)
{
    g_autoptr(GPtrArray) terms = target_likelihood_terms(fit->fitted);
    for (guint t = 0; t < terms->len; t++) {
        const Syntax *body = ((const Term *)terms->pdata[t])->body;
        if (!check_origins(fit, body, error))
            return false;
        g_autoptr(GList) symbols = symbols_in(target_scope(fit->fitted), body, USE_VALUES);
        for (const GList *item = symbols; item; item = item->next) {
            const Symbol *symbol = item->data;
            if (symbol->body && symbol->kind != SYMBOL_INPUT && !check_origins(fit, symbol->body, error))
                return false;
        }
    }
    return true;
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

/* Gives `old` the new number of rows, all `value`, if the new data has rows for it but no values. */
static bool fill_in(Data *data, const Fit *fit, const DataArray *old, double value)
{
    const char *const *replaced = (const char *const *)fit->replaced;
    DataArray *array = find_twin(data, old);
    const DataArray *rows =
        old->shape == DATA_SCALAR ? NULL : find_new_rows(data, replaced, target_scope(fit->fitted), old);
    if (!rows || (array && g_strv_contains(replaced, old->entry->key) && !is_blank(array)))
        return false;
    if (!array) {
        array = data_array_new(old->name, rows->entry, data->arrays);
        array->header = g_strdup(old->header);
        array->table = g_strdup(old->table);
        array->file = g_strdup(rows->file);
    }
    g_clear_pointer(&array->unusable, g_free);
    g_strfreev(array->levels);
    array->levels = g_strdupv(old->levels);
    array->shape = old->shape;
    array->rows = rows->rows;
    array->columns = old->columns;
    array->values = g_renew(double, array->values, (array->rows * array->columns));
    for (size_t i = 0; i < array->rows * array->columns; i++)
        array->values[i] = value;
    return true;
}

/* Observed numbers become NaN, which shows wherever else they are used. Text and the marks of limits cannot, so they
 * are filled in only if no prediction needs them. Returns whether anything was missing. */
static bool fill_in_all(Data *data, const Fit *fit, const Syntax *syntax, GHashTable *needed, GHashTable *filled)
{
    g_autoptr(GList) symbols = symbols_in(target_scope(fit->fitted), syntax, USE_VALUES);
    bool is_missing = false;
    for (const GList *item = symbols; item; item = item->next) {
        const DataArray *old = ((const Symbol *)item->data)->array;
        const bool takes_nan = old && !old->levels && !is_limit(syntax);
        if (old && (takes_nan || !g_hash_table_contains(needed, item->data)) &&
            fill_in(data, fit, old, takes_nan ? NAN : 0))
            g_hash_table_add(filled, item->data);
        is_missing |= g_hash_table_contains(filled, item->data);
    }
    return is_missing;
}

Data *new_data_load(Fit *fit, GError **error)
{
    Data *data = check_all_origins(fit, error) ? data_load(&team_of_one, fit->config, store_read_dataset, error) : NULL;
    if (!data)
        return NULL;
    Scope *scope = target_scope(fit->fitted);
    g_autoptr(GHashTable) needed = g_hash_table_new(NULL, NULL), filled = g_hash_table_new(NULL, NULL);
    for (guint s = 0; s < scope->symbols->len; s++) {
        const Symbol *symbol = scope->symbols->pdata[s];
        DataArray *array = symbol->array && symbol->array->levels ? find_twin(data, symbol->array) : NULL;
        if (array && array->levels && !array->unusable)
            merge_levels(array, symbol->array->levels);
        if (g_str_equal(symbol->section, "derived") && symbol->body)
            gather(scope, symbol->body, USE_ANY, needed);
    }
    g_autoptr(GPtrArray) terms = target_likelihood_terms(fit->fitted);
    for (guint t = 0; t < terms->len; t++)
        gather(scope, ((const Term *)terms->pdata[t])->body, USE_ANY, needed);
    fit->unobserved = g_hash_table_new(g_str_hash, g_str_equal);
    for (guint t = 0; t < terms->len; t++) {
        const Term *term = terms->pdata[t];
        if (!term->law || !fill_in_all(data, fit, term->key, needed, filled))
            continue;
        g_hash_table_add(fit->unobserved, term->key->entry->key);
        for (guint c = 0; c < term->body->children->len; c++)
            if (is_limit(syntax_child(term->body, c)))
                fill_in_all(data, fit, syntax_child(term->body, c), needed, filled);
    }
    return data;
}

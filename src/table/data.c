#include "table/data.h"

#include <math.h>
#include <string.h>

#include "config/number.h"
#include "config/syntax.h"
#include "config/text.h"
#include "numeric/dense.h"
#include "table/internal.h"
#include "table/matrix.h"

#define NAME_CHARACTERS G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "_"

typedef struct {
    const Config *config;
    DatasetReader *read_dataset;
    GHashTable *wanted;
    GPtrArray *arrays;
} Loading;

/* Reads "[1, 2, 3]" and moves past it. */
static bool read_list(const Entry *entry, const char **at, GArray *values, GError **error)
{
    const char *opening = *at;
    for ((*at)++;;) {
        *at += strspn(*at, " \t");
        if (!**at)
            return entry_fail_at(entry, opening, error, "this [ is not closed (indent any lines that continue it)");
        if (**at == ']' && values->len) {
            *at += 1 + strspn(*at + 1, " \t");
            return true;
        }
        const size_t length = strcspn(*at, " \t,]");
        double number;
        if (!number_parse(*at, length, '.', &number))
            return entry_fail_at(entry, *at, error, "expected a number");
        g_array_append_val(values, number);
        *at += length + strspn(*at + length, " \t");
        *at += **at == ',';
    }
}

static bool load_brackets(const Entry *entry, DataArray *array, GError **error)
{
    g_autoptr(GArray) values = g_array_new(FALSE, FALSE, sizeof(double));
    const char *at = entry->value + 1 + strspn(entry->value + 1, " \t");
    array->shape = *at == '[' ? DATA_MATRIX : DATA_VECTOR;
    if (array->shape == DATA_VECTOR) {
        at = entry->value;
        if (!read_list(entry, &at, values, error))
            return false;
        array->rows = values->len;
    } else {
        for (array->rows = 0; *at == '['; at += strspn(at, " \t,")) {
            const char *row = at;
            if (!read_list(entry, &at, values, error))
                return false;
            if (array->rows++ == 0)
                array->columns = values->len;
            if (values->len != array->rows * array->columns)
                return entry_fail_at(entry, row, error, "this row must have %zu values, like the first",
                                     array->columns);
        }
        if (*at != ']')
            return entry_fail_at(entry, at, error, "expected another row, or ]");
        at++;
    }
    if (*at)
        return entry_fail_at(entry, at, error, "nothing may follow the ]; do arithmetic on `%s` in [model]",
                             entry->key);
    array->values = (double *)g_array_free(g_steal_pointer(&values), FALSE);
    return true;
}

/* The colon of "file.h5:/path", or NULL. */
static const char *find_dataset(const char *source)
{
    const char *colon = strstr(source, ":/");
    return colon ? colon : strstr(source, ".h5:") ? strstr(source, ".h5:") + strlen(".h5") : NULL;
}

static bool load_dataset(const Loading *loading, const char *source, DataArray *array, GError **error)
{
    const char *colon = find_dataset(source);
    g_autofree char *name = g_strndup(source, colon - source);
    g_autofree char *path = config_resolve(loading->config, name);
    if (!loading->read_dataset(path, colon + 1, array, error))
        return false;
    array->file = g_strconcat(path, colon, NULL);
    if (!array->rows || !array->columns)
        return fail_input(error, "%s is empty", array->file);
    for (size_t i = 0; i < array->rows * array->columns && !array->unusable; i++) {
        if (!isfinite(array->values[i])) {
            g_autofree char *place = data_locate_row(array, i / array->columns);
            array->unusable = g_strdup_printf("%s: a value of `%s` is missing or infinite", place, array->name);
        }
    }
    return true;
}

/* CosmoMC and the supernova catalogues write a covariance as its size, then one element on each line. */
static void unfold_square(DataArray *array)
{
    const double size = array->values[0];
    if (array->columns != 1 || size < 2 || size != floor(size) || size * size + 1 != array->rows)
        return;
    array->rows = array->columns = (size_t)size;
    memmove(array->values, array->values + 1, array->rows * array->columns * sizeof(double));
}

static bool load_matrix(const Loading *loading, const char *source, DataArray *array, GError **error)
{
    if (find_dataset(source)) {
        const bool loaded = load_dataset(loading, source, array, error);
        array->shape = DATA_MATRIX;
        return loaded;
    }
    g_autofree char *path = config_resolve(loading->config, source);
    g_autoptr(Matrix) matrix = matrix_read(path, error);
    if (!matrix)
        return false;
    data_array_take_matrix(array, matrix, path);
    unfold_square(array);
    return true;
}

static bool names_table(const Config *config, const Entry *user, const char *name, size_t length)
{
    const GPtrArray *entries = config_entries(config, "data");
    for (guint i = 0; i < entries->len; i++) {
        const Entry *entry = entries->pdata[i];
        if (entry != user && strlen(entry->key) == length && strncmp(entry->key, name, length) == 0)
            return true;
    }
    return false;
}

/* Unlike a formula such as `2 * pi` or `houses.price`, a file either exists or ends like "name.csv". */
static bool names_file(const Config *config, const Entry *entry)
{
    g_autofree char *path = config_resolve(config, entry->value);
    if (g_file_test(path, G_FILE_TEST_IS_REGULAR))
        return true;
    const char *dot = strrchr(entry->value, '.'), *stem = dot;
    if (!dot || !g_ascii_isalpha(dot[1]) || dot[1 + strspn(dot + 1, NAME_CHARACTERS)])
        return false;
    while (stem > entry->value && strchr(NAME_CHARACTERS, stem[-1]))
        stem--;
    double number;
    return !names_table(config, entry, stem, dot - stem) && !number_parse(stem, strlen(stem), '.', &number);
}

/* What stands between the brackets of "FUNCTION(...)", or NULL. */
static char *arguments_of(const char *function, const char *value)
{
    if (g_ascii_strncasecmp(value, function, strlen(function)) != 0 || !g_str_has_suffix(value, ")"))
        return NULL;
    value += strlen(function);
    value += strspn(value, " \t");
    g_autofree char *argument = *value == '(' ? g_strndup(value + 1, strlen(value) - 2) : NULL;
    return argument ? syntax_clean_value(argument) : NULL;
}

typedef enum { SOURCE_BRACKETS, SOURCE_NUMBER, SOURCE_MATRIX, SOURCE_DATASET, SOURCE_TABLE, SOURCE_FORMULA } Source;

static Source source_of(const Config *config, const Entry *entry)
{
    g_autofree char *matrix = arguments_of("matrix", entry->value), *table = arguments_of("table", entry->value);
    if (*entry->value == '[')
        return SOURCE_BRACKETS;
    if (number_parse(entry->value, strlen(entry->value), '.', &(double){0}))
        return SOURCE_NUMBER;
    if (matrix || table)
        return matrix ? SOURCE_MATRIX : SOURCE_TABLE;
    if (find_dataset(entry->value))
        return SOURCE_DATASET;
    return names_file(config, entry) ? SOURCE_TABLE : SOURCE_FORMULA;
}

static void add_name(GHashTable *set, char *name, bool is_fitted)
{
    g_hash_table_insert(set, name, GINT_TO_POINTER(is_fitted || g_hash_table_lookup(set, name)));
}

static const char *skip_name(const char *text)
{
    while (*text == '_' || g_unichar_isalnum(g_utf8_get_char(text)))
        text = g_utf8_next_char(text);
    return text;
}

/* Adds what could be a column in a formula: not a text, a function, a keyword or one of the `hidden` names. */
static void add_names(GHashTable *set, const char *text, const char *const *hidden, bool is_fitted)
{
    g_autofree char *table = NULL;
    while (*text) {
        const char quote = strchr("`\"'", *text) ? *text : '\0';
        const char *start = text + (quote != 0), *end = quote ? strchrnul(start, quote) : skip_name(start);
        text = end == text ? g_utf8_next_char(text) : end + (quote && *end);
        const char *next = text + strspn(text, " \t");
        if (end == start || (quote ? quote != '`' : g_ascii_isdigit(*start)))
            continue;
        g_autofree char *name = g_strndup(start, end - start), *owner = g_steal_pointer(&table);
        if (*text == '.') {
            table = g_steal_pointer(&name);
        } else if (owner) {
            add_name(set, g_strconcat(owner, ".", name, NULL), is_fitted);
            add_name(set, g_steal_pointer(&name), false);
        } else if (*next != '(' && (*next != '=' || next[1] == '=') && !(hidden && g_strv_contains(hidden, name))) {
            add_name(set, g_steal_pointer(&name), is_fitted);
        }
    }
}

static GHashTable *wanted_names(const Config *config)
{
    static const char *const sections[] = {"data", "params", "model", "derived", "prior", "likelihood", NULL};
    GHashTable *set = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    for (const char *const *section = sections; *section; section++) {
        const GPtrArray *entries = config_entries(config, *section);
        const bool defines = !g_str_equal(*section, "prior") && !g_str_equal(*section, "likelihood");
        for (guint i = 0; i < entries->len; i++) {
            const Entry *entry = entries->pdata[i];
            if (g_str_equal(*section, "data") && source_of(config, entry) != SOURCE_FORMULA)
                continue;
            const char *key = defines ? entry->key + strcspn(entry->key, "[(") : entry->key;
            g_auto(GStrv) arguments = defines && *key == '(' ? g_strsplit_set(key, "(), \t", -1) : NULL;
            const bool is_fitted = !g_str_equal(entry->origin, ORIGIN_COMMAND);
            add_names(set, key, (const char *const *)arguments, is_fitted);
            add_names(set, entry->value, (const char *const *)arguments, is_fitted);
        }
    }
    return set;
}

static bool load_entry(const Loading *loading, const Entry *entry, GError **error)
{
    if (g_ascii_isdigit(*entry->key) || entry->key[strspn(entry->key, NAME_CHARACTERS)])
        return entry_fail(entry, error, "`%s` is not a name: use letters, digits and _, with no digit first",
                          entry->key);
    const Source source = source_of(loading->config, entry);
    if (source == SOURCE_FORMULA)
        return true;
    DataArray *array = source == SOURCE_TABLE ? NULL : data_array_new(entry->key, entry, loading->arrays);
    if (source == SOURCE_BRACKETS)
        return load_brackets(entry, array, error);
    if (source == SOURCE_NUMBER)
        return entry_number(entry, array->values = dense_new(1), error);

    g_autofree char *arguments = arguments_of(source == SOURCE_MATRIX ? "matrix" : "table", entry->value);
    const bool loaded = source == SOURCE_MATRIX ? load_matrix(loading, arguments, array, error)
                        : source == SOURCE_DATASET
                            ? load_dataset(loading, entry->value, array, error)
                            : table_read(loading->config, entry, arguments, loading->wanted, loading->arrays, error);
    if (!loaded)
        g_prefix_error(error, "%s: ", entry->origin);
    return loaded;
}

Data *data_load(const Team *team, const Config *config, DatasetReader *read_dataset, GError **error)
{
    g_autoptr(Data) data = g_new(Data, 1);
    *data = (Data){g_ptr_array_new_with_free_func(data_array_free), g_ptr_array_new()};
    const GPtrArray *entries = config_entries(config, "data");
    if (team->rank == 0) {
        g_autoptr(GHashTable) wanted = wanted_names(config);
        const Loading loading = {config, read_dataset, wanted, data->arrays};
        for (guint i = 0; i < entries->len; i++)
            if (!load_entry(&loading, entries->pdata[i], error))
                break;
    }
    if (!team->agree(team, error))
        return NULL;
    data_arrays_share(team, entries, data->arrays);

    for (guint i = 0, next = 0; i < entries->len; i++) {
        const guint first = next;
        while (next < data->arrays->len && ((DataArray *)data->arrays->pdata[next])->entry == entries->pdata[i])
            next++;
        if (next == first)
            g_ptr_array_add(data->formulas, entries->pdata[i]);
    }
    return g_steal_pointer(&data);
}

void data_free(Data *data)
{
    if (!data)
        return;
    g_ptr_array_unref(data->arrays);
    g_ptr_array_unref(data->formulas);
    g_free(data);
}

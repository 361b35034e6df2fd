/* A line of [data] that names a file: its options, and the kind of file that it is. */
#include <string.h>

#include "base/memory.h"
#include "config/syntax.h"
#include "config/text.h"
#include "table/internal.h"

typedef struct {
    const Entry *entry;
    TableOptions options;
    char *path, *text;
    GHashTable *wanted;
    GPtrArray *arrays;
} TableFile;

static void table_file_clear(TableFile *file)
{
    g_strfreev(file->options.names);
    FREE_ALL(file->path, file->text);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(TableFile, table_file_clear)

static bool read_option(TableOptions *options, const char *key, char *value, GError **error)
{
    if (g_str_equal(key, "header")) {
        const bool none = g_str_equal(value, "none");
        return g_ascii_string_to_signed(none ? "0" : value, 10, 0, INT64_MAX, &options->header, NULL) ||
               fail_input(error, "header= takes the number of the line that names the columns, or `none`");
    }
    if (g_str_equal(key, "missing")) {
        options->drop_missing = g_str_equal(value, "drop");
        return options->drop_missing || fail_input(error, "missing= can only be `drop`");
    }
    if (!g_str_equal(key, "names"))
        return fail_input(error, "table() has no option `%s`; it has header=, names= and missing=", key);
    g_strfreev(options->names);
    options->names = g_regex_split_simple(strchr(value, ',') ? "\\s*,\\s*" : "\\s+", g_strstrip(value), 0, 0);
    return *options->names || fail_input(error, "names= lists no name");
}

/* Takes options off the end of `source`, which leaves the file's name. */
static bool take_options(char *source, TableOptions *options, GError **error)
{
    g_autoptr(GRegex) last =
        g_regex_new(",\\s*(\\w+)\\s*=\\s*(?|\"([^\"]*)\"|'([^']*)'|\\[([^]]*)\\]|([^,=]*?))\\s*$", 0, 0, NULL);
    for (;;) {
        g_autoptr(GMatchInfo) match = NULL;
        int start = 0;
        if (!g_regex_match(last, source, 0, &match))
            break;
        g_autofree char *key = g_match_info_fetch(match, 1), *value = g_match_info_fetch(match, 2);
        if (!read_option(options, key, value, error))
            return false;
        g_match_info_fetch_pos(match, 0, &start, NULL);
        source[start] = '\0';
    }
    if (g_regex_match_simple(",\\s*names\\s*=", source, 0, 0))
        return fail_input(error, "put the names in quotes, as in names=\"x y\"");
    return options->header != 0 || options->names || fail_input(error, "header=none needs names=\"...\" too");
}

/* A single row or column of numbers is a vector, named by the key. */
static bool read_headless(const TableFile *file, GError **error)
{
    g_autoptr(Matrix) matrix = matrix_parse(file->text, file->path, error);
    if (!matrix)
        return false;
    if (matrix->rows > 1 && matrix->columns > 1)
        return fail_input(error,
                          "%s has no header with a name for each of its %zu columns. Add or mend that line, or name "
                          "them with `table(FILE, names=\"x y ...\")`, or for a matrix write `%s = matrix(%s)`",
                          file->path, matrix->columns, file->entry->key, file->entry->value);
    DataArray *array = data_array_new(file->entry->key, file->entry, file->arrays);
    data_array_take_matrix(array, matrix, file->path);
    array->shape = DATA_VECTOR;
    array->rows *= array->columns;
    array->columns = 1;
    return true;
}

static bool read_columns(const TableFile *file, const Dialect *dialect, GError **error)
{
    return columns_read(dialect, file->path, file->entry, file->wanted, file->options.drop_missing, file->arrays,
                        error);
}

static bool read_stated(const TableFile *file, GError **error)
{
    g_auto(Dialect) dialect = dialect_stated(file->text, file->wanted, &file->options);
    if (!dialect.width)
        return fail_input(error, "%s has no rows of data%s", file->path,
                          file->options.header > 0 ? " below that line" : "");
    if (!dialect.names)
        return fail_input(
            error, "%s, line %" G_GINT64_FORMAT ": this does not name each of the %zu columns; add names=", file->path,
            file->options.header, dialect.width);
    if (file->options.names && g_strv_length(dialect.names) > dialect.width)
        return fail_input(error, "names= has %u names, but the rows of %s have %zu values",
                          g_strv_length(dialect.names), file->path, dialect.width);
    return read_columns(file, &dialect, error);
}

static bool read_detected(const TableFile *file, GError **error)
{
    g_auto(Dialect) dialect = dialect_detect(file->text, file->wanted);
    const bool by_key = g_hash_table_contains(file->wanted, file->entry->key);
    if (!dialect.names && dialect.misfit_line && !by_key)
        return fail_input(error,
                          "%s, line %zu: the header has %zu names, but the rows have %zu values. Mend it, or state the "
                          "columns with `table(FILE, names=\"x y ...\")`",
                          file->path, dialect.misfit_line, dialect.misfit_names, dialect.width);
    /* A comment above a plain list of numbers is no header, if the config calls the list by its key. */
    const bool list = dialect.width == 1 && line_is_comment(file->text) && by_key && !dialect.names_wanted;
    return !dialect.names || list ? read_headless(file, error) : read_columns(file, &dialect, error);
}

bool table_read(const Config *config, const Entry *entry, const char *arguments, GHashTable *wanted, GPtrArray *arrays,
                GError **error)
{
    g_auto(TableFile) file = {entry, {.header = UNSET}, .wanted = wanted, .arrays = arrays};
    g_autofree char *written = g_strdup(arguments);
    if (arguments && !take_options(written, &file.options, error))
        return false;
    g_autofree char *name = arguments ? syntax_clean_value(written) : g_strdup(entry->value);
    file.path = config_resolve(config, name);
    if (g_str_has_suffix(name, ".h5") || g_str_has_suffix(name, ".hdf5"))
        return fail_input(error, "say which dataset to read, as in `%s = %s:/path`", entry->key, name);
    if (!(file.text = text_read(file.path, DATA_FILE_LIMIT, error)))
        return false;
    const char *first = file.text + strspn(file.text, " \t\n");
    if (g_str_has_suffix(name, ".json") || (*first == '{' && first[1 + strspn(first + 1, " \t\n")] == '"'))
        return (!file.options.names && file.options.header == UNSET && !file.options.drop_missing)
                   ? json_data_read(file.text, file.path, entry, arrays, error)
                   : fail_input(error, "%s is JSON, to which the options of table() do not apply", file.path);
    if (ipac_recognise(file.text)) {
        g_auto(Dialect) dialect = {0};
        g_autofree char *converted = ipac_convert(file.text, &dialect);
        if (file.options.names) {
            g_strfreev(dialect.names);
            dialect.names = g_strdupv(file.options.names);
        }
        return read_columns(&file, &dialect, error);
    }
    return file.options.names || file.options.header != UNSET ? read_stated(&file, error) : read_detected(&file, error);
}

#include "table/internal.h"

#include <math.h>
#include <string.h>

#include "base/log.h"
#include "config/text.h"

enum {
    COLUMN_LIMIT = 100000,
    UNWANTED_LEVEL_LIMIT = 100000, /* past this, a column of labels that nothing names is not worth sorting */
    EXACT_INTEGER_DIGITS = 15,
};

typedef struct {
    DataArray *array; /* NULL for a cell with no name above it */
    Marks marks;
    bool long_integers;     /* labels, perhaps, that a double cannot tell apart */
    bool wanted, is_fitted; /* some formula names it; one of the model does */
    bool drops_rows;
    GHashTable *levels; /* from text to its order of appearance, while a column is read as text */
} ColumnReading;

typedef struct {
    const char *path;
    const Dialect *dialect;
    ColumnReading *columns;
    size_t count, named; /* cells in the header, and up to the last that has a name */
    size_t rows, dropped;
    bool any_fitted;
    GArray *lines;
} TableReading;

static void read_cell(ColumnReading *column, const Cell *cell, size_t row, size_t line)
{
    DataArray *array = column->array;
    if (array->not_numeric)
        return;
    if (marks_read(&column->marks, cell, line, &array->values[row])) {
        column->long_integers |= cell->length > EXACT_INTEGER_DIGITS && fabs(array->values[row]) >= 0x1p53 &&
                                 strspn(cell->text, "+-0123456789") >= cell->length;
    } else if (cell_is_missing(cell)) {
        array->values[row] = NAN;
    } else {
        g_autofree char *excerpt = text_excerpt(cell->text, cell->length);
        const bool grouped = g_regex_match_simple("^-?[0-9]{1,3}([,.' ][0-9]{3})+([.,][0-9]+)?$", excerpt, 0, 0);
        array->not_numeric =
            g_strdup_printf("%s, line %zu: `%s` in the column `%s` is not a number%s", array->file, line, excerpt,
                            array->header, grouped ? "; save it without thousands separators" : "");
    }
}

static bool check_row(const TableReading *table, const Records *records, GError **error)
{
    const size_t line = records->start.line;
    if (records->bad_quotes)
        return fail_input(error, "%s, line %zu: a quote is not closed", table->path, line);
    if (records->count >= table->named && records_filled(records) <= table->count)
        return true;
    const bool commas = records->delimiter == ',' && records->count > table->count;
    return fail_input(error, "%s, line %zu: the row's length is %zu, but the header's is %zu%s", table->path, line,
                      records->count, table->named,
                      commas ? " (a comma inside a number or a text needs quotes round the cell)" : "");
}

/* A spreadsheet's row of totals would count as one more observation. */
static bool check_last_row(const TableReading *table, TextPlace place, GError **error)
{
    static const char *const labels[] = {"total", "total:", "totals", "grand total", "sum", "mean", "average", NULL};
    g_auto(Records) last = records_open(place, table->dialect->delimiter);
    if (!records_next(&last) || !cell_is_one_of(&last.cells[0], labels))
        return true;
    g_auto(Records) earlier = records_open(table->dialect->body, table->dialect->delimiter);
    while (records_next(&earlier) && earlier.start.at < place.at)
        if (cell_is_one_of(&earlier.cells[0], labels))
            return true;
    return last.cells[0].quoted ||
           fail_input(error,
                      "%s, line %zu: `%.*s` looks like a row of totals; remove it, or quote the word if it is data",
                      table->path, place.line, (int)last.cells[0].length, last.cells[0].text);
}

/* A plugin may use any column, so all count if no formula names one. One with no value at all, such as the
 * observations of rows that are to be predicted, does not. */
static void choose_dropping_columns(TableReading *table)
{
    g_auto(Records) records = records_open(table->dialect->body, table->dialect->delimiter);
    while (records_next(&records))
        for (size_t i = 0; i < MIN(table->named, records.count); i++) {
            ColumnReading *column = &table->columns[i];
            if (column->array && !column->drops_rows && column->is_fitted == table->any_fitted)
                column->drops_rows = !cell_is_missing(&records.cells[i]);
        }
}

static bool is_dropped(const TableReading *table, const Records *records)
{
    for (size_t i = 0; i < table->named; i++)
        if (table->columns[i].drops_rows && cell_is_missing(&records->cells[i]))
            return true;
    return false;
}

/* A spreadsheet does not quote a label such as #12, and the row would vanish as a comment. */
static bool check_comments(const TableReading *table, GError **error)
{
    const char delimiter = table->dialect->delimiter;
    if (delimiter == DELIMITER_BLANKS || !table->columns->array || !table->columns->array->not_numeric)
        return true;
    for (TextPlace at = table->dialect->body; *at.at; at.line++) {
        const char *end = strchrnul(at.at, '\n');
        if (*at.at == '#' && line_is_comment(at.at) && !strchr("# \t\n", at.at[1])) {
            g_autofree char *row = g_strndup(at.at + 1, end - at.at - 1);
            g_auto(Records) records = records_open((TextPlace){row, 1}, delimiter);
            if (records_next(&records) && records.count == table->count)
                return fail_input(error,
                                  "%s, line %zu: this begins with #, but could be a row. Quote its first cell if it is "
                                  "data, or put a blank after the # if it is a comment",
                                  table->path, at.line);
        }
        at.at = end + (*end == '\n');
    }
    return true;
}

static void resize_columns(TableReading *table, size_t rows)
{
    for (ColumnReading *column = table->columns; column < table->columns + table->named; column++)
        if (column->array)
            column->array->values = g_renew(double, column->array->values, rows);
}

static bool read_numbers(TableReading *table, GError **error)
{
    g_auto(Records) records = records_open(table->dialect->body, table->dialect->delimiter);
    TextPlace last = {0};
    for (size_t capacity = 0; records_next(&records);) {
        if (!check_row(table, &records, error))
            return false;
        if (is_dropped(table, &records)) {
            table->dropped++;
            continue;
        }
        if (table->rows == capacity)
            resize_columns(table, capacity = 2 * capacity + 1);
        if (!table->rows || records.start.line != last.line + 1)
            g_array_append_vals(table->lines, &(LineMark){table->rows, records.start.line}, 1);
        last = records.start;
        for (size_t i = 0; i < table->named; i++)
            if (table->columns[i].array)
                read_cell(&table->columns[i], &records.cells[i], table->rows, last.line);
        table->rows++;
    }
    if (!table->rows)
        return fail_input(error, "%s has no %srows of data", table->path, table->dropped ? "complete " : "");
    if (table->dropped)
        log_note("%s: %zu of %zu rows have a missing value, and were left out", table->path, table->dropped,
                 table->rows + table->dropped);
    resize_columns(table, table->rows);
    return check_last_row(table, last, error);
}

/* Returns the level's order of appearance. `scratch` saves allocating for those already seen. */
static double intern_level(ColumnReading *column, const Cell *cell, size_t line, GString *scratch)
{
    if (cell_is_missing(cell))
        return NAN;
    g_string_append_len(g_string_truncate(scratch, 0), cell->text, cell->length);
    if (!g_str_is_ascii(scratch->str) && g_utf8_validate(scratch->str, -1, NULL)) { /* an accent has two spellings */
        g_autofree char *composed = g_utf8_normalize(scratch->str, -1, G_NORMALIZE_NFC);
        g_string_assign(scratch, composed);
    }
    void *order;
    if (g_hash_table_lookup_extended(column->levels, scratch->str, NULL, &order))
        return GPOINTER_TO_SIZE(order);
    DataArray *array = column->array;
    const size_t count = g_hash_table_size(column->levels);
    if (!g_utf8_validate(scratch->str, -1, NULL))
        array->unusable =
            g_strdup_printf("%s, line %zu: the text in the column `%s` is not UTF-8; save the file as UTF-8",
                            array->file, line, array->header);
    else if (count == UNWANTED_LEVEL_LIMIT && !column->wanted)
        array->unusable =
            g_strdup_printf("%s: the column `%s` was left unread, since no formula names it and it has over "
                            "%d distinct texts",
                            array->file, array->header, UNWANTED_LEVEL_LIMIT);
    else
        g_hash_table_insert(column->levels, g_strdup(scratch->str), GSIZE_TO_POINTER(count));
    return array->unusable ? NAN : count;
}

static void read_texts(TableReading *table)
{
    g_autoptr(GString) scratch = g_string_new(NULL);
    g_auto(Records) records = records_open(table->dialect->body, table->dialect->delimiter);
    for (size_t row = 0; records_next(&records);) {
        if (is_dropped(table, &records))
            continue;
        for (size_t i = 0; i < table->named; i++) {
            ColumnReading *column = &table->columns[i];
            if (column->levels)
                column->array->values[row] = column->array->unusable
                                                 ? NAN
                                                 : intern_level(column, &records.cells[i], records.start.line, scratch);
        }
        row++;
    }
}

/* Turns a text column into numbers, given those of its levels. */
static void replace_levels(DataArray *array, const double *numbers)
{
    for (size_t row = 0; row < array->rows; row++)
        if (!isnan(array->values[row]))
            array->values[row] = numbers[(size_t)array->values[row]];
    g_clear_pointer(&array->levels, g_strfreev);
    g_clear_pointer(&array->not_numeric, g_free);
}

/* TRUE and FALSE are 1 and 0. Long integers stay text only if as numbers some of them would merge. */
static void settle_levels(DataArray *array)
{
    const size_t count = g_strv_length(array->levels);
    g_autofree double *numbers = g_new(double, count + 1);
    g_autoptr(GHashTable) seen = g_hash_table_new(g_int64_hash, g_int64_equal);
    for (size_t i = 0; i < count; i++) {
        const Cell cell = {array->levels[i], strlen(array->levels[i]), false};
        if (array->not_numeric) {
            if (!cell_is_one_of(&cell, (const char *[]){"true", "false", NULL}))
                return;
            numbers[i] = g_ascii_tolower(*cell.text) == 't';
        } else if (marks_read(&(Marks){0}, &cell, 1, &numbers[i]) && !g_hash_table_add(seen, &numbers[i])) {
            array->not_numeric =
                g_strdup_printf("%s: `%.60s` in the column `%s` has more digits than a number can hold", array->file,
                                cell.text, array->header);
            return;
        }
    }
    replace_levels(array, numbers);
}

static char *find_flaw(const ColumnReading *column, const Marks *file, char delimiter)
{
    const DataArray *array = column->array;
    for (size_t row = 0; row < array->rows; row++) {
        if (isnan(array->values[row])) {
            g_autofree char *place = data_locate_row(array, row);
            return g_strdup_printf("%s: a value is missing in the column `%s`", place, array->header);
        }
    }
    g_autofree char *doubt = array->levels ? NULL : marks_doubt(&column->marks, file, delimiter);
    return doubt ? g_strdup_printf("%s, %s", array->file, doubt) : NULL;
}

static void finish_columns(TableReading *table)
{
    ColumnReading *const end = table->columns + table->named;
    Marks marks = {0};
    bool any_text = false;
    for (ColumnReading *column = table->columns; column < end; column++) {
        if (!column->array)
            continue;
        column->array->rows = table->rows;
        if (!column->array->not_numeric)
            marks_merge(&marks, &column->marks);
        if (column->array->not_numeric || column->long_integers)
            column->levels = g_hash_table_new(g_str_hash, g_str_equal);
        any_text |= column->levels != NULL;
    }
    if (any_text)
        read_texts(table);
    for (ColumnReading *column = table->columns; column < end; column++) {
        if (column->levels) {
            data_array_sort_levels(column->array, column->levels);
            g_clear_pointer(&column->levels, g_hash_table_unref);
            settle_levels(column->array);
        }
        if (column->array && !column->array->unusable)
            column->array->unusable = find_flaw(column, &marks, table->dialect->delimiter);
    }
}

static bool is_fitted_as(GHashTable *wanted, const char *table, const char *name)
{
    g_autofree char *qualified = g_strconcat(table, ".", name, NULL);
    return g_hash_table_lookup(wanted, name) || g_hash_table_lookup(wanted, qualified);
}

static void declare_columns(TableReading *table, const Entry *entry, GHashTable *wanted, GPtrArray *arrays)
{
    g_autoptr(GHashTable) by_name = g_hash_table_new(g_str_hash, g_str_equal);
    for (size_t i = 0; i < table->count; i++) {
        const char *header = table->dialect->names[i];
        if (!*header)
            continue;
        table->named = i + 1;
        g_autofree char *name = dialect_identifier(header);
        if (!*name) {
            g_free(name);
            name = g_strdup_printf("column_%zu", i + 1);
        }
        DataArray *twin = g_hash_table_lookup(by_name, name);
        if (twin) {
            g_free(twin->unusable);
            twin->unusable = g_strdup_printf("%s: the columns `%s` and `%s` are both called %s; rename one",
                                             table->path, twin->header, header, name);
            continue;
        }
        DataArray *array = data_array_new(name, entry, arrays);
        array->header = g_strdup(header);
        array->table = g_strdup(entry->key);
        array->file = g_strdup(table->path);
        array->lines = g_array_ref(table->lines);
        array->shape = DATA_VECTOR;
        g_hash_table_insert(by_name, array->name, array);
        table->columns[i] = (ColumnReading){
            .array = array,
            .wanted = g_hash_table_contains(wanted, name) || g_hash_table_contains(wanted, header),
            .is_fitted = is_fitted_as(wanted, entry->key, name) || is_fitted_as(wanted, entry->key, header)};
        table->any_fitted |= table->columns[i].is_fitted;
    }
}

bool columns_read(const Dialect *dialect, const char *path, const Entry *entry, GHashTable *wanted, bool drop_missing,
                  GPtrArray *arrays, GError **error)
{
    const size_t count = g_strv_length(dialect->names);
    if (count > COLUMN_LIMIT)
        return fail_input(error, "%s has more columns than the limit of %d; read it with matrix()", path, COLUMN_LIMIT);
    g_autofree ColumnReading *columns = g_new0(ColumnReading, count);
    g_autoptr(GArray) lines = g_array_new(FALSE, FALSE, sizeof(LineMark));
    TableReading table = {.path = path, .dialect = dialect, .columns = columns, .count = count, .lines = lines};
    declare_columns(&table, entry, wanted, arrays);
    if (drop_missing)
        choose_dropping_columns(&table);
    if (!read_numbers(&table, error))
        return false;
    finish_columns(&table);
    return check_comments(&table, error);
}

#include "table/matrix.h"

#include <string.h>

#include "config/text.h"
#include "table/internal.h"

typedef struct {
    const char *path;
    bool chain;
    char delimiter;
    Matrix *matrix;
    size_t capacity, first_line;
    size_t labels; /* 1 if each row begins with one */
    Marks marks;
} MatrixReading;

static size_t count_values(const MatrixReading *reading, const Records *records)
{
    const size_t filled = records_filled(records);
    return filled - MIN(reading->labels, filled);
}

static bool read_row(MatrixReading *reading, const Records *records, GError **error)
{
    Matrix *matrix = reading->matrix;
    const size_t line = records->start.line, count = count_values(reading, records);
    if (records->bad_quotes || !count)
        return fail_input(error, "%s, line %zu: expected a row of numbers", reading->path, line);
    if (count != matrix->columns)
        return fail_input(error, "%s, line %zu: the row's length is %zu, but that of line %zu is %zu", reading->path,
                          line, count, reading->first_line, matrix->columns);
    if (matrix->rows == reading->capacity) {
        reading->capacity = 2 * reading->capacity + 1;
        matrix->values = g_renew(double, matrix->values, reading->capacity *count);
    }
    double *row = matrix->values + matrix->rows++ * count;
    for (size_t i = 0; i < count; i++) {
        const Cell *cell = &records->cells[reading->labels + i];
        if (marks_read(&reading->marks, cell, line, &row[i]) || (reading->chain && cell_read_not_finite(cell, &row[i])))
            continue;
        g_autofree char *excerpt = text_excerpt(cell->text, cell->length);
        return fail_input(error, "%s, line %zu: value %zu is `%s`, not a number", reading->path, line, i + 1, excerpt);
    }
    return true;
}

/* Whether a row that was taken for the header is rather data with a flaw, which must not vanish. */
static bool holds_numbers(char **names)
{
    if (!*names || !**names)
        return false;
    size_t numbers = 0;
    for (char **name = names; *name; name++) {
        const Cell cell = {*name, strlen(*name), false};
        double number;
        numbers += cell_is_number(&cell) || cell_read_not_finite(&cell, &number);
    }
    return 2 * numbers >= g_strv_length(names) || g_ascii_isdigit(names[0][**names == '-']);
}

/* pandas and R write row labels under an empty name, and pandas numbers columns that have none. */
static void find_start(MatrixReading *reading, Dialect *dialect, const char *text)
{
    g_auto(Records) records = records_open(dialect->body, dialect->delimiter);
    if (!dialect->names && records_next(&records) && records.count > 1 && !records.cells[0].length &&
        cell_is_one_of(&records.cells[1], (const char *[]){"0", NULL})) {
        dialect->body = records.next;
        reading->labels = 1;
    } else if (dialect->names && holds_numbers(dialect->names)) {
        g_clear_pointer(&dialect->names, g_strfreev);
        dialect->body = (TextPlace){text, 1};
    } else if (dialect->names) {
        reading->labels = g_strcmp0(dialect->names[0], "") == 0;
    }
}

/* Returns the place of the first row. */
static TextPlace begin(MatrixReading *reading, const char *text)
{
    g_auto(Dialect) dialect = dialect_detect(text, NULL);
    find_start(reading, &dialect, text);
    reading->delimiter = dialect.delimiter;
    Matrix *matrix = reading->matrix;
    g_auto(Records) first = records_open(dialect.body, dialect.delimiter);
    if (records_next(&first)) {
        reading->first_line = first.start.line;
        matrix->columns = count_values(reading, &first);
    }
    if (dialect.names && g_strv_length(dialect.names) == reading->labels + matrix->columns)
        matrix->names = g_strdupv(dialect.names + reading->labels);
    matrix->unmatched_header = !matrix->names && line_is_comment(text);
    return dialect.body;
}

static bool check_marks(const MatrixReading *reading, GError **error)
{
    g_autofree char *doubt = marks_doubt(&reading->marks, &reading->marks, reading->delimiter);
    return !doubt || fail_input(error, "%s, %s", reading->path, doubt);
}

Matrix *matrix_parse(const char *text, const char *path, GError **error)
{
    g_autoptr(Matrix) matrix = g_new0(Matrix, 1);
    MatrixReading reading = {.path = path, .matrix = matrix};
    const TextPlace first = begin(&reading, text);
    g_auto(Records) records = records_open(first, reading.delimiter);
    while (records_next(&records))
        if (!read_row(&reading, &records, error))
            return NULL;
    if (!matrix->rows) {
        fail_input(error, "%s holds no numbers", path);
        return NULL;
    }
    return check_marks(&reading, error) ? g_steal_pointer(&matrix) : NULL;
}

Matrix *matrix_read(const char *path, GError **error)
{
    g_autofree char *text = text_read(path, DATA_FILE_LIMIT, error);
    return text ? matrix_parse(text, path, error) : NULL;
}

/* Without its line end even a full row may have lost digits, unless it is as long as the one before. */
static bool is_cut(const MatrixReading *reading, const Records *last, size_t usual_length)
{
    const size_t length = strcspn(last->start.at, "\n");
    return count_values(reading, last) < reading->matrix->columns ||
           (!last->start.at[length] && length != usual_length);
}

bool matrix_read_chain(const char *path, MatrixVisitor *visit, void *context, bool *cut, GError **error)
{
    g_auto(TextStream) stream = {0};
    g_autoptr(Matrix) block = g_new0(Matrix, 1);
    MatrixReading reading = {.path = path, .chain = true, .matrix = block};
    size_t line = 1, previous_length = 0;
    *cut = false;
    do {
        if (!text_stream_next(&stream, path, error))
            return false;
        const TextPlace first = line == 1 ? begin(&reading, stream.block->str) : (TextPlace){stream.block->str, line};
        g_auto(Records) records = records_open(first, reading.delimiter);
        for (block->rows = 0; records_next(&records); previous_length = records.next.at - records.start.at - 1) {
            *cut = stream.ended && !*records.next.at && is_cut(&reading, &records, previous_length);
            if (!*cut && !read_row(&reading, &records, error))
                return false;
        }
        line = records.next.line;
        if (!check_marks(&reading, error) || (block->rows && !visit(context, block, error)))
            return false;
    } while (!stream.ended);
    return true;
}

void matrix_free(Matrix *matrix)
{
    if (!matrix)
        return;
    g_free(matrix->values);
    g_strfreev(matrix->names);
    g_free(matrix);
}

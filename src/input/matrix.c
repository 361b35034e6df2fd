#include "input/matrix.h"

#include <string.h>

#include "input/layout.h"
#include "input/marks.h"
#include "input/text.h"

typedef struct {
    const char *path;
    MatrixKind kind;
    Matrix *matrix;
    size_t capacity, first_line;
    size_t labels; /* 1 if each row begins with one */
    Marks marks;
} Reading;

static bool read_row(Reading *reading, const Records *records, GError **error)
{
    Matrix *matrix = reading->matrix;
    const size_t line = records->start.line, filled = records_filled(records);
    const size_t count = filled - MIN(reading->labels, filled);
    if (!matrix->rows) {
        matrix->columns = count;
        reading->first_line = line;
    }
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
        if (marks_read(&reading->marks, cell, line, &row[i]) ||
            (reading->kind == MATRIX_CHAIN && cell_read_not_finite(cell, &row[i])))
            continue;
        g_autofree char *excerpt = text_excerpt(cell->text, cell->length);
        return fail_input(error, "%s, line %zu: value %zu is `%s`, not a number", reading->path, line, i + 1, excerpt);
    }
    return true;
}

/* Whether a row that was taken for the header is rather data with a flaw, which must not vanish. */
static bool holds_numbers(char **names)
{
    size_t numbers = 0;
    for (char **name = names; *name; name++) {
        const Cell cell = {*name, strlen(*name), false};
        double number;
        numbers += cell_is_number(&cell) || cell_read_not_finite(&cell, &number);
    }
    return **names && (2 * numbers >= g_strv_length(names) || g_ascii_isdigit(names[0][**names == '-']));
}

/* pandas and R write row labels under an empty name, and pandas numbers columns that have none. */
static void find_start(Reading *reading, Layout *layout, const char *text)
{
    g_auto(Records) records = records_open(layout->body, layout->delimiter);
    if (!layout->names && records_next(&records) && !records.cells[0].length && records.count > 1 &&
        cell_is_one_of(&records.cells[1], (const char *[]){"0", NULL})) {
        layout->body = records.next;
        reading->labels = 1;
    } else if (layout->names && holds_numbers(layout->names)) {
        g_clear_pointer(&layout->names, g_strfreev);
        layout->body = (Place){text, 1};
    } else if (layout->names) {
        reading->labels = !*layout->names[0];
    }
}

static bool read_rows(Reading *reading, const char *text, GError **error)
{
    g_auto(Layout) layout = layout_detect(text, NULL);
    find_start(reading, &layout, text);
    g_auto(Records) records = records_open(layout.body, layout.delimiter);
    while (records_next(&records))
        if (!read_row(reading, &records, error))
            return false;

    Matrix *matrix = reading->matrix;
    if (!matrix->rows && reading->kind == MATRIX_COMPLETE)
        return fail_input(error, "%s holds no numbers", reading->path);
    g_autofree char *doubt = marks_doubt(&reading->marks, &reading->marks, layout.delimiter);
    if (doubt)
        return fail_input(error, "%s, %s", reading->path, doubt);
    if (layout.names && g_strv_length(layout.names) == reading->labels + matrix->columns)
        matrix->names = g_strdupv(layout.names + reading->labels);
    matrix->unmatched_header = !matrix->names && line_is_comment(text);
    return true;
}

Matrix *matrix_parse(const char *text, const char *path, MatrixKind kind, GError **error)
{
    g_autoptr(Matrix) matrix = g_new0(Matrix, 1);
    Reading reading = {.path = path, .kind = kind, .matrix = matrix};
    return read_rows(&reading, text, error) ? g_steal_pointer(&matrix) : NULL;
}

Matrix *matrix_read(const char *path, MatrixKind kind, GError **error)
{
    g_autofree char *text = text_read(path, DATA_FILE_LIMIT, error);
    if (!text)
        return NULL;
    if (kind == MATRIX_CHAIN) { /* without its line end, even a full row may have lost digits */
        char *last_end = strrchr(text, '\n');
        *(last_end ? last_end : text) = '\0';
    }
    return matrix_parse(text, path, kind, error);
}

void matrix_free(Matrix *matrix)
{
    if (!matrix)
        return;
    g_free(matrix->values);
    g_strfreev(matrix->names);
    g_free(matrix);
}

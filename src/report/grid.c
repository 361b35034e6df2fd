#include "report/grid.h"

/* The heading comes again after this many rows, so that one is always on the screen. */
enum { ROWS_TO_A_HEADING = 40 };

Grid *grid_new(const char *const *headings)
{
    Grid *grid = g_new(Grid, 1);
    *grid = (Grid){.cells = g_ptr_array_new_with_free_func(g_free)};
    for (; headings[grid->columns]; grid->columns++)
        grid_take(grid, g_strdup(headings[grid->columns]));
    return grid;
}

void grid_free(Grid *grid)
{
    if (!grid)
        return;
    g_ptr_array_unref(grid->cells);
    g_free(grid);
}

void grid_take(Grid *grid, char *cell)
{
    g_ptr_array_add(grid->cells, cell);
}

static size_t cell_width(const Grid *grid, size_t row, size_t column)
{
    return (size_t)g_utf8_strlen(grid_cell(grid, row, column), -1);
}

static void print_row(const Grid *grid, size_t row, const size_t *widths, FILE *out)
{
    g_autoptr(GString) line = g_string_new(NULL);
    for (size_t column = 0; column < grid->columns; column++) {
        const int padding = (int)(widths[column] - cell_width(grid, row, column));
        const char *cell = grid_cell(grid, row, column);
        if (column)
            g_string_append_printf(line, "  %*s%s", padding, "", cell);
        else
            g_string_append_printf(line, "%s%*s", cell, padding, "");
    }
    for (char *letter = line->str; *letter; letter++)
        if (g_ascii_iscntrl(*letter)) /* a name must not steer the terminal */
            *letter = ' ';
    fprintf(out, "%s\n", g_strchomp(line->str));
}

void grid_print(const Grid *grid, FILE *out)
{
    const size_t rows = grid_rows(grid);
    g_autofree size_t *widths = g_new0(size_t, grid->columns);
    for (size_t row = 0; row < rows; row++)
        for (size_t column = 0; column < grid->columns; column++)
            widths[column] = MAX(widths[column], cell_width(grid, row, column));
    for (size_t row = 0; row < rows; row++) {
        if (row > 1 && row % ROWS_TO_A_HEADING == 1 && rows - row > ROWS_TO_A_HEADING / 4) {
            fputc('\n', out);
            print_row(grid, 0, widths, out);
        }
        print_row(grid, row, widths, out);
    }
}

void grid_print_section(Grid *grid, FILE *out)
{
    if (grid_rows(grid) > 1) {
        fputc('\n', out);
        grid_print(grid, out);
    }
    grid_free(grid);
}

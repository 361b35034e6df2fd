/* Cells of plain text, to be laid out for a terminal or a page. The first row is the heading, and the first column
 * holds names. */
#pragma once

#include <glib.h>
#include <stdio.h>

typedef struct {
    size_t columns;
    GPtrArray *cells; /* strings, row after row */
} Grid;

/* `headings` ends with NULL. */
Grid *grid_new(const char *const *headings);
void grid_free(Grid *grid);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Grid, grid_free)

/* Appends a cell, and takes the string. */
void grid_take(Grid *grid, char *cell);

static inline size_t grid_rows(const Grid *grid)
{
    return grid->cells->len / grid->columns;
}

static inline const char *grid_cell(const Grid *grid, size_t row, size_t column)
{
    return grid->cells->pdata[row * grid->columns + column];
}

/* In aligned columns. A long grid repeats its heading. */
void grid_print(const Grid *grid, FILE *out);

/* Prints a blank line and the grid, unless it has only a heading, and frees it. */
void grid_print_section(Grid *grid, FILE *out);

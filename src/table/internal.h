/* What the readers of tables and matrices share. */
#pragma once

#include "table/data.h"
#include "table/records.h"

/* A file may use decimal points or decimal commas, and either mark could also be separating thousands. */
typedef struct {
    size_t line; /* of the first number with this mark, or 0 */
    char example[24];
    bool decimal; /* some number has it where no thousands separator could stand */
} Mark;

typedef struct {
    Mark point, comma;
} Marks;

/* Reads a finite number with either mark, and notes which it had. */
bool marks_read(Marks *marks, const Cell *cell, size_t line, double *number);

/* Adds what a column showed to what its file did. */
void marks_merge(Marks *file, const Marks *column);

/* NULL if the column's numbers can be read in only one way. Else "line 3: ...", saying why not. */
char *marks_doubt(const Marks *column, const Marks *file, char delimiter);

/* What a file's first rows show: what separates the cells, which row names them and where the data begin. */
typedef struct {
    char delimiter;
    size_t width;      /* the usual number of cells in a row; 0 if there are no rows */
    char **names;      /* the header's cells as written, or NULL; an empty one leaves its column unnamed */
    bool names_wanted; /* at least one is in the set that dialect_detect was given */
    Place body;
} Dialect;

/* Where a title, a comment or a row of units could pass for the header, the one with the most identifiers in the set
 * `wanted` is taken. It is NULL for a file that needs no header. */
Dialect dialect_detect(const char *text, GHashTable *wanted);
void dialect_clear(Dialect *dialect);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Dialect, dialect_clear)

/* A header as a formula names it: "mass (kg)" is mass_kg. Empty if it has no letter or digit. */
char *dialect_identifier(const char *written);

/* Appends the columns of `entry`'s table to `arrays`. The dialect has names. `wanted` is the set of identifiers that
 * the config uses. A flaw in one column is noted in that column; one in the rows is an error. */
bool columns_read(const Dialect *dialect, const char *path, const Entry *entry, GHashTable *wanted, GPtrArray *arrays,
                  GError **error);

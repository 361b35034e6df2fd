/* What the readers of tables and matrices share. */
#pragma once

#include "table/data.h"
#include "table/matrix.h"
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
    TextPlace body;
    size_t misfit_line, misfit_names; /* without names: a line that would be the header but for its length, or 0 */
} Dialect;

/* What `table(FILE, ...)` states. */
typedef struct {
    int64_t header;    /* the line of the header, 0 for none, or UNSET */
    char **names;      /* in place of the header's, or NULL */
    bool drop_missing; /* leave out rows in which a column that the model uses has no value */
} TableOptions;

/* `wanted` maps each name in the config's formulas, as written, to whether the model itself uses it. For `table.name`
 * it holds both that and the bare name, which maps to false. It is NULL for a file that needs no header. Where a title,
 * a comment or a row of units could pass for the header, the one with the most of these names is taken. */
Dialect dialect_detect(const char *text, GHashTable *wanted);
/* The same for a file whose header or names are stated. `names` is NULL if the stated line does not fit the rows. */
Dialect dialect_stated(const char *text, GHashTable *wanted, const TableOptions *options);
void dialect_clear(Dialect *dialect);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Dialect, dialect_clear)

/* A header as a formula names it: "mass (kg)" is mass_kg. Empty if ASCII can spell none of it. */
char *dialect_identifier(const char *written);

/* Appends the columns of `entry`'s table to `arrays`. The dialect has names. A flaw in one column is noted in that
 * column; one in the rows is an error. */
bool columns_read(const Dialect *dialect, const char *path, const Entry *entry, GHashTable *wanted, bool drop_missing,
                  GPtrArray *arrays, GError **error);

/* An IPAC table has keywords after backslashes, a header between bars, and rows of fixed width under that. */
bool ipac_recognise(const char *text);

/* The same table, line for line, with tabs between its cells. Sets `dialect`, which points into the result. */
char *ipac_convert(const char *text, Dialect *dialect);

/* Appends an array for each member of a JSON object, as Stan's data files have them. A bare array takes the key. */
bool json_data_read(const char *text, const char *path, const Entry *entry, GPtrArray *arrays, GError **error);

/* Appends the arrays of the table that `entry` names. `arguments` are those of `table(...)`, or NULL for a bare file.
 */
bool table_read(const Config *config, const Entry *entry, const char *arguments, GHashTable *wanted, GPtrArray *arrays,
                GError **error);

/* Sorts the keys of `order`, which maps texts to their order of appearance, into the array's levels, and renumbers its
 * values to match. */
void data_array_sort_levels(DataArray *array, GHashTable *order);

void data_array_take_matrix(DataArray *array, Matrix *matrix, const char *path);

/* Reads the numbers of a file that may use decimal points or decimal commas, and tells when a mark could as well be
 * separating thousands. */
#pragma once

#include "table/records.h"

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

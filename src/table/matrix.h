/* A text file of numbers alone, in rows of equal length. A title, a header and row labels are passed over. */
#pragma once

#include "base/error.h"

typedef struct {
    size_t rows, columns;
    double *values;        /* row-major */
    char **names;          /* from a header or a # line that has one for each column, and a NULL; else NULL */
    bool unmatched_header; /* the file begins with a # line, but has no such names */
} Matrix;

/* There is at least one number, and all are finite. */
Matrix *matrix_read(const char *path, GError **error);

/* The same for normalised text. `path` is for messages. */
Matrix *matrix_parse(const char *text, const char *path, GError **error);

typedef bool MatrixVisitor(void *context, const Matrix *block, GError **error);

/* Visits a sampler's text output in blocks of rows, if it has any. They may hold nan and inf. The writer may have been
 * stopped in the last row, which is then dropped, and `cut` says so. */
bool matrix_read_chain(const char *path, MatrixVisitor *visit, void *context, bool *cut, GError **error);

void matrix_free(Matrix *matrix);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Matrix, matrix_free)

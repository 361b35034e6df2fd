/* A text file of numbers alone, in rows of equal length. A title, a header and row labels are passed over. */
#pragma once

#include "base/error.h"

typedef struct {
    size_t rows, columns;
    double *values;        /* row-major */
    char **names;          /* from a header or a # line that has one for each column, and a NULL; else NULL */
    bool unmatched_header; /* the file begins with a # line, but has no such names */
} Matrix;

typedef enum {
    MATRIX_COMPLETE, /* at least one number, and all finite */
    MATRIX_CHAIN,    /* a program may still be writing it: any number of rows, the last perhaps cut; nan and inf too */
} MatrixKind;

Matrix *matrix_read(const char *path, MatrixKind kind, GError **error);

/* The same for normalised text. `path` is for messages. */
Matrix *matrix_parse(const char *text, const char *path, MatrixKind kind, GError **error);

void matrix_free(Matrix *matrix);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Matrix, matrix_free)

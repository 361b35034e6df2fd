/* The [data] section: constants, vectors, matrices and the columns of tables. */
#pragma once

#include "config/config.h"

typedef enum { DATA_SCALAR, DATA_VECTOR, DATA_MATRIX } DataShape;

/* From this row until the next mark, rows stand on consecutive lines. */
typedef struct {
    size_t row, line;
} LineMark;

typedef struct {
    char *name;   /* the key, or a column's header as an identifier */
    char *header; /* a column's header as written, else NULL */
    char *table;  /* the key of a column's table, else NULL */
    char *file;   /* where it was read from, else NULL */
    const Entry *entry;
    DataShape shape;
    size_t rows, columns; /* 1 where the shape has no such extent */
    double *values;       /* row-major; for a text column, indexes into `levels` */
    char **levels;        /* a text column's distinct values, sorted, and a NULL; else NULL */
    char *not_numeric;    /* for a text column: a message naming the first cell that is no number, and its line */
    char *unusable;       /* if a model must not use it (a missing value, an ambiguous number): the message */
    GArray *lines;        /* LineMark, shared by a table's columns; else NULL */
} DataArray;

typedef struct {
    GPtrArray *arrays;   /* DataArray */
    GPtrArray *formulas; /* Entry: values such as `2 * pi`, left to the formula compiler as constants */
} Data;

/* Fills shape, rows, columns and values from a dataset. It is passed in because only store/ calls HDF5. */
typedef bool DatasetReader(const char *file, const char *dataset, DataArray *array, GError **error);

/* The origin of a formula that a command adds to a fitted model. Its columns are read, but cost the model no rows. */
#define ORIGIN_COMMAND "the command line"

/* Collective: rank 0 reads the files and the others receive. `config` must outlive the result. */
Data *data_load(const Team *team, const Config *config, DatasetReader *read_dataset, GError **error);

void data_free(Data *data);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Data, data_free)

/* "radon.csv, line 17" for a row counted from 0, for messages. */
char *data_locate_row(const DataArray *array, size_t row);

/* Appends a scalar with no value yet to `arrays`, which owns it and frees it with data_array_free. */
DataArray *data_array_new(const char *name, const Entry *entry, GPtrArray *arrays);
void data_array_free(void *pointer);

/* Collective: copies rank 0's arrays, which come from `entries`, into the empty `arrays` of the others. */
void data_arrays_share(const Team *team, const GPtrArray *entries, GPtrArray *arrays);

/* Files in ArviZ's layout that are no runs: they have no checkpoints, and are written once. */
#pragma once

#include <stdint.h>

#include "base/error.h"
#include "base/schema.h"

typedef struct {
    const char *group;
    Variable variable; /* without `elements`, its axes count from 1 */
    bool has_draws;    /* the axes `chain` and `draw` come first */
} FileArray;

typedef struct ArrayFile ArrayFile;

/* Claims the space for `arrays`, of FileArray. Without `overwrite` it replaces only a file of its own kind, and it
 * never replaces a run. */
ArrayFile *array_file_new(const char *path, bool overwrite, const GArray *arrays, size_t chains, size_t draws,
                          GError **error);

/* Leaves nothing behind unless the file was finished. */
void array_file_free(ArrayFile *file);

/* Each array is written from its start to its end. In one of integers, NaN becomes -1. */
bool array_file_append(ArrayFile *file, size_t array, const double *values, size_t count, GError **error);

/* Gives the file its name. */
bool array_file_finish(ArrayFile *file, GError **error);

uint64_t array_file_size(const ArrayFile *file);

/* A variable of (chain, draw, ...) in a file of any origin. */
typedef struct {
    char *name;
    size_t chains, draws;
    size_t rows, row_length; /* the third axis, and all later ones together */
    int64_t dataset;
} DrawArray;

/* Those of a group in the order of their names: none if there is no such group. A run gives only its committed draws.
 */
GPtrArray *draw_arrays_open(const char *path, const char *group, GError **error);

/* Some rows at all draws, indexed [element][chain][draw]. */
bool draw_array_read(const DrawArray *array, size_t first_row, size_t rows, double *values, GError **error);

/* Whether `path` is an HDF5 file that a run wrote. */
bool path_is_run(const char *path);

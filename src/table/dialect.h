/* Works out from a file's first rows what separates the cells, which row names them and where the data begin. */
#pragma once

#include "table/records.h"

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

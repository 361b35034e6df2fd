/* A text table, as an array for each named column. */
#pragma once

#include "table/data.h"
#include "table/dialect.h"

/* Appends the columns of `entry`'s table to `arrays`. The dialect has names. `wanted` is the set of identifiers that
 * the config uses. A flaw in one column is noted in that column; one in the rows is an error. */
bool columns_read(const Dialect *dialect, const char *path, const Entry *entry, GHashTable *wanted, GPtrArray *arrays,
                  GError **error);

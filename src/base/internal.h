/* The compiler and the cache, for compile.c. A cache entry is one file, replaced by a rename, so jobs need no lock. */
#pragma once

#include "base/compile.h"

/* Builds in a temporary folder, with the command `compiler`. Adds to `inputs`, a set of absolute paths, every file
 * outside that folder which went into the library. */
GBytes *build_library(const Recipe *recipe, const char *const *compiler, GHashTable *inputs, GError **error);

/* Whether it makes a library for the CPU at hand. */
bool flag_is_native(const char *flag);

/* `compiler` identifies this node's compiler, and is NULL if it has none. Returns NULL on a miss. */
GBytes *cache_find(const Recipe *recipe, const char *compiler);

/* `inputs` is the set of files that a build has read since the real time `started`. A failure is only a warning. */
void cache_keep(const Recipe *recipe, const char *compiler, GHashTable *inputs, gint64 started, GBytes *library);

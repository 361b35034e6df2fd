/* The cache of compiled libraries, for compile.c. An entry is one file, replaced by a rename, so jobs need no lock. */
#pragma once

#include "base/compile.h"

/* `compiler` identifies this node's compiler, and is NULL if it has none. Returns NULL on a miss. */
GBytes *cache_find(const Recipe *recipe, const char *compiler);

/* `inputs` is the set of files that a build has read since the real time `started`. A failure is only a warning. */
void cache_keep(const Recipe *recipe, const char *compiler, GHashTable *inputs, gint64 started, GBytes *library);

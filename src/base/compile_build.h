/* Runs the compiler, for compile.c. */
#pragma once

#include "base/compile.h"

/* Builds in a temporary folder, with the command `compiler`. Adds to `inputs`, a set of absolute paths, every file
 * outside that folder which went into the library. */
GBytes *build_library(const Recipe *recipe, const char *const *compiler, GHashTable *inputs, GError **error);

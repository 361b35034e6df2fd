/* Compiles source to a shared library through a cache, and loads it. The cache is $MCMC_CACHE, or mcmc-mpi in the
 * user's cache folder. */
#pragma once

#include "base/team.h"

/* Collective: rank 0 compiles generated C for this CPU, unless the cache has it, and every rank loads it. `flags` and
 * `libraries` end with NULL. Returns a handle for dlsym and dlclose. */
void *compile_text(const Team *team, const char *source, const char *const *flags, const char *const *libraries,
                   GError **error);

/* Compiles source to a shared library through a cache, and loads it. The cache is $MCMC_CACHE, or mcmc-mpi in the
 * user's cache folder. Only rank 0 looks at it, and a hit needs no compiler. */
#pragma once

#include "base/team.h"

typedef enum { LANGUAGE_C, LANGUAGE_CXX, LANGUAGE_FORTRAN } Language;

/* Whether `path` ends like a source file, and of which language. */
bool compile_language(const char *path, Language *language);

/* A file of ours, written to a folder on the include path. All but headers are compiled, before the user's files. */
typedef struct {
    const char *name, *text;
} SuppliedFile;

/* Every list ends with NULL, and may be NULL. */
typedef struct {
    Language language;
    const char *const *compiler; /* NULL: $CC, $CXX or $FC, else the usual name */
    const char *const *flags, *const *libraries;
    const SuppliedFile *supplied;
    const char *const *sources; /* absolute paths */
    const char *folder;         /* where relative paths in the flags start; NULL if there are none */
} Recipe;

/* Collective: rank 0 compiles generated C, unless the cache has it, and every rank loads it. The instruction set is the
 * best of AVX-512, AVX2 and the baseline that all ranks have, or that which $MCMC_ISA names. `flags`
 * ends with NULL. Returns a handle for dlsym and dlclose. */
void *compile_text(const Team *team, const char *source, const char *const *flags, GError **error);

/* Collective: gives every rank the bytes of the library. Source that does not compile is bad input. */
GBytes *compile_recipe(const Team *team, const Recipe *recipe, GError **error);

/* Puts a library in a file in memory. Returns its descriptor, or -1, and sets a path for dlopen. */
int compile_place(GBytes *library, char **path, GError **error);

/* A file's SHA-256, or NULL if it cannot be read. */
char *compile_checksum(const char *path);

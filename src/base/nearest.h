#pragma once

#include <stddef.h>

/* The candidate that `name` is most likely a misspelling of, or NULL if none is close. */
const char *nearest_name(const char *name, const char *const *candidates, size_t count);

/* "did you mean `seed`?", or else a list of all the candidates, which end with NULL. Free it with g_free. */
char *nearest_advice(const char *name, const char *const *candidates);

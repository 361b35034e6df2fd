#pragma once

#include <stddef.h>

/* The candidate that `name` is most likely a misspelling of, or NULL if none is close. */
const char *nearest_name(const char *name, const char *const *candidates, size_t count);

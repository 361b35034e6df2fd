#pragma once

#include <glib.h>

/* Cobaya writes no .paramnames or .ranges. This takes labels, bounds and roles from the lines of the .updated.yaml that
 * it writes instead, into the Descriptions in `by_name`. It knows that layout alone, and passes over the rest. */
void cobaya_describe(char **lines, GHashTable *by_name);

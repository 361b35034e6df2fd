/* Bayes factors between runs, from the evidence in their records. */
#pragma once

#include <stdio.h>

#include "base/error.h"
#include "base/json.h"

/* {"runs": [{"run", "log_evidence", "log_bayes_factor", "probability"}], "notes"}, the best first and those without an
 * evidence last. Bad input if fewer than two have one. `paths` ends with NULL. */
json_t *comparison_new(char *const *paths, GError **error);

void comparison_print(const json_t *comparison, FILE *out);

/* Models ranked by how well they predict each observation when it is left out. */
#pragma once

#include <stdio.h>

#include "base/error.h"
#include "base/json.h"

/* {"runs": [...], "notes"}, the best first, as docs/predict.md lists it. `paths` ends with NULL. */
json_t *cross_validation_new(char *const *paths, bool pointwise, GError **error);

void cross_validation_print(const json_t *comparison, FILE *out);

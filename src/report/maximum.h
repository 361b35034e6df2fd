/* What `maximize` found, for people and for programs. */
#pragma once

#include <stdio.h>

#include "maximize/maximize.h"

/* Sentences on what the figures do not show: bounds, missing errors, other maxima. */
GPtrArray *maximum_notes(const Maximum *maximum);

void maximum_print(const Maximum *maximum, const GPtrArray *notes, FILE *out);
json_t *maximum_json(const Maximum *maximum, const GPtrArray *notes);

/* Leaves out the parameters that are on a bound. The Newton must have a covariance. */
bool maximum_write_covmat(const Maximum *maximum, const char *path, GError **error);

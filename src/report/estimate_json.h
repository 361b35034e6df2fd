/* What the JSON of `summary` and of `diagnose` have in common. */
#pragma once

#include <stdio.h>

#include "draws/samples.h"
#include "stats/estimate.h"

void json_set_number(json_t *object, const char *key, double value);

/* "rhat", "ess_bulk", "ess_tail" and "stuck". */
void json_set_diagnostics(json_t *object, const Estimate *estimate);

/* "state", "chains", "draws" and "notes". */
void json_set_origin(json_t *object, const Samples *samples, const GPtrArray *notes);

/* Prints the object and frees it. */
void json_print_new(json_t *object, FILE *out);

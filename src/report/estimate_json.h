/* What the commands' JSON has in common. An undefined figure is null. */
#pragma once

#include <stdio.h>

#include "draws/samples.h"
#include "stats/estimate.h"

void json_set_number(json_t *object, const char *key, double value);
json_t *json_numbers(const double *numbers, size_t count);
json_t *json_sentences(const GPtrArray *notes);

/* {"value", "error"} */
json_t *json_estimate(double value, double error);
/* object[key][part], or NaN. */
double json_figure(const json_t *object, const char *key, const char *part);

/* "rhat", "ess_bulk", "ess_tail" and "stuck". */
void json_set_diagnostics(json_t *object, const Estimate *estimate);

/* "state", "chains", "draws" and "notes". */
void json_set_origin(json_t *object, const Samples *samples, const GPtrArray *notes);

/* Prints the object and frees it. */
void json_print_new(json_t *object, FILE *out);

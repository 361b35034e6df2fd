/* Runs and quantities as a command's words name them. */
#pragma once

#include "draws/samples.h"

/* Opens the runs that `*words` starts with, and moves past them to the names of quantities. Runs of one name get as
 * much of their folders as tells them apart. */
GPtrArray *selection_open_runs(char ***words, double burn_in, GError **error);

/* Whether `name` is that of the column or of its whole vector. */
bool column_answers_to(const Schema *schema, size_t column, const char *name);

/* Bad input, with the nearest name. */
bool selection_fail_unknown(const Samples *const *runs, size_t count, const char *name, GError **error);

/* A view of those of the named parameters and derived quantities that `whole` has, in the order of `names`, and of its
 * `lp`. All count among `parameters`, so their roles tell them apart. `whole` must outlive it. */
Samples *selection_new(const Samples *whole, char *const *names);

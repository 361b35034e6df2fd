#pragma once

#include <stdio.h>

#include "report/grid.h"
#include "stats/estimate.h"

/* The table that ends a run: a row for each of the schema's first `count` columns. Of a long vector it shows the first
 * elements and the one with the lowest ESS. */
void table_print(FILE *out, const Schema *schema, const Estimate *estimates, size_t count);

/* Appends the cells name, mean, sd and median. */
void table_add_location(Grid *grid, const Column *column, const Estimate *estimate);

/* Appends the cells MCSE, R-hat and ESS, or the reason that there are none. */
void table_add_diagnostics(Grid *grid, const Estimate *estimate);

#pragma once

#include <stdio.h>

#include "diagnose/estimate.h"

/* The table that ends a run: a row for each of the schema's first `count` columns. */
void table_print(FILE *out, const Schema *schema, const Estimate *estimates, size_t count);

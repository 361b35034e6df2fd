/* Decimal numbers, correctly rounded and in any locale. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* Reads all of `length` characters as a finite number, with `point` as the decimal mark. Fortran's 1.0D+03 and 1.0-100
 * count, as does a typeset minus sign. */
bool number_parse(const char *text, size_t length, char point, double *number);

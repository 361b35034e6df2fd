/* cmocka, with the headers that it needs first and the checks that it lacks. */
#pragma once

#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#define assert_near(value, expected, tolerance) check_near(#value, value, expected, tolerance, __FILE__, __LINE__)

static inline void check_near(const char *what, double value, double expected, double tolerance, const char *file,
                              int line)
{
    if (value == expected || fabs(value - expected) <= tolerance)
        return;
    print_error("%s is %.17g, not within %g of %.17g\n", what, value, tolerance, expected);
    _fail(file, line);
}

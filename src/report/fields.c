#include "report/fields.h"

#include <float.h>
#include <math.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>

enum {
    DIGITS = 17,
    LARGEST_EXPONENT = 99, /* of the quick path */
    SMALLEST_PLAIN_EXPONENT = -4,
};

/* What brings a number with this decimal exponent to DIGITS digits before the point. */
static long double scale_for(int exponent)
{
    static long double scales[2 * LARGEST_EXPONENT + 1];
    long double *scale = &scales[exponent + LARGEST_EXPONENT];
    if (*scale == 0)
        *scale = powl(10, DIGITS - 1 - exponent);
    return *scale;
}

static void write_eight(char *into, uint32_t number)
{
    for (int place = 6; place >= 0; place -= 2, number /= 100) {
        into[place] = (char)('0' + number % 100 / 10);
        into[place + 1] = (char)('0' + number % 10);
    }
}

/* Returns the decimal exponent. */
static int find_digits(double magnitude, char digits[DIGITS])
{
    int binary;
    frexp(magnitude, &binary);
    int exponent = (int)floor((binary - 1) * (G_LN2 / G_LN10));
    long long whole = llrintl(magnitude * scale_for(exponent));
    if (whole >= 100000000000000000)
        whole = llrintl(magnitude * scale_for(++exponent));
    digits[0] = (char)('0' + whole / 10000000000000000);
    write_eight(digits + 1, (uint32_t)(whole / 100000000 % 100000000));
    write_eight(digits + 9, (uint32_t)(whole % 100000000));
    return exponent;
}

/* printf's exact arithmetic would be most of an export's time. Seventeen digits leave a margin of 5e-18 of the value,
 * and scaling with a 64-bit significand errs by under a tenth of that. */
char *field_number(char *into, double value)
{
    const double magnitude = fabs(value);
    if (magnitude == 0 || isnan(value))
        return g_stpcpy(into, isnan(value) ? "nan" : "0");
    if (LDBL_MANT_DIG < 64 || magnitude < 1e-90 || magnitude > 1e90)
        return into + snprintf(into, FIELD_NUMBER_SIZE, "%.17g", value);

    char digits[DIGITS];
    const int exponent = find_digits(magnitude, digits);
    const gboolean plain = exponent >= SMALLEST_PLAIN_EXPONENT && exponent < DIGITS;
    const int before_point = plain ? MAX(exponent + 1, 0) : 1;
    int count = DIGITS;
    while (count > before_point && digits[count - 1] == '0')
        count--;
    *into = '-';
    into += value < 0;
    into = before_point ? mempcpy(into, digits, before_point) : mempcpy(into, "0.000", 1 - exponent);
    if (before_point && count > before_point)
        *into++ = '.';
    into = mempcpy(into, digits + before_point, count - before_point);
    if (plain)
        return into;
    const char suffix[] = {'e', exponent < 0 ? '-' : '+', (char)('0' + ABS(exponent) / 10),
                           (char)('0' + ABS(exponent) % 10)};
    return mempcpy(into, suffix, sizeof suffix);
}

void field_append_text(GString *line, const char *text)
{
    g_autoptr(GString) field = g_string_new(text);
    if (*text && strchr("=+-@\t\r", *text))
        g_string_prepend_c(field, '\'');
    g_string_replace(field, "\"", "\"\"", 0);
    g_string_append_printf(line, strpbrk(text, "\",;\t\r\n") ? "\"%s\"" : "%s", field->str);
}

#include "config/number.h"

#include <float.h>
#include <glib.h>
#include <math.h>
#include <stdint.h>
#include <string.h>

#define MINUS_SIGN "\xE2\x88\x92"

enum {
    EXACT_DIGITS = 19,      /* fit in 64 bits */
    EXACT_POWER = 22,       /* the last power of ten that a double holds exactly */
    EXACT_LONG_POWER = 27,  /* and that a significand of 64 bits does */
    EXPONENT_CAP = 1000000, /* far outside any double, and far from overflow */
};

static const long double powers_of_ten[] = {1e0L,  1e1L,  1e2L,  1e3L,  1e4L,  1e5L,  1e6L,  1e7L,  1e8L,  1e9L,
                                            1e10L, 1e11L, 1e12L, 1e13L, 1e14L, 1e15L, 1e16L, 1e17L, 1e18L, 1e19L,
                                            1e20L, 1e21L, 1e22L, 1e23L, 1e24L, 1e25L, 1e26L, 1e27L};

typedef struct {
    const char *at, *end;
} Cursor;

/* Returns -1 or 1, or 0 where no sign stands. */
static inline int take_sign(Cursor *cursor)
{
    if (cursor->at < cursor->end && (*cursor->at == '-' || *cursor->at == '+'))
        return *cursor->at++ == '-' ? -1 : 1;
    if (cursor->end - cursor->at < 3 || memcmp(cursor->at, MINUS_SIGN, 3) != 0)
        return 0;
    cursor->at += 3;
    return -1;
}

/* Appends digits to `value`, which wraps if they are too many. Returns their count. */
static inline ptrdiff_t take_digits(Cursor *cursor, uint64_t *value)
{
    const char *start = cursor->at;
    for (; cursor->at < cursor->end && (unsigned)(*cursor->at - '0') < 10; cursor->at++)
        *value = 10 * *value + (*cursor->at - '0');
    return cursor->at - start;
}

/* Fortran drops the letter before an exponent of three digits. */
static bool take_exponent(Cursor *cursor, bool letter_optional, int64_t *exponent)
{
    const char letter = *cursor->at | ('a' - 'A');
    const bool lettered = letter == 'e' || letter == 'd';
    cursor->at += lettered;
    const int sign = take_sign(cursor);
    uint64_t size = 0;
    const ptrdiff_t digits = take_digits(cursor, &size);
    *exponent = (sign < 0 ? -1 : 1) * (int64_t)MIN(size, EXPONENT_CAP);
    if (cursor->at != cursor->end || !digits || digits > EXACT_DIGITS)
        return false;
    return lettered || (letter_optional && sign && digits == 3 && size >= 100);
}

/* One operation on exact operands rounds correctly (Clinger 1990). In a wider type so does the second rounding, unless
 * the first lands halfway between two doubles. */
static inline bool scale_exactly(uint64_t significand, int64_t exponent, double *number)
{
    if (significand <= UINT64_C(1) << DBL_MANT_DIG && ABS(exponent) <= EXACT_POWER) {
        const double power = (double)powers_of_ten[ABS(exponent)];
        *number = exponent < 0 ? (double)significand / power : (double)significand * power;
        return true;
    }
    if ((LDBL_MANT_DIG != 64 && LDBL_MANT_DIG != 113) || ABS(exponent) > EXACT_LONG_POWER)
        return false;
    const long double power = powers_of_ten[ABS(exponent)];
    const long double wide = exponent < 0 ? significand / power : significand * power;
    *number = (double)wide;
    const long double mirrored = wide + (wide - *number);
    return wide == *number || (double)mirrored != mirrored;
}

static double scale_slowly(const char *digits, const char *end, int64_t exponent)
{
    g_autoptr(GString) plain = g_string_sized_new(64);
    for (; digits < end; digits++)
        if (g_ascii_isdigit(*digits))
            g_string_append_c(plain, *digits);
    char suffix[32];
    g_snprintf(suffix, sizeof suffix, "e%" G_GINT64_FORMAT, exponent);
    return g_ascii_strtod(g_string_append(plain, suffix)->str, NULL);
}

bool number_parse(const char *text, size_t length, char point, double *number)
{
    Cursor cursor = {text, text + length};
    const int sign = take_sign(&cursor);
    const char *first_digit = cursor.at;
    uint64_t significand = 0;
    ptrdiff_t digits = take_digits(&cursor, &significand), decimals = 0;
    if (cursor.at < cursor.end && *cursor.at == point) {
        cursor.at++;
        decimals = take_digits(&cursor, &significand);
    }
    const char *digits_end = cursor.at;
    int64_t exponent = 0;
    if (!(digits + decimals) || (cursor.at < cursor.end && !take_exponent(&cursor, digits <= 1 && decimals, &exponent)))
        return false;

    digits += decimals;
    for (const char *zero = first_digit; digits > EXACT_DIGITS && (*zero == '0' || *zero == point); zero++)
        digits -= *zero == '0';
    if (digits > EXACT_DIGITS || !scale_exactly(significand, exponent - decimals, number))
        *number = scale_slowly(first_digit, digits_end, exponent - decimals);
    if (sign < 0)
        *number = -*number;
    return isfinite(*number);
}

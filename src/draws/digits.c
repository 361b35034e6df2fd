#include "draws/digits.h"

#include <float.h>
#include <math.h>

/* Between these places plain decimals are easier to read than powers of ten. */
enum { SMALLEST_PLAIN_PLACE = -4, LARGEST_PLAIN_PLACE = 7 };

/* Before the point: in plain decimals, and in front of a power of ten. */
enum { MOST_EXTRA_PLACES = 4, MOST_EXTRA_MANTISSA_PLACES = 1 };

static int leading_place(double value)
{
    return (int)floor(log10(fabs(value)));
}

Digits digits_for(double value, double uncertainty)
{
    if (!isfinite(value) || !isnormal(uncertainty))
        return (Digits){.anchors = {NAN, NAN, NAN}, .exact = true};
    const int first = leading_place(fmax(fabs(value), uncertainty));
    /* 0.0996 rounds to 0.10, which has its two digits a place higher. */
    const int last = MAX(leading_place(uncertainty / 0.995) - 1, first - DBL_DIG);
    const bool plain = first >= SMALLEST_PLAIN_PLACE && (first <= LARGEST_PLAIN_PLACE || last <= 0);
    return (Digits){first, last, plain ? 0 : first, .anchors = {NAN, NAN, NAN}};
}

Digits digits_of_estimate(const Estimate *estimate, const Column *column)
{
    const double width = estimate->interval68[1] - estimate->interval68[0];
    Digits digits = digits_for(estimate->median, width > 0 ? fmin(estimate->sd, width) : estimate->sd);
    digits.anchors[0] = estimate->interval95[0] >= 0 || estimate->interval95[1] <= 0 ? 0 : NAN;
    digits.anchors[1] = column->periodic ? NAN : column->lower;
    digits.anchors[2] = column->periodic ? NAN : column->upper;
    return digits;
}

Digits digits_at(Digits digits, double value)
{
    if (digits.exact || !isfinite(value))
        return digits;
    /* Heavy tails can put a mean or an interval's end far beyond the scale of the median. */
    const int extra = digits.exponent ? MOST_EXTRA_MANTISSA_PLACES : MOST_EXTRA_PLACES;
    if (fabs(value) > pow(10, digits.first_place + extra + 1))
        return digits_for(value, fabs(value) / 10);
    double gap = INFINITY;
    for (size_t i = 0; i < G_N_ELEMENTS(digits.anchors); i++)
        gap = fmin(gap, fabs(value - digits.anchors[i]));
    return isnormal(gap) && gap < pow(10, digits.last_place + 1) ? digits_for(value, gap) : digits;
}

char *format_fixed(double value, int decimals)
{
    if (isnan(value))
        return g_strdup("-");
    const bool rounds_to_zero = fabs(value) < 0.5 * pow(10, -decimals);
    return g_strdup_printf("%.*f", decimals, rounds_to_zero ? 0 : value);
}

char *digits_format_mantissa(Digits digits, double value)
{
    if (digits.exact && !isnan(value))
        return g_strdup_printf("%.10g", value);
    const int place = digits.last_place - digits.exponent;
    const double mantissa = value / pow(10, digits.exponent), step = pow(10, place);
    return format_fixed(place > 0 ? round(mantissa / step) * step : mantissa, MAX(-place, 0));
}

char *digits_format(Digits digits, double value)
{
    digits = digits_at(digits, value);
    g_autofree char *mantissa = digits_format_mantissa(digits, value);
    return digits.exponent && isfinite(value) ? g_strdup_printf("%se%d", mantissa, digits.exponent)
                                              : g_steal_pointer(&mantissa);
}

char *digits_format_interval(Digits digits, const double interval[2])
{
    if (isnan(interval[0]))
        return g_strdup("-");
    const double width = interval[1] - interval[0];
    if (!digits.exact && isnormal(width) && width < pow(10, digits.last_place + 1)) {
        const Digits finer = digits_for(fmax(fabs(interval[0]), fabs(interval[1])), width);
        digits.last_place = finer.last_place;
        digits.exponent = finer.exponent;
    }
    g_autofree char *lower = digits_format(digits, interval[0]), *upper = digits_format(digits, interval[1]);
    return g_strdup_printf("[%s, %s]", lower, upper);
}

char *format_with_error(double value, double error)
{
    const Digits digits = digits_for(value, error);
    g_autofree char *centre = digits_format(digits, value), *spread = digits_format(digits, error);
    return g_strdup_printf("%s +/- %s", centre, spread);
}

char *format_error(double error)
{
    return digits_format(digits_for(error, error), error);
}

char *format_rhat(double rhat)
{
    return rhat > 999 ? g_strdup(">999") : format_fixed(rhat, 3);
}

char *format_ess(const Estimate *estimate, double ess)
{
    const char *reason = estimate->constant     ? "constant"
                         : estimate->not_finite ? "not finite"
                         : estimate->stuck      ? "stuck"
                                                : NULL;
    return reason ? g_strdup(reason) : format_fixed(floor(ess), 0);
}

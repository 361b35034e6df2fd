#include "formula/ir/special.h"

#include <float.h>
#include <math.h>

#include "formula/runtime/lanes.h"

/* The expansions need about the square root of the largest shape. Past this many terms they give NaN. */
enum { MAX_TERMS = 100000 };

double stirling_error(double x)
{
    return x < SERIES_START ? lgamma(x) - ((x - 0.5) * log(x) - x + LOG_SQRT_2PI) : stirling_series(splat(x))[0];
}

double digamma(double x)
{
    const double positive = x > 0 ? x : 1 - x;
    const double value = log(positive) - 0.5 / positive + lanes_stirling_derivative(splat(positive))[0];
    return x > 0 ? value : value - M_PI / tan(M_PI * x);
}

static double log_complement(double log_mass)
{
    return log_mass > -M_LN2 ? log(-expm1(log_mass)) : log1p(-exp(log_mass));
}

double log_shortfall(double ratio)
{
    return log(ratio) - (ratio - 1);
}

/* The value so far of b0 + a1 / (b1 + a2 / ...), by Callbackz's method. */
typedef struct {
    double value, upper, lower;
} Fraction;

static double off_zero(double x)
{
    return fabs(x) < 1e-300 ? 1e-300 : x;
}

/* Returns whether the value has settled. */
static bool fraction_extend(Fraction *fraction, double a, double b)
{
    fraction->lower = 1 / off_zero(b + a * fraction->lower);
    fraction->upper = off_zero(b + a / fraction->upper);
    const double change = fraction->upper * fraction->lower;
    fraction->value *= change;
    return !(fabs(change - 1) > 2 * DBL_EPSILON);
}

/* DLMF 8.7.1 */
static double gamma_series(double x, double shape)
{
    double term = 1 / shape, sum = term;
    for (int k = 1; k < MAX_TERMS; k++) {
        term *= x / (shape + k);
        sum += term;
        if (term < sum * DBL_EPSILON / 4)
            return sum;
    }
    return NAN;
}

/* The even part of DLMF 8.9.2. */
static double gamma_fraction(double x, double shape)
{
    const double start = x + 1 - shape;
    Fraction fraction = {start, start, 0};
    for (int k = 1; k < MAX_TERMS; k++)
        if (fraction_extend(&fraction, k * (shape - k), start + 2 * k))
            return 1 / fraction.value;
    return NAN;
}

double log_gamma_tail(double x, double shape, bool above)
{
    if (isnan(x) || !(shape > 0))
        return NAN;
    if (x <= 0 || isinf(x))
        return (x <= 0) == above ? 0 : -INFINITY;
    const double front = shape * log_shortfall(x / shape) + 0.5 * log(shape) - LOG_SQRT_2PI - stirling_error(shape);
    const bool found_above = x > shape + 1;
    const double found = front + log(found_above ? gamma_fraction(x, shape) : gamma_series(x, shape));
    return found_above == above ? found : log_complement(found);
}

/* DLMF 8.17.22 */
static double beta_fraction(double x, double a, double b)
{
    Fraction fraction = {1, 1, 0};
    for (int m = 0; m < MAX_TERMS; m++) {
        fraction_extend(&fraction, -(a + m) * (a + b + m) * x / ((a + 2 * m) * (a + 2 * m + 1)), 1);
        if (fraction_extend(&fraction, (m + 1) * (b - m - 1) * x / ((a + 2 * m + 1) * (a + 2 * m + 2)), 1))
            return 1 / (a * fraction.value);
    }
    return NAN;
}

double log_beta_below(double x, double a, double b)
{
    if (isnan(x) || !(a > 0 && b > 0))
        return NAN;
    if (x <= 0 || x >= 1)
        return x <= 0 ? -INFINITY : 0;
    const double total = a + b;
    const double front = a * log_shortfall(x * total / a) + b * log_shortfall((1 - x) * total / b) +
                         0.5 * log(a * b / total) - LOG_SQRT_2PI + stirling_error(total) - stirling_error(a) -
                         stirling_error(b);
    if (x < (a + 1) / (total + 2))
        return front + log(beta_fraction(x, a, b));
    return log_complement(front + log(beta_fraction(1 - x, b, a)));
}

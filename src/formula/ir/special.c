#include "formula/ir/special.h"

#include <float.h>
#include <gsl/gsl_sf_erf.h>
#include <math.h>

#include "formula/runtime/lanes.h"

/* The expansions need about the square root of the largest shape. Past this many terms they give NaN. */
enum { MAX_TERMS = 100000 };

/* Below this shape nearly all the mass is next to zero, and the rest needs a series of its own to keep its digits. */
#define SMALL_SHAPE 1e-3

/* From this shape up, the saddle-point approximation is good to 1e-8. */
#define LARGE_SHAPE 1e7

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

static double log_inv_logit(double x)
{
    return fmin(x, 0) - log1p(exp(-fabs(x)));
}

/* shape (ln r - (r - 1)), where r = 1 + excess / shape. Far from 1, `log_ratio` has more of its digits. */
static double scaled_shortfall(double shape, double excess, double log_ratio)
{
    return fabs(excess) < shape / 2 ? shape * (log1p(excess / shape) - excess / shape) : shape * log_ratio - excess;
}

/* ln Gamma(x + step) - ln Gamma(x), with all its digits for a step below SMALL_SHAPE. */
static double log_gamma_step(double x, double step)
{
    double sum = 0;
    while (x < SERIES_START)
        sum -= log1p(step / x++);
    return sum + (x - 0.5) * log1p(step / x) +
           step * (log(x + step) - 1 + lanes_stirling_derivative(splat(x + step / 2))[0]);
}

/* The lower tail for a small shape, less its leading power: DLMF 8.7.1 with a `ratio` of 0, and 8.17.7 at the
 * point `ratio`, with x b times that. */
static double log_small_shape_series(double x, double ratio, double shape)
{
    double term = 1, sum = 0;
    for (int k = 1; k < MAX_TERMS && fabs(term) > DBL_EPSILON / 4; k++) {
        term *= ratio - x / k;
        sum += term / (shape + k);
    }
    return log1p(shape * sum) - log_gamma_step(1, shape);
}

/* The mass below a point, by Barndorff-Nielsen's r*. `drop` is the log density there less its peak, `z` the Wald
 * statistic, and `skew` the limit of the correction at the peak, which stands in where z is under `near`. */
static double log_saddle_point_tail(double drop, double z, double near, double skew)
{
    const double root = copysign(sqrt(-2 * drop), z);
    const double score = root + (fabs(z) < near ? skew : log(z / root) / root);
    return score < -1e30 ? drop : gsl_sf_log_erfc(-score * M_SQRT1_2) - M_LN2;
}

/* The value so far of b0 + a1 / (b1 + a2 / ...), by Lentz's method. */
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

double log_gamma_density(double x, double shape)
{
    return scaled_shortfall(shape, x - shape, log(x) - log(shape)) + 0.5 * log(shape) - LOG_SQRT_2PI -
           stirling_error(shape);
}

double log_gamma_tail(double x, double shape, bool above)
{
    if (isnan(x) || !(shape > 0))
        return NAN;
    if (x <= 0 || isinf(x))
        return (x <= 0) == above ? 0 : -INFINITY;
    const double sd = sqrt(shape), sign = above ? -1 : 1;
    if (shape > LARGE_SHAPE && x > shape / 2 && x < 2 * shape)
        return log_saddle_point_tail(scaled_shortfall(shape, x - shape, log(x / shape)), sign * (x - shape) / sd,
                                     1e-4 * sd, sign / (3 * sd));
    const bool found_above = x > shape + 1;
    const double found =
        !found_above && shape < SMALL_SHAPE
            ? shape * log(x) + log_small_shape_series(x, 0, shape)
            : log_gamma_density(x, shape) + log(found_above ? gamma_fraction(x, shape) : gamma_series(x, shape));
    return found_above == above ? found : log_complement(found);
}

/* The even part of DLMF 8.17.22, in terms of gap = a (1 - x) - b x so that nothing cancels near x = 1 (DiDonato and
 * Morris 1992). */
static double beta_fraction(double x, double gap, double a, double b)
{
    const double start = a * (gap + 1) / (a + 1);
    Fraction fraction = {start, start, 0};
    for (int m = 1; m < MAX_TERMS; m++) {
        const double span = a + (2 * m - 1), common = m * (b - m) * x / span;
        if (fraction_extend(&fraction, common * (a + (m - 1)) / span * (a + b + (m - 1)) * x,
                            m + common + (a + m) / (span + 2) * (gap + 1 + m * (2 - x))))
            return 1 / fraction.value;
    }
    return NAN;
}

static double beta_gap(double log_odds, double a, double b)
{
    return a / (1 + exp(log_odds)) - b / (1 + exp(-log_odds));
}

static double beta_drop(double log_odds, double a, double b)
{
    const double gap = beta_gap(log_odds, a, b);
    return scaled_shortfall(a, -gap, log_inv_logit(log_odds) + log1p(b / a)) +
           scaled_shortfall(b, gap, log_inv_logit(-log_odds) + log1p(a / b));
}

double log_beta_density(double log_odds, double a, double b)
{
    return beta_drop(log_odds, a, b) + 0.5 * log(a / (a + b) * b) - LOG_SQRT_2PI + stirling_error(a + b) -
           stirling_error(a) - stirling_error(b);
}

/* For an x below (a + 1) / (a + b + 2), where the expansions converge. */
static double log_beta_near_tail(double log_odds, double a, double b)
{
    const double x = 1 / (1 + exp(-log_odds));
    if (a < SMALL_SHAPE)
        return a * log_inv_logit(log_odds) + log_gamma_step(b, a) + log_small_shape_series(b * x, x, a);
    return log_beta_density(log_odds, a, b) + log(beta_fraction(x, beta_gap(log_odds, a, b), a, b));
}

double log_beta_below(double log_odds, double a, double b)
{
    if (isnan(log_odds) || !(a > 0 && b > 0))
        return NAN;
    if (isinf(log_odds))
        return log_odds < 0 ? -INFINITY : 0;
    const double gap = beta_gap(log_odds, a, b), sd = sqrt(a / (a + b) * b);
    if (fmin(a, b) > LARGE_SHAPE && fabs(gap) < fmin(a, b) / 2)
        return log_saddle_point_tail(beta_drop(log_odds, a, b), -gap / sd, 1e-4 * sd, (b - a) / (a + b) / (3 * sd));
    if (log_odds < log((a + 1) / (b + 1)))
        return log_beta_near_tail(log_odds, a, b);
    return log_complement(log_beta_near_tail(-log_odds, b, a));
}

#include "stats/location.h"

#include "numeric/dense.h"
#include "stats/autocovariance.h"

/* Rayleigh's test: for a uniform angle, ESS times the squared length of the mean unit vector passes this one time in
 * 20,000. A longer vector than this is a direction however low the ESS. */
static const double RAYLEIGH_LIMIT = 10, CLEAR_RESULTANT = 0.25;

Estimate estimate_undefined(void)
{
    return (Estimate){.mean = NAN,
                      .sd = NAN,
                      .median = NAN,
                      .mcse = NAN,
                      .interval68 = {NAN, NAN},
                      .interval95 = {NAN, NAN},
                      .rhat = NAN,
                      .ess_bulk = NAN,
                      .ess_tail = NAN,
                      .ess = NAN};
}

Estimate estimate_constant(double value)
{
    Estimate estimate = estimate_undefined();
    estimate.constant = true;
    estimate.mean = value;
    estimate.sd = 0;
    estimate_set_exact_quantiles(&estimate, (Sorted){&value, NULL, 1});
    return estimate;
}

void estimate_set_quantiles(Estimate *estimate, QuantileFunction *quantile, const void *context)
{
    estimate->median = quantile(context, 0.5);
    estimate->interval68[0] = quantile(context, 0.16);
    estimate->interval68[1] = quantile(context, 0.84);
    estimate->interval95[0] = quantile(context, 0.025);
    estimate->interval95[1] = quantile(context, 0.975);
}

static double exact_quantile(const void *sorted, double probability)
{
    return sorted_quantile(*(const Sorted *)sorted, probability);
}

void estimate_set_exact_quantiles(Estimate *estimate, Sorted sorted)
{
    estimate_set_quantiles(estimate, exact_quantile, &sorted);
}

double wrapping_shift(double median, const Column *column)
{
    return column->periodic ? unwrap(median, (column->lower + column->upper) / 2, column) - median : 0;
}

void estimate_make_circular(Estimate *estimate, const Resultant *resultant, const Column *column)
{
    estimate->mean = circular_mean(resultant, column);
    const double length = hypot(resultant->cosine, resultant->sine) / resultant->weight;
    estimate->no_direction = length < CLEAR_RESULTANT && estimate->ess_bulk * length * length < RAYLEIGH_LIMIT;
    const double sd = circular_sd(resultant, column);
    /* A narrow posterior's resultant is 1 to within rounding, and its two sds are the same. */
    if (estimate->sd > 1e-4 * (column->upper - column->lower))
        estimate->sd = sd;
    const double shift = wrapping_shift(estimate->median, column);
    estimate->median += shift;
    for (int end = 0; end < 2; end++) {
        estimate->interval68[end] += shift;
        estimate->interval95[end] += shift;
    }
}

Spread spread_of(const double *values, size_t count)
{
    double range[2];
    if (!count || !find_range(values, count, range))
        return (Spread){NAN, NAN};
    const double unit = safe_unit(range[0], range[1]);
    g_autofree double *scaled = g_new(double, count);
    for (size_t i = 0; i < count; i++)
        scaled[i] = (values[i] - values[0]) / unit;
    const double mean = values[0] + unit * subtract_mean(scaled, count);
    return (Spread){mean, unit * sqrt(dense_dot(scaled, scaled, count) / (double)(count - 1))};
}

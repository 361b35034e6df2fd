#include "stats/spread.h"

#include "numeric/dense.h"
#include "stats/autocovariance.h"
#include "stats/location.h"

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

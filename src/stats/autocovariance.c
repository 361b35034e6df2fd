#include "stats/autocovariance.h"

#include <glib.h>
#include <gsl/gsl_fft_halfcomplex.h>
#include <gsl/gsl_fft_real.h>
#include <math.h>
#include <string.h>

#include "numeric/dense.h"
#include "numeric/lanes.h"
#include "stats/sort.h"

VECTORISED double subtract_mean(double *values, size_t count)
{
    const double origin = values[0];
    LaneSums sums = {0};
    size_t i = 0;
    for (; i + LANES <= count; i += LANES)
        FOR_LANES (l)
            sums[l] += values[i + l] - origin;
    double sum = lanes_total(sums);
    for (; i < count; i++)
        sum += values[i] - origin;
    const double shift = sum / (double)count;
    for (i = 0; i < count; i++)
        values[i] = (values[i] - origin) - shift;
    return origin + shift;
}

VECTORISED void add_lag_block(const double *centred, size_t length, size_t first_lag, double *sums)
{
    enum { TOGETHER = 4 }; /* lags, whose sums fit in the registers of any vector unit */
    for (size_t done = 0; done < LAG_BLOCK; done += TOGETHER) {
        const size_t lag = first_lag + done;
        LaneSums products[TOGETHER] = {{0}};
        size_t t = 0;
        for (; t + lag + TOGETHER + LANES <= length; t += LANES)
            for (size_t k = 0; k < TOGETHER; k++)
                FOR_LANES (l)
                    products[k][l] += centred[t + l] * centred[t + lag + k + l];
        for (size_t k = 0; k < TOGETHER; k++) {
            double sum = lanes_total(products[k]);
            for (size_t i = t; i + lag + k < length; i++)
                sum += centred[i] * centred[i + lag + k];
            sums[done + k] += sum;
        }
    }
}

double *all_lag_sums(const double *centred, size_t series, size_t length)
{
    const size_t padded = (size_t)1 << g_bit_storage(2 * length - 1);
    g_autofree double *transform = g_new(double, padded);
    double *power = dense_new(padded);
    for (size_t s = 0; s < series; s++) {
        memcpy(transform, centred + s * length, length * sizeof *centred);
        memset(transform + length, 0, (padded - length) * sizeof *centred);
        gsl_fft_real_radix2_transform(transform, 1, padded);
        for (size_t i = 0; i < padded; i++) /* GSL puts the imaginary part of term i at padded - i */
            power[i <= padded / 2 ? i : padded - i] += square(transform[i]);
    }
    gsl_fft_halfcomplex_radix2_inverse(power, 1, padded);
    return power;
}

void autocorrelation(const double *chain, size_t count, size_t lags, double *rho)
{
    double range[2];
    if (!find_range(chain, count, range) || !(range[0] < range[1])) {
        for (size_t lag = 0; lag < lags; lag++)
            rho[lag] = NAN;
        return;
    }
    g_autofree double *centred = g_new(double, count);
    for (size_t i = 0; i < count; i++)
        centred[i] = (chain[i] - range[0]) / (range[1] - range[0]);
    subtract_mean(centred, count);
    const bool direct = lags <= LONGEST_DIRECT_LAG;
    g_autofree double *sums = direct ? dense_new(lags + LAG_BLOCK) : all_lag_sums(centred, 1, count);
    for (size_t lag = 0; direct && lag < lags; lag += LAG_BLOCK)
        add_lag_block(centred, count, lag, sums + lag);
    for (size_t lag = 0; lag < lags; lag++)
        rho[lag] = lag < count ? sums[lag] / sums[0] : 0;
}

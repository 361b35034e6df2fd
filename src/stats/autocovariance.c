#include "stats/autocovariance.h"

#include <glib.h>
#include <gsl/gsl_fft_halfcomplex.h>
#include <gsl/gsl_fft_real.h>
#include <math.h>
#include <string.h>

#include "numeric/dense.h"
#include "stats/sort.h"

/* Vectors of a fixed width, so that the order of a sum does not depend on an array's alignment. */
enum { LANES = 8 };
typedef double Vector __attribute__((vector_size(LANES * sizeof(double)), aligned(sizeof(double)), may_alias));

#define LANES_AT(pointer) (*(const Vector *)(pointer))
#define LANES_TOTAL(v) ((((v)[0] + (v)[4]) + ((v)[2] + (v)[6])) + (((v)[1] + (v)[5]) + ((v)[3] + (v)[7])))

VECTORISED double subtract_mean(double *values, size_t count)
{
    const double origin = values[0];
    Vector sums = {0};
    size_t i = 0;
    for (; i + LANES <= count; i += LANES)
        sums += LANES_AT(values + i) - origin;
    double sum = LANES_TOTAL(sums);
    for (; i < count; i++)
        sum += values[i] - origin;
    const double shift = sum / (double)count;
    for (i = 0; i < count; i++)
        values[i] = (values[i] - origin) - shift;
    return origin + shift;
}

/* Each load of later draws serves two lags: one against the present vector, and one against the vector before it. */
VECTORISED void add_lag_block(const double *centred, size_t length, size_t first_lag, double *sums)
{
    Vector near[LANES] = {{0}}, far[LANES] = {{0}}, before = {0};
    size_t t = 0;
    for (; t + first_lag + LAG_BLOCK <= length; t += LANES) {
        const Vector present = LANES_AT(centred + t);
#pragma GCC unroll 8
        for (size_t k = 0; k < LANES; k++) {
            const Vector later = LANES_AT(centred + t + first_lag + k);
            near[k] += present * later;
            far[k] += before * later;
        }
        before = present;
    }
    for (size_t k = 0; k < LANES; k++) {
        sums[k] += LANES_TOTAL(near[k]);
        sums[k + LANES] += LANES_TOTAL(far[k]);
    }
    for (size_t k = 0; k < LAG_BLOCK; k++) {
        double rest = 0;
        for (size_t i = k >= LANES && t ? t - LANES : t; i + first_lag + k < length; i++)
            rest += centred[i] * centred[i + first_lag + k];
        sums[k] += rest;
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

#include "stats/density.h"

#include <stdlib.h>

#include "numeric/dense.h"
#include "stats/circle.h"
#include "stats/sort.h"

enum {
    POINTS = DENSITY_POINTS,
    STEPS = POINTS - 1,
    PILOT = 16384,      /* draws that choose the range */
    PLUG_IN_STAGES = 5, /* derivatives estimated on the way to the bandwidth; more change nothing */
    BANDWIDTH_ROUNDS = 30,
    LEAST_FOR_AN_EDGE = 500, /* draws, which puts ten in the outermost 2% */
    KERNEL_REACH = 5,        /* bandwidths */
    LEAST_EFFECTIVE = 50,    /* smoothing for fewer draws would merge modes that the draws show plainly */
};

#define TAIL_LEFT_OUT 0.0005
#define HEAVY_TAIL_REACH 1.5 /* widths of the 95% interval */
#define MARGIN 0.08          /* of the range; a bound within it ends the range */
#define WIDEST_BANDWIDTH 0.2 /* of the range */

/* Sorts the values. */
static bool find_pilot_range(double *values, size_t count, double range[2])
{
    const Sorted sorted = sort_in_place(values, count);
    const double low = sorted_quantile(sorted, 0.025), high = sorted_quantile(sorted, 0.975);
    range[0] =
        low < high ? fmax(sorted_quantile(sorted, TAIL_LEFT_OUT), low - HEAVY_TAIL_REACH * (high - low)) : *values;
    range[1] = low < high ? fmin(sorted_quantile(sorted, 1 - TAIL_LEFT_OUT), high + HEAVY_TAIL_REACH * (high - low))
                          : values[count - 1];
    return range[0] < range[1] && isfinite(range[1] - range[0]);
}

/* Whether the draws stop short at one end, as at a constraint. The outermost 2% then span about a quarter as much as
 * the next 8%, where in a normal tail they span more than those. */
static bool ends_sharply(Sorted sorted, bool upper)
{
    const double widest_ratio = 0.45, extreme = sorted.values[upper ? sorted.count - 1 : 0];
    const double outer = sorted_quantile(sorted, upper ? 0.98 : 0.02),
                 inner = sorted_quantile(sorted, upper ? 0.9 : 0.1);
    return sorted.count >= LEAST_FOR_AN_EDGE && fabs(outer - extreme) < widest_ratio * fabs(inner - outer);
}

/* `centre` is NaN unless the column is periodic. */
static bool choose_range(const double *values, const double *weights, size_t count, const Column *column, double centre,
                         Density *density)
{
    const size_t length = weights ? PILOT : MIN(count, (size_t)PILOT);
    g_autofree double *pilot = g_new(double, length);
    resample_evenly(values, weights, count, pilot, length);
    size_t finite = 0;
    for (size_t i = 0; i < length; i++)
        if (isfinite(pilot[i]))
            pilot[finite++] = column->periodic ? unwrap(pilot[i], centre, column) : pilot[i];
    double range[2];
    if (!finite || !find_pilot_range(pilot, finite, range))
        return false;

    const Sorted sorted = {pilot, NULL, finite};
    const bool edges[] = {!column->periodic && ends_sharply(sorted, false),
                          !column->periodic && ends_sharply(sorted, true)};
    const double margin = MARGIN * (range[1] - range[0]), period = column->upper - column->lower;
    density->from = range[0] - margin;
    density->to = range[1] + margin;
    /* Draws far beyond a bound show that it is none, as when a .ranges file is out of date. */
    density->at_lower = !column->periodic && fabs(range[0] - column->lower) <= margin;
    density->at_upper = !column->periodic && fabs(range[1] - column->upper) <= margin;
    density->from = density->at_lower ? column->lower : edges[0] ? pilot[0] : density->from;
    density->to = density->at_upper ? column->upper : edges[1] ? pilot[finite - 1] : density->to;
    density->wraps = column->periodic && density->to - density->from >= period;
    if (density->wraps) {
        density->from = centre - period / 2;
        density->to = centre + period / 2;
    }
    return true;
}

/* The share of the draws that is nearest to each point. The two ends have half a step's width. */
static void fill_bins(const double *values, const double *weights, size_t count, const Column *column,
                      const Density *density, double *shares)
{
    const double scale = STEPS / (density->to - density->from), from = density->from;
    const double middle = (density->from + density->to) / 2;
    double total = 0;
    for (size_t i = 0; i < count; i++) {
        const double weight = weights ? weights[i] : 1;
        const double place = ((column->periodic ? unwrap(values[i], middle, column) : values[i]) - from) * scale + 0.5;
        total += isfinite(values[i]) ? weight : 0;
        if (place >= 0 && place < POINTS)
            shares[(int)place] += weight;
    }
    for (size_t i = 0; i < POINTS; i++)
        shares[i] /= total;
}

/* The integral of the squared derivative of this order, after smoothing with a kernel of this variance. */
static double roughness(const double *power, int order, double variance)
{
    double sum = 0;
    for (int k = 1; k < POINTS && square(k * G_PI) * variance < 60; k++)
        sum += pow(k * G_PI, 2 * order) * power[k] * exp(-square(k * G_PI) * variance);
    return 2 * sum;
}

static double improve_variance(const double *power, double effective, double variance)
{
    double rough = roughness(power, PLUG_IN_STAGES, variance);
    for (int order = PLUG_IN_STAGES - 1; order >= 2; order--) {
        const double moment = exp2(order) * tgamma(order + 0.5) / (G_PI * G_SQRT2); /* (2 order - 1)!! / sqrt(2 pi) */
        const double factor = 2 * (1 + exp2(-order - 0.5)) / 3;
        rough = roughness(power, order, pow(factor * moment / (effective * rough), 2.0 / (3 + 2 * order)));
    }
    return pow(2 * effective * sqrt(G_PI) * rough, -0.4);
}

/* Botev, Grotowski and Kroese (2010), as a share of the range. It assumes no shape, so narrow modes stay narrow. The
 * search comes down from a width that suits one broad mode, since repeated draws can make false solutions below. */
static double plug_in_bandwidth(const double *shares, double effective)
{
    double cosines[2 * STEPS], power[POINTS];
    for (int i = 0; i < 2 * STEPS; i++)
        cosines[i] = cos(G_PI * i / STEPS);
    for (int k = 1; k < POINTS; k++) {
        double sum = 0;
        for (int i = 0, phase = 0; i < POINTS; i++, phase += phase + k < 2 * STEPS ? k : k - 2 * STEPS)
            sum += shares[i] * cosines[phase];
        power[k] = square(sum);
    }
    double variance = square(0.15 * pow(effective, -0.2));
    for (int round = 0; round < BANDWIDTH_ROUNDS; round++) {
        const double next = fmin(improve_variance(power, effective, variance), square(WIDEST_BANDWIDTH));
        const bool settled = fabs(next - variance) < 0.01 * variance;
        variance = next;
        if (settled)
            break;
    }
    return sqrt(variance);
}

/* Fits a line at each point, which needs no draws beyond the ends, and keeps the result positive (Jones and Foster
 * 1996). `width` is in steps, and `heights` are for each step. */
static void smooth(const double *shares, double width, bool wraps, double *heights)
{
    const int reach = MIN((int)(KERNEL_REACH * width) + 1, STEPS);
    double kernel[POINTS];
    for (int d = 0; d <= reach; d++)
        kernel[d] = exp(-0.5 * square(d / width));
    for (int i = 0; i < POINTS; i++) {
        double room[3] = {0}, found[2] = {0};
        for (int j = wraps ? i - reach : MAX(i - reach, 0); j <= (wraps ? i + reach : MIN(i + reach, STEPS)); j++) {
            const int at = j < 0 ? j + STEPS : j > STEPS ? j - STEPS : j;
            const bool end = at == 0 || at == STEPS;
            const double d = j - i, weight = kernel[abs(j - i)], size = end && !wraps ? 0.5 : 1;
            const double share = end && wraps ? shares[0] + shares[STEPS] : shares[at];
            room[0] += weight * size;
            room[1] += weight * size * d;
            room[2] += weight * size * d * d;
            found[0] += weight * share;
            found[1] += weight * share * d;
        }
        const double level = found[0] / room[0];
        const double line = (room[2] * found[0] - room[1] * found[1]) / (room[0] * room[2] - square(room[1]));
        heights[i] = level > 0 ? level * exp(fmin(line / level - 1, 2)) : 0;
    }
}

/* Smoothing what a first estimate missed removes most of its bias (Jones, Linton and Nielsen 1995). */
static void set_heights(const double *shares, double width, Density *density)
{
    double first[POINTS], missed[POINTS], correction[POINTS], area = 0, inside = 0;
    smooth(shares, width, density->wraps, first);
    for (int i = 0; i < POINTS; i++)
        missed[i] = first[i] > 0 ? shares[i] / first[i] : 0;
    smooth(missed, width, density->wraps, correction);
    for (int i = 0; i < POINTS; i++) {
        density->height[i] = first[i] * correction[i];
        area += density->height[i] * (i == 0 || i == STEPS ? 0.5 : 1);
        inside += shares[i];
    }
    for (int i = 0; i < POINTS; i++)
        density->height[i] *= inside / area * STEPS / (density->to - density->from);
}

bool density_estimate(const double *values, const double *weights, size_t count, double effective, const Column *column,
                      Density *density)
{
    const double centre = circular_centre(values, weights, count, column);
    if (!count || !choose_range(values, weights, count, column, centre, density))
        return false;
    double shares[POINTS] = {0};
    fill_bins(values, weights, count, column, density, shares);

    effective = fmin((double)count, isnan(effective) ? INFINITY : fmax(effective, LEAST_EFFECTIVE));
    /* With its bias corrected, the best kernel narrows as the ninth root of the draws and not as the fifth. */
    const double share = plug_in_bandwidth(shares, effective) * pow(effective, 1.0 / 5 - 1.0 / 9);
    const double width = CLAMP(share * STEPS, 1, WIDEST_BANDWIDTH * STEPS);
    density->bandwidth = width / STEPS * (density->to - density->from);
    set_heights(shares, width, density);
    return true;
}

double density_at(const Density *density, double value)
{
    const double place = (value - density->from) / (density->to - density->from) * STEPS;
    if (!(place >= 0 && place <= STEPS))
        return 0;
    const int below = MIN((int)place, STEPS - 1);
    return density->height[below] + (place - below) * (density->height[below + 1] - density->height[below]);
}

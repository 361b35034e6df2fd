#include "stats/credible.h"

#include <gsl/gsl_cdf.h>
#include <math.h>

#include "numeric/dense.h"

/* Intervals tried, from the one that starts at the least draw to the one that ends at the greatest. */
enum { PLACINGS = 1000 };

/* The share of the draws at places where the density is above `height`. */
static double mass_above(const Density *density, double height)
{
    double mass = 0;
    for (size_t i = 0; i < DENSITY_POINTS; i++)
        if (density->height[i] > height)
            mass += density->height[i] * (i == 0 || i == DENSITY_POINTS - 1 ? 0.5 : 1);
    return mass * (density->to - density->from) / (DENSITY_POINTS - 1);
}

/* As in GetDist: a bound is pressed if the region of highest density reaches it, and nothing is quoted if the density
 * at both bounds is above what a normal one has at this level's limits. On a circle that must hold all the way round.
 */
static Quote choose_quote(const Density *density, double level)
{
    const double first = density->at_lower ? density->height[0] : 0;
    const double last = density->at_upper ? density->height[DENSITY_POINTS - 1] : 0;
    double range[2];
    find_range(density->height, DENSITY_POINTS, range);
    if ((density->wraps ? range[0] : fmin(first, last)) >
        range[1] * exp(-0.5 * square(gsl_cdf_ugaussian_Qinv((1 - level) / 2))))
        return QUOTE_NOTHING;
    const bool lower = first > 0 && mass_above(density, first) < level;
    const bool upper = last > 0 && mass_above(density, last) < level;
    return lower && upper ? QUOTE_NOTHING : lower ? QUOTE_UPPER_LIMIT : upper ? QUOTE_LOWER_LIMIT : QUOTE_INTERVAL;
}

/* The width of an interval hardly changes near the shortest, so noise would decide where that lies. Of those that are
 * the shortest to within their noise, this takes the one whose ends are most alike in density. */
static void find_shortest(Sorted sorted, const Density *density, double level, double interval[2])
{
    double ends[PLACINGS + 1][2], shortest = INFINITY;
    for (int i = 0; i <= PLACINGS; i++) {
        const double below = (1 - level) * i / PLACINGS;
        ends[i][0] = sorted_quantile(sorted, below);
        ends[i][1] = sorted_quantile(sorted, fmin(below + level, 1));
        shortest = fmin(shortest, ends[i][1] - ends[i][0]);
    }
    const double longest = shortest * (1 + fmin(4 / sqrt((double)sorted.count), 0.05));
    double least_mismatch = INFINITY;
    for (int i = 0; i <= PLACINGS; i++) {
        const double width = ends[i][1] - ends[i][0];
        const double mismatch =
            density ? fabs(density_at(density, ends[i][0]) - density_at(density, ends[i][1])) : width;
        if (width <= longest && mismatch < least_mismatch) {
            least_mismatch = mismatch;
            interval[0] = ends[i][0];
            interval[1] = ends[i][1];
        }
    }
}

Credible credible_undefined(void)
{
    return (Credible){{NAN, NAN}, {NAN, NAN}, QUOTE_INTERVAL, NAN};
}

Credible credible_find(Sorted sorted, const Density *density, double level)
{
    Credible credible = credible_undefined();
    credible.equal_tailed[0] = sorted_quantile(sorted, (1 - level) / 2);
    credible.equal_tailed[1] = sorted_quantile(sorted, (1 + level) / 2);
    credible.quote = density ? choose_quote(density, level) : QUOTE_INTERVAL;
    if (density && credible.quote == QUOTE_UPPER_LIMIT) {
        credible.highest_density[0] = density->from;
        credible.highest_density[1] = credible.limit = sorted_quantile(sorted, level);
    } else if (density && credible.quote == QUOTE_LOWER_LIMIT) {
        credible.highest_density[0] = credible.limit = sorted_quantile(sorted, 1 - level);
        credible.highest_density[1] = density->to;
    } else {
        find_shortest(sorted, density, level, credible.highest_density);
    }
    return credible;
}

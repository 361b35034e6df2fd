#include "method/fitted/surrogate_size.h"

#include <math.h>

#include "method/fitted/tuning.h"

bool surrogate_is_wide(size_t dim)
{
    return dim >= WIDE_PARAMETERS;
}

size_t surrogate_parameter_count(Freedom freedom)
{
    const size_t dim = freedom.dim;
    return 1 + (freedom.holds_quadratic ? 0 : dim * (dim + 1) / 2) + (1 + 3 * freedom.units) * (dim + 1);
}

double surrogate_pass_cost(Freedom freedom, size_t observations)
{
    /* Copies, logarithms and roots count as the multiplications that would take as long. */
    const size_t for_an_axis = (freedom.holds_quadratic ? 0 : 2 * freedom.dim) + 7 * freedom.units + 20;
    return (double)observations * (double)((freedom.dim + 1) * for_an_axis + 40 * freedom.units + 1000);
}

static size_t first_units(size_t dim)
{
    return MIN(FIRST_UNITS, (dim + UNITS_AT_A_TIME - 1) / UNITS_AT_A_TIME * UNITS_AT_A_TIME);
}

static double ample_points(Freedom freedom)
{
    const double each = surrogate_is_wide(freedom.dim) ? AMPLE_POINTS_IF_WIDE : AMPLE_POINTS;
    return each * (double)surrogate_parameter_count(freedom);
}

static double ample_values(Freedom freedom)
{
    return ample_points(freedom) * HELD_OUT_EVERY / (HELD_OUT_EVERY - 1);
}

static bool has_points_for(Freedom freedom, size_t observations)
{
    return (double)observations >= ENOUGH_OF_AMPLE * ample_points(freedom);
}

Freedom surrogate_freedom(const Surrogate *surrogate, size_t observations)
{
    const size_t dim = surrogate->dim, units = surrogate->units;
    const Freedom whole = {dim, surrogate_is_wide(dim) ? MAX(units, first_units(dim)) : units};
    return (Freedom){dim, units, !has_points_for(whole, observations)};
}

size_t surrogate_affordable_units(const Surrogate *surrogate, size_t observations, double work)
{
    const size_t dim = surrogate->dim, fewest = MAX(surrogate->units + UNITS_AT_A_TIME, first_units(dim));
    const bool wide = surrogate_is_wide(dim);
    /* More units must not take the points that a free quadratic has. */
    Freedom freedom = {dim, CLAMP(2 * surrogate->units, (wide ? 1 : 2) * first_units(dim), MOST_UNITS),
                       wide && surrogate_freedom(surrogate, observations).holds_quadratic};
    for (; freedom.units >= fewest; freedom.units -= UNITS_AT_A_TIME)
        if (has_points_for(freedom, observations) && FEWEST_PASSES * surrogate_pass_cost(freedom, observations) <= work)
            return freedom.units;
    return surrogate->units;
}

double surrogate_values_to_bend(size_t dim)
{
    return ample_values((Freedom){dim, first_units(dim)});
}

size_t surrogate_most_values(size_t dim)
{
    const double spare = 1.5, ample = spare * surrogate_values_to_bend(dim);
    return (size_t)fmin(fmax(ample, MOST_POINTS), MOST_STORED_NUMBERS / (double)dim);
}

bool surrogate_could_bend(size_t dim, size_t values)
{
    return has_points_for((Freedom){dim, first_units(dim), surrogate_is_wide(dim)}, values - values / HELD_OUT_EVERY);
}

double surrogate_values_wanted(size_t dim, size_t values)
{
    const bool wide = surrogate_is_wide(dim);
    const Freedom shapes[] = {{dim, wide ? first_units(dim) : 0, wide}, {dim, first_units(dim)}};
    for (size_t k = 0; k < G_N_ELEMENTS(shapes) && ample_values(shapes[k]) <= (double)surrogate_most_values(dim); k++)
        if (!has_points_for(shapes[k], values - values / HELD_OUT_EVERY))
            return ample_values(shapes[k]) - (double)values;
    return 0;
}

/* How large a surrogate the points and the work allow. */
#pragma once

#include "method/fitted/surrogate.h"

/* What a fit may change. A has the square of the dimension for its size, so in many dimensions it is held at first. */
typedef struct {
    size_t dim, units;
    bool holds_quadratic;
} Freedom;

/* Then the quadratic stays as the climb measured it until the units have found the awkward directions. */
bool surrogate_is_wide(size_t dim);

size_t surrogate_parameter_count(Freedom freedom);

/* About how many multiplications one pass over the observations takes. */
double surrogate_pass_cost(Freedom freedom, size_t observations);

Freedom surrogate_freedom(const Surrogate *surrogate, size_t observations);

/* How many units it could grow to, for `work` multiplications. */
size_t surrogate_affordable_units(const Surrogate *surrogate, size_t observations, double work);

/* How many values are worth storing, those held out included. */
size_t surrogate_most_values(size_t dim);

/* Ample values for a free quadratic and the first units. */
double surrogate_values_to_bend(size_t dim);

/* Whether so many values would let the first units be tried. */
bool surrogate_could_bend(size_t dim, size_t values);

/* How many more than `values` would let a surrogate take its next shape, or 0 if none is in reach. */
double surrogate_values_wanted(size_t dim, size_t values);

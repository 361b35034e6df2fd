#include "stats/circle.h"

static double radians_per_unit(const Column *column)
{
    return 2 * G_PI / (column->upper - column->lower);
}

void resultant_add(Resultant *resultant, const double *values, const double *weights, size_t count,
                   const Column *column)
{
    const double middle = (column->lower + column->upper) / 2, radians = radians_per_unit(column);
    for (size_t i = 0; i < count; i++) {
        const double angle = (values[i] - middle) * radians, weight = weights ? weights[i] : 1;
        resultant->cosine += weight * cos(angle);
        resultant->sine += weight * sin(angle);
        resultant->weight += weight;
    }
}

double circular_mean(const Resultant *resultant, const Column *column)
{
    return (column->lower + column->upper) / 2 + atan2(resultant->sine, resultant->cosine) / radians_per_unit(column);
}

double circular_sd(const Resultant *resultant, const Column *column)
{
    const double length = hypot(resultant->cosine, resultant->sine) / resultant->weight;
    return sqrt(fmax(-2 * log(length), 0)) / radians_per_unit(column);
}

double circular_centre(const double *values, const double *weights, size_t count, const Column *column)
{
    if (!column->periodic)
        return NAN;
    Resultant resultant = {0};
    resultant_add(&resultant, values, weights, count, column);
    return circular_mean(&resultant, column);
}

Resultant unwrap_all(double *values, const double *weights, size_t count, const Column *column)
{
    Resultant resultant = {0};
    if (!column->periodic)
        return resultant;
    resultant_add(&resultant, values, weights, count, column);
    const double centre = circular_mean(&resultant, column);
    for (size_t i = 0; i < count; i++)
        values[i] = unwrap(values[i], centre, column);
    return resultant;
}

#include "stats/resample.h"

void resample_evenly(const double *values, const double *weights, size_t count, double *even, size_t length)
{
    if (!weights) {
        for (size_t i = 0; i < length; i++)
            even[i] = values[(2 * i + 1) * count / (2 * length)];
        return;
    }
    double total = 0;
    for (size_t row = 0; row < count; row++)
        total += weights[row];
    const double step = total / (double)length;
    double through = weights[0];
    for (size_t i = 0, row = 0; i < length; i++) {
        while (through <= ((double)i + 0.5) * step && row + 1 < count)
            through += weights[++row];
        even[i] = values[row];
    }
}

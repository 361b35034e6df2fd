#include "plot/draws.h"

#include <string.h>

#include "stats/circle.h"

bool draws_read_unwrapped(const Samples *samples, DrawKind kind, size_t index, double *centre, double *values,
                          GError **error)
{
    const Column *column = &samples->schema->columns[index];
    const Rows *rows = &samples->rows[kind];
    if (!rows->count)
        return true;
    if (!samples_read(samples, kind, index, values, error))
        return false;
    if (isnan(*centre))
        *centre = circular_centre(values, rows->weights, rows->count, column);
    for (size_t i = 0; isfinite(*centre) && i < rows->count; i++)
        values[i] = unwrap(values[i], *centre, column);
    return true;
}

void chains_shorten(double *even, int chains, size_t length, size_t shorter)
{
    for (int chain = 1; chain < chains && shorter < length; chain++)
        memmove(even + chain * shorter, even + chain * length, shorter * sizeof *even);
}

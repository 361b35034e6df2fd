#include "maximize/slice.h"

#include "maximize/pool.h"
#include "numeric/dense.h"

Slice *slice_new(const Target *target, SpaceKind kind, const double *theta, const bool *held)
{
    Slice *slice = g_new(Slice, 1);
    *slice =
        (Slice){0, target->dim, g_new(size_t, target->dim), dense_copy(theta, target->dim), space_new(target, kind)};
    for (size_t i = 0; i < target->dim; i++) {
        if (held && held[i])
            continue;
        slice->space->axes[slice->dim] = slice->space->axes[i];
        slice->members[slice->dim++] = i;
    }
    slice->space->dim = slice->dim;
    return slice;
}

void slice_free(Slice *slice)
{
    g_free(slice->members);
    g_free(slice->theta);
    g_free(slice->space);
    g_free(slice);
}

void slice_take(const Slice *slice, const double *full, double *part)
{
    for (size_t i = 0; i < slice->dim; i++)
        part[i] = full[slice->members[i]];
}

double *slice_take_matrix(const Slice *slice, const double *full)
{
    double *part = dense_new(slice->dim * slice->dim);
    for (size_t i = 0; i < slice->dim; i++)
        slice_take(slice, full + slice->members[i] * slice->full_dim, part + i * slice->dim);
    return part;
}

void slice_add_values(const Slice *slice, const double *values, GArray *thetas)
{
    double *theta = thetas_add(thetas, slice->theta, slice->full_dim);
    for (size_t i = 0; i < slice->dim; i++)
        theta[slice->members[i]] = values[i];
}

void slice_add_place(const Slice *slice, const double *x, GArray *thetas)
{
    g_autofree double *values = dense_new(slice->dim);
    space_to_theta(slice->space, x, values);
    slice_add_values(slice, values, thetas);
}

double slice_locate(const Slice *slice, const double *theta, double *x)
{
    slice_take(slice, theta, x);
    return space_from_theta(slice->space, x, x);
}

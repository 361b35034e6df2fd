#include "maximize/slice.h"

#include "maximize/pool.h"
#include "numeric/dense.h"

Subspace *subspace_new(const Target *target, SpaceKind kind, const double *theta, const bool *held)
{
    Subspace *subspace = g_new(Subspace, 1);
    *subspace = (Subspace){0, target->dim, g_new(size_t, target->dim), dense_copy(theta, target->dim),
                           space_new_separable(target, kind)};
    for (size_t i = 0; i < target->dim; i++) {
        if (held && held[i])
            continue;
        subspace->space->axes[subspace->dim] = subspace->space->axes[i];
        subspace->members[subspace->dim++] = i;
    }
    subspace->space->dim = subspace->dim;
    return subspace;
}

void subspace_free(Subspace *subspace)
{
    FREE_ALL(subspace->members, subspace->theta, subspace->space, subspace);
}

void subspace_take(const Subspace *subspace, const double *full, double *part)
{
    for (size_t i = 0; i < subspace->dim; i++)
        part[i] = full[subspace->members[i]];
}

double *subspace_take_matrix(const Subspace *subspace, const double *full)
{
    double *part = dense_new(subspace->dim * subspace->dim);
    for (size_t i = 0; i < subspace->dim; i++)
        subspace_take(subspace, full + subspace->members[i] * subspace->full_dim, part + i * subspace->dim);
    return part;
}

void subspace_add_values(const Subspace *subspace, const double *values, GArray *thetas)
{
    double *theta = thetas_add(thetas, subspace->theta, subspace->full_dim);
    for (size_t i = 0; i < subspace->dim; i++)
        theta[subspace->members[i]] = values[i];
}

void subspace_add_place(const Subspace *subspace, const double *x, GArray *thetas)
{
    g_autofree double *values = dense_new(subspace->dim);
    space_to_theta(subspace->space, x, values);
    subspace_add_values(subspace, values, thetas);
}

double subspace_locate(const Subspace *subspace, const double *theta, double *x)
{
    subspace_take(subspace, theta, x);
    return space_from_theta(subspace->space, x, x);
}

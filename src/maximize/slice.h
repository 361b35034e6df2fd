/* The parameters that may move, while the others are held at given values. */
#pragma once

#include "model/space.h"

typedef struct {
    size_t dim, full_dim;
    size_t *members; /* each free parameter's place in theta */
    double *theta;   /* all parameters */
    Space *space;    /* of the free ones */
} Slice;

/* `held` has a flag for each parameter, or is NULL. */
Slice *slice_new(const Target *target, SpaceKind kind, const double *theta, const bool *held);
void slice_free(Slice *slice);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Slice, slice_free)

/* The free parameters' entries of a full vector. */
void slice_take(const Slice *slice, const double *full, double *part);

/* Likewise of a full matrix, to be freed with g_free. */
double *slice_take_matrix(const Slice *slice, const double *full);

/* Appends a full row to `thetas`, from the free parameters' values, or from their coordinates in the space. */
void slice_add_values(const Slice *slice, const double *values, GArray *thetas);
void slice_add_place(const Slice *slice, const double *x, GArray *thetas);

/* The coordinates of a full theta. Returns the log Jacobian. */
double slice_locate(const Slice *slice, const double *theta, double *x);

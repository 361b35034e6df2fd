/* The parameters that may move, while the others are held at given values. */
#pragma once

#include "model/space.h"

typedef struct {
    size_t dim, full_dim;
    size_t *members; /* each free parameter's place in theta */
    double *theta;   /* all parameters */
    Space *space;    /* of the free ones */
} Subspace;

/* `held` has a flag for each parameter, or is NULL. */
Subspace *subspace_new(const Target *target, SpaceKind kind, const double *theta, const bool *held);
void subspace_free(Subspace *subspace);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Subspace, subspace_free)

/* The free parameters' entries of a full vector. */
void subspace_take(const Subspace *subspace, const double *full, double *part);

/* Likewise of a full matrix, to be freed with g_free. */
double *subspace_take_matrix(const Subspace *subspace, const double *full);

/* Appends a full row to `thetas`, from the free parameters' values, or from their coordinates in the space. */
void subspace_add_values(const Subspace *subspace, const double *values, GArray *thetas);
void subspace_add_place(const Subspace *subspace, const double *x, GArray *thetas);

/* The coordinates of a full theta. Returns the log Jacobian. */
double subspace_locate(const Subspace *subspace, const double *theta, double *x);

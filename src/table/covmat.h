/* A .covmat file, as CosmoMC, Cobaya and GetDist write it: "# name name ...", then a covariance matrix. */
#pragma once

#include "base/error.h"

typedef struct {
    size_t dim;
    char **names; /* NULL if the file has no header */
    double *matrix;
} Covmat;

/* Refuses a matrix that is not symmetric and positive definite. */
Covmat *covmat_read(const char *path, GError **error);
bool covmat_write(const Covmat *covmat, const char *path, GError **error);

void covmat_free(Covmat *covmat);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Covmat, covmat_free)

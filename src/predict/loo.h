/* Leave-one-out cross-validation from the draws of a single fit. */
#pragma once

#include "base/error.h"

/* Consecutive observations, from one term or variable. */
typedef struct {
    char *name;
    char *subject; /* the data that it is a density of: `y` for `log(y)` */
    size_t first, count;
    double *observed; /* or NULL */
} LooPart;

typedef struct {
    size_t draws;
    GArray *parts;
    GArray *scores, *shapes; /* for each observation: the log predictive density without it, and Pareto k */
    double parameters;       /* their effective number, p_loo */
    char *worst;             /* the observation of highest k: "y (points.csv, line 4)" */
    double worst_shape;
    GPtrArray *notes;
} Loo;

/* `path` is a file with a group `log_likelihood`, or a run that has lines in [likelihood] or a quantity `log_lik`. */
Loo *loo_new(const char *path, GError **error);
void loo_free(Loo *loo);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Loo, loo_free)

/* Above this k an observation's score is unreliable. It is lower with few draws. */
double loo_shape_limit(const Loo *loo);

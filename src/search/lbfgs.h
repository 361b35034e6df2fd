/* Limited-memory BFGS ascent (Nocedal 1980), which asks for one gradient at a time. */
#pragma once

#include "base/pack.h"

typedef struct Lbfgs Lbfgs;

/* It ends when it expects to gain less than `tolerance`. */
Lbfgs *lbfgs_new(size_t dim, const double *start, double tolerance);
void lbfgs_free(Lbfgs *lbfgs);

/* `*place` may be NULL, and must be when reading. */
void lbfgs_pack(Lbfgs **place, size_t dim, Pack *pack);

/* No step will move this axis further. */
void lbfgs_limit(Lbfgs *lbfgs, size_t axis, double longest);

const double *lbfgs_ask(const Lbfgs *lbfgs);

/* Takes the log density there, which may be -INFINITY. Returns false when it has ended. */
bool lbfgs_tell(Lbfgs *lbfgs, double log_density, const double *gradient);

/* What it expected of its last step. */
double lbfgs_promise(const Lbfgs *lbfgs);

/* Its estimate of the inverse curvature along each axis. NULL unless the point that it was last told ended a step. */
const double *lbfgs_variances(const Lbfgs *lbfgs);

/* The plugins whose results the run has stored, and which need not be called again. */
#pragma once

#include "reweight/source.h"

typedef struct {
    size_t length;      /* of an Evaluation's `known`; 0 without plugins */
    ptrdiff_t *columns; /* the run's column for each entry of that, or -1. The first are the plugins' own */
} Reuse;

/* Collective. A plugin is reused if its section, file and inputs are the same, and it gives the stored values at a few
 * draws, which catches a change in the other files that it reads. */
bool reuse_plan(const Team *team, const Source *source, Target *target, Reuse *reuse, GError **error);
void reuse_clear(Reuse *reuse);

/* Fills `known` from one of the run's rows. */
void reuse_fill(const Reuse *reuse, const double *row, double *known);

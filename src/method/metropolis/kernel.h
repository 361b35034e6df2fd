/* Random-walk Metropolis, and Metropolis-Hastings with a plugin's own proposal. */
#pragma once

#include "method/metropolis/fast_moves.h"
#include "model/space.h"
#include "sampler/kernel.h"

extern const KernelType kernel_metropolis;

typedef enum {
    WALK_FIXED,
    WALK_TUNE_SIZE, /* each walker scales the step towards the best acceptance rate; scratch holds the logarithm */
    WALK_TUNE_AXES, /* one coordinate at a time, each with its own scale, likewise */
} WalkMode;

typedef struct {
    SpaceKind space;
    ProposalShape shape;
    WalkMode mode;
    int64_t sample_every; /* 0 for never; an adaptation sample is the log density in `space`, then theta */
    double *widths;       /* the step along each axis */
    double *factor;       /* the lower Cholesky factor of the steps' correlation, or NULL for none */
    FastTuning fast;
} MetropolisTuning;

/* Where a walker's log scales start in its scratch. */
enum { WALK_SCALES = 3 };

void metropolis_tuning_pack(MetropolisTuning *tuning, size_t dim, Pack *pack);
void metropolis_tuning_clear(MetropolisTuning *tuning);

/* For a normal posterior, the best step in units of its width (Gelman, Roberts and Gilks 1996), and its acceptance. */
double metropolis_best_step(size_t dim);
double metropolis_best_acceptance(size_t dim);

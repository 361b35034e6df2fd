/* Moves of the cheap parameters alone, which kernels add after each full move when plugins differ in cost. */
#pragma once

#include "model/space.h"
#include "sampler/kernel.h"

/* A normal approximation to the posterior, in the kernel's space. Zeroed, it asks for no fast moves. */
typedef struct {
    double *mean, *precision;
} FastTuning;

/* Whether some parameters are much cheaper to change than others. */
bool has_fast_parameters(const Target *target);

/* Leaves the tuning empty unless they are. */
void fast_tuning_set(FastTuning *tuning, const Target *target, const double *mean, const double *covariance);
void fast_tuning_pack(FastTuning *tuning, size_t dim, Pack *pack);
void fast_tuning_clear(FastTuning *tuning);

typedef struct FastMoves FastMoves;

/* NULL for an empty tuning. The arguments must outlive the result. */
FastMoves *fast_moves_new(const Target *target, const Space *space, const FastTuning *tuning);
void fast_moves_free(FastMoves *moves);

/* How many follow each full move; 0 for NULL. */
size_t fast_moves_count(const FastMoves *moves);

/* Proposes `theta`. Returns what to add to the gain in log density to get the log acceptance ratio. */
double fast_moves_propose(FastMoves *moves, Walker *walker, double *theta);

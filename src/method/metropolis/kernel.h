/* Random-walk Metropolis, and Metropolis-Hastings with a plugin's own proposal. */
#pragma once

#include "model/space.h"
#include "sampler/kernel.h"

/* Kernels add moves of the cheap parameters alone after each full move, when plugins differ in cost. Those use a normal
 * approximation to the posterior, in the kernel's space. Zeroed, it asks for no fast moves. */
typedef struct {
    double *mean, *precision;
} FastTuning;

/* Whether some parameters are much cheaper to change than others. */
bool has_fast_parameters(const Target *target);

/* How many fast moves follow each full one, if any do. */
size_t fast_moves_affordable(const Target *target);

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

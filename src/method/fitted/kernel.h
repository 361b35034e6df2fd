/* The kernel of `fitted`. Each transition is one of four exact moves, chosen at random. */
#pragma once

#include "method/fitted/proposal.h"
#include "method/metropolis/kernel.h"

extern const KernelType kernel_fitted;

typedef enum {
    MOVE_INDEPENDENT, /* a draw from the proposal */
    MOVE_LOCAL,       /* Crank-Nicolson and Hamiltonian steps on the surrogate, accepted as a whole */
    MOVE_WALK,        /* a plain random-walk step, which owes nothing to the fit but its scale */
    MOVE_REDRAW,      /* one or two parameters from their own marginals */
    MOVE_COUNT,
    MOVE_FAST = MOVE_COUNT, /* of the cheap parameters, after one of those */
} Move;

/* Axes with a tail that the surrogate underrates. If there are any, most walks are along one of them. */
enum { MOST_DOUBTED_AXES = 4 };
typedef struct {
    size_t count, axes[MOST_DOUBTED_AXES];
    double widths[MOST_DOUBTED_AXES];
} DoubtedAxes;

typedef struct {
    double shares[MOVE_COUNT];
    double smallest_local;          /* a local step's size is log-uniform from this to 1 */
    int64_t local_steps, hmc_moves; /* in one local move, in random order */
    double walk_size;
    int64_t most_samples; /* for each chain in a round */
    bool samples_fast_moves;
    DoubtedAxes doubted;
} MoveSettings;

void fitted_pack(Proposal *proposal, MoveSettings *moves, FastTuning *fast, Pack *pack);

/* One move. The proposed Point follows it, and then the Point that the chain stood on. */
typedef struct {
    double move, acceptance;
    double log_weight; /* of an independent proposal: the target over the unnormalised proposal */
} FittedSample;

size_t fitted_sample_length(const Target *target);

static inline const Point *fitted_sample_proposed(const FittedSample *sample)
{
    return (const Point *)(sample + 1);
}

static inline const Point *fitted_sample_state(const FittedSample *sample, const Target *target)
{
    return (const Point *)((const char *)(sample + 1) + target->point_size);
}

/* Sums over all of a walker's independent proposals since its scratch was cleared. They begin its scratch. */
typedef struct {
    double count, log_weights, log_squared_weights; /* each weight cut down to the cap */
    double log_largest_weight;                      /* not so */
    double excess; /* of the points that the chain stood on: the share of each one's weight that lies above the cap */
    Thinning thinning;
} ImportanceSums;

/* Non-reversible parallel tempering (Syed and others 2022) around any kernel. A walker is a whole ladder, and a
 * transition is a sweep: every rung moves, and then the even or the odd neighbours, in turn, try to swap.
 *
 * A rung's density is prior * reference * (likelihood / reference)^beta, where the likelihood is not zero. Rung 0 has
 * beta = 0, and the last has beta = 1 and is the walker's point. The reference is 1 if every prior is proper, and then
 * rung 0 is also offered a fresh draw from [params] in each sweep. */
#pragma once

#include "sampler/kernel.h"

extern const KernelType kernel_tempering;

typedef struct {
    size_t rungs;
    double *betas;
    char kernel[16];
    GBytes **tunings; /* of that kernel, for each rung */
    int64_t moves;    /* its transitions on each rung in a sweep */
    int64_t scouts;   /* further draws from [params] in a sweep, to look for narrow modes; only the highest is kept */
    /* The reference is normal in SPACE_UNBOUNDED along the improper parameters. NULL if there are none. */
    double *centres, *widths;
    /* After the first `sample_after` sweeps since the scratch was made, every `sample_every`th gives samples; none for
     * 0. */
    int64_t sample_after, sample_every;
    size_t kept_length; /* how much of the inner kernel's samples a RungSample keeps */
} TemperingTuning;

/* Reading allocates the arrays of a zeroed tuning. */
void tempering_tuning_pack(TemperingTuning *tuning, size_t dim, Pack *pack);
void tempering_tuning_clear(TemperingTuning *tuning);

/* One transition of the inner kernel. A sampled sweep gives `moves` of these for each rung in turn. */
typedef struct {
    double acceptance;
    double values[]; /* theta afterwards, then the start of the inner kernel's own sample */
} RungSample;

/* In doubles. */
static inline size_t rung_sample_length(const TemperingTuning *tuning, size_t dim)
{
    return 1 + dim + tuning->kept_length;
}

/* Sums over the sweeps since the scratch was made. V is ln(likelihood / reference). */
typedef struct {
    double sweeps;
    double round_trips; /* from rung 0 to the last and back */
    double log_fresh;   /* of exp([prior] terms), over the fresh draws at which the likelihood is not zero */
} LadderTally;

typedef struct {
    double rejection;        /* the chance that a swap with the next colder rung fails */
    double log_up, log_down; /* of exp(V * half the change in beta), to the colder and to the hotter neighbour */
    double potential;        /* V */
} RungTally;

const LadderTally *tempering_tally(const Walker *walker);
const RungTally *tempering_rung_tally(const Walker *walker, const Target *target, size_t rung);

/* The last rung's is stale if the walker was moved. */
Point *tempering_rung_point(const Walker *walker, const Target *target, size_t rung);

/* So many of a sweep's scouts come from the prior. The rest are steps from the best so far. */
static inline int64_t tempering_blind_scouts(int64_t scouts)
{
    return scouts - scouts / 7;
}

/* The highest of the scouts since the scratch was made. Its density may be zero. */
Point *tempering_find(const Walker *walker);

/* Makes a scratch of `rungs` rungs with empty tallies, for a round that keeps it. Rung r takes the state of the old
 * rung sources[r], or with NULL the walker's point, as it does in a scratch of zeros. */
void tempering_rebuild(Walker *walker, const Target *target, const size_t *sources, size_t rungs);

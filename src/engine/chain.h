/* A walker with its bookkeeping. It lives on one rank, and rank 0 has a copy of what chain_pack holds. */
#pragma once

#include "sampler/kernel.h"
#include "sampler/points.h"
#include "stats/batches.h"
#include "store/checkpoint.h"

/* Counts that add up over rounds and chains. */
typedef struct {
    int64_t outcomes[OUTCOME_COUNT];
    int64_t transitions, divergences;
    double acceptance, cost;
} Tally;

void tally_add(Tally *total, const Tally *part);

/* Adds the rows that are evaluated, each as one transition. */
void tally_add_points(Tally *total, const Points *points);

/* Evaluations that reached the likelihood. */
int64_t tally_calls(const Tally *tally);

typedef struct {
    Walker walker;
    Tally round;      /* in this round */
    Tally frozen;     /* in finished rounds since the kernel was frozen */
    GArray *rejected; /* doubles: this round's first rejected points, each an Outcome and theta */
    int64_t stored[DRAWS_KINDS];
    Tally unstored; /* since the last stored draw */

    /* What the kernel last asked for. A checkpoint may come before it is told. */
    bool is_waiting;
    Point *request;
    double request_weight;

    bool keeps_private; /* false tells its rank that the private scratch starts again as zeros */

    /* On its own rank only: */
    size_t private_length; /* of the walker's scratch */
    Batches batches;
} Chain;

void chain_init(Chain *chain, const Target *target, uint64_t seed, int number, int chains);

/* All but the private scratch and the batches. */
void chain_pack(Chain *chain, const Target *target, Pack *pack);

/* The private scratch, which its own rank saves. Read it before the rest. */
void chain_pack_private(Chain *chain, Pack *pack);
size_t chain_private_size(const Kernel *kernel);

Chain *chains_new(const Target *target, uint64_t seed, int count);
void chains_free(Chain *chains, int count);

/* Readies a chain for a new round. */
void chain_begin_round(Chain *chain, bool keep_scratch);

/* Counts an evaluation, and keeps its point if it is among the first to be rejected, by a failure or by a plugin's
 * -infinity. */
void chain_count(Chain *chain, const Target *target, const Evaluation *evaluation);

/* The most bytes that rejected points and a request add to a packed chain in one round. */
size_t chain_growth(const Target *target);

/* Copies the walkers into an array, as methods want them. chains_take_walkers copies them back and frees it. */
Walker *chains_lend_walkers(const Chain *chains, int count);
void chains_take_walkers(Chain *chains, int count, Walker *walkers);

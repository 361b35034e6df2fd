/* R-hat and effective sample size of chains that are split in two (Vehtari and others 2021). */
#pragma once

#include <glib.h>
#include <stdint.h>

#include "stats/estimate.h"

/* The tails whose indicators give the tail ESS. */
#define LOWER_TAIL 0.05
#define UPPER_TAIL 0.95

/* Geyer's rule needs this many draws in a half to take its first step. */
#define SHORTEST_HALF 6

/* Halves 2c and 2c + 1 come from chain c. */
typedef struct {
    size_t count, length;
    double *means;
    double squares; /* the sum of squared deviations, each from the mean of its own half */
} SplitChains;

SplitChains split_chains_new(size_t count, size_t length);
void split_chains_clear(SplitChains *halves);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(SplitChains, split_chains_clear)

/* Takes the moments of `values`, which hold one half after another, and centres each half in place. */
void split_chains_centre(SplitChains *halves, double *values);

/* The variance within halves plus that between them. */
double split_chains_variance(const SplitChains *halves);

double split_chains_ess(const SplitChains *halves, const double *centred);

/* The same for values that are 1 at `count` places, and 0 elsewhere. Sets the moments too. */
double split_chains_ess_of_marks(SplitChains *halves, const uint32_t *places, size_t count);

/* The R-hat of the normal scores or of the folded ones, whichever is worse, and the chain that causes it. */
void split_chains_set_rhat(const SplitChains *bulk, const SplitChains *folded, Estimate *estimate);

/* How many of the values differ from the one before. */
size_t count_moves(const double *values, size_t count);

/* Sets the tail ESS, the ESS that counts, and whether a chain is stuck. `moves` has a count for each half.
 * `tails_differ` is false if ties left a tail empty, so that `tail_ess` is that of a stand-in. */
void split_chains_set_ess(const SplitChains *halves, const size_t *moves, const double tail_ess[2], bool tails_differ,
                          Estimate *estimate);

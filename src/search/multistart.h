/* The search for modes. A scout climbs first; later starts borrow its curvature, and stop on entering a known basin. */
#pragma once

#include "sampler/starts.h"
#include "search/bfgs.h"

typedef struct {
    size_t scouts, launched, wanted; /* starts */
    size_t dropped;                  /* ends that hold no mass to speak of */
    double heaviest_dropped;         /* the largest log mass among those */
    size_t last_discovery;           /* how many starts had been launched when a mode was last found */
    int64_t calls, scout_calls;
    bool finding_starts, warm;
} MultistartProgress;

typedef struct {
    const MethodContext *context;
    Objective objective;
    Starts starts;
    MultistartProgress progress;
    double *covariance; /* the warm start's, in the parameters' own units */
    GPtrArray *runs;
    GArray *asked;    /* how many probes each BFGS run has in the round under way */
    GArray *trail;    /* doubles: for each step of any BFGS run, its number, the log density and x */
    GPtrArray *modes; /* BFGS runs that have ended, heaviest first */
} Multistart;

/* `stream` keys its random numbers. */
Multistart *multistart_new(const MethodContext *context, uint64_t stream);
void multistart_free(Multistart *multistart);
void multistart_pack(Multistart *multistart, Pack *pack);

/* Takes in the last round and plans the next. Returns false when the search is over. At the first call the walkers
 * stand on dispersed starts. */
bool multistart_plan(Multistart *multistart, const Walker *walkers, Round *round);

/* Says how thorough the search was, and what it dropped. */
void multistart_describe(const MultistartProgress *progress, double log_mass, json_t *record);

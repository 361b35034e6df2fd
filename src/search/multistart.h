/* Climbs from dispersed starts. A scout climbs first; later starts borrow its curvature, and stop in a known basin. */
#pragma once

#include "sampler/starts.h"
#include "search/bfgs.h"

typedef struct {
    size_t scouts, launched, wanted; /* starts */
    size_t added;                    /* climbs from elsewhere */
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

/* The walkers stand on dispersed starts. Without `climbs` it only keeps those. */
void multistart_begin(Multistart *multistart, const Walker *walkers, bool climbs);

/* One more climb, between rounds. `curvature` is a guess. */
void multistart_add(Multistart *multistart, const Point *start, const double *curvature, unsigned finders);

/* Takes in the last round and plans the next. Returns false when the climbs have ended, and with `follow` when those
 * from further starts have too. */
bool multistart_plan(Multistart *multistart, bool follow, Round *round);

/* These two also serve a copy of one of its runs. The second moves the copy on to its next stage, if it has one. */
void multistart_ask(const Multistart *multistart, Bfgs *bfgs, GArray *thetas);
bool multistart_would_go_on(const Multistart *multistart, Bfgs *bfgs);

/* foresight.c. Both return the copy that ends in the fewest rounds, to be freed, or NULL. */

/* During a round, lets a copy of each climb go on as far as its own results reach. */
Bfgs *multistart_foresee(const Multistart *multistart, Foresight *foresight);

/* The same before multistart_begin, while the context's points are the chains' starts. */
Bfgs *multistart_foresee_scouts(Multistart *multistart, Foresight *foresight);

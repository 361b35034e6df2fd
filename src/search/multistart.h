/* The search for modes. A scout climbs first; later starts borrow its curvature, and stop on entering a known basin. */
#pragma once

#include "search/bfgs.h"
#include "sampler/starts.h"

typedef struct {
    size_t scouts, launched, wanted; /* starts */
    size_t dropped;                  /* ends that hold no mass to speak of */
    double heaviest_dropped;         /* the largest log mass among those */
    size_t last_discovery;           /* how many starts had been launched when a mode was last found */
    int64_t calls, scout_calls;
    bool finding_starts, warm;
} ClimbProgress;

typedef struct {
    const MethodContext *context;
    Terrain terrain;
    Starts starts;
    ClimbProgress progress;
    double *covariance; /* the hint's, in the parameters' own units */
    GPtrArray *climbers;
    GArray *asked;    /* how many probes each climber has in the round under way */
    GArray *trail;    /* doubles: for each step of any climber, its number, the height and x */
    GPtrArray *modes; /* Climbers that have ended, heaviest first */
} Climb;

/* `stream` keys its random numbers. */
Climb *climb_new(const MethodContext *context, uint64_t stream);
void climb_free(Climb *climb);
void climb_pack(Climb *climb, Pack *pack);

/* Takes in the last round and plans the next. Returns false when the search is over. At the first call the walkers
 * stand on dispersed starts. */
bool climb_plan(Climb *climb, const Walker *walkers, Round *round);

/* Says how thorough the search was, and what it dropped. */
void climb_describe(const ClimbProgress *progress, double log_mass, json_t *record);

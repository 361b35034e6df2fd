/* The new model at one rank's share of the run's draws. */
#pragma once

#include "engine/chain.h"
#include "reweight/reuse.h"

typedef struct {
    double log_weight, log_density;
} Score;

typedef struct {
    size_t first, end; /* the draws */
    Score *scores;
    double *kept; /* for each draw, its Point less theta, which can be read again */
    Tally tally;
} Share;

/* Collective. */
bool share_score(const Team *team, const Source *source, Target *target, const Reuse *reuse, Share *share,
                 GError **error);
void share_clear(Share *share);

/* Puts a draw's Point together from its row in the run. */
void share_point(const Share *share, const Source *source, const Target *target, size_t draw, const double *row,
                 Point *point);

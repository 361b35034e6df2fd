/* The new model at the run's draws. */
#pragma once

#include "engine/scheduler.h"
#include "reweight/reuse.h"

typedef struct {
    double log_weight, log_density;
} Score;

typedef struct {
    const Source *source;
    Target *target;
    const Reuse *reuse;

    Score *scores;
    double *kept; /* for each draw, its Point less theta, which can be read again */
    Tally tally;
} Scores;

/* Collective. Fills the rest of `scores` on rank 0. */
bool scores_find(Comm *comm, Scores *scores, GError **error);
void scores_clear(Scores *scores);

/* Puts a draw's Point together from its row in the run. */
void scores_point(const Scores *scores, size_t draw, const double *row, Point *point);

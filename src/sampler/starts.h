/* Finds dispersed points of finite density. */
#pragma once

#include "sampler/method.h"

typedef struct {
    Random random;
    size_t wanted;
    GArray *suggested;      /* rows of theta to try first, with NaN for what should be drawn */
    GArray *found;          /* Points */
    GArray *orderings;      /* Exchanges */
    size_t pending;         /* points in the round under way */
    int64_t drawn, allowed; /* in all, and by the prior */
    Point *refused;         /* the last one, by the likelihood if it refused any */
    Outcome refusal;
} Starts;

/* `stream` tells one search's random numbers from another's. */
void starts_init(Starts *starts, const MethodContext *context, uint64_t stream);
void starts_clear(Starts *starts);
void starts_pack(Starts *starts, const Target *target, Pack *pack);

/* Begins at the warm start's draws, where it has any. */
void starts_suggest(Starts *starts, const Target *target, const WarmStart *warm, size_t count);

/* Takes in the last round, and plans another if fewer than `wanted` are found and there is hope of more. Returns
 * whether it did. */
bool starts_plan(Starts *starts, const MethodContext *context, Round *round);

/* The same a point at a time. starts_draw draws until the prior allows one, or returns false with a refused one. */
bool starts_needed(const Starts *starts, const Target *target);
bool starts_draw(Starts *starts, Target *target, double *theta);
void starts_take(Starts *starts, const Point *point, Outcome outcome);

const Point *starts_point(const Starts *starts, size_t index);

/* Bad input, saying what refused and where. Returns false. */
bool starts_fail(const Starts *starts, Target *target, GError **error);

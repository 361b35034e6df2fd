/* The ranks of a job, as seen by code that must not call MPI. Every call here is collective. */
#pragma once

#include "base/error.h"

typedef struct Team Team;
struct Team {
    int rank, size;
    /* Copies `size` bytes from rank 0 to the others. */
    void (*broadcast)(const Team *team, void *data, size_t size);
    /* Returns true if no rank has an error. Otherwise every rank gets that of the lowest rank that has one. */
    bool (*agree)(const Team *team, GError **error);
    /* Rank 0 gets every rank's bytes in turn, under 2 GB in all, and the others get none. */
    GBytes *(*gather)(const Team *team, GBytes *own);
};

/* One process, without MPI. */
extern const Team team_of_one;

/* Gives every rank a copy of rank 0's `*bytes`. */
void team_share(const Team *team, GBytes **bytes);

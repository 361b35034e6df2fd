/* Messages between ranks. A rank that waits for one sleeps rather than spins. */
#pragma once

#include <mpi.h>

#include "base/team.h"

typedef struct {
    Team team;
    MPI_Comm mpi;
    GQueue sending, receiving;
} Comm;

typedef struct {
    int from, tag;
    GBytes *body;
} Message;

/* Collective, both. */
Comm *comm_new(MPI_Comm mpi);
void comm_free(Comm *comm);

/* Returns at once. Messages between two ranks arrive in order. `body` may be NULL. */
void comm_send(Comm *comm, int to, int tag, GBytes *body);
void comm_send_to_others(Comm *comm, int tag, GBytes *body);

/* Waits until all that was sent is on its way, as a large message needs before its sender goes back to work. */
void comm_flush(Comm *comm);

/* The caller frees the message's body. */
bool comm_poll(Comm *comm, Message *message);
Message comm_wait(Comm *comm);

/* Sleeps for a small share of the time waited since `since`. */
void comm_sleep(const Comm *comm, double since);

/* Collective. Rank 0 gets every rank's `size` bytes, one after another, in `all`. */
void comm_gather(Comm *comm, const void *mine, size_t size, void *all);

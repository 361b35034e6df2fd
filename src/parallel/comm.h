/* Messages between ranks. A rank that waits for one sleeps rather than spins. */
#pragma once

#include <mpi.h>

#include "base/team.h"

typedef struct {
    Team team;
    MPI_Comm mpi;
    GQueue sending, receiving, own;
    bool allows_thread; /* MPI may be called from a thread other than this one, even during a call of the likelihood */
} Comm;

typedef struct {
    int from, tag;
    GBytes *body;
} Message;

/* Collective, both. */
Comm *comm_new(MPI_Comm mpi);
void comm_free(Comm *comm);

/* Returns at once. Messages between two ranks arrive in order, and a rank may send to itself. `body` may be NULL. */
void comm_send(Comm *comm, int to, int tag, GBytes *body);
void comm_send_to_others(Comm *comm, int tag, GBytes *body);

/* Waits until all that was sent is on its way, as a large message needs before its sender goes back to work. */
void comm_flush(Comm *comm);

/* The caller frees the message's body. */
bool comm_poll(Comm *comm, Message *message);
bool comm_has_own_message(const Comm *comm);

/* A large message moves only while its receiver keeps polling. */
bool comm_is_receiving(const Comm *comm);

/* Sleeps for a small share of the time waited since `since`, and at most `longest` seconds. */
void comm_sleep(const Comm *comm, double since, double longest);

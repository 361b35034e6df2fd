/* Messages between ranks. A rank that waits for one sleeps rather than spins. */
#pragma once

#include <mpi.h>

#include "base/team.h"

typedef struct {
    Team team;
    MPI_Comm comm;
    GQueue sending, receiving;
} Post;

typedef struct {
    int from, tag;
    GBytes *body;
} Letter;

/* Collective, both. */
Post *post_new(MPI_Comm comm);
void post_free(Post *post);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Post, post_free)

/* Returns at once. Letters between two ranks arrive in order. `body` may be NULL. */
void post_send(Post *post, int to, int tag, GBytes *body);
void post_send_to_others(Post *post, int tag, GBytes *body);

/* Waits until all that was sent is on its way, as a large letter needs before its sender goes back to work. */
void post_flush(Post *post);

/* The caller frees the letter's body. */
bool post_poll(Post *post, Letter *letter);
Letter post_wait(Post *post);

/* Sleeps for a small share of the time waited since `since`. */
void post_doze(const Post *post, double since);

/* Collective. Rank 0 gets every rank's `size` bytes, one after another, in `all`. */
void post_gather(Post *post, const void *mine, size_t size, void *all);

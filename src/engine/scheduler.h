/* The ranks working through rounds. Chain c lives on rank c modulo the rank count, and rank 0 keeps a copy of the part
 * that methods read. Where calls are dear, any free rank makes any of them. None of this changes a draw. */
#pragma once

#include "engine/stepper.h"
#include "parallel/comm.h"
#include "parallel/interrupts.h"

typedef struct Scheduler Scheduler;

/* `schema` and `writer` are NULL if nothing is stored. Work stops when the clock nears `deadline`. */
Scheduler *scheduler_new(Comm *comm, Target *target, int chains, const Schema *schema, Writer *writer, double deadline);
void scheduler_free(Scheduler *scheduler);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Scheduler, scheduler_free)

/* On every rank, before any round: takes up what this rank's chains kept to themselves when the run was saved. */
bool scheduler_restore(Scheduler *scheduler, Reader *reader, GError **error);

/* Collective. Runs `body`, within which all that follows here is done, perhaps on another thread. On rank 0 it ends
 * with scheduler_close, and on the others it serves until then.
 *
 * This returns only once the likelihood has. If that is in a call not worth waiting for, `abandon` is called first, on
 * the other thread, and may end the process. It may be NULL. */
void scheduler_host(Scheduler *scheduler, void (*body)(void *data), void (*abandon)(void *data), void *data);

/* Collective, for work that needs only evaluate_points: rank 0 does `job`, and the others serve it. */
typedef bool SchedulerJob(Scheduler *scheduler, void *data, GError **error);
bool scheduler_lead(Comm *comm, Target *target, SchedulerJob *job, void *data, GError **error);

/* The other ranks work in scheduler_serve. It returns true when rank 0 announces a task of `size` bytes for all to do
 * together, and false when it closes. */
bool scheduler_serve(Scheduler *scheduler, void *task, size_t size);

/* The rest is for rank 0 only. */
void scheduler_announce(Scheduler *scheduler, const void *task, size_t size);
void scheduler_close(Scheduler *scheduler);

/* What rank 0 does on the side during a round. Any function may be NULL. */
typedef struct {
    void *data;
    /* Called every few milliseconds. Returns true to ask for a checkpoint. */
    bool (*attend)(void *data);
    /* Called when the chains are as some moment left each of them, and the draws that they count are durable, as are
     * the states that `receipts` name. */
    bool (*commit)(void *data, const Receipt *receipts, GError **error);
    /* Called in a round of dear points that has no more to give out, as results come. */
    void (*foresee)(void *data, Foresight *foresight);
} Supervisor;

/* Runs what is left of the round. If an interrupt cuts it short, the chains are committed as they stand. After a
 * failure they are unfit to save. */
bool scheduler_run(Scheduler *scheduler, Assignment *assignment, Chain *chains, const Supervisor *supervisor,
                   Interrupt *interrupt, GError **error);

/* Has the rows that lack a result evaluated, each by whichever rank is free. After an interrupt some may still lack
 * one. If `interrupt` is NULL, one is an error. */
bool evaluate_points(Scheduler *scheduler, Points *points, const Supervisor *supervisor, Interrupt *interrupt,
                     GError **error);

/* How each parameter and derived quantity has mixed, to be freed with g_free. During a round of sampling, which a
 * supervisor may ask too, this is over about as many `draws` as the shortest chain has. */
Mixing *scheduler_mixing(Scheduler *scheduler, int64_t *draws);

/* Adds the chains' tallies in this round, as their ranks last told them. False unless within scheduler_run. */
bool scheduler_add_tallies(const Scheduler *scheduler, Tally *total);

/* What a call has typically taken of late; 0 before any is timed. */
double scheduler_call_seconds(const Scheduler *scheduler);

/* A rank whose call is stuck, and which no other has taken over; or -1. */
int scheduler_stuck_rank(const Scheduler *scheduler);

/* For rank 0's own work between rounds: a stop that has waited for it as long as it would for a call, if any. */
Interrupt scheduler_overdue_stop(Scheduler *scheduler);

/* Moves the deadline of all ranks to so many seconds from now. */
void scheduler_set_deadline(Scheduler *scheduler, double seconds);

/* The kernel that a round will use. */
const Kernel *scheduler_kernel(Scheduler *scheduler, const Round *round);

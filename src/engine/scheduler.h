/* The ranks working through rounds. Rank 0 deals out the chains, every rank advances its share, and rank 0 gathers them
 * again. Chain c goes to rank c modulo the rank count, and no rank keeps anything from one round to the next. */
#pragma once

#include "engine/stepper.h"
#include "parallel/comm.h"
#include "parallel/interrupts.h"

typedef struct Scheduler Scheduler;

/* `schema` and `writer` are NULL if nothing is stored. Work stops when the clock nears `deadline`. */
Scheduler *scheduler_new(Comm *comm, Target *target, int chains, const Schema *schema, Writer *writer, double deadline);
void scheduler_free(Scheduler *scheduler);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Scheduler, scheduler_free)

/* What rank 0 does on the side during a round. Either function may be NULL. */
typedef struct {
    void *data;
    /* Called every millisecond or so. Returns true to ask for a checkpoint. */
    bool (*attend)(void *data);
    /* Called when the chains are as some moment left each of them, and the draws that they count are durable. */
    bool (*commit)(void *data, GError **error);
} Supervisor;

/* Rank 0 only. Runs what is left of the round. If an interrupt cuts it short, the chains are committed as they stand.
 * After a failure they are unfit to save. */
bool scheduler_run(Scheduler *scheduler, Assignment *assignment, Chain *chains, const Supervisor *supervisor,
                   Interrupt *interrupt, GError **error);

/* Rank 0 only. Has the rows that lack a result evaluated, each by whichever rank is free. After an interrupt some may
 * still lack one. If `interrupt` is NULL, one is an error. */
bool evaluate_points(Scheduler *scheduler, Points *points, const Supervisor *supervisor, Interrupt *interrupt,
                     GError **error);

/* Collective, for work that needs only evaluate_points: rank 0 does `job`, and the others serve it. */
typedef bool SchedulerJob(Scheduler *scheduler, void *data, GError **error);
bool scheduler_lead(Comm *comm, Target *target, SchedulerJob *job, void *data, GError **error);

/* Rank 0 only: the kernel that a round will use. */
const Kernel *scheduler_kernel(Scheduler *scheduler, const Round *round);

/* The other ranks work in scheduler_serve, until rank 0 announces a task of `size` bytes for all to do
 * together. */
void scheduler_serve(Scheduler *scheduler, void *task, size_t size);
void scheduler_announce(Scheduler *scheduler, const void *task, size_t size);

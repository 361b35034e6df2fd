/* The ranks working through rounds. Rank 0 deals out the chains, every rank advances its share, and rank 0 gathers them
 * again. Chain c goes to rank c modulo the rank count, and no rank keeps anything from one round to the next. */
#pragma once

#include "parallel/interrupts.h"
#include "parallel/comm.h"
#include "engine/stepper.h"

typedef struct Crew Crew;

/* `schema` and `writer` are NULL if nothing is stored. Work stops when the clock nears `deadline`. */
Crew *crew_new(Post *post, Target *target, int chains, const Schema *schema, Writer *writer, double deadline);
void crew_free(Crew *crew);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Crew, crew_free)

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
bool crew_lead(Crew *crew, Assignment *assignment, Chain *chains, const Supervisor *supervisor, Interrupt *interrupt,
               GError **error);

/* Rank 0 only: the kernel that a round will use. */
const Kernel *crew_kernel(Crew *crew, const Round *round);

/* The other ranks work in crew_serve, until rank 0 summons them with a task of `size` bytes for all to do together. */
void crew_serve(Crew *crew, void *task, size_t size);
void crew_summon(Crew *crew, const void *task, size_t size);

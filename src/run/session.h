/* One invocation of a run, as every rank holds it, and the tasks that the ranks do together between rounds. */
#pragma once

#include "config/config.h"
#include "engine/scheduler.h"
#include "run/state.h"
#include "store/lease.h"

typedef struct {
    Comm *comm;
    const Config *config;
    Target *target;
    char *path; /* of the output; absolute, since a plugin may be in another directory while the file is written */
    RunHeader header;
    bool resumed;
    Writer *writer;
    Scheduler *scheduler;

    /* Rank 0 only: */
    Lease *lease;
    RunState *state;
    uint64_t largest_chain_state; /* that any rank may hold */
    json_t *record_found;         /* in a resumed file */
    int64_t draws_found;
    bool inherited; /* from another build */
    bool overwrite; /* was asked for, whether or not it applied */
    TimeLimit limit;
} Session;

/* Collective, for a model that needs the seed before there is a session. Sets one that is unset to the seed of the run
 * that will be continued, or at random. */
void session_settle_seed(const Team *team, RunSettings *run, bool overwrite);

/* Collective. Claims the output and restores any run that it holds, but changes nothing in it. `began` is the clock's
 * reading when the program started. */
Session *session_open(Comm *comm, const Config *config, Target *target, bool overwrite, double began, GError **error);
/* Collective. Closes the file and frees it for another job, which need not wait for a stuck call to end. */
void session_release(Session *session);
void session_close(Session *session);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Session, session_close)

typedef struct {
    enum { TASK_RESERVE, TASK_CONFIRM, TASK_CONFIRM_COLUMN, TASK_DEMOTE, TASK_FINISH } kind;
    Capacity capacity;
    int64_t draws;
    size_t column;
    Demotion demotion;
} Collective;

/* Rank 0: has all ranks do a task. */
bool session_order(Session *session, Collective task, const Checkpoint *checkpoint, GError **error);

/* Rank 0's loop, from the first start to the finished file. Returns how the run ended, with a sentence in `*message`,
 * or sets `error`. */
ExitStatus drive_run(Session *session, char **message, GError **error);

/* The other ranks: work until told to leave. */
void session_serve(Session *session);

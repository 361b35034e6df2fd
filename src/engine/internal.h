/* Every rank has a server, which runs its chains and makes calls. Rank 0 also has the queue of calls, and leads the
 * rounds; it talks to its own server by messages, as to any other. */
#pragma once

#include "engine/call_thread.h"
#include "engine/scheduler.h"

enum {
    /* From rank 0: */
    TAG_ROUND,      /* a RoundTerms and the Assignment */
    TAG_CHAINS,     /* the rank's chains, which begins its part of the round */
    TAG_CALL,       /* a CallHeader and the Points to evaluate */
    TAG_ANSWER,     /* a TAG_RESULT, passed on to the rank that asked */
    TAG_CHECKPOINT, /* asks for a TAG_SAVED */
    TAG_HALT,       /* a Halt; asks for a TAG_HALTED */
    TAG_COLUMNS,    /* the first column and the count; asks for a TAG_BATCHES */
    TAG_DEADLINE,   /* seconds from now */
    TAG_TASK,       /* for all ranks to do together */
    TAG_CLOSE,      /* asks for a TAG_CLOSED, after which neither side sends more */
    /* To rank 0: */
    TAG_REQUEST,   /* a TAG_CALL, for any rank */
    TAG_RESULT,    /* the same, evaluated */
    TAG_PROGRESS,  /* the Tally of the rank's chains in this round */
    TAG_DONE,      /* the seconds for a call, and the rank's chains at the end of the round */
    TAG_SAVED,     /* the rank's draws are durable: its chains' Receipts, and the chains if it is in a round */
    TAG_HALTED,    /* whether it is still in a call, which it has abandoned */
    TAG_BATCHES,   /* those columns of each chain's batches */
    TAG_LONG_CALL, /* a LongCall and the point, as text */
    TAG_LONG_CALL_ENDED,
    TAG_INTERRUPT,
    TAG_FAILED, /* the exit status and the message */
    TAG_CLOSED,
};

/* Messages are looked for this often between quick calls, which costs a fast model a thousandth of its time. */
#define POLL_SECONDS 1e-3

typedef struct {
    bool shares_calls; /* the chains' calls go through the queue */
    int64_t epoch;     /* calls made ahead stay of use while this stays the same */
    int64_t lookahead; /* transitions */
} RoundTerms;

typedef struct {
    int64_t epoch;
    int chain;      /* -1 for part of a list of points */
    int64_t step;   /* of the chain; the lowest is served first */
    size_t ticket;  /* the chain's number for it, or the first row */
    double seconds; /* in a result: for each call, or 0 if none was made */
    bool is_early;  /* it may never be needed, so a failure only brings the point back without a result */
} CallHeader;

/* A call is abandoned after `grace` seconds more, or once it has lasted both `stuck` for each point and `least`. */
typedef struct {
    double grace, stuck, least;
} Halt;

typedef struct {
    double seconds;
    size_t count; /* of points in the call */
    bool abandoned;
} LongCall;

/* Ends a writer, and sends what it holds. */
static inline void send_packed(Comm *comm, int to, int tag, Pack *pack)
{
    g_autoptr(GBytes) body = pack_finish(pack);
    comm_send(comm, to, tag, body);
}

static inline void send_value(Comm *comm, int to, int tag, const void *value, size_t size)
{
    g_autoptr(GBytes) body = g_bytes_new(value, size);
    comm_send(comm, to, tag, body);
}

/* Chain c lives on rank c modulo the rank count. */
static inline size_t chains_on_rank(int chains, int rank, int ranks)
{
    return (chains - rank + ranks - 1) / ranks;
}

/* lookahead.c: Moves a rank's chains with calls that go through the queue, and asks early for those that it can
 * foresee. A result is used only for the very point that the kernel asks for, so none of this can change a draw. */
typedef struct Lookahead Lookahead;

Lookahead *lookahead_new(Comm *comm, Target *target, Stepper *stepper, Chain *chains, size_t slots);
void lookahead_free(Lookahead *self);

/* After stepper_begin. */
bool lookahead_begin(Lookahead *self, const Assignment *assignment, RoundTerms terms, GError **error);
bool lookahead_take_answer(Lookahead *self, Pack *answer, GError **error);

/* server.c */
typedef struct Server Server;

Server *server_new(Comm *comm, Target *target, int chains, const Schema *schema, Writer *writer, double deadline);
void server_free(Server *server);

bool server_restore(Server *server, Reader *reader, GError **error);

/* Takes a message from rank 0. */
void server_read(Server *server, int tag, GBytes *body);

/* Tells rank 0 whatever is due. */
void server_report(Server *server);

/* Makes calls for about POLL_SECONDS, or one that takes longer. Returns false if there were none to make. */
bool server_work(Server *server);
bool server_has_work(const Server *server);

/* Whether it is in a call; and whether that is one not worth waiting for. */
bool server_is_calling(const Server *server);
bool server_is_stuck(const Server *server);

/* A signal or the deadline, whether or not it has been raised. */
Interrupt server_due_interrupt(const Server *server);

/* How long it may go without looking for messages. */
double server_patience(const Server *server);

const Kernel *server_kernel(Server *server, const Round *round);

/* early.c: The points that a search has foreseen, and the calls made for them. Rank 0 only. */
typedef struct EarlyCalls EarlyCalls;

EarlyCalls *early_new(const Target *target);
void early_free(EarlyCalls *self);

/* What it is then told replaces the points that were wanted. */
Foresight *early_begin_foresight(EarlyCalls *self);

/* Drops the points that are wanted, and the calls that a round has used, or `all`. */
void early_forget(EarlyCalls *self, bool all);

/* The most urgent point, as one row, which now counts as under way; or NULL. */
const Points *early_take_wanted(EarlyCalls *self);
void early_put_back(EarlyCalls *self, const Points *result);

/* Fills the row if its result is known. Returns whether a call for it is under way. */
bool early_awaits(EarlyCalls *self, Points *points, size_t row);

/* queue.c: The calls that wait for a free rank. Rank 0 only. */
typedef struct CallQueue CallQueue;

CallQueue *queue_new(Comm *comm, Target *target);
void queue_free(CallQueue *queue);

/* Drops all that waits, and any results yet to come, but for early calls. Those go too if `points` is NULL.
 * Returns the new epoch. */
int64_t queue_restart(CallQueue *queue, Points *points);
void queue_end_points(CallQueue *queue);

/* NULL unless all the round's points are under way, and results have come since the last time. */
Foresight *queue_foresight(CallQueue *queue);
bool queue_has_points_left(const CallQueue *queue);

void queue_take_request(CallQueue *queue, GBytes *body);
void queue_take_result(CallQueue *queue, int rank, GBytes *body);

/* Gives calls to the ranks that are free. `is_prompt` says that rank 0 reads messages during its own calls. */
void queue_dispatch(CallQueue *queue, bool is_prompt);

/* The rank has dropped its calls, but for one if it `is_calling`. */
void queue_release(CallQueue *queue, int rank, bool is_calling);

/* Leaves this rank's calls to others, and gives it no more until it returns one. Returns whether any will be tried. */
bool queue_repeat(CallQueue *queue, int rank);
bool queue_has_left(const CallQueue *queue, int rank);
bool queue_has_stuck_rank(const CallQueue *queue);

/* The geometric mean of recent calls' seconds; 0 before any is known. */
double queue_typical_seconds(const CallQueue *queue);
void queue_add_timing(CallQueue *queue, int rank, double seconds);
bool queue_has_slow_rank(const CallQueue *queue);

/* coordinator.c: Rank 0's side of a round. */
typedef struct Coordinator Coordinator;

Coordinator *coordinator_new(Scheduler *scheduler);
void coordinator_free(Coordinator *self);
void coordinator_read(Coordinator *self, Message message);

/* scheduler.c */
struct Scheduler {
    Comm *comm;
    Target *target;
    int chain_count;
    Server *server;
    Coordinator *coordinator; /* rank 0 only */
    CallThread *thread;       /* NULL if calls keep the rank from its messages */
    double quiet_since;
};

/* Reads the messages that have come. Stops and returns true at one that ends serving, unless `task` is NULL. */
bool scheduler_poll(Scheduler *scheduler, Message *task);

/* Lets the server work, or sleeps, for about `longest` seconds at most. */
void scheduler_rest(Scheduler *scheduler, double longest);

#include <string.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/memory.h"
#include "engine/internal.h"

/* A stop waits this long for calls under way. SLURM kills 30 s after TERM, and the time limit's margin is as short. */
static const double GRACE_AFTER_WARNING = 30, GRACE_OTHERWISE = 10;
/* A call is stuck once it has taken so many times the typical, and at least so long. */
static const double STUCK_FACTOR = 100, STUCK_SECONDS = 10;
/* After this long a smaller factor is enough, so that dear calls are noticed well before their timeout. */
static const double LONG_STUCK_FACTOR = 20, LONG_STUCK_SECONDS = 600;
/* Then it is tried on another rank too, in case the fault is the node's; but not so soon that a pause sets that off. */
static const double REPEAT_SECONDS = 120;
/* Going through the queue costs a call about 0.3 ms, and rank 0 some 20 microseconds. */
static const double SHARED_CALL_SECONDS = 5e-3, SHARED_CALL_SECONDS_FOR_A_RANK = 1e-4;
/* Of rank 0's time, the most that goes to foreseeing a search's points. */
static const double FORESIGHT_SHARE = 0.2;

enum {
    LOOKAHEAD_CALLS = 48, /* of each rank: what a call that takes 50 times the typical can leave idle ranks to do */
    LOOKAHEAD_BYTES = 64 << 20,
    BATCH_BYTES_AT_ONCE = 8 << 20,
};

struct Coordinator {
    Scheduler *scheduler;
    CallQueue *queue;
    RoundTerms terms;
    GBytes *tuning; /* of the last round, if its chains may have called ahead */

    Chain *chains;    /* NULL outside a round of steps */
    Tally *tallies;   /* each rank's, in that round */
    Batches *batches; /* while they are gathered */
    int unfinished;   /* ranks in the round */
    int unanswered;   /* ranks that owe batches, or their last word */

    bool checkpointing;
    int unsaved;
    bool *has_saved;
    Receipt *receipts;
    bool has_dropped_checkpoint; /* then another would overwrite the states that the last one committed */
    GQueue deferred;             /* Message: ends of the round that came after the rank had saved */

    double next_foresight;
    bool *is_stuck; /* for each rank: in a call that the run may be waiting for */

    double stop_seen_at; /* between rounds; 0 if none was */
    int unhalted;
    Interrupt interrupt;
    GError *error;
};

Coordinator *coordinator_new(Scheduler *scheduler)
{
    const int ranks = scheduler->comm->team.size;
    Coordinator *self = g_new(Coordinator, 1);
    *self = (Coordinator){scheduler,
                          queue_new(scheduler->comm, scheduler->target),
                          .tallies = g_new0(Tally, ranks),
                          .has_saved = g_new0(bool, ranks),
                          .is_stuck = g_new0(bool, ranks),
                          .receipts = g_new0(Receipt, scheduler->chain_count)};
    return self;
}

void coordinator_free(Coordinator *self)
{
    queue_free(self->queue);
    g_clear_pointer(&self->tuning, g_bytes_unref);
    g_clear_error(&self->error);
    FREE_ALL(self->tallies, self->has_saved, self->is_stuck, self->receipts, self);
}

static int rank_count(const Coordinator *self)
{
    return self->scheduler->comm->team.size;
}

static void send_to_first(const Coordinator *self, int ranks, int tag, const void *value, size_t size)
{
    g_autoptr(GBytes) body = g_bytes_new(value, size);
    for (int rank = 0; rank < ranks; rank++)
        comm_send(self->scheduler->comm, rank, tag, body);
}

/* Also brings the rank's tally up to date. */
static void pack_chains(Coordinator *self, int rank, Pack *pack)
{
    self->tallies[rank] = (Tally){0};
    for (int c = rank; c < self->scheduler->chain_count; c += rank_count(self)) {
        chain_pack(&self->chains[c], self->scheduler->target, pack);
        tally_add(&self->tallies[rank], &self->chains[c].round);
    }
}

static void read_done(Coordinator *self, Message message)
{
    if (self->checkpointing && self->has_saved[message.from]) {
        g_bytes_ref(message.body);
        g_queue_push_tail(&self->deferred, g_memdup2(&message, sizeof message));
        return;
    }
    Pack pack = pack_reader(message.body);
    double seconds = 0;
    PACK(&pack, seconds);
    queue_add_timing(self->queue, message.from, seconds);
    pack_chains(self, message.from, &pack);
    self->unfinished--;
}

/* For one point. */
static double stuck_seconds(const Coordinator *self)
{
    const double typical = queue_typical_seconds(self->queue);
    return typical > 0 ? fmin(STUCK_FACTOR * typical, fmax(LONG_STUCK_FACTOR * typical, LONG_STUCK_SECONDS)) : INFINITY;
}

static void read_long_call(Coordinator *self, int rank, Pack *pack)
{
    LongCall call;
    g_autofree char *point = NULL;
    PACK(pack, call);
    pack_string(pack, &point);
    g_autofree char *time = duration_format(call.seconds);
    const char *where = call.count > 1 ? "in a batch that begins at" : "at";
    if (call.abandoned) {
        log_warning("rank %d abandons a call after %s, %s\n    %s", rank, time, where, point);
    } else if (call.seconds > stuck_seconds(self) * (double)call.count) {
        const bool repeated = call.seconds > REPEAT_SECONDS && queue_repeat(self->queue, rank);
        self->is_stuck[rank] = !queue_has_left(self->queue, rank);
        log_warning("rank %d has been in one call for %s, over %.0f times the usual, %s\n    %s%s", rank, time,
                    stuck_seconds(self) / queue_typical_seconds(self->queue), where, point,
                    repeated ? "\nAnother rank will try it too." : "");
    }
}

static void read_failure(Coordinator *self, Pack *pack)
{
    ExitStatus status = EXIT_FAILED;
    g_autofree char *text = NULL;
    PACK(pack, status);
    pack_string(pack, &text);
    if (!self->error)
        g_set_error_literal(&self->error, MCMC_ERROR, status, text);
}

void coordinator_read(Coordinator *self, Message message)
{
    Pack pack = pack_reader(message.body);
    const int rank = message.from;
    switch (message.tag) {
    case TAG_REQUEST:
        queue_take_request(self->queue, message.body);
        break;
    case TAG_RESULT:
        queue_take_result(self->queue, rank, message.body);
        break;
    case TAG_PROGRESS:
        PACK(&pack, self->tallies[rank]);
        break;
    case TAG_DONE:
        if (self->chains)
            read_done(self, message);
        break;
    case TAG_SAVED:
        for (int c = rank; c < self->scheduler->chain_count; c += rank_count(self))
            PACK(&pack, self->receipts[c]);
        if (pack.left && self->chains)
            pack_chains(self, rank, &pack);
        self->has_saved[rank] = true;
        self->unsaved--;
        break;
    case TAG_HALTED:
        queue_release(self->queue, rank, *(const bool *)pack.in);
        self->unhalted--;
        break;
    case TAG_BATCHES:
        for (int c = rank; c < self->scheduler->chain_count; c += rank_count(self))
            batches_pack(&self->batches[c], &pack);
        self->unanswered--;
        break;
    case TAG_LONG_CALL:
        read_long_call(self, rank, &pack);
        break;
    case TAG_LONG_CALL_ENDED:
        self->is_stuck[rank] = false;
        break;
    case TAG_INTERRUPT:
        self->interrupt = MAX(self->interrupt, *(const Interrupt *)(const void *)pack.in);
        break;
    case TAG_FAILED:
        read_failure(self, &pack);
        break;
    default:
        self->unanswered--;
    }
}

/* A rank that has finished a call waits as long as rank 0 rests. */
static void rest(const Coordinator *self)
{
    const double share_of_a_call = 1.0 / 256, shortest = 2e-4, longest = 1e-2;
    const bool dispatches = rank_count(self) > 1 && (!self->chains || self->terms.shares_calls);
    const double wanted = share_of_a_call * queue_typical_seconds(self->queue);
    scheduler_rest(self->scheduler, dispatches ? CLAMP(wanted, shortest, longest) : longest);
}

static void await_answers(Coordinator *self, int ranks)
{
    self->unanswered = ranks;
    self->scheduler->quiet_since = clock_seconds();
    for (scheduler_poll(self->scheduler, NULL); self->unanswered; scheduler_poll(self->scheduler, NULL))
        rest(self);
}

static void request_checkpoint(Coordinator *self)
{
    if (self->has_dropped_checkpoint)
        return;
    self->checkpointing = true;
    self->unsaved = rank_count(self);
    memset(self->has_saved, 0, rank_count(self) * sizeof *self->has_saved);
    send_to_first(self, rank_count(self), TAG_CHECKPOINT, NULL, 0);
}

static void commit_if_saved(Coordinator *self, const Supervisor *supervisor)
{
    if (!self->checkpointing || self->unsaved)
        return;
    self->checkpointing = false;
    if (!self->error && supervisor->commit)
        supervisor->commit(supervisor->data, self->receipts, &self->error);
    self->has_dropped_checkpoint |= self->error != NULL;
    for (Message *message; (message = g_queue_pop_head(&self->deferred)); g_free(message)) {
        read_done(self, *message);
        g_bytes_unref(message->body);
    }
}

static Halt halt_after(const Coordinator *self, double grace)
{
    return (Halt){grace, stuck_seconds(self), STUCK_SECONDS};
}

/* Lets the calls under way end, so that their results are saved, or abandons them. */
static void halt(Coordinator *self, const Supervisor *supervisor)
{
    const Halt terms = halt_after(self, self->interrupt == INTERRUPT_WARNED ? GRACE_AFTER_WARNING : GRACE_OTHERWISE);
    self->unhalted = rank_count(self);
    send_to_first(self, rank_count(self), TAG_HALT, &terms, sizeof terms);
    /* mpirun kills a second after TERM, so what is at hand is saved before any long wait. */
    const double long_wait = 0.2;
    double save_at = clock_seconds() + long_wait;
    for (bool is_saved = false; !is_saved || self->checkpointing;) {
        scheduler_poll(self->scheduler, NULL);
        commit_if_saved(self, supervisor);
        if (!is_saved && !self->checkpointing && (!self->unhalted || clock_seconds() > save_at)) {
            save_at = INFINITY;
            is_saved = !self->unhalted;
            if (is_saved) /* an abandoned call may yet return */
                queue_restart(self->queue, NULL);
            if (!self->error && supervisor->commit)
                request_checkpoint(self);
        }
        if (self->unhalted || self->checkpointing)
            rest(self);
    }
}

static bool calls_repay_sharing(const Coordinator *self)
{
    return queue_typical_seconds(self->queue) >=
           fmax(SHARED_CALL_SECONDS, SHARED_CALL_SECONDS_FOR_A_RANK * rank_count(self));
}

static void foresee(Coordinator *self, const Supervisor *supervisor)
{
    const double began = clock_seconds();
    if (!supervisor->foresee || began < self->next_foresight || rank_count(self) == 1 || !self->scheduler->thread ||
        !calls_repay_sharing(self))
        return;
    Foresight *foresight = queue_foresight(self->queue);
    if (!foresight)
        return;
    supervisor->foresee(supervisor->data, foresight);
    self->next_foresight = began + (clock_seconds() - began) / FORESIGHT_SHARE;
}

static bool lead_round(Coordinator *self, const Supervisor *supervisor, Interrupt *interrupt, GError **error)
{
    Scheduler *scheduler = self->scheduler;
    scheduler->quiet_since = clock_seconds();
    for (;;) {
        scheduler_poll(scheduler, NULL);
        commit_if_saved(self, supervisor);
        if (self->error || self->interrupt) {
            halt(self, supervisor);
            break;
        }
        if (!self->unfinished && !queue_has_points_left(self->queue) && !self->checkpointing)
            break;
        foresee(self, supervisor);
        queue_dispatch(self->queue, scheduler->thread);
        if (supervisor->attend && supervisor->attend(supervisor->data) && supervisor->commit && !self->checkpointing)
            request_checkpoint(self);
        rest(self);
    }
    self->chains = NULL;
    self->unfinished = 0;
    if (interrupt)
        *interrupt = self->interrupt;
    else if (self->interrupt && !self->error)
        fail_running(&self->error, "stopped: %s", interrupt_explain(self->interrupt));
    if (!self->error)
        return true;
    g_propagate_error(error, g_steal_pointer(&self->error));
    return false;
}

static bool is_worth_sharing(const Coordinator *self, const Kernel *kernel)
{
    const Scheduler *scheduler = self->scheduler;
    const int ranks = rank_count(self), chains = scheduler->chain_count;
    const bool fills_batches = chains > ranks && target_batch_size_now(scheduler->target) > 1;
    /* With a rank for each chain, and no calls to make ahead, no rank would be free when another needed it. */
    const bool can_gain = kernel->foresees || chains > ranks || queue_has_slow_rank(self->queue);
    const bool pays = calls_repay_sharing(self) && can_gain && !fills_batches;
    /* The chains of a stuck rank can move in no other way. */
    return ranks > 1 && scheduler->thread && (pays || queue_has_stuck_rank(self->queue)) &&
           !target_ties_chains_to_ranks(scheduler->target);
}

static void set_terms(Coordinator *self, const Round *round)
{
    const Scheduler *scheduler = self->scheduler;
    const Kernel *kernel = scheduler_kernel(self->scheduler, round);
    const bool shares = is_worth_sharing(self, kernel);
    const bool goes_on = shares && self->tuning && g_bytes_equal(self->tuning, round->tuning);
    const int64_t chains = scheduler->chain_count, wanted = LOOKAHEAD_CALLS * MAX(1, rank_count(self) / chains);
    const int64_t room = LOOKAHEAD_BYTES / (chains * (int64_t)scheduler->target->point_size) + 1;
    self->terms = (RoundTerms){shares, goes_on ? self->terms.epoch : queue_restart(self->queue, NULL),
                               kernel->foresees ? MIN(wanted, room) : 0};
    g_clear_pointer(&self->tuning, g_bytes_unref);
    self->tuning = shares ? g_bytes_ref(round->tuning) : NULL;
}

bool scheduler_run(Scheduler *scheduler, Assignment *assignment, Chain *chains, const Supervisor *supervisor,
                   Interrupt *interrupt, GError **error)
{
    Coordinator *self = scheduler->coordinator;
    set_terms(self, &assignment->round);
    self->chains = chains;
    self->unfinished = MIN(rank_count(self), scheduler->chain_count);
    Pack pack = pack_writer();
    PACK(&pack, self->terms);
    assignment_pack(assignment, &pack);
    g_autoptr(GBytes) common = pack_finish(&pack);
    for (int rank = 0; rank < self->unfinished; rank++) {
        pack = pack_writer();
        pack_chains(self, rank, &pack);
        comm_send(scheduler->comm, rank, TAG_ROUND, common);
        send_packed(scheduler->comm, rank, TAG_CHAINS, &pack);
    }
    comm_flush(scheduler->comm);
    g_clear_pointer(&common, g_bytes_unref);
    return lead_round(self, supervisor, interrupt, error);
}

bool evaluate_points(Scheduler *scheduler, Points *points, const Supervisor *supervisor, Interrupt *interrupt,
                     GError **error)
{
    Coordinator *self = scheduler->coordinator;
    g_clear_pointer(&self->tuning, g_bytes_unref);
    queue_restart(self->queue, points);
    const bool done = lead_round(self, supervisor, interrupt, error);
    queue_end_points(self->queue);
    return done;
}

bool scheduler_add_tallies(const Scheduler *scheduler, Tally *total)
{
    const Coordinator *self = scheduler->coordinator;
    for (int rank = 0; self->chains && rank < rank_count(self); rank++)
        tally_add(total, &self->tallies[rank]);
    return self->chains;
}

/* A few columns at a time, so that rank 0 never holds all the chains' batches. */
Mixing *scheduler_mixing(Scheduler *scheduler, int64_t *draws)
{
    Coordinator *self = scheduler->coordinator;
    const int chains = scheduler->chain_count, owners = MIN(rank_count(self), chains);
    const size_t columns = schema_columns_through(scheduler->target->schema, ROLE_DERIVED);
    g_autofree Batches *batches = self->batches = g_new(Batches, chains);
    g_autofree const Batches **each = g_new(const Batches *, chains);
    batches_init(batches, 1, chains);
    const size_t at_once = BATCH_BYTES_AT_ONCE / (chains * batches_size(batches)) + 1;
    Mixing *mixing = g_new(Mixing, columns);
    for (size_t first = 0; first < columns; first += at_once) {
        const size_t count = MIN(at_once, columns - first), wanted[] = {first, count};
        for (int c = 0; c < chains; c++) {
            batches_init(&batches[c], count, chains);
            each[c] = &batches[c];
        }
        send_to_first(self, owners, TAG_COLUMNS, wanted, sizeof wanted);
        await_answers(self, owners);
        batches_align(batches, chains);
        *draws = batches->draws;
        for (size_t column = 0; column < count; column++)
            mixing[first + column] = batches_mixing(each, chains, column);
        for (int c = 0; c < chains; c++)
            batches_clear(&batches[c]);
    }
    self->batches = NULL;
    return mixing;
}

double scheduler_call_seconds(const Scheduler *scheduler)
{
    return queue_typical_seconds(scheduler->coordinator->queue);
}

int scheduler_stuck_rank(const Scheduler *scheduler)
{
    for (int rank = 0; rank < scheduler->comm->team.size; rank++)
        if (scheduler->coordinator->is_stuck[rank])
            return rank;
    return -1;
}

Interrupt scheduler_overdue_stop(Scheduler *scheduler)
{
    Coordinator *self = scheduler->coordinator;
    const Interrupt due = server_due_interrupt(scheduler->server);
    self->stop_seen_at = due ? self->stop_seen_at ?: clock_seconds() : 0;
    return due && clock_seconds() > self->stop_seen_at + GRACE_OTHERWISE ? due : INTERRUPT_NONE;
}

void scheduler_set_deadline(Scheduler *scheduler, double seconds)
{
    send_to_first(scheduler->coordinator, scheduler->comm->team.size, TAG_DEADLINE, &seconds, sizeof seconds);
}

void scheduler_close(Scheduler *scheduler)
{
    Coordinator *self = scheduler->coordinator;
    const Halt terms = halt_after(self, INFINITY);
    queue_restart(self->queue, NULL);
    send_to_first(self, rank_count(self), TAG_CLOSE, &terms, sizeof terms);
    await_answers(self, rank_count(self));
}

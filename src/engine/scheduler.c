#include "engine/scheduler.h"

#include "base/clock.h"

enum { TAG_ASSIGNMENT, TAG_CHAINS, TAG_POINTS, TAG_CHECKPOINT, TAG_HALT, TAG_TASK, TAG_REPORT };

/* Messages are looked for this often, which costs a fast model a thousandth of its time. */
static const double POLL_SECONDS = 1e-3;

struct Scheduler {
    Comm *comm;
    Target *target;
    int chain_count;
    Recorder *recorder;
    Stepper *stepper;
    double deadline, slowest_call;
    double point_seconds; /* for each of the points that were last evaluated; 0 at first */
    Points *chunk;

    /* Off rank 0: */
    Assignment assignment;
    Chain *own;
    bool durable; /* rank 0 may commit any report made after it asked for a checkpoint in this round */
};

typedef struct {
    bool last;   /* of this round */
    bool answer; /* to a request for a checkpoint */
    bool has_chains, has_points;
    size_t first_row;
    double seconds;
    Interrupt interrupt;
    ExitStatus status;
} Report;

static size_t share_of(const Scheduler *scheduler, int rank)
{
    const int ranks = scheduler->comm->team.size;
    return (scheduler->chain_count - rank + ranks - 1) / ranks;
}

static void pack_share(const Scheduler *scheduler, Chain *first, size_t spacing, int rank, Pack *pack)
{
    for (size_t slot = 0; slot < share_of(scheduler, rank); slot++)
        chain_pack(&first[slot * spacing], scheduler->target, pack);
}

Scheduler *scheduler_new(Comm *comm, Target *target, int chains, const Schema *schema, Writer *writer, double deadline)
{
    Scheduler *scheduler = g_new(Scheduler, 1);
    *scheduler = (Scheduler){.comm = comm, .target = target, .chain_count = chains, .deadline = deadline};
    scheduler->chunk = points_new(target);
    const int rank = comm->team.rank;
    const size_t slots = share_of(scheduler, rank);
    scheduler->recorder = writer ? recorder_new(target, schema, writer, slots) : NULL;
    scheduler->stepper = stepper_new(target, scheduler->recorder, slots);
    scheduler->own = rank ? g_new(Chain, slots) : NULL;
    for (size_t slot = 0; scheduler->own && slot < slots; slot++)
        chain_init(&scheduler->own[slot], target, 0, rank + slot * comm->team.size, chains);
    return scheduler;
}

void scheduler_free(Scheduler *scheduler)
{
    if (scheduler->own)
        chains_free(scheduler->own, share_of(scheduler, scheduler->comm->team.rank));
    round_clear(&scheduler->assignment.round);
    points_free(scheduler->chunk);
    stepper_free(scheduler->stepper);
    recorder_free(scheduler->recorder);
    g_free(scheduler);
}

const Kernel *scheduler_kernel(Scheduler *scheduler, const Round *round)
{
    return stepper_kernel(scheduler->stepper, round);
}

static bool is_out_of_time(Scheduler *scheduler, double call_began)
{
    const double now = clock_seconds();
    scheduler->slowest_call = fmax(scheduler->slowest_call, now - call_began);
    return now + 1.5 * scheduler->slowest_call > scheduler->deadline;
}

/* Advances this rank's chains until it is time to look for messages. Returns false when its part of the round is over.
 */
static bool work_a_while(Scheduler *scheduler, Interrupt *interrupt, GError **error)
{
    const double began = clock_seconds();
    for (double before = began; before - began < POLL_SECONDS;) {
        if (stepper_is_done(scheduler->stepper) || (*interrupt = interrupts_signalled()) ||
            !stepper_advance(scheduler->stepper, error))
            return false;
        if (is_out_of_time(scheduler, before)) {
            *interrupt = INTERRUPT_TIME;
            return false;
        }
        before = clock_seconds();
    }
    return true;
}

static bool flush(Scheduler *scheduler, bool durably, GError **error)
{
    return !scheduler->recorder || recorder_flush(scheduler->recorder, durably, error);
}

/* Takes `error`, which may be NULL. Returns whether all is well. */
static bool send_report(Scheduler *scheduler, Report report, GError *error)
{
    if (!error)
        flush(scheduler, scheduler->durable, &error);
    report.status = error ? error_status(error) : EXIT_DONE;
    Pack pack = pack_writer();
    PACK(&pack, report);
    if (error)
        pack_string(&pack, &error->message);
    else if (report.has_chains)
        pack_share(scheduler, scheduler->own, 1, scheduler->comm->team.rank, &pack);
    else if (report.has_points)
        points_pack(scheduler->chunk, &pack);
    g_autoptr(GBytes) body = pack_finish(&pack);
    comm_send(scheduler->comm, 0, TAG_REPORT, body);
    g_clear_error(&error);
    return report.status == EXIT_DONE;
}

static bool answer_checkpoint(Scheduler *scheduler, bool in_round)
{
    scheduler->durable = true;
    return send_report(scheduler, (Report){.answer = true, .has_chains = in_round}, NULL);
}

static void work_round(Scheduler *scheduler)
{
    GError *error = NULL;
    Interrupt interrupt = INTERRUPT_NONE;
    scheduler->durable = false;
    stepper_begin(scheduler->stepper, &scheduler->assignment, scheduler->own, 1);
    bool going = true;
    while (going && work_a_while(scheduler, &interrupt, &error))
        for (Message message; going && comm_poll(scheduler->comm, &message); g_bytes_unref(message.body))
            going = message.tag == TAG_CHECKPOINT && answer_checkpoint(scheduler, true);
    send_report(scheduler, (Report){.last = true, .has_chains = true, .interrupt = interrupt}, error);
}

static void serve_points(Scheduler *scheduler, Pack *request)
{
    Report report = {.last = true, .has_points = true};
    PACK(request, report.first_row);
    points_pack(scheduler->chunk, request);
    GError *error = NULL;
    const double began = clock_seconds();
    const size_t count = points_count(scheduler->chunk);
    points_evaluate_here(scheduler->chunk, scheduler->target, 0, count, &error);
    report.seconds = (clock_seconds() - began) / (double)count;
    report.interrupt = is_out_of_time(scheduler, began) ? INTERRUPT_TIME : interrupts_signalled();
    scheduler->durable = false;
    send_report(scheduler, report, error);
}

void scheduler_serve(Scheduler *scheduler, void *task, size_t size)
{
    for (;;) {
        const Message message = comm_wait(scheduler->comm);
        g_autoptr(GBytes) body = message.body;
        Pack pack = pack_reader(body);
        if (message.tag == TAG_TASK) {
            pack_memory(&pack, task, size);
            return;
        }
        if (message.tag == TAG_ASSIGNMENT) {
            assignment_pack(&scheduler->assignment, &pack);
        } else if (message.tag == TAG_CHAINS) {
            pack_share(scheduler, scheduler->own, 1, scheduler->comm->team.rank, &pack);
            work_round(scheduler);
        } else if (message.tag == TAG_POINTS) {
            serve_points(scheduler, &pack);
        } else if (message.tag == TAG_CHECKPOINT) {
            answer_checkpoint(scheduler, false);
        }
    }
}

void scheduler_announce(Scheduler *scheduler, const void *task, size_t size)
{
    g_autoptr(GBytes) body = g_bytes_new(task, size);
    comm_send_to_others(scheduler->comm, TAG_TASK, body);
    comm_flush(scheduler->comm);
}

bool scheduler_lead(Comm *comm, Target *target, SchedulerJob *job, void *data, GError **error)
{
    g_autoptr(Scheduler) scheduler = scheduler_new(comm, target, 0, NULL, NULL, INFINITY);
    if (comm->team.rank == 0) {
        job(scheduler, data, error);
        scheduler_announce(scheduler, NULL, 0);
    } else {
        scheduler_serve(scheduler, NULL, 0);
    }
    return comm->team.agree(&comm->team, error);
}

/* Rank 0's view of a round. */
typedef struct {
    Scheduler *scheduler;
    Chain *chains;
    Points *points;  /* in place of chains */
    size_t next_row; /* the first that no rank has been given */
    int *chunks;     /* for each rank, those that it has yet to return */
    const Supervisor *supervisor;
    int unfinished, unanswered; /* other ranks */
    bool working, checkpointing, halting;
    Interrupt interrupt;
    GError *error;
} Lead;

static bool has_steps_left(const Lead *lead, const Round *round, int rank)
{
    for (int c = rank; c < lead->scheduler->chain_count; c += lead->scheduler->comm->team.size)
        if (lead->chains[c].round.transitions < round->steps)
            return true;
    return false;
}

static void deal(Lead *lead, Assignment *assignment)
{
    Comm *comm = lead->scheduler->comm;
    g_autoptr(GBytes) common = NULL;
    for (int rank = 1; rank < comm->team.size; rank++) {
        if (!has_steps_left(lead, &assignment->round, rank))
            continue;
        if (!common) {
            Pack pack = pack_writer();
            assignment_pack(assignment, &pack);
            common = pack_finish(&pack);
        }
        Pack pack = pack_writer();
        pack_share(lead->scheduler, lead->chains + rank, comm->team.size, rank, &pack);
        g_autoptr(GBytes) share = pack_finish(&pack);
        comm_send(comm, rank, TAG_ASSIGNMENT, common);
        comm_send(comm, rank, TAG_CHAINS, share);
        lead->unfinished++;
    }
    comm_flush(comm);
    stepper_begin(lead->scheduler->stepper, assignment, lead->chains, comm->team.size);
}

static void read_report(Lead *lead, Message message)
{
    Pack pack = pack_reader(message.body);
    Report report;
    PACK(&pack, report);
    lead->unfinished -= report.last;
    lead->unanswered -= report.answer;
    lead->interrupt = MAX(lead->interrupt, report.interrupt);
    if (report.status != EXIT_DONE) {
        g_autofree char *text = NULL;
        pack_string(&pack, &text);
        if (!lead->error)
            g_set_error_literal(&lead->error, MCMC_ERROR, report.status, text);
    } else if (report.has_chains) {
        pack_share(lead->scheduler, lead->chains + message.from, lead->scheduler->comm->team.size, message.from, &pack);
    } else if (report.has_points) {
        points_pack(lead->scheduler->chunk, &pack);
        points_merge(lead->points, report.first_row, lead->scheduler->chunk);
        lead->scheduler->point_seconds = report.seconds;
        lead->chunks[message.from]--;
    }
}

static void request_checkpoint(Lead *lead)
{
    if (lead->checkpointing || !lead->supervisor->commit)
        return;
    lead->checkpointing = true;
    lead->unanswered = lead->scheduler->comm->team.size - 1;
    comm_send_to_others(lead->scheduler->comm, TAG_CHECKPOINT, NULL);
}

static void supervise(Lead *lead)
{
    const Supervisor *supervisor = lead->supervisor;
    lead->interrupt = MAX(lead->interrupt, interrupts_signalled());
    if (!lead->halting && (lead->error || lead->interrupt)) {
        lead->halting = true;
        lead->working = false;
        comm_send_to_others(lead->scheduler->comm, TAG_HALT, NULL);
        if (!lead->error)
            request_checkpoint(lead);
    }
    if (!lead->halting && supervisor->attend && supervisor->attend(supervisor->data))
        request_checkpoint(lead);
    if (lead->checkpointing && !lead->unanswered && !(lead->halting && lead->unfinished)) {
        lead->checkpointing = false;
        if (!lead->error && flush(lead->scheduler, true, &lead->error))
            supervisor->commit(supervisor->data, &lead->error);
    }
}

static void work_own_share(Lead *lead)
{
    Interrupt interrupt = INTERRUPT_NONE;
    lead->working = work_a_while(lead->scheduler, &interrupt, &lead->error);
    lead->interrupt = MAX(lead->interrupt, interrupt);
    if (!lead->working && !lead->error)
        flush(lead->scheduler, false, &lead->error);
}

/* Takes the next rows that lack a result, and returns how many. Quick calls go in chunks that are worth a message. */
static size_t take_chunk(Lead *lead, size_t *first)
{
    const Scheduler *scheduler = lead->scheduler;
    const size_t count = points_count(lead->points), ranks = scheduler->comm->team.size;
    while (lead->next_row < count && points_is_evaluated(lead->points, lead->next_row))
        lead->next_row++;
    *first = lead->next_row;
    const size_t share = (count + ranks - 1) / ranks, batch = MIN(target_batch_size_now(scheduler->target), share);
    const double most = fmax((double)batch, scheduler->point_seconds > 0 ? POLL_SECONDS / scheduler->point_seconds : 1);
    while (lead->next_row < count && (double)(lead->next_row - *first + 1) <= most &&
           !points_is_evaluated(lead->points, lead->next_row))
        lead->next_row++;
    return lead->next_row - *first;
}

/* While there is plenty left, each rank gets a second chunk, to go on with when rank 0 is in a call. */
static void deal_points(Lead *lead)
{
    Comm *comm = lead->scheduler->comm;
    for (int depth = 1; depth <= 2; depth++)
        for (int rank = 1; rank < comm->team.size; rank++) {
            const size_t left = points_count(lead->points) - lead->next_row;
            size_t first = 0, count = 0;
            if (lead->chunks[rank] >= depth || (depth > 1 && left < (size_t)comm->team.size) ||
                !(count = take_chunk(lead, &first)))
                continue;
            Pack pack = pack_writer();
            PACK(&pack, first);
            points_pack_part(lead->points, first, count, &pack);
            g_autoptr(GBytes) body = pack_finish(&pack);
            comm_send(comm, rank, TAG_POINTS, body);
            lead->chunks[rank]++;
            lead->unfinished++;
        }
}

static void work_on_points(Lead *lead)
{
    Scheduler *scheduler = lead->scheduler;
    size_t first = 0;
    const size_t count = take_chunk(lead, &first);
    deal_points(lead);
    lead->working = lead->next_row < points_count(lead->points);
    const double began = clock_seconds();
    if (count && points_evaluate_here(lead->points, scheduler->target, first, count, &lead->error))
        scheduler->point_seconds = (clock_seconds() - began) / (double)count;
    if (is_out_of_time(scheduler, began))
        lead->interrupt = MAX(lead->interrupt, INTERRUPT_TIME);
}

static bool lead_round(Lead *lead, Interrupt *interrupt, GError **error)
{
    Comm *comm = lead->scheduler->comm;
    double idle_since = clock_seconds();
    do {
        if (lead->working && !lead->error) {
            (lead->points ? work_on_points : work_own_share)(lead);
            idle_since = clock_seconds();
        } else {
            comm_sleep(comm, idle_since);
        }
        for (Message message; comm_poll(comm, &message); g_bytes_unref(message.body)) {
            read_report(lead, message);
            idle_since = clock_seconds();
        }
        supervise(lead);
    } while (lead->working || lead->unfinished || lead->checkpointing);

    if (interrupt)
        *interrupt = lead->interrupt;
    else if (lead->interrupt && !lead->error)
        fail_running(&lead->error, "stopped: %s", interrupt_explain(lead->interrupt));
    if (lead->error)
        g_propagate_error(error, lead->error);
    return !lead->error;
}

bool scheduler_run(Scheduler *scheduler, Assignment *assignment, Chain *chains, const Supervisor *supervisor,
                   Interrupt *interrupt, GError **error)
{
    Lead lead = {.scheduler = scheduler, .chains = chains, .supervisor = supervisor, .working = true};
    deal(&lead, assignment);
    return lead_round(&lead, interrupt, error);
}

bool evaluate_points(Scheduler *scheduler, Points *points, const Supervisor *supervisor, Interrupt *interrupt,
                     GError **error)
{
    g_autofree int *chunks = g_new0(int, scheduler->comm->team.size);
    Lead lead = {.scheduler = scheduler, .points = points, .chunks = chunks, .supervisor = supervisor, .working = true};
    return lead_round(&lead, interrupt, error);
}

#include "base/clock.h"
#include "engine/internal.h"
#include "numeric/dense.h"

/* Rank 0 hears of a call when it has lasted this long, and again at each doubling. */
static const double LONG_CALL_SECONDS = 10;

enum { VALUES_AT_ONCE = 1 << 20 };

struct Server {
    Comm *comm;
    Target *target;
    Writer *writer;
    Recorder *recorder;
    Stepper *stepper;
    Lookahead *lookahead;
    Chain *chains;
    size_t slots;

    Assignment assignment;
    RoundTerms terms;
    bool in_round;
    double round_seconds, round_calls; /* of the chains' calls that it made itself */
    double next_progress;

    GQueue calls;   /* GBytes, from the queue */
    Points *points; /* the one under way */

    /* Of the call under way; no point if there is none. */
    const Point *calling;
    size_t calling_count;
    double call_began, next_notice;
    bool abandoned;

    double deadline, last_call, slowest_call;
    Interrupt interrupt;
    bool paused; /* by a halt, an interrupt or a failure */
    bool halting, closed;
    Halt halt; /* its grace is a time on the clock */
};

static GBytes *private_state(void *data, int chain)
{
    const Server *server = data;
    Pack pack = pack_writer();
    chain_pack_private(&server->chains[chain / server->comm->team.size], &pack);
    return pack_finish(&pack);
}

bool server_restore(Server *server, Reader *reader, GError **error)
{
    for (Chain *chain = server->chains; chain < server->chains + server->slots; chain++) {
        g_autoptr(GBytes) state = reader_chain_state(reader, chain->walker.chain, error);
        if (!state)
            return false;
        Pack pack = pack_reader(state);
        chain_pack_private(chain, &pack);
    }
    return true;
}

Server *server_new(Comm *comm, Target *target, int chains, const Schema *schema, Writer *writer, double deadline)
{
    const size_t slots = chains_on_rank(chains, comm->team.rank, comm->team.size);
    Server *server = g_new(Server, 1);
    *server = (Server){comm, target, writer, .slots = slots, .deadline = deadline, .halt = {INFINITY, INFINITY}};
    server->chains = g_new(Chain, slots);
    for (size_t slot = 0; slot < slots; slot++)
        chain_init(&server->chains[slot], target, 0, comm->team.rank + (int)slot * comm->team.size, chains);
    server->recorder = writer ? recorder_new(target, schema, writer, slots) : NULL;
    server->stepper = stepper_new(target, server->recorder, slots);
    server->lookahead = lookahead_new(comm, target, server->stepper, server->chains, slots);
    server->points = points_new(target);
    if (writer)
        writer_set_chain_source(writer, (ChainSource){private_state, server});
    return server;
}

void server_free(Server *server)
{
    g_queue_clear_full(&server->calls, (GDestroyNotify)g_bytes_unref);
    points_free(server->points);
    lookahead_free(server->lookahead);
    stepper_free(server->stepper);
    recorder_free(server->recorder);
    chains_free(server->chains, (int)server->slots);
    round_clear(&server->assignment.round);
    g_free(server);
}

const Kernel *server_kernel(Server *server, const Round *round)
{
    return stepper_kernel(server->stepper, round);
}

/* Takes `error`, which may be NULL. Returns whether all is well. */
static bool check(Server *server, GError *error)
{
    if (!error)
        return true;
    server->paused = true;
    server->in_round = false;
    ExitStatus status = error_status(error);
    Pack pack = pack_writer();
    PACK(&pack, status);
    pack_string(&pack, &error->message);
    g_autoptr(GBytes) body = pack_finish(&pack);
    if (!server->closed)
        comm_send(server->comm, 0, TAG_FAILED, body);
    g_error_free(error);
    return false;
}

static bool flush(Server *server, bool durably)
{
    GError *error = NULL;
    if (server->recorder)
        recorder_flush(server->recorder, durably, &error);
    return check(server, error);
}

static void pack_chains(Server *server, Pack *pack)
{
    for (size_t slot = 0; slot < server->slots; slot++)
        chain_pack(&server->chains[slot], server->target, pack);
}

/* Batches are never saved or sent whole. After a restart, or when draws have become warm-up, the file gives them. */
static bool recount(Chain *chain, Writer *writer, GError **error)
{
    Batches *batches = &chain->batches;
    const size_t columns = batches->columns;
    const int64_t stored = chain->stored[DRAWS_POSTERIOR];
    while (batches->draws < stored) {
        const int64_t draws = MIN((int64_t)(VALUES_AT_ONCE / columns + 1), stored - batches->draws);
        const Block block = {DRAWS_POSTERIOR, 0, columns, chain->walker.chain, 1, batches->draws, draws};
        g_autofree double *values = dense_new(draws * columns), *row = dense_new(columns);
        if (!writer_read(writer, block, values, error))
            return false;
        for (int64_t draw = 0; draw < draws; draw++) {
            for (size_t i = 0; i < columns; i++)
                row[i] = values[i * draws + draw];
            batches_add(batches, row);
        }
    }
    return true;
}

static bool begin_round(Server *server, Pack *chains, GError **error)
{
    pack_chains(server, chains);
    for (Chain *chain = server->chains; chain < server->chains + server->slots; chain++) {
        if (chain->batches.draws > chain->stored[DRAWS_POSTERIOR])
            batches_reset(&chain->batches);
        if (server->assignment.round.kind == ROUND_SAMPLING && !recount(chain, server->writer, error))
            return false;
    }
    server->in_round = true;
    server->round_seconds = server->round_calls = 0;
    stepper_begin(server->stepper, &server->assignment, server->chains);
    return !server->terms.shares_calls || lookahead_begin(server->lookahead, &server->assignment, server->terms, error);
}

static void send_saved(Server *server)
{
    g_autofree Receipt *receipts = g_new0(Receipt, server->slots);
    GError *error = NULL;
    writer_save_chains(server->writer, receipts, &error);
    Pack pack = pack_writer();
    pack_memory(&pack, receipts, server->slots * sizeof *receipts);
    if (check(server, error) && flush(server, true) && server->in_round)
        pack_chains(server, &pack);
    send_packed(server->comm, 0, TAG_SAVED, &pack);
}

static void send_batches(Server *server, const size_t columns[2])
{
    flush(server, false);
    Pack pack = pack_writer();
    for (size_t slot = 0; slot < server->slots; slot++) {
        Batches part = batches_slice(&server->chains[slot].batches, columns[0], columns[1]);
        batches_pack(&part, &pack);
        batches_clear(&part);
    }
    send_packed(server->comm, 0, TAG_BATCHES, &pack);
}

static void pause_work(Server *server, Pack *halt)
{
    PACK(halt, server->halt);
    server->halt.grace += clock_seconds();
    server->paused = true;
    g_queue_clear_full(&server->calls, (GDestroyNotify)g_bytes_unref);
}

void server_read(Server *server, int tag, GBytes *body)
{
    Pack pack = pack_reader(body);
    GError *error = NULL;
    switch (tag) {
    case TAG_ROUND:
        PACK(&pack, server->terms);
        assignment_pack(&server->assignment, &pack);
        break;
    case TAG_CHAINS:
        begin_round(server, &pack, &error);
        break;
    case TAG_CALL:
        g_queue_push_tail(&server->calls, g_bytes_ref(body));
        break;
    case TAG_ANSWER:
        lookahead_take_answer(server->lookahead, &pack, &error);
        break;
    case TAG_CHECKPOINT:
        send_saved(server);
        break;
    case TAG_HALT:
        pause_work(server, &pack);
        server->halting = true;
        break;
    case TAG_COLUMNS:
        send_batches(server, g_bytes_get_data(body, NULL));
        break;
    case TAG_DEADLINE:
        PACK(&pack, server->deadline);
        server->deadline += clock_seconds();
        break;
    default:
        pause_work(server, &pack);
        server->closed = true;
        comm_send(server->comm, 0, TAG_CLOSED, NULL);
    }
    check(server, error);
}

Interrupt server_due_interrupt(const Server *server)
{
    return MAX(interrupts_signalled(), clock_seconds() > server->deadline ? INTERRUPT_TIME : INTERRUPT_NONE);
}

bool server_is_calling(const Server *server)
{
    return server->calling;
}

bool server_is_stuck(const Server *server)
{
    const double now = clock_seconds();
    return server->calling &&
           (server->abandoned || now > server->halt.grace ||
            now - server->call_began > fmax(server->halt.stuck * (double)server->calling_count, server->halt.least));
}

double server_patience(const Server *server)
{
    /* A chain may wait for an answer that this rank has yet to read. */
    const double share_of_a_call = 1.0 / 64, shortest = 2e-4, longest = 1e-2;
    const bool is_alone = server->in_round && !server->terms.shares_calls;
    return is_alone || !server->last_call ? longest : CLAMP(share_of_a_call * server->last_call, shortest, longest);
}

static void report_long_call(Server *server)
{
    LongCall call = {clock_seconds() - server->call_began, server->calling_count, server->abandoned};
    g_autofree char *point = schema_format_point(server->target->schema, server->calling->theta, server->target->dim);
    Pack pack = pack_writer();
    PACK(&pack, call);
    pack_string(&pack, &point);
    send_packed(server->comm, 0, TAG_LONG_CALL, &pack);
    server->next_notice *= 2;
}

static void report_halted(Server *server)
{
    const bool owes_result = points_count(server->points);
    if (server->calling) {
        server->abandoned = true;
        stepper_abandon(server->stepper);
        report_long_call(server);
    }
    server->halting = false;
    server->halt.grace = INFINITY;
    /* After a failure, rank 0 may yet ask for other points. Chains go no further. */
    server->paused = server->interrupt || server->in_round;
    send_value(server->comm, 0, TAG_HALTED, &owes_result, sizeof owes_result);
}

static void report_round(Server *server, double now)
{
    if (stepper_is_done(server->stepper)) {
        if (!flush(server, false))
            return;
        server->in_round = false;
        double seconds = server->round_calls ? server->round_seconds / server->round_calls : 0;
        Pack pack = pack_writer();
        PACK(&pack, seconds);
        pack_chains(server, &pack);
        send_packed(server->comm, 0, TAG_DONE, &pack);
    } else if (now > server->next_progress) {
        /* So that rank 0 gets at most 500 a second. */
        server->next_progress = now + fmax(0.1, server->comm->team.size / 500.0);
        Tally tally = {0};
        for (size_t slot = 0; slot < server->slots; slot++)
            tally_add(&tally, &server->chains[slot].round);
        send_value(server->comm, 0, TAG_PROGRESS, &tally, sizeof tally);
    }
}

static void raise_interrupt(Server *server, Interrupt interrupt)
{
    if (interrupt <= server->interrupt || server->closed)
        return;
    server->interrupt = interrupt;
    server->paused = true;
    send_value(server->comm, 0, TAG_INTERRUPT, &interrupt, sizeof interrupt);
}

void server_report(Server *server)
{
    if (server->closed)
        return;
    const double now = clock_seconds();
    raise_interrupt(server,
                    MAX(interrupts_signalled(), server->calling && now > server->deadline ? INTERRUPT_TIME : 0));
    if (server->in_round)
        report_round(server, now);
    if (server->halting && (!server->calling || server_is_stuck(server)))
        report_halted(server);
    else if (server->calling && now - server->call_began > server->next_notice)
        report_long_call(server);
}

static void begin_call(Server *server, const Point *first, size_t count, double now)
{
    server->calling = first;
    server->calling_count = count;
    server->call_began = now;
    server->next_notice = LONG_CALL_SECONDS;
}

/* Returns the time. Stops work if another call might pass the deadline. */
static double end_call(Server *server)
{
    const double now = clock_seconds();
    server->calling = NULL;
    server->abandoned = false;
    if (server->next_notice > LONG_CALL_SECONDS && !server->closed)
        comm_send(server->comm, 0, TAG_LONG_CALL_ENDED, NULL);
    server->last_call = now - server->call_began;
    server->slowest_call = fmax(server->slowest_call, server->last_call);
    if (now + 1.5 * server->slowest_call > server->deadline)
        raise_interrupt(server, INTERRUPT_TIME);
    return now;
}

static void serve_call(Server *server)
{
    g_autoptr(GBytes) body = g_queue_pop_head(&server->calls);
    Pack pack = pack_reader(body);
    CallHeader header;
    PACK(&pack, header);
    Points *points = server->points;
    points_pack(points, &pack);
    points->chain = header.chain;
    GError *error = NULL;
    begin_call(server, points_at(points, 0), points_count(points), clock_seconds());
    points_evaluate_here(points, server->target, 0, points_count(points), &error);
    end_call(server);
    if (header.is_early)
        g_clear_error(&error);
    if (check(server, error) && !server->closed) {
        Tally tally = {0};
        tally_add_points(&tally, points);
        const int64_t calls = server->target->calls_are_dear ? tally_calls(&tally) : tally.transitions;
        header.seconds = calls && !points->only_prior ? server->last_call / (double)calls : 0;
        pack = pack_writer();
        PACK(&pack, header);
        points_pack(points, &pack);
        send_packed(server->comm, 0, TAG_RESULT, &pack);
    }
    points_reset(points);
}

static bool has_own_calls(const Server *server)
{
    return server->in_round && !server->terms.shares_calls && !stepper_is_done(server->stepper);
}

bool server_has_work(const Server *server)
{
    return !server->paused && (server->calls.length || has_own_calls(server));
}

static void advance_chains(Server *server)
{
    const double began = clock_seconds();
    double now = began;
    GError *error = NULL;
    while (!error && !server->paused && has_own_calls(server) && now - began < POLL_SECONDS &&
           !interrupts_signalled()) {
        size_t count = 0;
        const Evaluation *batch = stepper_ask_batch(server->stepper, &count);
        begin_call(server, batch->point, count, now);
        stepper_evaluate_batch(server->stepper, &error);
        now = end_call(server);
        server->round_calls += (double)count;
    }
    server->round_seconds += now - began;
    check(server, error);
}

bool server_work(Server *server)
{
    raise_interrupt(server, interrupts_signalled());
    if (!server_has_work(server))
        return false;
    (server->calls.length ? serve_call : advance_chains)(server);
    return true;
}

#include "engine/scheduler.h"

#include "base/clock.h"

enum { TAG_ASSIGNMENT, TAG_CHAINS, TAG_CHECKPOINT, TAG_HALT, TAG_SUMMONS, TAG_REPORT };

/* Letters are looked for this often, which costs a fast model a thousandth of its time. */
static const double POLL_SECONDS = 1e-3;

struct Crew {
    Post *post;
    Target *target;
    int chain_count;
    Recorder *recorder;
    Stepper *stepper;
    double deadline, slowest_call;

    /* Off rank 0: */
    Assignment assignment;
    Chain *own;
    bool durable; /* rank 0 may commit any report made after it asked for a checkpoint in this round */
};

typedef struct {
    bool last;   /* of this round */
    bool answer; /* to a request for a checkpoint */
    bool has_chains;
    Interrupt interrupt;
    ExitStatus status;
} Report;

static size_t share_of(const Crew *crew, int rank)
{
    const int ranks = crew->post->team.size;
    return (crew->chain_count - rank + ranks - 1) / ranks;
}

static void pack_share(const Crew *crew, Chain *first, size_t spacing, int rank, Pack *pack)
{
    for (size_t slot = 0; slot < share_of(crew, rank); slot++)
        chain_pack(&first[slot * spacing], crew->target, pack);
}

Crew *crew_new(Post *post, Target *target, int chains, const Schema *schema, Writer *writer, double deadline)
{
    Crew *crew = g_new(Crew, 1);
    *crew = (Crew){.post = post, .target = target, .chain_count = chains, .deadline = deadline};
    const int rank = post->team.rank;
    const size_t slots = share_of(crew, rank);
    crew->recorder = writer ? recorder_new(target, schema, writer, slots) : NULL;
    crew->stepper = stepper_new(target, crew->recorder, slots, chains);
    crew->own = rank ? g_new(Chain, slots) : NULL;
    for (size_t slot = 0; crew->own && slot < slots; slot++)
        chain_init(&crew->own[slot], target, 0, rank + slot * post->team.size, chains);
    return crew;
}

void crew_free(Crew *crew)
{
    if (crew->own)
        chains_free(crew->own, share_of(crew, crew->post->team.rank));
    round_clear(&crew->assignment.round);
    stepper_free(crew->stepper);
    recorder_free(crew->recorder);
    g_free(crew);
}

const Kernel *crew_kernel(Crew *crew, const Round *round)
{
    return stepper_kernel(crew->stepper, round);
}

/* Advances this rank's chains until it is time to look for letters. Returns false when its part of the round is over.
 */
static bool work_a_while(Crew *crew, Interrupt *interrupt, GError **error)
{
    const double began = clock_seconds();
    for (double before = began; before - began < POLL_SECONDS;) {
        if (stepper_is_done(crew->stepper) || (*interrupt = interrupts_signalled()) ||
            !stepper_advance(crew->stepper, error))
            return false;
        const double now = clock_seconds();
        crew->slowest_call = fmax(crew->slowest_call, now - before);
        if (now + 1.5 * crew->slowest_call > crew->deadline) {
            *interrupt = INTERRUPT_TIME;
            return false;
        }
        before = now;
    }
    return true;
}

static bool flush(Crew *crew, bool durably, GError **error)
{
    return !crew->recorder || recorder_flush(crew->recorder, durably, error);
}

/* Takes `error`, which may be NULL. Returns whether all is well. */
static bool send_report(Crew *crew, Report report, GError *error)
{
    if (!error)
        flush(crew, crew->durable, &error);
    report.status = error ? error_status(error) : EXIT_DONE;
    Pack pack = pack_writer();
    PACK(&pack, report);
    if (error)
        pack_string(&pack, &error->message);
    else if (report.has_chains)
        pack_share(crew, crew->own, 1, crew->post->team.rank, &pack);
    g_autoptr(GBytes) body = pack_finish(&pack);
    post_send(crew->post, 0, TAG_REPORT, body);
    g_clear_error(&error);
    return report.status == EXIT_DONE;
}

static bool answer_checkpoint(Crew *crew, bool in_round)
{
    crew->durable = true;
    return send_report(crew, (Report){.answer = true, .has_chains = in_round}, NULL);
}

static void work_round(Crew *crew)
{
    GError *error = NULL;
    Interrupt interrupt = INTERRUPT_NONE;
    crew->durable = false;
    stepper_begin(crew->stepper, &crew->assignment, crew->own, 1);
    bool going = true;
    while (going && work_a_while(crew, &interrupt, &error))
        for (Letter letter; going && post_poll(crew->post, &letter); g_bytes_unref(letter.body))
            going = letter.tag == TAG_CHECKPOINT && answer_checkpoint(crew, true);
    send_report(crew, (Report){.last = true, .has_chains = true, .interrupt = interrupt}, error);
}

void crew_serve(Crew *crew, void *task, size_t size)
{
    for (;;) {
        const Letter letter = post_wait(crew->post);
        g_autoptr(GBytes) body = letter.body;
        Pack pack = pack_reader(body);
        if (letter.tag == TAG_SUMMONS) {
            pack_memory(&pack, task, size);
            return;
        }
        if (letter.tag == TAG_ASSIGNMENT) {
            assignment_pack(&crew->assignment, &pack);
        } else if (letter.tag == TAG_CHAINS) {
            pack_share(crew, crew->own, 1, crew->post->team.rank, &pack);
            work_round(crew);
        } else if (letter.tag == TAG_CHECKPOINT) {
            answer_checkpoint(crew, false);
        }
    }
}

void crew_summon(Crew *crew, const void *task, size_t size)
{
    g_autoptr(GBytes) body = g_bytes_new(task, size);
    post_send_to_others(crew->post, TAG_SUMMONS, body);
    post_flush(crew->post);
}

/* Rank 0's view of a round. */
typedef struct {
    Crew *crew;
    Chain *chains;
    const Supervisor *supervisor;
    int unfinished, unanswered; /* other ranks */
    bool working, checkpointing, halting;
    Interrupt interrupt;
    GError *error;
} Lead;

static bool has_steps_left(const Lead *lead, const Round *round, int rank)
{
    for (int c = rank; c < lead->crew->chain_count; c += lead->crew->post->team.size)
        if (lead->chains[c].round.transitions < round_steps(round, c, lead->crew->chain_count))
            return true;
    return false;
}

static void deal(Lead *lead, Assignment *assignment)
{
    Post *post = lead->crew->post;
    g_autoptr(GBytes) common = NULL;
    for (int rank = 1; rank < post->team.size; rank++) {
        if (!has_steps_left(lead, &assignment->round, rank))
            continue;
        if (!common) {
            Pack pack = pack_writer();
            assignment_pack(assignment, &pack);
            common = pack_finish(&pack);
        }
        Pack pack = pack_writer();
        pack_share(lead->crew, lead->chains + rank, post->team.size, rank, &pack);
        g_autoptr(GBytes) share = pack_finish(&pack);
        post_send(post, rank, TAG_ASSIGNMENT, common);
        post_send(post, rank, TAG_CHAINS, share);
        lead->unfinished++;
    }
    post_flush(post);
    stepper_begin(lead->crew->stepper, assignment, lead->chains, post->team.size);
}

static void read_report(Lead *lead, Letter letter)
{
    Pack pack = pack_reader(letter.body);
    Report report;
    PACK(&pack, report);
    lead->unfinished -= report.last;
    lead->unanswered -= report.answer;
    lead->interrupt = MAX(lead->interrupt, report.interrupt);
    if (report.status != EXIT_DONE) {
        g_autofree char *message = NULL;
        pack_string(&pack, &message);
        if (!lead->error)
            g_set_error_literal(&lead->error, MCMC_ERROR, report.status, message);
    } else if (report.has_chains) {
        pack_share(lead->crew, lead->chains + letter.from, lead->crew->post->team.size, letter.from, &pack);
    }
}

static void request_checkpoint(Lead *lead)
{
    if (lead->checkpointing || !lead->supervisor->commit)
        return;
    lead->checkpointing = true;
    lead->unanswered = lead->crew->post->team.size - 1;
    post_send_to_others(lead->crew->post, TAG_CHECKPOINT, NULL);
}

static void supervise(Lead *lead)
{
    const Supervisor *supervisor = lead->supervisor;
    lead->interrupt = MAX(lead->interrupt, interrupts_signalled());
    if (!lead->halting && (lead->error || lead->interrupt)) {
        lead->halting = true;
        lead->working = false;
        post_send_to_others(lead->crew->post, TAG_HALT, NULL);
        if (!lead->error)
            request_checkpoint(lead);
    }
    if (!lead->halting && supervisor->attend && supervisor->attend(supervisor->data))
        request_checkpoint(lead);
    if (lead->checkpointing && !lead->unanswered && !(lead->halting && lead->unfinished)) {
        lead->checkpointing = false;
        if (!lead->error && flush(lead->crew, true, &lead->error))
            supervisor->commit(supervisor->data, &lead->error);
    }
}

static void work_own_share(Lead *lead)
{
    Interrupt interrupt = INTERRUPT_NONE;
    lead->working = work_a_while(lead->crew, &interrupt, &lead->error);
    lead->interrupt = MAX(lead->interrupt, interrupt);
    if (!lead->working && !lead->error)
        flush(lead->crew, false, &lead->error);
}

bool crew_lead(Crew *crew, Assignment *assignment, Chain *chains, const Supervisor *supervisor, Interrupt *interrupt,
               GError **error)
{
    Lead lead = {.crew = crew, .chains = chains, .supervisor = supervisor, .working = true};
    deal(&lead, assignment);
    double idle_since = clock_seconds();
    do {
        if (lead.working && !lead.error) {
            work_own_share(&lead);
            idle_since = clock_seconds();
        } else {
            post_doze(crew->post, idle_since);
        }
        for (Letter letter; post_poll(crew->post, &letter); g_bytes_unref(letter.body)) {
            read_report(&lead, letter);
            idle_since = clock_seconds();
        }
        supervise(&lead);
    } while (lead.working || lead.unfinished || lead.checkpointing);

    *interrupt = lead.interrupt;
    if (lead.error)
        g_propagate_error(error, lead.error);
    return !lead.error;
}

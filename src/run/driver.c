#include "run/driver.h"

#include <inttypes.h>

#include "base/clock.h"
#include "base/log.h"
#include "run/confirm.h"
#include "run/postprocess.h"
#include "run/progress.h"
#include "run/record.h"
#include "run/restart.h"
#include "method/auto.h"

enum { LONGEST_MESSAGE = 4096 };

typedef struct {
    Session *session;
    Leader *leader;
    Progress progress;
    bool file_is_open;
    Capacity reserved;
    double requested_at, next_checkpoint;
    bool awaiting_commit;
} Conductor;

static Checkpoint take_checkpoint(Conductor *conductor, const char *state, const char *message)
{
    Leader *leader = conductor->leader;
    const double left = progress_seconds_left(&conductor->progress, leader);
    Checkpoint checkpoint = {.record =
                                 record_progress(leader, state, message, conductor->session->post->team.size, left)};
    for (int kind = 0; kind < DRAWS_KINDS; kind++) {
        checkpoint.counts[kind] = g_new(int64_t, leader->context.chains);
        for (int c = 0; c < leader->context.chains; c++)
            checkpoint.counts[kind][c] = leader->chains[c].stored[kind];
    }
    Pack pack = pack_writer();
    leader_pack(leader, &pack);
    checkpoint.state = pack_finish(&pack);
    return checkpoint;
}

static bool order_with_checkpoint(Conductor *conductor, Task task, const char *state, const char *message,
                                  GError **error)
{
    Checkpoint checkpoint = take_checkpoint(conductor, state, message);
    const bool done = session_order(conductor->session, task, &checkpoint, error);
    checkpoint_clear(&checkpoint);
    return done;
}

static bool commit(void *data, GError **error)
{
    Conductor *conductor = data;
    Session *session = conductor->session;
    Checkpoint checkpoint = take_checkpoint(conductor, "running", NULL);
    const bool done = lease_check(session->lease, error) && writer_commit(session->writer, &checkpoint, error);
    checkpoint_clear(&checkpoint);

    /* The next is asked for early by as long as this one took, so that a kill never costs more than the interval. */
    const double now = clock_seconds(), took = now - conductor->requested_at;
    const double interval = session->config->settings.run.checkpoint_every;
    conductor->next_checkpoint = now + fmax(interval - 2 * took, interval / 10);
    conductor->awaiting_commit = false;
    return done;
}

static bool attend(void *data)
{
    Conductor *conductor = data;
    progress_update(&conductor->progress, conductor->leader);
    const double now = clock_seconds();
    if (!conductor->file_is_open || conductor->awaiting_commit || now < conductor->next_checkpoint)
        return false;
    conductor->requested_at = now;
    return conductor->awaiting_commit = true;
}

static bool fits(Capacity needed, Capacity room)
{
    return needed.draws[DRAWS_POSTERIOR] <= room.draws[DRAWS_POSTERIOR] &&
           needed.draws[DRAWS_WARMUP] <= room.draws[DRAWS_WARMUP] && needed.checkpoint_bytes <= room.checkpoint_bytes;
}

static bool reserve(Conductor *conductor, GError **error)
{
    Leader *leader = conductor->leader;
    /* A model without a finite start is bad input, which must leave no file, unless the search is worth saving. */
    if (!conductor->file_is_open && !sampler_has_started(leader->method) &&
        clock_seconds() < conductor->next_checkpoint && !conductor->session->resumed)
        return true;

    Capacity needed = leader_capacity(leader, crew_kernel(conductor->session->crew, &leader->assignment.round));
    g_autoptr(json_t) record = record_progress(leader, "running", NULL, 1, NAN);
    const size_t for_messages = 2 * LONGEST_MESSAGE + 64 * (size_t)leader->context.chains;
    needed.checkpoint_bytes += json_dumpb(record, NULL, 0, 0) + for_messages;
    if (conductor->file_is_open && fits(needed, conductor->reserved))
        return true;
    /* Every rank waits while the file is built again, so the more there are, the more room is worth sparing. */
    const size_t spare = MIN((size_t)(conductor->session->post->team.size - 1) << 18, 32 << 20);
    needed.checkpoint_bytes += MAX(needed.checkpoint_bytes / 4, spare);
    if (!order_with_checkpoint(conductor, (Task){TASK_RESERVE, .capacity = needed}, "running", NULL, error))
        return false;
    /* A resumed file says that it has stopped, until a checkpoint says otherwise. */
    if (conductor->session->resumed && !conductor->file_is_open)
        conductor->next_checkpoint = 0;
    conductor->file_is_open = true;
    conductor->reserved = needed;
    return true;
}

static bool confirm(Conductor *conductor, GError **error)
{
    Session *session = conductor->session;
    Leader *leader = conductor->leader;
    Assessment *assessment = &leader->course.assessment;
    const StopSettings *stop = &session->config->settings.stop;
    if (!session_order(session, (Task){TASK_CONFIRM, .draws = assessment->draws}, NULL, error))
        return false;
    assessment_confirm(assessment, session->target, leader->estimates);
    return stop->r_minus_1 == UNSET || !stopping_has_mixed(assessment, stop) ||
           confirm_r_minus_1(session->writer, &session->header, assessment->draws, leader->estimates,
                             &assessment->r_minus_1, error);
}

static bool play_round(Conductor *conductor, Interrupt *interrupt, GError **error)
{
    Leader *leader = conductor->leader;
    if (!reserve(conductor, error))
        return false;
    const Supervisor supervisor = {conductor, attend, conductor->file_is_open ? commit : NULL};
    if (!crew_lead(conductor->session->crew, &leader->assignment, leader->chains, &supervisor, interrupt, error))
        return false;
    if (*interrupt)
        return true;
    if (!leader_end_round(leader, error))
        return false;
    if (!leader_is_sampling(leader))
        return true;
    if (stopping_wants_confirmation(&leader->course.assessment, &leader->context.settings->stop) &&
        !confirm(conductor, error))
        return false;
    leader_review(leader);
    return true;
}

static bool rewarm(Conductor *conductor, GError **error)
{
    /* After a restart the file may not be open yet. */
    if (!reserve(conductor, error))
        return false;
    const Task task = {TASK_DEMOTE, .demotion = leader_demote(conductor->leader)};
    conductor->reserved = (Capacity){0};
    return order_with_checkpoint(conductor, task, "running", NULL, error);
}

static char *describe_result(const Leader *leader, bool converged)
{
    const Assessment *assessment = &leader->course.assessment;
    g_autofree char *why = converged ? NULL : leader_explain(leader);
    g_autofree char *size =
        g_strdup_printf("%d chain%s of %" PRId64 " draw%s, %" PRId64 " likelihood calls", leader->context.chains,
                        plural(leader->context.chains), assessment->draws, plural(assessment->draws),
                        tally_calls(&leader->course.total) + epilogue_calls(leader));
    return converged ? g_strdup_printf("Converged: R-hat %.4f and ESS %.0f at worst, from %s.",
                                       assessment->confirmed.rhat, assessment->confirmed.ess, size)
                     : g_strdup_printf("Not converged after %s.\n%s", size, why);
}

static bool finish(Conductor *conductor, const char *state, const char *message, GError **error)
{
    return order_with_checkpoint(conductor, (Task){TASK_FINISH}, state, message, error);
}

static ExitStatus stop_early(Conductor *conductor, Interrupt interrupt, bool save, char **message, GError **error)
{
    *message = g_strdup_printf("Stopped: %s. Run the same command again to continue.", interrupt_explain(interrupt));
    return !save || finish(conductor, "stopped", *message, error) ? EXIT_STOPPED : EXIT_FAILED;
}

static ExitStatus conclude(Conductor *conductor, char **message, GError **error)
{
    Leader *leader = conductor->leader;
    if (!assessment_is_confirmed(&leader->course.assessment) &&
        !(reserve(conductor, error) && confirm(conductor, error)))
        return EXIT_FAILED;
    if (!leader_check_nan_share(leader, error))
        return EXIT_FAILED;
    const bool converged = leader_decide(leader) == NEXT_CONVERGED;
    if (converged && epilogue_is_due(leader)) {
        if (!reserve(conductor, error))
            return EXIT_FAILED;
        Inquiry inquiry = {conductor->session, &(Supervisor){conductor, attend, commit}};
        epilogue_write(&inquiry);
        if (inquiry.interrupt)
            return stop_early(conductor, inquiry.interrupt, true, message, error);
    }
    const char *state = converged ? "converged" : "not_converged";
    *message = describe_result(leader, converged);
    const bool already_finished = !conductor->file_is_open && !g_strcmp0(conductor->session->state_found, state);
    if (!already_finished && !finish(conductor, state, *message, error))
        return EXIT_FAILED;
    return converged ? EXIT_DONE : EXIT_NOT_CONVERGED;
}

static ExitStatus play(Conductor *conductor, char **message, GError **error)
{
    Session *session = conductor->session;
    Leader *leader = conductor->leader;
    Interrupt interrupt = INTERRUPT_NONE;
    if (session->resumed &&
        !restart_check_likelihood(session->crew, leader, session->config->settings.run.output, &interrupt, error))
        return EXIT_FAILED;
    if (interrupt)
        return stop_early(conductor, interrupt, false, message, error);

    for (bool well = true; well;) {
        if (leader->course.in_round && !play_round(conductor, &interrupt, error))
            break;
        if (interrupt)
            return stop_early(conductor, interrupt, true, message, error);
        const Next next = leader_decide(leader);
        if (next == NEXT_CONVERGED || next == NEXT_GIVE_UP)
            return conclude(conductor, message, error);
        if (next == NEXT_SAMPLE)
            leader_extend(leader);
        else
            well = next == NEXT_REWARM ? rewarm(conductor, error) : leader_plan(leader, error);
    }
    return EXIT_FAILED;
}

/* The chains in memory may be half-way through a move, so the file's own last checkpoint is marked instead. */
static void record_failure(Session *session, const char *message)
{
    g_autoptr(GError) ignored = NULL;
    g_autoptr(Reader) reader = reader_open(session->config->settings.run.output, &ignored);
    g_autoptr(GBytes) state = reader ? reader_state(reader, &ignored) : NULL;
    if (!state || !lease_check(session->lease, &ignored))
        return;
    Checkpoint checkpoint = *reader_checkpoint(reader);
    checkpoint.state = state;
    g_autofree char *text = g_utf8_make_valid(message, MIN(strlen(message), LONGEST_MESSAGE));
    json_object_set_new(checkpoint.record, "state", json_string("failed"));
    json_object_set_new(checkpoint.record, "message", json_string(text));
    writer_commit(session->writer, &checkpoint, &ignored);
}

ExitStatus conduct(Session *session, char **message, GError **error)
{
    Conductor conductor = {.session = session, .leader = session->leader, .progress = progress_start()};
    conductor.next_checkpoint = clock_seconds() + 0.9 * session->config->settings.run.checkpoint_every;
    const ExitStatus status = play(&conductor, message, error);
    if (*error && conductor.file_is_open) {
        (*error)->code = EXIT_FAILED; /* bad input would mean that nothing was touched */
        record_failure(session, (*error)->message);
    }
    session_order(session, (Task){TASK_LEAVE}, NULL, NULL);
    return status;
}

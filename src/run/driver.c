#include <inttypes.h>

#include "base/clock.h"
#include "base/log.h"
#include "method/auto.h"
#include "run/confirm.h"
#include "run/internal.h"
#include "run/record.h"

enum {
    LONGEST_MESSAGE = 4096,
    MOST_UNSCREENED = 64,       /* columns; so few are read back about as quickly as one */
    SPARE_SLOT_BYTES = 1 << 20, /* so that a slowly growing state does not summon all ranks in every round */
    /* No calls are given out while the file is rebuilt, and this much holds a small model's samples from any round. */
    LEAST_SHARED_SLOT_BYTES = 1 << 22,
};

typedef struct {
    Session *session;
    RunState *state;
    Progress progress;
    bool file_is_open;
    Capacity reserved;
    double requested_at, next_checkpoint;
    bool awaiting_commit;
} Driver;

static Checkpoint take_checkpoint(Driver *driver, const char *outcome, const char *message)
{
    RunState *state = driver->state;
    Checkpoint checkpoint = {.record = record_progress(state, outcome, message, driver->session->comm->team.size)};
    progress_describe(&driver->progress, checkpoint.record);
    for (int kind = 0; kind < DRAWS_KINDS; kind++) {
        checkpoint.counts[kind] = g_new(int64_t, state->context.chains);
        for (int c = 0; c < state->context.chains; c++)
            checkpoint.counts[kind][c] = state->chains[c].stored[kind];
    }
    checkpoint.pack_state = volatile_pack;
    checkpoint.data = state;
    return checkpoint;
}

static bool order_with_checkpoint(Driver *driver, Collective task, const char *outcome, const char *message,
                                  GError **error)
{
    Checkpoint checkpoint = take_checkpoint(driver, outcome, message);
    const bool done = session_order(driver->session, task, &checkpoint, error);
    checkpoint_clear(&checkpoint);
    return done;
}

static bool reserve(Driver *driver, GError **error);

static bool write_checkpoint(Driver *driver, const Receipt *receipts, GError **error)
{
    Session *session = driver->session;
    Checkpoint checkpoint = take_checkpoint(driver, "running", NULL);
    checkpoint.receipts = g_memdup2(receipts, session->header.chains * sizeof *receipts);
    const bool done = lease_check(session->lease, error) && writer_commit(session->writer, &checkpoint, error);
    checkpoint_clear(&checkpoint);
    return done;
}

static bool commit(void *data, const Receipt *receipts, GError **error)
{
    Driver *driver = data;
    Session *session = driver->session;
    /* A search that began without a file gets one when its first checkpoint is due. */
    const bool done = driver->file_is_open ? write_checkpoint(driver, receipts, error) : reserve(driver, error);

    /* The next is asked for early by as long as this one took, so that a kill never costs more than the interval. */
    const double now = clock_seconds(), took = now - driver->requested_at;
    const double interval = session->config->settings.run.checkpoint_every;
    driver->next_checkpoint = now + fmax(interval - 2 * took, interval / 10);
    driver->awaiting_commit = false;
    return done;
}

static bool attend(void *data)
{
    Driver *driver = data;
    progress_update(&driver->progress);
    double allowed = 0;
    if (time_limit_has_moved(&driver->session->limit, &allowed))
        scheduler_set_deadline(driver->session->scheduler, allowed);
    const double now = clock_seconds();
    if (driver->awaiting_commit || now < driver->next_checkpoint)
        return false;
    driver->requested_at = now;
    return driver->awaiting_commit = true;
}

static void foresee(void *data, Foresight *foresight)
{
    sampler_foresee(((Driver *)data)->state->method, foresight);
}

static bool reserve(Driver *driver, GError **error)
{
    RunState *state = driver->state;
    /* A model without a finite start is bad input, which must leave no file, unless the search is worth saving. And
     * a file made during NUTS's short ascent would have to be made again at once. */
    const bool ascends = state->assignment.round.kind == ROUND_SEARCH && state->course.stores_trajectories;
    if (!driver->file_is_open && (ascends || !sampler_has_started(state->method)) &&
        clock_seconds() < driver->next_checkpoint && !driver->session->resumed)
        return true;

    Session *session = driver->session;
    const Kernel *kernel = scheduler_kernel(session->scheduler, &state->assignment.round);
    Capacity needed = run_state_capacity(state, kernel);
    const int ranks = session->comm->team.size;
    session->largest_chain_state = MAX(session->largest_chain_state, kernel ? chain_private_size(kernel) : 0);
    needed.rank_bytes = (state->context.chains + ranks - 1) / ranks * session->largest_chain_state;
    g_autoptr(json_t) record = record_progress(state, "running", NULL, 1);
    const size_t for_messages = 2 * LONGEST_MESSAGE + 64 * (size_t)state->context.chains;
    needed.checkpoint_bytes += json_dumpb(record, NULL, 0, 0) + for_messages + progress_record_size(&driver->progress);
    if (driver->file_is_open && capacity_fits(needed, driver->reserved))
        return true;
    needed.checkpoint_bytes += MIN(needed.checkpoint_bytes / 4, SPARE_SLOT_BYTES);
    if (scheduler_call_seconds(session->scheduler) > SLOW_CALL_SECONDS && ranks > 1)
        needed.checkpoint_bytes = MAX(needed.checkpoint_bytes, LEAST_SHARED_SLOT_BYTES);
    if (!order_with_checkpoint(driver, (Collective){TASK_RESERVE, .capacity = needed}, "running", NULL, error))
        return false;
    /* A resumed file says that it has stopped, until a checkpoint says otherwise. */
    if (driver->session->resumed && !driver->file_is_open)
        driver->next_checkpoint = 0;
    driver->file_is_open = true;
    driver->reserved = needed;
    return true;
}

static bool confirm(Driver *driver, GError **error)
{
    Session *session = driver->session;
    RunState *state = driver->state;
    Assessment *assessment = &state->course.assessment;
    const StopSettings *stop = &session->config->settings.stop;
    if (!session_order(session, (Collective){TASK_CONFIRM, .draws = assessment->draws}, NULL, error))
        return false;
    assessment_confirm(assessment, session->target, state->estimates);
    return !stopping_lacks_r_minus_1(assessment, stop) ||
           confirm_r_minus_1(session->writer, &session->header, assessment->draws, state->estimates,
                             &assessment->r_minus_1, error);
}

/* With many columns, first looks at those that were the worst last time. */
static bool confirm_unless_put_off(Driver *driver, GError **error)
{
    Session *session = driver->session;
    Assessment *assessment = &driver->state->course.assessment;
    const size_t suspects[] = {assessment->confirmed.ess_column, assessment->confirmed.rhat_column};
    const bool screens = assessment->confirmed_draws && session->target->schema->column_count > MOST_UNSCREENED;
    for (size_t s = 0; screens && s < G_N_ELEMENTS(suspects); s++) {
        const Collective task = {TASK_CONFIRM_COLUMN, .draws = assessment->draws, .column = suspects[s]};
        if (!session_order(session, task, NULL, error))
            return false;
        if (stopping_is_put_off(assessment, &session->config->settings.stop, &driver->state->estimates[task.column]))
            return true;
    }
    return confirm(driver, error);
}

static bool play_round(Driver *driver, Interrupt *interrupt, GError **error)
{
    RunState *state = driver->state;
    if (!reserve(driver, error))
        return false;
    const Supervisor supervisor = {driver, attend, commit, foresee};
    Scheduler *scheduler = driver->session->scheduler;
    const bool searches = state->assignment.round.kind == ROUND_SEARCH;
    if (searches && !evaluate_points(scheduler, state->context.points, &supervisor, interrupt, error))
        return false;
    if (!*interrupt && !recheck_repeatable(scheduler, state, &supervisor, interrupt, error))
        return false;
    if (!searches && !*interrupt &&
        !scheduler_run(scheduler, &state->assignment, state->chains, &supervisor, interrupt, error))
        return false;
    if (*interrupt)
        return true;
    progress_end_round(&driver->progress);
    int64_t draws = 0;
    g_autofree Mixing *mixing = run_state_is_sampling(state) ? scheduler_mixing(scheduler, &draws) : NULL;
    if (!run_state_end_round(state, mixing, error))
        return false;
    if (!run_state_is_sampling(state))
        return true;
    if (stopping_wants_confirmation(&state->course.assessment, &state->context.settings->stop) &&
        !confirm_unless_put_off(driver, error))
        return false;
    run_state_review(state);
    return true;
}

static bool rewarm(Driver *driver, GError **error)
{
    /* After a restart the file may not be open yet. */
    if (!reserve(driver, error))
        return false;
    const Collective task = {TASK_DEMOTE, .demotion = run_state_demote(driver->state)};
    driver->reserved = (Capacity){0};
    return order_with_checkpoint(driver, task, "running", NULL, error);
}

static char *describe_result(const RunState *state, bool converged)
{
    const Assessment *assessment = &state->course.assessment;
    g_autofree char *why = converged ? NULL : run_state_explain(state);
    g_autofree char *size =
        g_strdup_printf("%d chain%s of %" PRId64 " draw%s, %" PRId64 " likelihood calls", state->context.chains,
                        plural(state->context.chains), assessment->draws, plural(assessment->draws),
                        tally_calls(&state->course.total) + postprocess_calls(state));
    return converged ? g_strdup_printf("Converged: R-hat %.4f and ESS %.0f at worst, from %s.",
                                       assessment->confirmed.rhat, assessment->confirmed.ess, size)
                     : g_strdup_printf("Not converged after %s.\n%s", size, why);
}

static bool finish(Driver *driver, const char *outcome, const char *message, GError **error)
{
    return order_with_checkpoint(driver, (Collective){TASK_FINISH}, outcome, message, error);
}

/* Takes `message`, whose advice to repeat the command must not cost the draws. */
static char *advise_safely(const Session *session, char *message)
{
    GString *text = g_string_new(message);
    g_free(message);
    if (session->overwrite)
        g_string_replace(text, "same command again", "same command again, without --overwrite,", 0);
    return g_string_free(text, FALSE);
}

static ExitStatus stop_early(Driver *driver, Interrupt interrupt, bool save, char **message, GError **error)
{
    *message = g_strdup_printf("Stopped: %s. Run the same command again to continue.", interrupt_explain(interrupt));
    *message = advise_safely(driver->session, *message);
    return !save || finish(driver, "stopped", *message, error) ? EXIT_STOPPED : EXIT_FAILED;
}

static bool was_found(const Session *session, const char *outcome)
{
    return !g_strcmp0(json_string_value(json_object_get(session->record_found, "state")), outcome);
}

/* Whether another build ended the run, and [stop] asks for nothing that would change its verdict. */
static bool verdict_stands(Driver *driver, GError **error)
{
    const Session *session = driver->session;
    const StopSettings *stop = &session->config->settings.stop;
    const bool converged = was_found(session, "converged");
    if (!session->inherited || !(converged || was_found(session, "not_converged")))
        return false;
    const Worst worst = {json_to_double(json_object_get(session->record_found, "rhat")),
                         json_to_double(json_object_get(session->record_found, "ess"))};
    Assessment *assessment = &driver->state->course.assessment;
    assessment->draws = session->draws_found;
    assessment->moments = worst;
    const bool estimated = confirm(driver, error);
    assessment->confirmed = worst; /* this build's estimators may differ by a hair */
    const bool met = estimated && stopping_is_met(assessment, stop);
    *assessment = assessment_none();
    return converged ? met : !met && session->draws_found >= stop->max_draws;
}

static ExitStatus conclude(Driver *driver, char **message, GError **error)
{
    RunState *state = driver->state;
    const Assessment *assessment = &state->course.assessment;
    /* [stop] may have changed since the last confirmation. */
    const bool is_judged =
        assessment_is_confirmed(assessment) && !stopping_lacks_r_minus_1(assessment, &state->context.settings->stop);
    if (!is_judged) {
        if (!reserve(driver, error) || !confirm(driver, error))
            return EXIT_FAILED;
        run_state_review_rounding(state);
    }
    if (!run_state_check_nan_share(state, error))
        return EXIT_FAILED;
    const bool converged = run_state_decide(state) == NEXT_CONVERGED;
    if (converged && postprocess_is_due(state)) {
        if (!reserve(driver, error))
            return EXIT_FAILED;
        const Interrupt interrupt = postprocess_write(driver->session, &(Supervisor){driver, attend, commit});
        if (interrupt)
            return stop_early(driver, interrupt, true, message, error);
    }
    const char *outcome = converged ? "converged" : "not_converged";
    *message = advise_safely(driver->session, describe_result(state, converged));
    const bool already_finished = !driver->file_is_open && was_found(driver->session, outcome);
    if (!already_finished && !finish(driver, outcome, *message, error))
        return EXIT_FAILED;
    return converged ? EXIT_DONE : EXIT_NOT_CONVERGED;
}

/* For when the state in memory is half-way through a move or a plan. */
static void mark_last_checkpoint(Session *session, const char *state, const char *message)
{
    g_autoptr(GError) ignored = NULL;
    g_autoptr(Reader) reader = reader_open(session->path, &ignored);
    g_autoptr(GBytes) outcome = reader ? reader_state(reader, &ignored) : NULL;
    if (!outcome || !lease_check(session->lease, &ignored))
        return;
    Checkpoint checkpoint = *reader_checkpoint(reader);
    checkpoint.state = outcome;
    g_autofree char *text = g_utf8_make_valid(message, MIN(strlen(message), LONGEST_MESSAGE));
    json_object_set_new(checkpoint.record, "state", json_string(state));
    json_object_set_new(checkpoint.record, "message", json_string(text));
    writer_commit(session->writer, &checkpoint, &ignored);
}

/* A plan that a stop has cut short is not the one that a restart will make, so it is dropped. */
static ExitStatus drop_plan(Driver *driver, Interrupt interrupt, char **message, GError **error)
{
    g_clear_error(error);
    const ExitStatus status = stop_early(driver, interrupt, false, message, error);
    if (driver->file_is_open)
        mark_last_checkpoint(driver->session, "stopped", *message);
    return status;
}

static ExitStatus play(Driver *driver, char **message, GError **error)
{
    Session *session = driver->session;
    RunState *state = driver->state;
    Interrupt interrupt = INTERRUPT_NONE;
    const bool stands = verdict_stands(driver, error);
    /* A plugin's code, or what a Stan program runs on, can change at any time; what a formula means, only with the
     * build. */
    const bool is_foreign = session->target->plugins || session->target->stan;
    const bool may_differ = session->resumed && (is_foreign || (session->inherited && !stands));
    if (*error || (may_differ && !recheck_likelihood(session->scheduler, state, &interrupt, error)))
        return EXIT_FAILED;
    if (interrupt)
        return stop_early(driver, interrupt, false, message, error);
    if (stands) {
        *message = g_strdup(json_string_value(json_object_get(session->record_found, "message")));
        return was_found(session, "converged") ? EXIT_DONE : EXIT_NOT_CONVERGED;
    }
    if (session->inherited)
        log_note("Another build of mcmc-mpi wrote this run. Its draws are kept, and the kernel is tuned again.");

    for (bool well = true; well;) {
        if (state->course.in_round && !play_round(driver, &interrupt, error))
            break;
        if (interrupt)
            return stop_early(driver, interrupt, true, message, error);
        const Next next = run_state_decide(state);
        if (next == NEXT_CONVERGED || next == NEXT_GIVE_UP)
            return conclude(driver, message, error);
        if (next == NEXT_SAMPLE)
            run_state_extend(state);
        else
            well = next == NEXT_REWARM ? rewarm(driver, error) : run_state_plan(state, error);
        if ((interrupt = scheduler_overdue_stop(session->scheduler)))
            return drop_plan(driver, interrupt, message, error);
    }
    return EXIT_FAILED;
}

ExitStatus drive_run(Session *session, char **message, GError **error)
{
    Driver driver = {.session = session, .state = session->state, .progress = progress_start(session)};
    driver.next_checkpoint = clock_seconds() + 0.9 * session->config->settings.run.checkpoint_every;
    const ExitStatus status = play(&driver, message, error);
    if (*error && driver.file_is_open) {
        (*error)->code = EXIT_FAILED; /* bad input would mean that nothing was touched */
        mark_last_checkpoint(session, "failed", (*error)->message);
    }
    progress_clear(&driver.progress);
    scheduler_close(session->scheduler);
    return status;
}

#include "run/session.h"

#include "base/clock.h"
#include "base/memory.h"
#include "parallel/startup.h"
#include "run/confirm.h"
#include "run/internal.h"
#include "run/record.h"
#include "run/restart.h"
#include "run/warm_start.h"

enum { FEWEST_CHAINS = 8, SIMD_LANES = 8 };

/* What rank 0 settles for all. */
typedef struct {
    uint64_t seed;
    int chains;
    bool resumed, has_chain_states;
    double seconds_allowed;
} Terms;

/* Every rank gets the same number of chains, which for formulas fills a vector. */
static int default_chains(const Target *target, int ranks)
{
    return ranks * (target->calls_are_dear ? (FEWEST_CHAINS + ranks - 1) / ranks : SIMD_LANES);
}

static uint64_t random_seed(void)
{
    return g_random_int() >> 1;
}

static bool stop_is_overdue(const void *session)
{
    return scheduler_overdue_stop(((const Session *)session)->scheduler);
}

static bool begin_run(Session *session, Terms *terms, GError **error)
{
    const Settings *settings = &session->config->settings;
    terms->seed = settings->run.seed != UNSET ? (uint64_t)settings->run.seed : random_seed();
    terms->chains = settings->run.chains != UNSET ? (int)settings->run.chains
                                                  : default_chains(session->target, session->comm->team.size);
    session->header.provenance = record_provenance(session->config, session->target, terms->seed);
    json_object_set_new(session->header.provenance, "job", lease_job());
    g_autoptr(WarmStart) warm = NULL;
    if (!warm_start_load(&settings->sampler, session->target, &warm, error))
        return false;
    const MethodContext context = {session->target, settings, terms->seed,
                                   terms->chains,   warm,     .overdue = {stop_is_overdue, session}};
    session->state = run_state_new(&context, session->header.schema, error);
    return session->state;
}

static bool resume_run(Session *session, Terms *terms, GError **error)
{
    const char *path = session->config->settings.run.output;
    g_autoptr(Reader) reader = reader_open(path, error);
    if (!reader)
        return false;
    session->header.provenance = json_incref(reader_header(reader)->provenance);
    session->record_found = json_incref(reader_checkpoint(reader)->record);
    session->draws_found = reader_draws(reader, DRAWS_POSTERIOR);
    if (!restart_check_config(reader, session->config, session->target, &terms->seed, &terms->chains, error))
        return false;
    const MethodContext context = {session->target, &session->config->settings, terms->seed, terms->chains,
                                   .overdue = {stop_is_overdue, session}};
    session->state = checkpoint_restore(reader, context, session->header.schema, &session->inherited, error);
    const Receipt *receipts = session->inherited ? NULL : reader_checkpoint(reader)->receipts;
    for (int c = 0; receipts && c < terms->chains; c++)
        session->largest_chain_state = MAX(session->largest_chain_state, receipts[c].size);
    terms->has_chain_states = session->largest_chain_state;
    return session->state;
}

/* A requeue repeats the job's command, but --overwrite was meant for what the job found, not for what it has saved. */
static bool was_begun_by_this_job(const char *path)
{
    g_autoptr(Reader) reader = reader_open(path, NULL);
    return reader && lease_job_was_ours(json_object_get(reader_header(reader)->provenance, "job"));
}

void session_settle_seed(const Team *team, RunSettings *run, bool overwrite)
{
    if (run->seed != UNSET)
        return;
    /* There is no lease yet. If the file is replaced meanwhile, its seed differs and the restart is refused. */
    if (team->rank == 0) {
        const bool may_resume = !overwrite || was_begun_by_this_job(run->output);
        g_autoptr(Reader) reader = may_resume ? reader_open(run->output, NULL) : NULL;
        run->seed = reader ? json_integer_value(json_object_get(reader_header(reader)->provenance, "seed"))
                           : (int64_t)random_seed();
    }
    team->broadcast(team, &run->seed, sizeof run->seed);
}

static bool settle_terms(Session *session, bool overwrite, double began, Terms *terms, GError **error)
{
    const Settings *settings = &session->config->settings;
    session->lease = startup_check_launcher(error) ? lease_acquire(session->path, error) : NULL;
    if (!session->lease || (overwrite && !writer_may_replace(settings->run.output, error)))
        return false;
    session->overwrite = overwrite;
    terms->resumed = overwrite ? was_begun_by_this_job(session->path) : g_file_test(session->path, G_FILE_TEST_EXISTS);
    if (!(terms->resumed ? resume_run : begin_run)(session, terms, error))
        return false;
    if (!stopping_check_chains(&settings->stop, terms->chains, error))
        return false;
    terms->seconds_allowed = time_limit_start(&session->limit, &settings->stop, began);
    return true;
}

Session *session_open(Comm *comm, const Config *config, Target *target, bool overwrite, double began, GError **error)
{
    const Team *team = &comm->team;
    g_autoptr(Session) session = g_new(Session, 1);
    *session = (Session){.comm = comm, .config = config, .target = target};
    const char *output = config->settings.run.output;
    g_autofree char *here = g_get_current_dir();
    session->path = !*output || g_path_is_absolute(output) ? g_strdup(output) : g_build_filename(here, output, NULL);
    session->header.schema = recorder_schema(target);

    Terms terms = {0};
    if (team->rank == 0)
        settle_terms(session, overwrite, began, &terms, error);
    if (!team->agree(team, error))
        return NULL;
    g_autofree char *lease = lease_path(config->settings.run.output);
    if (target->plugins)
        plugins_record_crashes(target->plugins, lease);
    team->broadcast(team, &terms, sizeof terms);
    session->header.chains = terms.chains;
    session->resumed = terms.resumed;
    session->writer = writer_new(team, comm->mpi, session->path, &session->header, terms.resumed);
    session->scheduler = scheduler_new(comm, target, terms.chains, session->header.schema, session->writer,
                                       clock_seconds() + terms.seconds_allowed);
    g_autoptr(Reader) reader = terms.has_chain_states ? reader_open(session->path, error) : NULL;
    if (reader)
        scheduler_restore(session->scheduler, reader, error);
    return team->agree(team, error) ? g_steal_pointer(&session) : NULL;
}

void session_release(Session *session)
{
    g_clear_pointer(&session->writer, writer_free);
    g_clear_pointer(&session->lease, lease_release);
}

void session_close(Session *session)
{
    session_release(session);
    g_clear_pointer(&session->scheduler, scheduler_free);
    g_clear_pointer(&session->state, run_state_free);
    json_decref(session->record_found);
    run_header_clear(&session->header);
    FREE_ALL(session->path, session);
}

static bool perform(Session *session, const Collective *task, const Checkpoint *checkpoint, GError **error)
{
    switch (task->kind) {
    case TASK_RESERVE:
        return writer_reserve(session->writer, task->capacity, checkpoint, error);
    case TASK_CONFIRM:
        return confirm_estimates(session->comm, session->writer, &session->header, task->draws,
                                 session->state ? session->state->estimates : NULL, error);
    case TASK_CONFIRM_COLUMN:
        return confirm_column(session->comm, session->writer, &session->header, task->draws, task->column,
                              session->state ? session->state->estimates : NULL, error);
    case TASK_DEMOTE:
        return writer_demote(session->writer, task->demotion, checkpoint, error);
    default:
        return writer_finish(session->writer, checkpoint, error);
    }
}

bool session_order(Session *session, Collective task, const Checkpoint *checkpoint, GError **error)
{
    if (checkpoint && !lease_check(session->lease, error))
        return false;
    scheduler_announce(session->scheduler, &task, sizeof task);
    return perform(session, &task, checkpoint, error);
}

void session_serve(Session *session)
{
    for (Collective task; scheduler_serve(session->scheduler, &task, sizeof task);) {
        g_autoptr(GError) known_to_rank_0 = NULL;
        perform(session, &task, NULL, &known_to_rank_0);
    }
}

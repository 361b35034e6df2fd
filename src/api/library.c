/* libmcmc's interface: sampling, from a config to a finished file. */
#include <inttypes.h>

#include "api/guest.h"
#include "api/result.h"
#include "base/clock.h"
#include "base/log.h"
#include "method/auto.h"
#include "plugin/plugins.h"
#include "run/session.h"
#include "stan/stan.h"

typedef struct {
    ExitStatus status;
    char *message;
    json_t *record;
    Schema *schema;
    Estimate *estimates;
    mcmc_estimate *published;
    size_t count;
} Result;

struct mcmc_run {
    MPI_Comm mpi;
    char *config_path, *output;
    GPtrArray *overrides; /* ends with NULL */
    ConfigReader *reader;
    void *reader_data;
    bool overwrite, quiet;
    mcmc_callback callback;
    double began;
    RunLeave *leave;
    void *leave_data;
    Result result;
};

mcmc_run *mcmc_new(MPI_Comm comm, const char *config_path)
{
    mcmc_run *run = g_new(mcmc_run, 1);
    *run = (mcmc_run){comm, g_strdup(config_path), .overrides = g_ptr_array_new_with_free_func(g_free), .began = NAN};
    g_ptr_array_add(run->overrides, NULL);
    return run;
}

void mcmc_set(mcmc_run *run, const char *setting)
{
    g_ptr_array_insert(run->overrides, run->overrides->len - 1, g_strdup(setting));
}

void mcmc_set_output(mcmc_run *run, const char *path)
{
    g_free(run->output);
    run->output = g_strdup(path);
}

void mcmc_set_flag(mcmc_run *run, mcmc_flag flag)
{
    run->overwrite |= flag == MCMC_OVERWRITE;
    run->quiet |= flag == MCMC_QUIET;
}

void mcmc_set_callback(mcmc_run *run, const mcmc_callback *callback)
{
    run->callback = *callback;
}

void run_set_reader(mcmc_run *run, ConfigReader *reader, void *data)
{
    run->reader = reader;
    run->reader_data = data;
}

void run_set_began(mcmc_run *run, double began)
{
    run->began = began;
}

void run_set_leave(mcmc_run *run, RunLeave *leave, void *data)
{
    run->leave = leave;
    run->leave_data = data;
}

const char *mcmc_message(const mcmc_run *run)
{
    return run->result.message ? run->result.message : "";
}

const mcmc_estimate *mcmc_estimate_at(const mcmc_run *run, size_t index)
{
    return index < run->result.count ? &run->result.published[index] : NULL;
}

const Estimate *run_estimates(const mcmc_run *run, const Schema **schema)
{
    *schema = run->result.schema;
    return run->result.estimates;
}

const json_t *run_record(const mcmc_run *run)
{
    return run->result.record;
}

static void result_clear(Result *result)
{
    json_decref(result->record);
    g_free(result->message);
    schema_free(result->schema);
    g_free(result->estimates);
    g_free(result->published);
    *result = (Result){0};
}

void mcmc_free(mcmc_run *run)
{
    if (!run)
        return;
    result_clear(&run->result);
    g_free(run->config_path);
    g_free(run->output);
    g_ptr_array_unref(run->overrides);
    g_free(run);
}

static void announce(const Session *session)
{
    const MethodContext *context = &session->state->context;
    const int ranks = session->comm->team.size;
    const Method *sampler = session->state->method;
    const char *method = sampler_is_scouting(sampler) ? "auto" : sampler_method_name(sampler);
    log_note("%s %s: %zu parameter%s, method %s, %d chain%s on %d rank%s, seed %" JSON_INTEGER_FORMAT ".",
             session->resumed ? "Continuing" : "Starting", context->settings->run.output, context->target->dim,
             plural(context->target->dim), method, context->chains, plural(context->chains), ranks, plural(ranks),
             json_integer_value(json_object_get(session->header.provenance, "seed")));
    g_autofree char *crowding = context->target->plugins ? threads_warning() : NULL;
    if (crowding)
        log_warning("%s", crowding);
}

static void share_result(const Session *session, Result *result)
{
    const Team *team = &session->comm->team;
    g_autoptr(GBytes) message = result->message ? g_bytes_new(result->message, strlen(result->message) + 1) : NULL;
    team_share(team, &message);
    team->broadcast(team, &result->status, sizeof result->status);
    g_free(result->message);
    result->message = g_strdup(g_bytes_get_data(message, NULL));
    if (result->status == EXIT_STOPPED)
        return;

    /* From the file, since the verdict may be another invocation's. */
    g_autoptr(GError) ignored = NULL;
    g_autoptr(Reader) reader = team->rank ? NULL : reader_open(session->path, &ignored);
    result->record = reader ? json_incref(reader_checkpoint(reader)->record) : NULL;
    result->schema = schema_copy(session->header.schema);
    result->count = schema_columns_through(result->schema, ROLE_DERIVED);
    result->estimates = team->rank ? g_new(Estimate, result->count) : g_steal_pointer(&session->state->estimates);
    team->broadcast(team, result->estimates, result->count * sizeof(Estimate));
    result->published = g_new(mcmc_estimate, result->count);
    for (size_t c = 0; c < result->count; c++) {
        const Estimate *e = &result->estimates[c];
        result->published[c] = (mcmc_estimate){
            result->schema->columns[c].name, e->mean, e->sd, e->median, e->mcse, e->rhat, e->ess_bulk, e->ess_tail};
    }
}

static Config *read_config(const mcmc_run *run, const Team *team, GError **error)
{
    Config *config = run->reader
                         ? run->reader(team, run->reader_data, error)
                         : config_read(team, run->config_path, (const char *const *)run->overrides->pdata, error);
    if (config && run->callback.loglike)
        config->callback = &run->callback;
    if (config && run->output) {
        g_free(config->settings.run.output);
        config->settings.run.output = g_strdup(run->output);
    }
    return config;
}

typedef struct {
    mcmc_run *run;
    Session *session;
} Sampling;

static void fail_run(mcmc_run *run, const GError *error)
{
    result_clear(&run->result);
    run->result = (Result){error_status(error), g_strdup(error->message)};
}

static void lead_or_serve(void *data)
{
    const Sampling *sampling = data;
    Session *session = sampling->session;
    Result *result = &sampling->run->result;
    const Team *team = &session->comm->team;
    g_autoptr(GError) error = NULL;
    if (team->rank == 0) {
        announce(session);
        result->status = drive_run(session, &result->message, &error);
        log_clear_transient();
    } else {
        session_serve(session);
    }
    if (team->agree(team, &error))
        share_result(session, result);
    else
        fail_run(sampling->run, error);
    session_release(session);
}

static void abandon_call(void *data)
{
    const Sampling *sampling = data;
    if (!sampling->run->leave)
        return;
    comm_free(sampling->session->comm);
    sampling->run->leave(sampling->run->result.status, sampling->run->leave_data);
}

static void sample(mcmc_run *run, Comm *comm, double began, GError **error)
{
    const Team *team = &comm->team;
    g_autoptr(Config) config = read_config(run, team, error);
    if (config && stan_is_declared(config)) /* its transformed data may be random */
        session_settle_seed(team, &config->settings.run, run->overwrite);
    g_autoptr(Target) target = config ? target_open(team, config, store_read_dataset, error) : NULL;
    if (!target)
        return;
    /* Again, since a plugin's libraries may have put in handlers of their own. */
    interrupts_catch();
    interrupts_release();
    g_autoptr(Session) session = session_open(comm, config, target, run->overwrite, began, error);
    /* A callback may be using MPI itself. */
    int level = MPI_THREAD_SINGLE;
    MPI_Query_thread(&level);
    comm->allows_thread &= !(run->callback.loglike || config->host) || level == MPI_THREAD_MULTIPLE;
    if (session)
        scheduler_host(session->scheduler, lead_or_serve, abandon_call, &(Sampling){run, session});
}

mcmc_status mcmc_sample(mcmc_run *run)
{
    const double began = isnan(run->began) ? clock_seconds() : run->began;
    result_clear(&run->result);
    const HostSettings settings = guest_enter();
    interrupts_catch();
    Comm *comm = comm_new(run->mpi);
    log_set_level(comm->team.rank ? LOG_SILENT : run->quiet ? LOG_QUIET : LOG_NORMAL);

    g_autoptr(GError) error = NULL;
    sample(run, comm, began, &error);
    if (error)
        fail_run(run, error);

    comm_free(comm);
    interrupts_release();
    guest_leave(&settings);
    return (mcmc_status)run->result.status;
}

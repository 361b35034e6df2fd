#include "python/bridge.h"

#include <stdlib.h>

#include "api/guest.h"
#include "api/result.h"
#include "base/nearest.h"
#include "parallel/comm.h"
#include "parallel/interrupts.h"
#include "parallel/startup.h"
#include "report/maximum.h"
#include "store/reader.h"

/* A likelihood that refuses so many starts is left to the sampler, which searches harder. */
enum { MOST_TRIES = 1000 };

static const char *lend(char *text)
{
    static char *lent;
    g_free(lent);
    return lent = text;
}

/* A lone Open MPI marks the environment as its own, and an mpirun that the host starts later then refuses to run. */
static void unset_new_variables(char **before)
{
    g_auto(GStrv) names = g_listenv();
    for (char **name = names; *name; name++)
        if (!g_environ_getenv(before, *name))
            g_unsetenv(*name);
}

bool bridge_start(void)
{
    int started = 0;
    MPI_Initialized(&started);
    if (started)
        return false;
    struct sigaction actions[SIGSYS + 1];
    for (int number = 1; number <= SIGSYS; number++)
        sigaction(number, NULL, &actions[number]);
    g_auto(GStrv) environment = g_get_environ();
    const bool alone = startup_is_alone();
    store_start();                    /* before MPI, so that MPI_Finalize leaves HDF5 alone */
    startup_mpi(MPI_THREAD_MULTIPLE); /* the likelihood may use MPI too */
    if (alone)
        unset_new_variables(environment);
    for (int number = 1; number <= SIGSYS; number++)
        sigaction(number, &actions[number], NULL);
    return true;
}

void bridge_finish(void)
{
    int finished = 0;
    MPI_Finalized(&finished);
    if (!finished)
        MPI_Finalize();
}

void bridge_catch_signals(void)
{
    interrupts_catch();
}

int bridge_world(void)
{
    return MPI_Comm_c2f(MPI_COMM_WORLD);
}

int bridge_rank(int comm)
{
    int rank = 0;
    MPI_Comm_rank(MPI_Comm_f2c(comm), &rank);
    return rank;
}

int bridge_size(int comm)
{
    int size = 0;
    MPI_Comm_size(MPI_Comm_f2c(comm), &size);
    return size;
}

const char *bridge_share(int comm, const char *text)
{
    Comm *own = comm_new(MPI_Comm_f2c(comm));
    g_autoptr(GError) carrier = text ? g_error_new_literal(MCMC_ERROR, EXIT_FAILED, text) : NULL;
    own->team.agree(&own->team, &carrier);
    comm_free(own);
    return lend(carrier ? g_strdup(carrier->message) : NULL);
}

const char *bridge_launcher(void)
{
    return MPIEXEC;
}

const char *bridge_setting_section(const char *key)
{
    g_autofree const char **keys = settings_keys();
    return settings_section(key) ?: lend(nearest_advice(key, keys));
}

typedef struct {
    const BridgeOrder *order;
    json_t *report;
} Errand;

static void report_text(json_t *report, const char *key, const char *text)
{
    g_autofree char *valid = g_utf8_make_valid(text, -1);
    json_object_set_new(report, key, json_string(valid));
}

static Config *read_config(const Team *team, void *data, GError **error)
{
    const Errand *errand = data;
    const BridgeOrder *order = errand->order;
    Config *config = order->text ? config_parse(order->text, order->path, order->overrides, error)
                                 : config_read(team, order->path, order->overrides, error);
    if (!config)
        return NULL;
    config->host = order->host;
    config->python = order->python;
    const char *output = order->output ?: config->settings.run.output;
    g_autofree char *encoded = g_base64_encode((const guchar *)output, strlen(output));
    report_text(errand->report, "output", encoded);
    json_object_set_new(errand->report, "has_max_time", json_boolean(config->settings.stop.max_time != UNSET));
    return config;
}

static ExitStatus sample(Comm *comm, Errand *errand)
{
    const BridgeOrder *order = errand->order;
    mcmc_run *run = mcmc_new(comm->mpi, order->path);
    run_set_reader(run, read_config, errand);
    mcmc_set_output(run, order->output);
    if (order->overwrite)
        mcmc_set_flag(run, MCMC_OVERWRITE);
    if (order->quiet)
        mcmc_set_flag(run, MCMC_QUIET);
    const ExitStatus status = (ExitStatus)mcmc_sample(run);
    report_text(errand->report, "message", mcmc_message(run));
    json_object_set_new(errand->report, "signal", json_integer(interrupts_last_signal()));
    mcmc_free(run);
    return status;
}

static void try_starts(const Team *team, const Config *config, GError **error)
{
    g_autoptr(Target) target = target_open(team, config, store_read_dataset, error);
    if (!target)
        return;
    g_autofree Point *point = g_malloc0(target->point_size);
    Random random = random_stream(0, 0);
    for (int tries = 0; team->rank == 0 && tries < MOST_TRIES && !interrupts_signalled(); tries++) {
        target_draw_start(target, &random, point->theta);
        if (!target_evaluate(target, &(Evaluation){.point = point, .likelihood_weight = 1, .chain = -1}, 1, error) ||
            isfinite(point_log_density(point)))
            break;
    }
    team->agree(team, error);
}

static json_t *describe_maximum(const Maximum *maximum)
{
    g_autoptr(GPtrArray) notes = maximum_notes(maximum);
    json_t *result = maximum_json(maximum, notes);
    char *text = NULL;
    size_t size = 0;
    FILE *stream = open_memstream(&text, &size);
    maximum_print(maximum, notes, stream);
    fclose(stream);
    report_text(result, "text", text);
    free(text);
    return result;
}

static ExitStatus find_maximum(Comm *comm, const Config *config, Errand *errand, GError **error)
{
    const BridgeOrder *order = errand->order;
    const MaximizeRequest request = {order->likelihood_only, {order->profile, order->from, order->to, order->points}};
    g_auto(Maximum) maximum = {0};
    if (!maximize(comm, config, &request, &maximum, error))
        return EXIT_FAILED;
    if (comm->team.rank == 0)
        json_object_set_new(errand->report, "result", describe_maximum(&maximum));
    comm->team.broadcast(&comm->team, &maximum.top.converged, sizeof maximum.top.converged);
    if (maximum.top.converged)
        return EXIT_DONE;
    report_text(errand->report, "message", "No maximum was found; the result's notes say why.");
    return EXIT_NOT_CONVERGED;
}

/* The tasks that have no checkpoint. A trial begins a run, so it stops as one does; `maximize` leaves signals to the
 * interpreter. */
static ExitStatus evaluate(Comm *comm, Errand *errand)
{
    const HostSettings settings = guest_enter();
    /* The task that follows a trial gives the same warnings. */
    const bool is_trial = g_str_equal(errand->order->task, "try");
    log_set_level(comm->team.rank || is_trial ? LOG_SILENT : errand->order->quiet ? LOG_QUIET : LOG_NORMAL);
    g_autoptr(GError) error = NULL;
    g_autoptr(Config) config = read_config(&comm->team, errand, &error);
    ExitStatus status = EXIT_DONE;
    if (config && is_trial) {
        interrupts_catch();
        try_starts(&comm->team, config, &error);
        json_object_set_new(errand->report, "signal", json_integer(interrupts_last_signal()));
        interrupts_release();
    } else if (config) {
        status = find_maximum(comm, config, errand, &error);
    }
    if (error)
        report_text(errand->report, "message", error->message);
    guest_leave(&settings);
    return error ? error_status(error) : status;
}

const char *bridge_perform(int comm, const BridgeOrder *order)
{
    g_autoptr(json_t) report = json_pack("{ss ss si}", "message", "", "output", "", "signal", 0);
    Comm *own = comm_new(MPI_Comm_f2c(comm));
    log_redirect(order->sink, order->live);
    const ExitStatus status = (g_str_equal(order->task, "sample") ? sample : evaluate)(own, &(Errand){order, report});
    log_redirect(NULL, false);
    comm_free(own);
    json_object_set_new(report, "status", json_integer(status));
    return lend(json_dumps(report, 0));
}

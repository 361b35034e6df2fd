#include "reweight/reweight.h"

#include <sys/stat.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/memory.h"
#include "plugin/plugins.h"
#include "reweight/internal.h"
#include "store/lease.h"
#include "store/writer.h"

/* With fewer effective draws, not even their number can be estimated. */
static const double FEWEST_EFFECTIVE_DRAWS = 100;

void reweighted_clear(Reweighted *result)
{
    g_free(result->message);
    schema_free(result->schema);
    g_free(result->estimates);
}

static Lease *claim_output(const ReweightRequest *request, GError **error)
{
    g_autoptr(Lease) lease = lease_acquire(request->output, error);
    struct stat from, to;
    if (!lease || stat(request->output, &to) != 0)
        return g_steal_pointer(&lease);
    if (stat(request->run, &from) == 0 && from.st_dev == to.st_dev && from.st_ino == to.st_ino)
        fail_input(error, "%s is the run itself, whose draws would be lost. Choose another output.", request->output);
    else if (!request->overwrite)
        fail_input(error, "%s exists. Choose another output, or add --overwrite.", request->output);
    else
        writer_may_replace(request->output, error);
    return *error ? NULL : g_steal_pointer(&lease);
}

/* The run could be continued, and its file replaced, between one rank's opening it and another's. */
static bool open_source(Job *job, GError **error)
{
    const Team *team = &job->comm->team;
    job->source = source_open(job->request->run, job->request->thin, error);
    size_t total = job->source ? job->source->total : 0;
    team->broadcast(team, &total, sizeof total);
    if (job->source && total && job->source->total != total)
        fail_input(error, "%s is being written", job->request->run);
    return team->agree(team, error);
}

static void announce(const Job *job)
{
    const int ranks = job->comm->team.size;
    log_note("Reweighting %zu draws of %s on %d rank%s.", job->source->total, job->source->path, ranks, plural(ranks));
    for (size_t p = 0; job->target->plugins && p < plugins_count(job->target->plugins); p++) {
        const char *name = plugins_section(job->target->plugins, p)->name;
        const bool named = !g_str_equal(name, "plugin");
        log_note("[plugin%s%s] %s.", named ? " " : "", named ? name : "",
                 job->reuse.columns[p] < 0 ? "is called for each draw" : "is unchanged, so its stored values are used");
    }
}

static bool prepare(Job *job, GError **error)
{
    const Team *team = &job->comm->team;
    if (!open_source(job, error))
        return false;
    job->target = target_open(team, job->config, store_read_dataset, error);
    return job->target && source_match(job->source, job->target, error) &&
           support_check(job->comm, job->source, job->config, &job->target, error) &&
           reuse_plan(team, job->source, job->target, &job->reuse, error);
}

static bool judge(const Job *job, GError **error)
{
    const Weights *weights = &job->weights;
    const char *path = job->source->path;
    const bool too_heavy = weights->pareto_shape > weights->shape_limit;
    if (!too_heavy && weights->ess >= FEWEST_EFFECTIVE_DRAWS)
        return true;
    g_autofree char *reason =
        weights->ess == 0 ? g_strdup("it refuses every draw")
        : too_heavy ? g_strdup_printf("the weights are too heavy to trust (Pareto k is %.2f, and the limit is %.2f)",
                                      weights->pareto_shape, weights->shape_limit)
                    : g_strdup_printf("the weights are too heavy to trust (they leave %.0f effective draws, and "
                                      "%.0f are needed)",
                                      floor(weights->ess), FEWEST_EFFECTIVE_DRAWS);
    return fail_input(error,
                      "the new model is too far from that of %s: %s. Nothing was written.\nSample it instead; "
                      "`warm_start = %s` in [sampler] shortens the warm-up.",
                      path, reason, path);
}

static bool weigh(Job *job, GError **error)
{
    const Team *team = &job->comm->team;
    const Source *source = job->source;
    if (team->rank == 0) {
        job->ends = g_new0(size_t, source->total);
        const int64_t seed = job->config->settings.run.seed;
        job->seed = seed != UNSET ? seed : json_integer_value(json_object_get(source->provenance, "seed"));
        Random random = random_stream(job->seed, RANDOM_STREAM_DRIVER - 210);
        job->weights = weights_resample(job->scores.scores, source->chains, source->length, &random, job->ends);
        judge(job, error);
    }
    if (!team->agree(team, error))
        return false;
    team->broadcast(team, &job->weights, sizeof job->weights);
    return true;
}

static bool work(Job *job, const Lease *lease, Reweighted *result, GError **error)
{
    const Team *team = &job->comm->team;
    if (!prepare(job, error))
        return false;
    announce(job);
    job->scores = (Scores){job->source, job->target, &job->reuse};
    if (!scores_find(job->comm, &job->scores, error) || !weigh(job, error))
        return false;
    if (lease)
        lease_check(lease, error);
    return team->agree(team, error) && job_write(job, result, error);
}

bool reweight(Comm *comm, const Config *config, const ReweightRequest *request, Reweighted *result, GError **error)
{
    g_autoptr(Lease) lease = comm->team.rank == 0 ? claim_output(request, error) : NULL;
    Job job = {comm, config, request, clock_seconds()};
    const bool done = comm->team.agree(&comm->team, error) && work(&job, lease, result, error);
    FREE_ALL(job.ends, job.scores.scores, job.scores.kept, job.reuse.columns);
    g_clear_pointer(&job.target, target_free);
    g_clear_pointer(&job.source, source_free);
    return done;
}

#include "run/run.h"

#include <inttypes.h>

#include "base/log.h"
#include "model/plugin_threads.h"
#include "run/conduct.h"
#include "warmup/sampler.h"

void run_result_clear(RunResult *result)
{
    g_free(result->message);
    schema_free(result->schema);
    g_free(result->estimates);
}

static void announce(const Session *session)
{
    const MethodContext *context = &session->leader->context;
    const int ranks = session->post->team.size;
    log_note("%s %s: %zu parameter%s, method %s, %d chain%s on %d rank%s, seed %" PRIu64 ".",
             session->resumed ? "Continuing" : "Starting", context->settings->run.output, context->target->dim,
             context->target->dim == 1 ? "" : "s", sampler_method_name(session->leader->method), context->chains,
             context->chains == 1 ? "" : "s", ranks, ranks == 1 ? "" : "s", context->seed);
    if (ranks > context->chains)
        log_warning("%d ranks have no chain and will idle", ranks - context->chains);
    g_autofree char *crowding = context->target->plugins ? threads_warning() : NULL;
    if (crowding)
        log_warning("%s", crowding);
}

static void lead(Session *session, RunResult *result, GError **error)
{
    announce(session);
    result->status = conduct(session, &result->message, error);
    log_clear_transient();
    if (*error || result->status == EXIT_STOPPED)
        return;
    result->schema = schema_copy(session->header.schema);
    result->estimates = g_steal_pointer(&session->leader->estimates);
}

static bool sample(Post *post, const Config *config, bool overwrite, double began, RunResult *result, GError **error)
{
    const Team *team = &post->team;
    g_autoptr(Target) target = target_open(team, config, store_read_dataset, error);
    if (!target)
        return false;
    /* Again, since a plugin's libraries may have put in handlers of their own. */
    interrupts_catch();
    interrupts_release();
    g_autoptr(Session) session = session_open(post, config, target, overwrite, began, error);
    if (!session)
        return false;
    if (team->rank == 0)
        lead(session, result, error);
    else
        session_serve(session);
    team->broadcast(team, &result->status, sizeof result->status);
    return team->agree(team, error);
}

bool run_sample(Post *post, const Config *config, bool overwrite, double began, RunResult *result, GError **error)
{
    interrupts_catch();
    const bool done = sample(post, config, overwrite, began, result, error);
    interrupts_release();
    return done;
}

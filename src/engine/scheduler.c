/* Each rank's loop of messages and calls. */
#include "base/clock.h"
#include "engine/internal.h"

Scheduler *scheduler_new(Comm *comm, Target *target, int chains, const Schema *schema, Writer *writer, double deadline)
{
    Scheduler *scheduler = g_new(Scheduler, 1);
    *scheduler = (Scheduler){comm, target, chains, server_new(comm, target, chains, schema, writer, deadline)};
    scheduler->coordinator = comm->team.rank == 0 ? coordinator_new(scheduler) : NULL;
    return scheduler;
}

void scheduler_free(Scheduler *scheduler)
{
    g_clear_pointer(&scheduler->coordinator, coordinator_free);
    server_free(scheduler->server);
    g_free(scheduler);
}

bool scheduler_restore(Scheduler *scheduler, Reader *reader, GError **error)
{
    return server_restore(scheduler->server, reader, error);
}

const Kernel *scheduler_kernel(Scheduler *scheduler, const Round *round)
{
    return server_kernel(scheduler->server, round);
}

bool scheduler_poll(Scheduler *scheduler, Message *task)
{
    server_report(scheduler->server);
    for (Message message; comm_poll(scheduler->comm, &message); g_bytes_unref(message.body)) {
        scheduler->quiet_since = clock_seconds();
        if (message.tag >= TAG_REQUEST) {
            coordinator_read(scheduler->coordinator, message);
        } else if (task && message.tag >= TAG_TASK) {
            *task = message;
            return true;
        } else {
            server_read(scheduler->server, message.tag, message.body);
        }
    }
    server_report(scheduler->server);
    return false;
}

void scheduler_rest(Scheduler *scheduler, double longest)
{
    Server *server = scheduler->server;
    const bool is_busy = server_has_work(server) || server_is_calling(server);
    if (scheduler->thread && is_busy) {
        call_thread_wake(scheduler->thread);
        call_thread_wait(scheduler->thread,
                         comm_is_receiving(scheduler->comm) ? 0 : fmin(longest, server_patience(server)));
    } else if (is_busy) {
        server_work(server);
    } else if (!comm_has_own_message(scheduler->comm)) {
        /* Between dear calls, waking often would only take the cores from other ranks. */
        const double waited =
            (clock_seconds() - scheduler->quiet_since) * (longest > POLL_SECONDS && scheduler->thread ? 4 : 1);
        comm_sleep(scheduler->comm, clock_seconds() - waited, longest);
    }
    if (is_busy)
        scheduler->quiet_since = clock_seconds();
}

bool scheduler_serve(Scheduler *scheduler, void *task, size_t size)
{
    Message message;
    scheduler->quiet_since = clock_seconds();
    while (!scheduler_poll(scheduler, &message))
        scheduler_rest(scheduler, fmax(server_patience(scheduler->server), POLL_SECONDS));
    g_autoptr(GBytes) body = message.body;
    if (message.tag == TAG_CLOSE) {
        server_read(scheduler->server, TAG_CLOSE, body);
        comm_flush(scheduler->comm);
        return false;
    }
    Pack pack = pack_reader(body);
    pack_memory(&pack, task, size);
    return true;
}

void scheduler_announce(Scheduler *scheduler, const void *task, size_t size)
{
    g_autoptr(GBytes) body = g_bytes_new(task, size);
    comm_send_to_others(scheduler->comm, TAG_TASK, body);
    comm_flush(scheduler->comm);
}

typedef struct {
    Scheduler *scheduler;
    void (*body)(void *data), (*abandon)(void *data);
    void *data;
} Hosted;

static bool work(void *data)
{
    Scheduler *scheduler = ((Hosted *)data)->scheduler;
    const bool worked = server_work(scheduler->server);
    if (!server_has_work(scheduler->server) || comm_has_own_message(scheduler->comm))
        call_thread_notify(scheduler->thread);
    return worked;
}

static void run_hosted(void *data)
{
    const Hosted *hosted = data;
    const Scheduler *scheduler = hosted->scheduler;
    hosted->body(hosted->data);
    while (server_is_calling(scheduler->server) && !server_is_stuck(scheduler->server))
        call_thread_wait(scheduler->thread, server_patience(scheduler->server));
    if (server_is_calling(scheduler->server) && hosted->abandon)
        hosted->abandon(hosted->data);
}

void scheduler_host(Scheduler *scheduler, void (*body)(void *data), void (*abandon)(void *data), void *data)
{
    /* Formulas always end soon, and are quicker without a second thread. */
    if (scheduler->target->plugins && scheduler->comm->allows_thread)
        call_thread_run(&scheduler->thread, scheduler->target, work, run_hosted,
                        &(Hosted){scheduler, body, abandon, data});
    else
        body(data);
}

typedef struct {
    Scheduler *scheduler;
    SchedulerJob *job;
    void *data;
    GError **error;
} LedJob;

static void lead_or_serve(void *data)
{
    const LedJob *led = data;
    if (!led->scheduler->coordinator) {
        scheduler_serve(led->scheduler, NULL, 0);
        return;
    }
    led->job(led->scheduler, led->data, led->error);
    scheduler_close(led->scheduler);
}

bool scheduler_lead(Comm *comm, Target *target, SchedulerJob *job, void *data, GError **error)
{
    g_autoptr(Scheduler) scheduler = scheduler_new(comm, target, 0, NULL, NULL, INFINITY);
    scheduler_host(scheduler, lead_or_serve, NULL, &(LedJob){scheduler, job, data, error});
    return comm->team.agree(&comm->team, error);
}

#include "engine/call_thread.h"

#include <locale.h>
#include <pthread.h>
#include <signal.h>

/* Under `ulimit -s unlimited`, which clusters often set, a thread would get only 2 MB. */
enum { STACK_BYTES = 64 << 20 };

struct CallThread {
    GMutex lock;
    GMutex turnstile; /* held while waiting for the lock, or quick calls would starve the second thread */
    GCond has_work;
    bool ended;

    GMutex notice_lock;
    GCond notice;
    bool notified;

    void (*body)(void *data);
    void *data;
    locale_t locale;
};

static void take_lock(CallThread *self)
{
    g_mutex_lock(&self->turnstile);
    g_mutex_lock(&self->lock);
    g_mutex_unlock(&self->turnstile);
}

static void around_call(void *data, bool entering)
{
    CallThread *self = data;
    if (entering)
        g_mutex_unlock(&self->lock);
    else
        take_lock(self);
}

static void *run_body(void *data)
{
    CallThread *self = data;
    uselocale(self->locale);
    take_lock(self);
    self->body(self->data);
    self->ended = true;
    g_cond_signal(&self->has_work);
    g_mutex_unlock(&self->lock);
    return NULL;
}

/* With every signal blocked, so that the host's own thread gets them. */
static bool start(pthread_t *thread, CallThread *self)
{
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, STACK_BYTES);
    sigset_t all, previous;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &previous);
    const bool started = pthread_create(thread, &attributes, run_body, self) == 0;
    pthread_sigmask(SIG_SETMASK, &previous, NULL);
    pthread_attr_destroy(&attributes);
    return started;
}

void call_thread_run(CallThread **self, Target *target, bool (*work)(void *data), void (*body)(void *data), void *data)
{
    CallThread own = {.body = body, .data = data, .locale = uselocale(NULL)};
    pthread_t thread;
    g_mutex_lock(&own.lock);
    if (!start(&thread, &own)) {
        g_mutex_unlock(&own.lock);
        body(data);
        return;
    }
    *self = &own;
    target->around_call = around_call;
    target->around_call_data = &own;
    while (!own.ended) {
        if (work(data)) {
            g_mutex_unlock(&own.lock);
            take_lock(&own);
        } else if (!own.ended) {
            g_cond_wait(&own.has_work, &own.lock);
        }
    }
    g_mutex_unlock(&own.lock);
    pthread_join(thread, NULL);
    target->around_call = NULL;
    target->around_call_data = *self = NULL;
}

void call_thread_wake(CallThread *self)
{
    g_cond_signal(&self->has_work);
}

void call_thread_wait(CallThread *self, double seconds)
{
    const gint64 end = g_get_monotonic_time() + (gint64)(seconds * G_USEC_PER_SEC);
    g_mutex_unlock(&self->lock);
    g_mutex_lock(&self->notice_lock);
    while (!self->notified && g_cond_wait_until(&self->notice, &self->notice_lock, end))
        continue;
    self->notified = false;
    g_mutex_unlock(&self->notice_lock);
    take_lock(self);
}

void call_thread_notify(CallThread *self)
{
    g_mutex_lock(&self->notice_lock);
    self->notified = true;
    g_cond_signal(&self->notice);
    g_mutex_unlock(&self->notice_lock);
}

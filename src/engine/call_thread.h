/* Keeps a rank responsive while it is in the user's likelihood. Calls stay on the thread that started the run, and a
 * second thread does all else. They take turns under one lock, which the first lets go of only inside a call. */
#pragma once

#include "model/target.h"

typedef struct CallThread CallThread;

/* Does `work` on this thread whenever it is woken, until that returns false, and `body` on a new one. Returns when both
 * are over. `*self` is set meanwhile; if no thread can be had, it stays NULL and `body` runs here. */
void call_thread_run(CallThread **self, Target *target, bool (*work)(void *data), void (*body)(void *data), void *data);

/* For the second thread: there may be work. */
void call_thread_wake(CallThread *self);

/* For the second thread: lets the first go on, for so long or until it calls call_thread_notify. */
void call_thread_wait(CallThread *self, double seconds);
void call_thread_notify(CallThread *self);

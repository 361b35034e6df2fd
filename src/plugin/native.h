/* A compiled plugin, loaded into this process, which is a rank or a worker. It uses the C library alone. */
#pragma once

#include "mcmc/plugin.h"
#include "plugin/channel.h"

/* Answers a question of channel.h. The answer, if there is one, lasts until the next question. */
typedef const void *Asker(void *context, MessageKind question, const char *name, size_t *size);

typedef struct Native Native;

/* Loads the library at `path` and calls its mcmc_open; or, if `path` is NULL, adopts `callback`. It returns an object
 * even on failure. */
Native *native_open(const char *path, const mcmc_callback *callback, Asker *ask, void *context);
void native_close(Native *native);

/* Why it failed to open, or why a call returned false; else NULL. */
const char *native_failure(const Native *native);
uint64_t native_abilities(const Native *native);

/* False if the plugin wrote past the end of an array. */
bool native_call(Native *native, const double *inputs, bool with_gradient, double *result);

/* Fills `result` with the log ratio, and then the point. */
bool native_propose(Native *native, const double *from, size_t dim, double *result);

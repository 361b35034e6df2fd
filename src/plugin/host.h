/* Starts the process of a worker. See worker/host.c. */
#pragma once

#include <sys/types.h>

#include "plugin/internal.h"

/* `trace` takes the worker's traceback, and is -1 to go without. Returns the keeper's process, or -1. */
pid_t host_start(const Plugin *plugin, int socket, int trace, int progress, GError **error);

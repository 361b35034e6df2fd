/* Takes up a run from its file, if it is still the same run. Rank 0 only. Every refusal is bad input. */
#pragma once

#include "config/config.h"
#include "engine/scheduler.h"
#include "run/state.h"
#include "store/reader.h"

/* Compares the config with what the file was started with, and takes the seed and chain count from the file. */
bool restart_check_config(const Reader *reader, const Config *config, const Target *target, const Schema *schema,
                          uint64_t *seed, int *chains, GError **error);

bool restart_restore(Reader *reader, const char *path, RunState *state, GError **error);

/* Has the scheduler evaluate the chains' points again, to catch code that changed behind the same file name. */
bool restart_check_likelihood(Scheduler *scheduler, const RunState *state, const char *path, Interrupt *interrupt,
                              GError **error);

/* Takes up a run from its file, if it is still the same run. Rank 0 only. Every refusal is bad input. */
#pragma once

#include "config/config.h"
#include "model/target.h"
#include "store/reader.h"

/* Compares the config with what the file was started with, and takes the seed and chain count from the file. */
bool restart_check_config(Reader *reader, const Config *config, const Target *target, uint64_t *seed, int *chains,
                          GError **error);

/* Says that the file is a run of something else, and what to do. Returns false. */
bool restart_refuse(const Reader *reader, const char *path, const char *change, GError **error);

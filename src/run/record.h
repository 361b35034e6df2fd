/* A run's JSON, which docs/file-format.md describes. */
#pragma once

#include "config/config.h"
#include "run/state.h"

/* All that must stay the same for a run to be continued. */
json_t *record_fingerprint(const Config *config, const Target *target);

json_t *record_provenance(const Config *config, const Target *target, uint64_t seed);

/* `message` may be NULL. */
json_t *record_progress(const RunState *state, const char *outcome, const char *message, int ranks);

/* The reverse, for a new state: takes over the tallies of another build's record. An absent one is zero. */
void record_inherit(RunState *state, const json_t *record);

/* The record's walls, as rows of `dim` parameters. */
GArray *record_walls(const json_t *walls, size_t dim);

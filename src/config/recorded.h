/* The config that a run recorded in its provenance. */
#pragma once

#include "base/json.h"
#include "config/config.h"

/* Parses it as if it stood in the file `path`. `lines` are further overrides, and end with NULL or are NULL. */
Config *recorded_config(const json_t *provenance, const char *path, char *const *lines, GError **error);

/* The paths at which it may stand, for the sake of its files: where it was, beside the file `neighbour` unless that is
 * NULL, moved along with the run, or in the working folder. */
GPtrArray *recorded_config_places(const json_t *provenance, const char *run_path, const char *neighbour);

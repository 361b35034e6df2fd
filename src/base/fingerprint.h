/* What a run's draws depend on, as JSON: {group: {name: value}}. docs/file-format.md lists the groups. Values are
 * stored in users' files and compared with those of later releases, so the way that one is spelt must never change. */
#pragma once

#include "base/json.h"

/* Takes `value`. */
void fingerprint_set(json_t *fingerprint, const char *group, const char *name, json_t *value);

/* NULL if there is no such entry. */
json_t *fingerprint_get(const json_t *fingerprint, const char *group, const char *name);

/* Borrows from both fingerprints. `before` is NULL for an entry that is new, and `now` for one that is gone. */
typedef struct {
    const char *group, *name;
    const json_t *before, *now;
} FingerprintChange;

/* An array of FingerprintChange. */
GArray *fingerprint_compare(json_t *before, json_t *now);

/* The name of an array of data that both have, with other values, or NULL. It is borrowed from one of them. */
const char *fingerprint_changed_data(json_t *before, json_t *now);

/* For a message: "[params] tau", "the data in points.y". */
char *fingerprint_subject(const FingerprintChange *change);

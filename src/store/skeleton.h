/* All of a run's file except its draws and checkpoints: the groups, dimensions, attributes and header. */
#pragma once

#include "store/hdf.h"
#include "store/layout.h"

/* Writes the skeleton for `layout`'s extents to the empty `file`, and fills in the addresses. A finished file also
 * shows `record` as text. */
bool skeleton_write(const File *file, const RunHeader *header, const json_t *record, Layout *layout, GError **error);

/* The reverse. Opens `file`, whose name is set, and fills in `header` and `layout`. Failure is bad input. */
bool skeleton_read(File *file, RunHeader *header, Layout *layout, GError **error);

/* Whether `path` holds something that no run wrote. A damaged run is not foreign, nor is an empty file. */
bool skeleton_is_foreign(const char *path);

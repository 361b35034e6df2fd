/* Gives a new file its draws: those that the old file has, and NaN for the rest. */
#pragma once

#include "store/layout.h"
#include "store/writer.h"

typedef struct {
    const Layout *old_layout, *new_layout;
    const File *old_file, *new_file;
    const Checkpoint *checkpoint; /* only its counts are used */
    Demotion demotion;            /* none if `moved` is 0 */
} Fill;

/* Writes the share of one among `ranks`, and makes it durable. In a small file most ranks have none. */
bool fill_share(const Fill *fill, int rank, int ranks, GError **error);

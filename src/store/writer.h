/* Streams draws from all ranks into one file that a kill at any moment leaves whole. A collective call succeeds or
 * fails on every rank alike, and reads its `checkpoint` on rank 0 only. */
#pragma once

#include <mpi.h>

#include "base/team.h"
#include "store/reader.h"

typedef struct Writer Writer;

typedef struct {
    int64_t draws[DRAWS_KINDS]; /* for each chain */
    uint64_t checkpoint_bytes;  /* the state and the record's text */
} Capacity;

/* Touches nothing. With `resume` the file at `path` is this run's; otherwise the first writer_reserve replaces it.
 * `team` spans `comm`. The header's provenance is read on rank 0 only. All must outlive the writer. */
Writer *writer_new(const Team *team, MPI_Comm comm, const char *path, const RunHeader *header, bool resume);

/* Collective; closes the file as it stands. */
void writer_free(Writer *writer);

/* Collective. Opens the file, with at least the room `needed`, which is the same on every rank. If that takes a new
 * file, it gets room to spare, `checkpoint`, and the draws that this counts, which must all have been put. Costs no
 * communication if the open file will do. */
bool writer_reserve(Writer *writer, Capacity needed, const Checkpoint *checkpoint, GError **error);

/* Writes `count` rows of the schema's width. */
bool writer_put(Writer *writer, DrawKind kind, int chain, int64_t first, int64_t count, const double *rows,
                GError **error);

/* Makes what this rank has put durable. Not collective. */
bool writer_sync(Writer *writer, GError **error);

/* Rank 0 only, once the draws that `checkpoint` counts are durable. Not collective. */
bool writer_commit(Writer *writer, const Checkpoint *checkpoint, GError **error);

/* Collective. Lets every rank read what every rank has put. */
bool writer_publish(Writer *writer, GError **error);
bool writer_read(Writer *writer, Block block, double *values, GError **error);

/* Collective. Cuts the posterior down to `kept` draws. Of the rest, numbers stride - 1, 2 stride - 1, ... first join
 * the end of each chain's warm-up: `moved` of them, which `checkpoint` already counts there. Their warm-up statistics
 * count up from `iteration`, `iteration_stride` apart. */
typedef struct {
    int64_t stride, moved, iteration, iteration_stride, kept;
} Demotion;
bool writer_demote(Writer *writer, Demotion demotion, const Checkpoint *checkpoint, GError **error);

/* Collective. Commits `checkpoint`, whose draws have all been put, and leaves a closed file without padding. Draws past
 * the shortest chain are kept aside for the restart. */
bool writer_finish(Writer *writer, const Checkpoint *checkpoint, GError **error);

/* Bad input if `path` holds something other than a run, such as the config or the data. */
bool writer_may_replace(const char *path, GError **error);

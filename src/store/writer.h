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
    uint64_t rank_bytes;        /* the most that one rank saves of its chains' states */
    size_t omitted;             /* how many of the schema's last statistics the file leaves out */
} Capacity;

/* Whether `room` will do for `needed`. */
bool capacity_fits(Capacity needed, Capacity room);

/* Touches nothing. With `resume` the file at `path` is this run's; otherwise the first writer_reserve replaces it.
 * `team` spans `comm`. The header's provenance is read on rank 0 only. All must outlive the writer. */
Writer *writer_new(const Team *team, MPI_Comm comm, const char *path, const RunHeader *header, bool resume);

/* Gives the state of one of this rank's chains, which are rank, rank + ranks and so on. */
typedef struct {
    GBytes *(*state)(void *data, int chain);
    void *data;
} ChainSource;

/* On every rank or on none. Each collective call that takes a checkpoint then saves the chains' states with it, and
 * ignores its receipts. */
void writer_set_chain_source(Writer *writer, ChainSource source);

/* Saves the states of this rank's chains, and gives a receipt for each in turn. Follow it with writer_sync, and call it
 * again only once rank 0 has committed these receipts or a collective call has replaced the file. */
bool writer_save_chains(Writer *writer, Receipt *receipts, GError **error);

/* Collective; closes the file as it stands. */
void writer_free(Writer *writer);

/* Collective. Opens the file, with at least the room `needed`, which is the same on every rank. If that takes a new
 * file, it gets room to spare, `checkpoint`, and the draws that this counts, which must all have been put. Costs no
 * communication if the open file will do. */
bool writer_reserve(Writer *writer, Capacity needed, const Checkpoint *checkpoint, GError **error);

/* Takes `count` rows of the schema's width. They may wait in memory until writer_sync or a collective call. */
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

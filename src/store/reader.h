/* Reads a run's file, live or not, as of its newest whole checkpoint. Takes no lock and never starts MPI. */
#pragma once

#include "base/error.h"
#include "store/checkpoint.h"
#include "table/data.h"

/* For a program's main, before MPI_Init and any use of HDF5: makes sure that a damaged file or a failed write ends in a
 * message, not in a signal or a crash at exit. */
void store_start(void);

typedef struct Reader Reader;

/* A missing, damaged, foreign or newer file is bad input. */
Reader *reader_open(const char *path, GError **error);
void reader_close(Reader *reader);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Reader, reader_close)

const RunHeader *reader_header(const Reader *reader);

/* Its `state` is NULL, since only a restart needs that. */
const Checkpoint *reader_checkpoint(const Reader *reader);
GBytes *reader_state(Reader *reader, GError **error);

/* What the chain's rank saved with writer_save_chains. Empty if it saved nothing. */
GBytes *reader_chain_state(Reader *reader, int chain, GError **error);

/* The number of draws that every chain has committed. */
int64_t reader_draws(const Reader *reader, DrawKind kind);

/* "running", "stopped", "killed", "failed", "converged" or "not_converged". */
const char *reader_run_state(const Reader *reader);

/* Where a job is alive on the file, or NULL. */
const char *reader_host(const Reader *reader);

/* A box of draws, which may span variables. In memory it is indexed [column][chain][draw]. */
typedef struct {
    DrawKind kind;
    size_t first_column, columns;
    int first_chain, chains;
    int64_t first_draw, draws;
} Block;

/* Safe in threads. A warm-up statistic reads as NaN in the posterior. A draw that fails its checksum is bad input. */
bool reader_read(Reader *reader, Block block, double *values, GError **error);

/* Tries the checksums of all committed draws. */
bool reader_verify(Reader *reader, GError **error);

/* Reads an array from any HDF5 file, for [data]. */
DatasetReader store_read_dataset;

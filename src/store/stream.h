/* A live file, open on every rank through parallel HDF5. Ranks write draws independently and change nothing else. */
#pragma once

#include <mpi.h>

#include "store/layout.h"

typedef struct Stream Stream;

/* Collective. Returns a stream to close even when it sets `error`, which it may do on some ranks only. `name` is for
 * messages. */
Stream *stream_open(MPI_Comm comm, const char *path, const char *name, const Schema *schema, GError **error);

/* Collective. Writes nothing. `own` is the caller's descriptor of the same file, which stays open. */
void stream_close(Stream *stream, const File *own);

bool stream_put(Stream *stream, DrawKind kind, int chain, int64_t first, int64_t count, const double *rows,
                GError **error);

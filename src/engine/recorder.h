/* Turns a rank's transitions into rows of the file, a buffer at a time. */
#pragma once

#include "engine/chain.h"
#include "store/writer.h"

/* The target's columns and the sampler's statistics. The last few describe a trajectory, and a file leaves them out
 * unless its kernel makes one. */
Schema *recorder_schema(const Target *target);
enum { TRAJECTORY_STATISTICS = 5 };

typedef struct Recorder Recorder;

/* `slots` is the number of chains on this rank. */
Recorder *recorder_new(Target *target, const Schema *schema, Writer *writer, size_t slots);
void recorder_free(Recorder *recorder);

/* Stores the chain's point as its next draw. A slot holds one kind at a time. */
bool recorder_add(Recorder *recorder, size_t slot, Chain *chain, DrawKind kind, int64_t iteration,
                  const Transition *transition, GError **error);

/* Writes all that is buffered, which brings the chains' counts and batches up to date. */
bool recorder_flush(Recorder *recorder, bool durably, GError **error);

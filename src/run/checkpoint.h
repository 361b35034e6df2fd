/* A checkpoint has two tiers. The durable one is the draws, their counts and the record, which every later release
 * reads. The volatile one is the packed RunState, which only a build with the same stamp reads. Any other build
 * inherits the run: it keeps the draws, tunes a kernel from them, and appends. Rank 0 only. */
#pragma once

#include "run/state.h"
#include "store/reader.h"

GBytes *volatile_pack(RunState *state);

/* Rebuilds the state of the run in `reader`, whose config has been checked. Failure is bad input. */
RunState *checkpoint_restore(Reader *reader, MethodContext context, const Schema *schema, bool *inherited,
                             GError **error);

/* Brings the chains' batches up to their stored draws, which they lack only after an inheritance. */
bool checkpoint_recount(RunState *state, Writer *writer, GError **error);

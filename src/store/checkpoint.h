/* What a run's file holds besides draws. */
#pragma once

#include <stdint.h>

#include "base/json.h"
#include "base/pack.h"
#include "base/schema.h"

typedef enum { DRAWS_POSTERIOR, DRAWS_WARMUP, DRAWS_KINDS } DrawKind;

/* Fixed for the life of a run. */
typedef struct {
    Schema *schema;
    int chains;
    json_t *provenance; /* seed, version, config text, fingerprint and the like */
} RunHeader;

/* Where a rank has saved the state of a chain. */
typedef struct {
    uint64_t offset, size, checksum;
} Receipt;

typedef struct {
    int64_t *counts[DRAWS_KINDS]; /* committed draws of each chain */
    json_t *record;               /* progress and findings, for people and for the commands that read a run */
    GBytes *state;                /* for the sampler alone */
    Receipt *receipts;            /* for each chain, or NULL */
    /* If set, writes the state instead, which is then never held whole. It is called more than once. */
    void (*pack_state)(void *data, Pack *pack);
    void *data;
} Checkpoint;

void run_header_clear(RunHeader *header);
void checkpoint_clear(Checkpoint *checkpoint);

/* The draws of the shortest chain, and of the longest. */
int64_t checkpoint_fewest(const Checkpoint *checkpoint, int chains, DrawKind kind);
int64_t checkpoint_most(const Checkpoint *checkpoint, int chains, DrawKind kind);

/* How much room a new version of the file gets. It lies on the disk beside the one that it replaces, so its spare room
 * is a small share of what is needed: enough that all the copies together cost a few times the last. */
#include "store/internal.h"

enum {
    SPARE_SHARE = 4,
    LEAST_BYTES = 1 << 17,       /* filling this much costs less than building one more skeleton */
    SMALL_SPARE_BYTES = 1 << 22, /* up to here disk space counts for less than the number of copies */
    SMALL_SLOT_GROWTH = 4,       /* spare room in a slot is never written, so it costs no time */
};

/* In units of `unit_bytes`. A large part gets spare room only if it is expected to go on growing. */
static uint64_t with_spare(uint64_t needed, uint64_t unit_bytes, uint64_t growth_while_small, bool grows)
{
    const uint64_t spare = MIN(needed * (growth_while_small - 1), SMALL_SPARE_BYTES / unit_bytes);
    return MAX(needed + MAX(grows ? needed / SPARE_SHARE : 0, spare), LEAST_BYTES / unit_bytes);
}

static uint64_t pages_for(uint64_t bytes)
{
    return (bytes + PAGE_BYTES - 1) / PAGE_BYTES;
}

Extents extents_live(const Schema *schema, int chains, int ranks, const Checkpoint *checkpoint, Capacity needed)
{
    Extents extents = {0};
    for (DrawKind kind = 0; kind < DRAWS_KINDS; kind++) {
        const int64_t stored = checkpoint_most(checkpoint, chains, kind), draws = MAX(stored + 1, needed.draws[kind]);
        extents.draws[kind] =
            (int64_t)with_spare(draws, sizeof(double) * chains * schema->column_count, 2, needed.draws[kind] > stored);
    }
    const uint64_t pages = pages_for(needed.checkpoint_bytes + slot_overhead(chains));
    extents.slot_bytes[0] = extents.slot_bytes[1] = with_spare(pages, PAGE_BYTES, SMALL_SLOT_GROWTH, true) * PAGE_BYTES;
    extents.areas = (uint64_t)SLOTS * MIN(ranks, chains);
    if (needed.rank_bytes)
        extents.area_bytes =
            PAGE_BYTES * with_spare(pages_for(needed.rank_bytes), PAGE_BYTES * extents.areas, 2, false);
    return extents;
}

Extents extents_finished(int chains, int ranks, const Checkpoint *checkpoint, Capacity needed)
{
    Extents extents = {.finished = true, .slot_bytes = {needed.checkpoint_bytes}, .areas = MIN(ranks, chains)};
    extents.area_bytes = pages_for(needed.rank_bytes) * PAGE_BYTES;
    for (DrawKind kind = 0; kind < DRAWS_KINDS; kind++) {
        extents.draws[kind] = checkpoint_fewest(checkpoint, chains, kind);
        extents.overhang[kind] = checkpoint_most(checkpoint, chains, kind) - extents.draws[kind];
    }
    return extents;
}

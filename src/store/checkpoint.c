#include "store/checkpoint.h"

void run_header_clear(RunHeader *header)
{
    schema_free(header->schema);
    json_decref(header->provenance);
    *header = (RunHeader){0};
}

void checkpoint_clear(Checkpoint *checkpoint)
{
    for (DrawKind kind = 0; kind < DRAWS_KINDS; kind++)
        g_free(checkpoint->counts[kind]);
    g_free(checkpoint->receipts);
    json_decref(checkpoint->record);
    g_bytes_unref(checkpoint->state);
    *checkpoint = (Checkpoint){0};
}

int64_t checkpoint_fewest(const Checkpoint *checkpoint, int chains, DrawKind kind)
{
    int64_t fewest = INT64_MAX;
    for (int chain = 0; chain < chains; chain++)
        fewest = MIN(fewest, checkpoint->counts[kind][chain]);
    return fewest;
}

int64_t checkpoint_most(const Checkpoint *checkpoint, int chains, DrawKind kind)
{
    int64_t most = 0;
    for (int chain = 0; chain < chains; chain++)
        most = MAX(most, checkpoint->counts[kind][chain]);
    return most;
}

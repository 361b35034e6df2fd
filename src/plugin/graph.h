/* The inside of Plugins, shared by plugins.c, which sets it up, and evaluate.c. */
#pragma once

#include "plugin/cache.h"
#include "plugin/internal.h"

/* Enough points to amortise the overhead of NumPy, and of waking a worker. */
enum { PLUGIN_BATCH_SIZE = 64 };

/* A plugin, and its place among the others. */
typedef struct {
    Plugin *plugin;
    size_t first_input, first_derived; /* in a PluginCall */
    bool *upstream;                    /* for each node: this one depends on it, or is it */
    bool *fast;                        /* for each of its params */
    size_t key_length;                 /* the params of all that are upstream */
    ResultCache *cache;
    double *results; /* a row for each call of the batch in hand, with room for a gradient */
    double *sent, *received;
    PluginTally tally;
    bool takes_batches, has_warned;
} PluginNode;

struct Plugins {
    PluginNode *nodes; /* in the sections' order */
    size_t *order;     /* of calling */
    size_t count, input_count, derived_count, batch_size;
    double total_cost;
    double *key, *kept_key;
    atomic_int *speaker;
    GError *failed_proposal; /* which the next evaluation reports */
};

static inline size_t node_index(const Plugins *plugins, const Plugin *plugin)
{
    size_t index = 0;
    while (plugins->nodes[index].plugin != plugin)
        index++;
    return index;
}

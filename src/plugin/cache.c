#include "plugin/cache.h"

#include "base/memory.h"

#include <glib.h>
#include <string.h>

typedef struct {
    size_t length;   /* of the result; 0 while empty */
    double values[]; /* the key, then the result */
} CacheSlot;

typedef struct {
    CacheSlot *newer, *older;
} Pair;

struct ResultCache {
    size_t key_length, longest_result;
    GHashTable *pairs; /* by chain */
    const CacheSlot *last;
};

static void pair_free(void *data)
{
    Pair *pair = data;
    FREE_ALL(pair->newer, pair->older, pair);
}

ResultCache *result_cache_new(size_t key_length, size_t longest_result)
{
    ResultCache *cache = g_new(ResultCache, 1);
    *cache = (ResultCache){key_length, longest_result, g_hash_table_new_full(NULL, NULL, NULL, pair_free), NULL};
    return cache;
}

void result_cache_free(ResultCache *cache)
{
    if (cache)
        g_hash_table_unref(cache->pairs);
    g_free(cache);
}

void result_cache_clear(ResultCache *cache)
{
    g_hash_table_remove_all(cache->pairs);
    cache->last = NULL;
}

static Pair *pair_of(ResultCache *cache, int chain)
{
    Pair *pair = g_hash_table_lookup(cache->pairs, GINT_TO_POINTER(chain));
    if (!pair) {
        const size_t size = sizeof(CacheSlot) + (cache->key_length + cache->longest_result) * sizeof(double);
        pair = g_new(Pair, 1);
        *pair = (Pair){g_malloc0(size), g_malloc0(size)};
        g_hash_table_insert(cache->pairs, GINT_TO_POINTER(chain), pair);
    }
    return pair;
}

static bool holds(const ResultCache *cache, const CacheSlot *slot, const double *key, size_t length)
{
    return key && slot->length == length && memcmp(slot->values, key, cache->key_length * sizeof *key) == 0;
}

bool result_cache_find(ResultCache *cache, int chain, const double *key, double *result, size_t length)
{
    const Pair *pair = pair_of(cache, chain);
    const CacheSlot *candidates[] = {pair->newer, pair->older, cache->last ?: pair->newer};
    for (size_t i = 0; i < G_N_ELEMENTS(candidates); i++) {
        if (holds(cache, candidates[i], key, length)) {
            memcpy(result, candidates[i]->values + cache->key_length, length * sizeof *result);
            return true;
        }
    }
    return false;
}

void result_cache_keep(ResultCache *cache, int chain, const double *key, const double *kept_key, const double *result,
                       size_t length)
{
    Pair *pair = pair_of(cache, chain);
    if (holds(cache, pair->older, key, length) ||
        (!holds(cache, pair->newer, key, length) && !holds(cache, pair->older, kept_key, length)))
        *pair = (Pair){.newer = pair->older, .older = pair->newer};
    CacheSlot *slot = pair->newer;
    cache->last = slot;
    if (holds(cache, slot, key, length))
        return;
    slot->length = length;
    memcpy(slot->values, key, cache->key_length * sizeof *key);
    memcpy(slot->values + cache->key_length, result, length * sizeof *result);
}

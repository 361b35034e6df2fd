/* The results that one plugin gave lately: for each chain, those of its current point and of its last proposal.
 * A key is every number that the result depends on, compared bit for bit. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

typedef struct ResultCache ResultCache;

ResultCache *result_cache_new(size_t key_length, size_t longest_result);
void result_cache_free(ResultCache *cache);
void result_cache_clear(ResultCache *cache);

/* Looks among the chain's results and at the last one of any chain. A result with a gradient differs in length from
 * one without, and never stands in for it, since the two functions may round differently. */
bool result_cache_find(ResultCache *cache, int chain, const double *key, double *result, size_t length);

/* Never displaces the result for `kept_key`, which may be NULL. */
void result_cache_keep(ResultCache *cache, int chain, const double *key, const double *kept_key, const double *result,
                       size_t length);

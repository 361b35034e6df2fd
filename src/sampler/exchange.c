#include "sampler/exchange.h"

#include <gsl/gsl_randist.h>
#include <gsl/gsl_sf_gamma.h>
#include <gsl/gsl_sort.h>
#include <string.h>

#include "numeric/dense.h"
#include "numeric/moments.h"

enum { MOST_CANDIDATES = 24 }; /* each costs a few calls to test */

/* "mu" for mu[2], mu2 and mu_b. */
static char *stem_of(const char *name)
{
    size_t length = strcspn(name, "[");
    if (name[length])
        return g_strndup(name, length + 1);
    while (length && g_ascii_isdigit(name[length - 1]))
        length--;
    const char *last_word = strrchr(name, '_');
    return g_strndup(name, name[length] || !last_word ? length : (size_t)(last_word - name));
}

/* Each set of parameters with one stem and the same bounds, as an Exchange of width 1. */
static GArray *find_families(const Target *target)
{
    GArray *families = g_array_new(FALSE, TRUE, sizeof(Exchange));
    g_autoptr(GHashTable) places = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    for (uint32_t i = 0; i < target->dim; i++) {
        const Column *column = &target->schema->columns[i];
        g_autofree char *stem = stem_of(column->name);
        char *key = g_strdup_printf("%s %a %a %d", stem, column->lower, column->upper, column->periodic);
        size_t place = GPOINTER_TO_SIZE(g_hash_table_lookup(places, key));
        place = place ? place : g_array_set_size(families, families->len + 1)->len;
        g_hash_table_replace(places, key, GSIZE_TO_POINTER(place));
        Exchange *family = &g_array_index(families, Exchange, place - 1);
        family->members[family->blocks++ % EXCHANGE_MOST_MEMBERS] = i;
        family->width = 1;
    }
    return families;
}

/* Appends the families of `blocks` members together, leaving out the one at `skipped`, if they make `width`. */
static void add_joined(GArray *candidates, const GArray *families, uint32_t blocks, size_t skipped, uint32_t width)
{
    Exchange joined = {.blocks = blocks};
    for (size_t f = 0; f < families->len; f++) {
        const Exchange *family = &g_array_index(families, Exchange, f);
        if (f != skipped && family->blocks == blocks && (joined.width + 1) * blocks <= EXCHANGE_MOST_MEMBERS)
            memcpy(joined.members + blocks * joined.width++, family->members, blocks * sizeof *joined.members);
    }
    if (joined.width >= width)
        g_array_append_val(candidates, joined);
}

GArray *exchange_candidates(const Target *target)
{
    g_autoptr(GArray) families = find_families(target);
    GArray *candidates = g_array_new(FALSE, FALSE, sizeof(Exchange));
    for (uint32_t blocks = EXCHANGE_MOST_MEMBERS; blocks > 1; blocks--)
        add_joined(candidates, families, blocks, SIZE_MAX, 2);
    for (int alone = 0; alone < 2; alone++)
        for (size_t f = 0; f < families->len; f++) {
            const Exchange *family = &g_array_index(families, Exchange, f);
            if (family->blocks < 2 || family->blocks > EXCHANGE_MOST_MEMBERS)
                continue;
            if (alone)
                g_array_append_vals(candidates, family, 1);
            else
                add_joined(candidates, families, family->blocks, f, 2);
        }
    return g_array_set_size(candidates, MIN(candidates->len, MOST_CANDIDATES));
}

void exchange_permute(const Exchange *exchange, const size_t *order, double *theta)
{
    double values[EXCHANGE_MOST_MEMBERS];
    for (size_t m = 0; m < exchange->width; m++) {
        const uint32_t *members = exchange->members + m * exchange->blocks;
        for (size_t b = 0; b < exchange->blocks; b++)
            values[b] = theta[members[order[b]]];
        for (size_t b = 0; b < exchange->blocks; b++)
            theta[members[b]] = values[b];
    }
}

bool exchange_order(const Exchange *exchange, const double *theta, size_t *order)
{
    double keys[EXCHANGE_MOST_MEMBERS];
    bool sorted = true;
    for (size_t b = 0; b < exchange->blocks; b++) {
        keys[b] = theta[exchange->members[exchange->key * exchange->blocks + b]];
        order[b] = b;
        sorted &= !b || keys[b] >= keys[b - 1];
    }
    if (!sorted)
        gsl_sort_index(order, keys, 1, exchange->blocks);
    return sorted;
}

bool exchange_sort(const Exchange *exchange, double *theta)
{
    size_t order[EXCHANGE_MOST_MEMBERS];
    if (!exchange->blocks || exchange_order(exchange, theta, order))
        return true;
    exchange_permute(exchange, order, theta);
    return false;
}

void exchange_shuffle(const Exchange *exchange, Random *random, double *theta)
{
    size_t order[EXCHANGE_MOST_MEMBERS];
    for (size_t b = 0; b < exchange->blocks; b++)
        order[b] = b;
    const gsl_rng generator = random_for_gsl(random);
    if (exchange->blocks)
        gsl_ran_shuffle(&generator, order, exchange->blocks, sizeof *order);
    exchange_permute(exchange, order, theta);
}

double exchange_log_orders(const Exchange *exchange)
{
    return gsl_sf_lnfact(exchange->blocks);
}

/* ln of the volume that the sorted points fill, over that which they would fill in all their orders. */
static double log_share_filled(const Exchange *exchange, const Space *space, const double *thetas, size_t count,
                               size_t stride)
{
    const size_t dim = space->dim;
    g_autofree double *rows = dense_new(count * dim), *theta = dense_new(dim);
    for (size_t p = 0; p < count; p++) {
        exchange_sort(exchange, memcpy(theta, thetas + p * stride, dim * sizeof *theta));
        space_from_theta(space, theta, rows + p * dim);
    }
    g_autofree double *means = dense_new(dim), *spreads = dense_new(dim);
    column_moments(rows, count, dim, means, spreads);
    double log_share = 0;
    for (size_t m = 0; m < exchange->width; m++) {
        const uint32_t *members = exchange->members + m * exchange->blocks;
        double mean = 0, variance = 0;
        for (size_t b = 0; b < exchange->blocks; b++)
            mean += means[members[b]] / exchange->blocks;
        for (size_t b = 0; b < exchange->blocks; b++)
            variance += (square(spreads[members[b]]) + square(means[members[b]] - mean)) / exchange->blocks;
        for (size_t b = 0; b < exchange->blocks; b++)
            log_share += log(spreads[members[b]] / sqrt(variance));
    }
    return log_share;
}

bool exchange_align(Exchange *exchange, const Space *space, double *thetas, size_t count, size_t stride)
{
    double least = -exchange_log_orders(exchange);
    bool separate = false;
    for (Exchange trial = {exchange->blocks, exchange->width}; trial.key < trial.width; trial.key++) {
        memcpy(trial.members, exchange->members, sizeof trial.members);
        const double log_share = log_share_filled(&trial, space, thetas, count, stride);
        if (log_share < least) {
            least = log_share;
            exchange->key = trial.key;
            separate = true;
        }
    }
    for (size_t p = 0; separate && p < count; p++)
        exchange_sort(exchange, thetas + p * stride);
    return separate;
}

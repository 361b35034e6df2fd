#include "stats/batches.h"

#include <math.h>
#include <string.h>

#include "numeric/dense.h"

void batches_init(Batches *batches, size_t columns, int chains)
{
    /* Some hundreds of batches over all chains give the ESS to a tenth. */
    const size_t capacity = chains <= 32 ? 32 : chains <= 128 ? 16 : 8;
    *batches = (Batches){.columns = columns, .capacity = capacity, .batch_length = 1};
}

void batches_clear(Batches *batches)
{
    g_clear_pointer(&batches->values, g_free);
}

void batches_reset(Batches *batches)
{
    batches_clear(batches);
    batches->draws = 0;
    batches->batch_length = 1;
}

size_t batches_size(const Batches *batches)
{
    return 2 * batches->capacity * batches->columns * sizeof(double);
}

static double *means_of(const Batches *batches, size_t batch)
{
    return batches->values + 2 * batch * batches->columns;
}

static void merge_pairs(Batches *batches)
{
    const size_t columns = batches->columns;
    for (size_t batch = 0; batch < batches->capacity / 2; batch++) {
        const double *first = means_of(batches, 2 * batch), *second = means_of(batches, 2 * batch + 1);
        double *merged = means_of(batches, batch);
        for (size_t c = 0; c < columns; c++) {
            const double gap = second[c] - first[c];
            merged[columns + c] = first[columns + c] + second[columns + c] + gap * gap * batches->batch_length / 2;
            merged[c] = first[c] + gap / 2;
        }
    }
    memset(means_of(batches, batches->capacity / 2), 0, batches_size(batches) / 2);
    batches->batch_length *= 2;
}

VECTORISED void batches_add(Batches *batches, const double *row)
{
    if (!batches->values)
        batches->values = g_malloc0(batches_size(batches));
    if (batches->draws == (int64_t)batches->capacity * batches->batch_length)
        merge_pairs(batches);
    const size_t columns = batches->columns;
    double *restrict means = means_of(batches, batches->draws / batches->batch_length);
    const double share = 1.0 / (double)(batches->draws++ % batches->batch_length + 1);
    for (size_t c = 0; c < columns; c++) {
        const double gap = row[c] - means[c];
        means[c] += share * gap;
        means[columns + c] += (1 - share) * gap * gap;
    }
}

void batches_align(Batches *chains, size_t count)
{
    int64_t fewest = INT64_MAX, most = 0, length = 1;
    for (size_t c = 0; c < count; c++) {
        fewest = MIN(fewest, chains[c].draws);
        most = MAX(most, chains[c].draws);
        length = MAX(length, chains[c].batch_length);
    }
    for (size_t c = 0; fewest < most && c < count; c++) {
        while (chains[c].values && chains[c].batch_length < length)
            merge_pairs(&chains[c]);
        chains[c].draws = fewest / length * length;
    }
}

Batches batches_slice(const Batches *batches, size_t first, size_t count)
{
    Batches slice = *batches;
    slice.columns = count;
    slice.values = batches->values ? g_malloc(batches_size(&slice)) : NULL;
    for (size_t row = 0; slice.values && row < 2 * slice.capacity; row++)
        memcpy(slice.values + row * count, batches->values + row * batches->columns + first, count * sizeof(double));
    return slice;
}

void batches_pack(Batches *batches, Pack *pack)
{
    PACK(pack, batches->draws);
    PACK(pack, batches->batch_length);
    pack_doubles(pack, &batches->values, batches_size(batches) / sizeof(double));
}

typedef struct {
    double count, mean, squares;
} Running;

static void running_merge(Running *total, Running part)
{
    const double gap = part.mean - total->mean, share = part.count / (total->count + part.count);
    total->squares += part.squares + gap * gap * total->count * share;
    total->mean += gap * share;
    total->count += part.count;
}

Mixing batches_mixing(const Batches *const *chains, size_t count, size_t column)
{
    const int64_t draws = chains[0]->draws, length = chains[0]->batch_length;
    if (draws < 4)
        return (Mixing){NAN, NAN};
    const size_t in_first_half = lround((double)draws / (double)length / 2);
    Running half_means = {0}, batch_means = {0};
    double within = 0;
    for (size_t c = 0; c < count; c++) {
        Running halves[2] = {{0}};
        for (size_t batch = 0; (int64_t)batch * length < draws; batch++) {
            const double *values = means_of(chains[c], batch) + column;
            const int64_t filled = MIN(length, draws - (int64_t)batch * length);
            running_merge(&halves[batch >= in_first_half], (Running){filled, values[0], values[chains[c]->columns]});
            if (filled == length)
                running_merge(&batch_means, (Running){1, values[0], 0});
        }
        for (int half = 0; half < 2; half++) {
            within += halves[half].squares / (halves[half].count - 1) / (2.0 * count);
            running_merge(&half_means, (Running){1, halves[half].mean, 0});
        }
    }
    if (!(within > 0 && isfinite(within)))
        return (Mixing){NAN, NAN};
    const double variance = within * (1 - 2.0 / draws) + half_means.squares / (half_means.count - 1);
    const double batch_variance = batch_means.squares / (batch_means.count - 1);
    return (Mixing){sqrt(variance / within), (double)count * draws * variance / (length * batch_variance)};
}

/* A radix sort on two digits of each value's place between the least and the greatest. That leaves few values with the
 * same key, and those are then sorted among themselves in the same way. */
#include "stats/sort.h"

#include <glib.h>
#include <math.h>
#include <string.h>

#include "numeric/dense.h"

enum {
    MAX_DIGIT_BITS = 12, /* both tables of counts fit the first cache */
    SPARE_BITS = 7,      /* keys outnumber values 128 times, so that few values share one */
    FEW = 32,            /* insertion is quicker up to here */
};

typedef struct {
    double shrink, origin, scale;
    int digit_bits;
} Keying;

VECTORISED bool find_range(const double *values, size_t count, double range[2])
{
    double least = INFINITY, greatest = -INFINITY, poison = 0;
#ifndef __clang__ /* which cannot vectorise a minimum that may meet NaN, and would warn */
#pragma omp simd reduction(min : least) reduction(max : greatest) reduction(+ : poison)
#endif
    for (size_t i = 0; i < count; i++) {
        least = values[i] < least ? values[i] : least;
        greatest = values[i] > greatest ? values[i] : greatest;
        poison += values[i] * 0;
    }
    range[0] = least;
    range[1] = greatest;
    return poison == 0;
}

static Keying keying_for(const double range[2], size_t count)
{
    const double width = range[1] - range[0];
    /* Neither the width nor its reciprocal may overflow. */
    const double shrink = isinf(width) ? 0.25 : width < 0x1p-900 ? 0x1p200 : 1;
    const int digit_bits = MIN(((int)g_bit_storage(count) + SPARE_BITS) / 2, MAX_DIGIT_BITS);
    const double last_key = (1 << 2 * digit_bits) - 1;
    return (Keying){shrink, range[0] * shrink, last_key / (range[1] * shrink - range[0] * shrink), digit_bits};
}

static inline uint32_t key_of(Keying keying, double value)
{
    return (uint32_t)(int32_t)((value * keying.shrink - keying.origin) * keying.scale);
}

static void insertion_sort(double *sorted, uint32_t *order, size_t count)
{
    for (size_t i = 1; i < count; i++) {
        const double value = sorted[i];
        const uint32_t index = order[i];
        size_t j = i;
        for (; j && sorted[j - 1] > value; j--) {
            sorted[j] = sorted[j - 1];
            order[j] = order[j - 1];
        }
        sorted[j] = value;
        order[j] = index;
    }
}

/* Never inlined, so that its tables are off the stack before sort_part recurses. */
__attribute__((noinline)) static void sort_by_key(const double *values, Keying keying, double *sorted, uint32_t *order,
                                                  size_t count)
{
    const int bits = keying.digit_bits;
    const uint32_t mask = (1U << bits) - 1;
    uint32_t low[1 << MAX_DIGIT_BITS], high[1 << MAX_DIGIT_BITS];
    memset(low, 0, sizeof *low << bits);
    memset(high, 0, sizeof *high << bits);
    for (size_t i = 0; i < count; i++) {
        const uint32_t key = key_of(keying, sorted[i]);
        low[key & mask]++;
        high[key >> bits]++;
    }
    for (uint32_t digit = 0, low_start = 0, high_start = 0; digit <= mask; digit++) {
        const uint32_t low_count = low[digit], high_count = high[digit];
        low[digit] = low_start;
        high[digit] = high_start;
        low_start += low_count;
        high_start += high_count;
    }
    /* Between the passes, `sorted` holds pairs of high digit and index. */
    for (size_t i = 0; i < count; i++) {
        const uint32_t key = key_of(keying, values[order[i]]);
        const uint64_t pair = (uint64_t)(key >> bits) << 32 | order[i];
        memcpy(&sorted[low[key & mask]++], &pair, sizeof pair);
    }
    for (size_t i = 0; i < count; i++) {
        uint64_t pair;
        memcpy(&pair, &sorted[i], sizeof pair);
        order[high[pair >> 32]++] = (uint32_t)pair;
    }
    for (size_t i = 0; i < count; i++)
        sorted[i] = values[order[i]];
}

static void sort_part(const double *values, double *sorted, uint32_t *order, size_t count)
{
    if (count <= FEW) {
        insertion_sort(sorted, order, count);
        return;
    }
    double range[2];
    find_range(sorted, count, range);
    if (range[0] == range[1])
        return;
    const Keying keying = keying_for(range, count);
    sort_by_key(values, keying, sorted, order, count);
    for (size_t i = 1; i < count; i++) {
        if (G_LIKELY(sorted[i - 1] <= sorted[i]))
            continue;
        const uint32_t key = key_of(keying, sorted[i]);
        size_t first = i - 1;
        while (first && key_of(keying, sorted[first - 1]) == key)
            first--;
        while (i + 1 < count && key_of(keying, sorted[i + 1]) == key)
            i++;
        sort_part(values, sorted + first, order + first, i + 1 - first);
    }
}

VECTORISED void sort_values(const double *values, size_t count, double *sorted, uint32_t *order)
{
    for (size_t i = 0; i < count; i++) {
        sorted[i] = values[i];
        order[i] = (uint32_t)i;
    }
    sort_part(values, sorted, order, count);
}

Sorted sort_in_place(double *values, size_t count)
{
    g_autofree double *unsorted = g_memdup2(values, count * sizeof *values);
    g_autofree uint32_t *order = g_new(uint32_t, count);
    sort_values(unsorted, count, values, order);
    return (Sorted){values, NULL, count};
}

size_t count_up_to(const double *sorted, size_t count, double limit)
{
    size_t first = 0;
    for (; count > 1; count -= count / 2)
        first += sorted[first + count / 2] <= limit ? count / 2 : 0;
    return first + (count && sorted[first] <= limit);
}

/* The value at `place`, counted from 0, if each were repeated by its weight. */
static double value_at(Sorted sorted, double place)
{
    const size_t index = sorted.cumulative ? count_up_to(sorted.cumulative, sorted.count, place) : (size_t)place;
    return sorted.values[MIN(index, sorted.count - 1)];
}

double sorted_quantile(Sorted sorted, double probability)
{
    const double total = sorted.cumulative ? sorted.cumulative[sorted.count - 1] : (double)sorted.count;
    /* Counting from 1 rounds as R does, which decides the draw that a tail ends with. */
    const double place = 1 + (total - 1) * probability, share = place - floor(place);
    const double below = value_at(sorted, floor(place) - 1), above = value_at(sorted, ceil(place) - 1);
    return below == above ? below : (1 - share) * below + share * above;
}

void resample_evenly(const double *values, const double *weights, size_t count, double *even, size_t length)
{
    if (!weights) {
        for (size_t i = 0; i < length; i++)
            even[i] = values[(2 * i + 1) * count / (2 * length)];
        return;
    }
    double total = 0;
    for (size_t row = 0; row < count; row++)
        total += weights[row];
    const double step = total / (double)length;
    double through = weights[0];
    for (size_t i = 0, row = 0; i < length; i++) {
        while (through <= ((double)i + 0.5) * step && row + 1 < count)
            through += weights[++row];
        even[i] = values[row];
    }
}

/* One sort of a quantity's draws gives its quantiles, its ranks, its folded ranks and its tails. */
#include "stats/estimate.h"

#include <gsl/gsl_cdf.h>
#include <string.h>

#include "numeric/dense.h"
#include "stats/autocovariance.h"
#include "stats/location.h"
#include "stats/sort.h"
#include "stats/split_chains.h"

struct Estimator {
    size_t chains, draws;
    size_t all, split; /* draws in all, and in the halves, which leave out the middle of a chain of odd length */
    SplitChains halves, folded;
    size_t *moves;
    double *work; /* the halves, then the middles */
    double *sorted;
    uint32_t *order, *folded_order, *first_tied;
    float *scores; /* the normal score of ties that span the places i to j, at i + j */
};

/* Blom's offset, as in Vehtari and others (2021). */
static float *normal_scores(size_t count)
{
    float *scores = g_new(float, 2 * count);
    for (size_t i = 0; i < count; i++) {
        scores[i] = (float)gsl_cdf_ugaussian_Pinv((0.5 * (double)i + 0.625) / ((double)count + 0.25));
        scores[2 * count - 2 - i] = -scores[i];
    }
    return scores;
}

Estimator *estimator_new(size_t chains, size_t draws)
{
    const size_t all = chains * draws, split = chains * (draws / 2 * 2);
    Estimator *estimator = g_new(Estimator, 1);
    *estimator = (Estimator){
        .chains = chains,
        .draws = draws,
        .all = all,
        .split = split,
        .halves = split_chains_new(2 * chains, draws / 2),
        .folded = split_chains_new(2 * chains, draws / 2),
        .moves = g_new(size_t, 2 * chains),
        .work = g_new(double, all),
        .sorted = g_new(double, all),
        .order = g_new(uint32_t, all),
        .folded_order = g_new(uint32_t, split),
        .first_tied = g_new(uint32_t, split),
        .scores = normal_scores(split),
    };
    return estimator;
}

void estimator_free(Estimator *estimator)
{
    if (!estimator)
        return;
    split_chains_clear(&estimator->halves);
    split_chains_clear(&estimator->folded);
    FREE_ALL(estimator->moves, estimator->work, estimator->sorted, estimator->order, estimator->folded_order,
             estimator->first_tied, estimator->scores, estimator);
}

static void split_chains(Estimator *estimator, const double *values)
{
    const size_t length = estimator->halves.length, draws = estimator->draws;
    for (size_t c = 0; c < estimator->chains; c++) {
        const double *chain = values + c * draws;
        double *both = estimator->work + 2 * c * length;
        memcpy(both, chain, length * sizeof *chain);
        memcpy(both + length, chain + draws - length, length * sizeof *chain);
        estimator->moves[2 * c] = count_moves(both, length);
        estimator->moves[2 * c + 1] = count_moves(both + length, length);
        if (draws % 2)
            estimator->work[estimator->split + c] = chain[length];
    }
}

static void drop_middles(Estimator *estimator)
{
    for (size_t i = 0, kept = 0; i < estimator->all; i++) {
        const uint32_t index = estimator->order[i];
        estimator->sorted[kept] = estimator->sorted[i];
        estimator->order[kept] = index;
        kept += index < estimator->split;
    }
}

VECTORISED static void set_moments(Estimator *estimator, Estimate *estimate)
{
    double *work = estimator->work;
    const size_t all = estimator->all;
    const double unit = safe_unit(estimator->sorted[0], estimator->sorted[all - 1]);
    const double half_median = estimate->median / 2, scale = 1 / unit;
    for (size_t i = 0; i < all; i++)
        work[i] = (work[i] / 2 - half_median) * scale;
    estimate->mean = estimate->median + 2 * subtract_mean(work, all) * unit;
    estimate->sd = 2 * sqrt(dense_dot(work, work, all) / (double)(all - 1)) * unit;
}

static double ess_of_work(Estimator *estimator)
{
    split_chains_centre(&estimator->halves, estimator->work);
    return split_chains_ess(&estimator->halves, estimator->work);
}

/* The ESS of being among the `below` least draws. */
static double ess_of_cut(Estimator *estimator, size_t below)
{
    const size_t count = estimator->split;
    const bool lower = 2 * below < count; /* the smaller side is quicker to mark, and has the same ESS */
    return split_chains_ess_of_marks(&estimator->halves, estimator->order + (lower ? 0 : below),
                                     lower ? below : count - below);
}

static inline uint64_t bits_of(double value)
{
    uint64_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

/* Puts each draw's normal score in its place in `work`, which `sorted` may be. Ties are frequent and irregular, so
 * nothing here branches. */
static void score_ranks(Estimator *estimator, const double *sorted, const uint32_t *order)
{
    const uint32_t count = (uint32_t)estimator->split;
    uint32_t *restrict first_tied = estimator->first_tied;
    double *work = estimator->work;
    const float *scores = estimator->scores;
    first_tied[0] = 0;
    for (uint32_t i = 1, first = 0; i < count; i++) {
        const uint32_t start = i & -(uint32_t)islessgreater(sorted[i], sorted[i - 1]);
        first_tied[i] = first = MAX(first, start);
    }
    for (uint32_t i = count, last = count - 1; i--;) {
        work[order[i]] = scores[(size_t)first_tied[i] + last];
        const uint32_t end = (i - 1) | -(uint32_t)(first_tied[i] != i);
        last = MIN(last, end);
    }
}

/* Distances from the median fall and then rise along the sorted draws, so a merge from both ends sorts them, into
 * `work`. */
VECTORISED static void fold(Estimator *estimator, double median)
{
    double *restrict sorted = estimator->sorted, *restrict distances = estimator->work;
    const uint32_t *restrict order = estimator->order;
    uint32_t *restrict folded_order = estimator->folded_order;
    const size_t count = estimator->split;
    for (size_t i = 0; i < count; i++)
        sorted[i] = fabs(sorted[i] - median);
    for (size_t left = 0, right = count - 1, place = count; place--;) {
        const size_t from_left = bits_of(sorted[left]) > bits_of(sorted[right]); /* quicker, and the same if >= 0 */
        const size_t taken = right - (place & -from_left);
        distances[place] = sorted[taken];
        folded_order[place] = order[taken];
        left += from_left;
        right = left + place - 1;
    }
}

static void set_diagnostics(Estimator *estimator, const double tail_ends[2], Estimate *estimate)
{
    const double *sorted = estimator->sorted;
    const size_t count = estimator->split;
    estimate->mcse = estimate->sd / sqrt(ess_of_work(estimator));

    const size_t below_greatest = count_up_to(sorted, count, nextafter(sorted[count - 1], -INFINITY));
    double tail_ess[2];
    for (int tail = 0; tail < 2; tail++)
        tail_ess[tail] = ess_of_cut(estimator, MIN(count_up_to(sorted, count, tail_ends[tail]), below_greatest));
    const bool tails_differ = tail_ends[1] < sorted[count - 1];

    score_ranks(estimator, sorted, estimator->order);
    estimate->ess_bulk = ess_of_work(estimator);
    fold(estimator, estimate->median);
    score_ranks(estimator, estimator->work, estimator->folded_order);
    split_chains_centre(&estimator->folded, estimator->work);
    split_chains_set_rhat(&estimator->halves, &estimator->folded, estimate);
    split_chains_set_ess(&estimator->halves, estimator->moves, tail_ess, tails_differ, estimate);
}

Estimate estimator_run(Estimator *estimator, const double *values, const Column *column)
{
    const size_t all = estimator->all;
    Estimate estimate = estimate_undefined();
    double range[2];
    estimate.not_finite = !find_range(values, all, range);
    if (estimate.not_finite || !all)
        return estimate;
    if (range[0] == range[1])
        return estimate_constant(range[0]);

    split_chains(estimator, values);
    const Resultant resultant = unwrap_all(estimator->work, NULL, all, column);
    sort_values(estimator->work, all, estimator->sorted, estimator->order);
    const Sorted sorted = {estimator->sorted, NULL, all};
    estimate_set_exact_quantiles(&estimate, sorted);
    set_moments(estimator, &estimate);
    if (estimator->halves.length >= SHORTEST_HALF) {
        const double tail_ends[] = {sorted_quantile(sorted, LOWER_TAIL), sorted_quantile(sorted, UPPER_TAIL)};
        if (estimator->split < all)
            drop_middles(estimator);
        set_diagnostics(estimator, tail_ends, &estimate);
    }
    if (column->periodic)
        estimate_make_circular(&estimate, &resultant, column);
    return estimate;
}

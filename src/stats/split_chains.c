#include "stats/split_chains.h"

#include <math.h>

#include "numeric/dense.h"
#include "stats/autocovariance.h"

/* A half that moves this many times less often than the average is stuck. By chance that is rarer than 1e-7. */
enum { STUCK_RATIO = 20 };

SplitChains split_chains_new(size_t count, size_t length)
{
    return (SplitChains){.count = count, .length = length, .means = dense_new(count)};
}

void split_chains_clear(SplitChains *halves)
{
    g_clear_pointer(&halves->means, g_free);
}

void split_chains_centre(SplitChains *halves, double *values)
{
    halves->squares = 0;
    for (size_t h = 0; h < halves->count; h++) {
        double *half = values + h * halves->length;
        halves->means[h] = subtract_mean(half, halves->length);
        halves->squares += dense_dot(half, half, halves->length);
    }
}

static double grand_mean(const SplitChains *halves)
{
    double sum = 0;
    for (size_t h = 0; h < halves->count; h++)
        sum += halves->means[h] - halves->means[0];
    return halves->means[0] + sum / (double)halves->count;
}

static double variance_within(const SplitChains *halves)
{
    return halves->squares / (double)(halves->count * (halves->length - 1));
}

double split_chains_variance(const SplitChains *halves)
{
    const double mean = grand_mean(halves);
    double between = 0;
    for (size_t h = 0; h < halves->count; h++)
        between += square(halves->means[h] - mean);
    return halves->squares / (double)(halves->count * halves->length) + between / (double)(halves->count - 1);
}

/* The sum over halves of centred[t] * centred[t + lag]. `lag` counts up from 0 without gaps. */
typedef double LagSum(const SplitChains *halves, void *source, size_t lag);

static double correlation(const SplitChains *halves, double within, double total, double sum, size_t lag)
{
    return lag ? 1 - (within - sum / (double)(halves->count * halves->length)) / total : 1;
}

/* Geyer's (1992) initial monotone sequence, with the last term and the cap of R's posterior. */
static double ess_from_lags(const SplitChains *halves, LagSum *lag_sum, void *source)
{
    const double within = variance_within(halves), total = split_chains_variance(halves);
    if (halves->length < SHORTEST_HALF || !(total > 0))
        return NAN;
    double time = -1, ceiling = INFINITY;
    for (size_t lag = 0;; lag += 2) {
        const double even = correlation(halves, within, total, lag_sum(halves, source, lag), lag);
        const double pair = even + correlation(halves, within, total, lag_sum(halves, source, lag + 1), lag + 1);
        if (lag + 5 >= halves->length || !(pair > 0)) {
            time += lag == 0 ? 3 : even > 0 || pair >= 0 ? even : 0;
            break;
        }
        ceiling = fmin(ceiling, pair);
        time += 2 * ceiling;
    }
    const double draws = (double)(halves->count * halves->length);
    return draws / fmax(time, 1 / log10(draws));
}

/* Computed only as far as they are asked for. */
typedef struct {
    const double *centred;
    double block[LAG_BLOCK];
    double *all;
} Lags;

static double lag_sum_of_values(const SplitChains *halves, void *source, size_t lag)
{
    Lags *lags = source;
    if (lag == LONGEST_DIRECT_LAG)
        lags->all = all_lag_sums(lags->centred, halves->count, halves->length);
    if (!lags->all && lag % LAG_BLOCK == 0) {
        memset(lags->block, 0, sizeof lags->block);
        for (size_t h = 0; h < halves->count; h++)
            add_lag_block(lags->centred + h * halves->length, halves->length, lag, lags->block);
    }
    return lags->all ? lags->all[lag] : lags->block[lag % LAG_BLOCK];
}

double split_chains_ess(const SplitChains *halves, const double *centred)
{
    Lags lags = {.centred = centred};
    const double ess = ess_from_lags(halves, lag_sum_of_values, &lags);
    g_free(lags.all);
    return ess;
}

typedef struct {
    size_t words; /* for each half; the last is always zero */
    uint64_t *bits;
    double *paired; /* for each half: its marks that have a draw `lag` later, plus those with one `lag` earlier */
} Marks;

VECTORISED static double count_pairs(const uint64_t *bits, size_t words, size_t lag)
{
    const uint64_t *later = bits + lag / 64;
    const unsigned shift = lag % 64;
    size_t pairs = 0;
    for (size_t w = 0; w + lag / 64 + 1 < words; w++)
        pairs += __builtin_popcountll(bits[w] & (later[w] >> shift | later[w + 1] << 1 << (63 - shift)));
    return (double)pairs;
}

static double lag_sum_of_marks(const SplitChains *halves, void *source, size_t lag)
{
    const Marks *marks = source;
    double sum = 0;
    for (size_t h = 0, last = halves->length - 1 - lag; h < halves->count; h++) {
        const uint64_t *bits = marks->bits + h * marks->words;
        const double mean = halves->means[h];
        sum += count_pairs(bits, marks->words, lag) - mean * (marks->paired[h] - mean * (double)(last + 1));
        marks->paired[h] -= (double)((bits[lag / 64] >> lag % 64 & 1) + (bits[last / 64] >> last % 64 & 1));
    }
    return sum;
}

double split_chains_ess_of_marks(SplitChains *halves, const uint32_t *places, size_t count)
{
    const uint32_t length = (uint32_t)halves->length, words = length / 64 + 2;
    g_autofree uint64_t *bits = g_new0(uint64_t, halves->count * words);
    g_autofree double *paired = dense_new(halves->count);
    for (size_t i = 0; i < count; i++) {
        const size_t half = places[i] / length, draw = places[i] % length;
        bits[half * words + draw / 64] |= (uint64_t)1 << draw % 64;
    }
    halves->squares = 0;
    for (size_t h = 0; h < halves->count; h++) {
        const double marked = count_pairs(bits + h * words, words, 0);
        paired[h] = 2 * marked;
        halves->means[h] = marked / length;
        halves->squares += marked * (1 - halves->means[h]);
    }
    return ess_from_lags(halves, lag_sum_of_marks, &(Marks){words, bits, paired});
}

static int odd_chain(const SplitChains *halves)
{
    const double mean = grand_mean(halves);
    size_t odd = 0;
    for (size_t h = 1; h < halves->count; h++)
        if (fabs(halves->means[h] - mean) > fabs(halves->means[odd] - mean))
            odd = h;
    return (int)(odd / 2);
}

void split_chains_set_rhat(const SplitChains *bulk, const SplitChains *folded, Estimate *estimate)
{
    const double of_bulk = sqrt(split_chains_variance(bulk) / variance_within(bulk));
    const double of_folded = sqrt(split_chains_variance(folded) / variance_within(folded));
    /* Two values that are equally frequent fold into one, which leaves the bulk to judge. */
    estimate->rhat = of_folded > of_bulk ? of_folded : of_bulk;
    estimate->odd_chain = odd_chain(of_folded > of_bulk ? folded : bulk);
}

VECTORISED size_t count_moves(const double *values, size_t count)
{
    size_t moves = 0;
    for (size_t i = 1; i < count; i++)
        moves += values[i] != values[i - 1];
    return moves;
}

void split_chains_set_ess(const SplitChains *halves, const size_t *moves, const double tail_ess[2], bool tails_differ,
                          Estimate *estimate)
{
    size_t total = 0, stillest = 0;
    for (size_t h = 0; h < halves->count; h++) {
        total += moves[h];
        stillest = moves[h] < moves[stillest] ? h : stillest;
    }
    estimate->stuck = !total || (moves[stillest] + 1) * STUCK_RATIO * halves->count <= total;
    if (estimate->stuck)
        estimate->odd_chain = (int)(stillest / 2);

    const double tail = isnan(tail_ess[0] + tail_ess[1]) ? NAN : fmin(tail_ess[0], tail_ess[1]);
    estimate->ess_tail = tails_differ ? tail : NAN;
    estimate->ess = estimate->stuck || isnan(tail + estimate->ess_bulk) ? NAN : fmin(tail, estimate->ess_bulk);
}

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

/* Autocorrelations, computed only as far as they are asked for. */
typedef struct {
    const SplitChains *halves;
    const double *centred;
    double within, total;
    double block[LAG_BLOCK];
    double *all;
} Lags;

/* `lag` counts up from 0 without gaps. */
static double next_correlation(Lags *lags, size_t lag)
{
    const SplitChains *halves = lags->halves;
    if (lag == LONGEST_DIRECT_LAG)
        lags->all = all_lag_sums(lags->centred, halves->count, halves->length);
    if (!lags->all && lag % LAG_BLOCK == 0) {
        memset(lags->block, 0, sizeof lags->block);
        for (size_t h = 0; h < halves->count; h++)
            add_lag_block(lags->centred + h * halves->length, halves->length, lag, lags->block);
    }
    const double sum = lags->all ? lags->all[lag] : lags->block[lag % LAG_BLOCK];
    return lag ? 1 - (lags->within - sum / (double)(halves->count * halves->length)) / lags->total : 1;
}

/* Geyer's (1992) initial monotone sequence, with the last term and the cap of R's posterior. */
double split_chains_ess(const SplitChains *halves, const double *centred)
{
    Lags lags = {halves, centred, variance_within(halves), split_chains_variance(halves), {0}, NULL};
    if (halves->length < SHORTEST_HALF || !(lags.total > 0))
        return NAN;
    double time = -1, ceiling = INFINITY;
    for (size_t lag = 0;; lag += 2) {
        const double even = next_correlation(&lags, lag), pair = even + next_correlation(&lags, lag + 1);
        if (lag + 5 >= halves->length || !(pair > 0)) {
            time += lag == 0 ? 3 : even > 0 || pair >= 0 ? even : 0;
            break;
        }
        ceiling = fmin(ceiling, pair);
        time += 2 * ceiling;
    }
    g_free(lags.all);
    const double draws = (double)(halves->count * halves->length);
    return draws / fmax(time, 1 / log10(draws));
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

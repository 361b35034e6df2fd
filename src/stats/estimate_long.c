/* An Estimate in bounded memory. A first pass takes a pilot sample, whose quantiles divide the line into bins. The
 * second counts the draws in each bin, which gives the quantiles, and gives each draw the normal scores of its bin.
 * R-hat needs only the sums of those scores, and the ESS only their means over short batches. */
#include <gsl/gsl_cdf.h>

#include "numeric/dense.h"
#include "numeric/random.h"
#include "stats/location.h"
#include "stats/sort.h"
#include "stats/split_chains.h"

enum {
    STRETCH = 1 << 16,    /* draws read at a time */
    PILOT = 1 << 18,      /* places each quantile to 0.1% */
    BATCHES = 1 << 18,    /* in all; leaves the ESS an error near 1% */
    FEWEST_BATCHES = 32,  /* in a half, however many chains there are */
    QUANTILE_BINS = 2048, /* interpolating within one errs by under 1e-4 sd */
    MAX_BINS = 2 * QUANTILE_BINS + 1,
};

typedef enum { SERIES_VALUE, SERIES_SCORE, SERIES_LOWER, SERIES_UPPER, SERIES_FOLDED, SERIES_COUNT } LongSeries;

typedef struct {
    double count, least, greatest;
    double series[SERIES_COUNT]; /* what a draw in this bin adds to each series; the value's is the draw's own */
} Bin;

typedef struct {
    size_t chains, draws;
    DrawReader *read;
    void *context;
    const Column *column;
    double *stretch;

    Resultant resultant;
    double centre; /* of a periodic parameter; NaN until it is known */
    double range[2];
    bool finite;
    Random random;
    double *pilot;
    size_t pilot_count, pilot_stride, next_pilot, seen;

    size_t bin_count;
    double *edges; /* bin i starts at edges[i - 1] */
    Bin *bins;
    double origin, unit; /* values are summed from this origin in this unit */
    bool tails_differ;

    size_t batch_length, batches;      /* in a half */
    double *batch_sums[SERIES_FOLDED]; /* the folded scores need no ESS */
    SplitChains halves[SERIES_COUNT];
    double sums[SERIES_COUNT], squares[SERIES_COUNT]; /* of the half being read */
    double total, total_squares;                      /* of all the values */
    size_t *moves;
} Passes;

static void passes_clear(Passes *passes)
{
    FREE_ALL(passes->stretch, passes->pilot, passes->edges, passes->bins, passes->moves);
    for (int s = 0; s < SERIES_FOLDED; s++)
        g_free(passes->batch_sums[s]);
    for (int s = 0; s < SERIES_COUNT; s++)
        split_chains_clear(&passes->halves[s]);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Passes, passes_clear)

/* Gets `count` draws in `stretch`, from `offset` in their half. The middle of an odd chain comes as half SIZE_MAX. */
typedef void Visitor(Passes *passes, size_t half, size_t offset, size_t count);

static bool visit_part(Passes *passes, size_t chain, int part, Visitor *visit, GError **error)
{
    const size_t length = passes->draws / 2, bounds[] = {0, length, passes->draws - length, passes->draws};
    for (size_t first = bounds[part]; first < bounds[part + 1]; first += STRETCH) {
        const size_t count = MIN((size_t)STRETCH, bounds[part + 1] - first);
        if (!passes->read(passes->context, chain, first, count, passes->stretch, error))
            return false;
        for (size_t i = 0; !isnan(passes->centre) && i < count; i++)
            passes->stretch[i] = unwrap(passes->stretch[i], passes->centre, passes->column);
        visit(passes, part == 1 ? SIZE_MAX : 2 * chain + part / 2, first - bounds[part], count);
    }
    return true;
}

static bool visit_all(Passes *passes, Visitor *visit, GError **error)
{
    for (size_t chain = 0; chain < passes->chains; chain++)
        for (int part = 0; part < 3; part++)
            if (!visit_part(passes, chain, part, visit, error))
                return false;
    return true;
}

static void add_to_resultant(Passes *passes, size_t half G_GNUC_UNUSED, size_t offset G_GNUC_UNUSED, size_t count)
{
    resultant_add(&passes->resultant, passes->stretch, NULL, count, passes->column);
}

/* The pilot takes one draw at random from each stride, since a fixed stride could fall in step with the chain. */
static void add_to_pilot(Passes *passes, size_t half, size_t offset G_GNUC_UNUSED, size_t count)
{
    double range[2];
    passes->finite &= find_range(passes->stretch, count, range);
    passes->range[0] = fmin(passes->range[0], range[0]);
    passes->range[1] = fmax(passes->range[1], range[1]);
    if (half != SIZE_MAX)
        passes->moves[half] += count_moves(passes->stretch, count);
    while (passes->next_pilot < passes->seen + count) {
        passes->pilot[passes->pilot_count++] = passes->stretch[passes->next_pilot - passes->seen];
        passes->next_pilot =
            passes->pilot_count * passes->pilot_stride + random_below(&passes->random, passes->pilot_stride);
    }
    passes->seen += count;
}

static void add_edge(Passes *passes, double edge)
{
    if (passes->bin_count == 1 || edge > passes->edges[passes->bin_count - 2])
        passes->edges[passes->bin_count++ - 1] = edge;
}

/* A value that ties give two quantiles has a bin to itself. So has the greatest, which is a rare event's only sign. */
static void place_edges(Passes *passes, const double *sorted)
{
    passes->edges = g_new(double, MAX_BINS);
    passes->bin_count = 1;
    add_edge(passes, nextafter(passes->range[0], INFINITY));
    double previous = NAN;
    for (size_t q = 1; q < QUANTILE_BINS; q++) {
        const double value = sorted[q * passes->pilot_count / QUANTILE_BINS];
        add_edge(passes, value == previous ? nextafter(value, INFINITY) : value);
        previous = value;
    }
    add_edge(passes, passes->range[1]);
}

static double normal_score(double below, double within, size_t count)
{
    return gsl_cdf_ugaussian_Pinv((below + within / 2 + 0.5) / (double)(count + 1));
}

static double count_below(Sorted sorted, double limit)
{
    return (double)count_up_to(sorted.values, sorted.count, nextafter(limit, -INFINITY));
}

static void score_bins(Passes *passes, Sorted pilot)
{
    const double median = sorted_quantile(pilot, 0.5), below_greatest = nextafter(passes->range[1], -INFINITY);
    const double lower = sorted_quantile(pilot, LOWER_TAIL), upper = sorted_quantile(pilot, UPPER_TAIL);
    passes->origin = median;
    passes->unit = safe_unit(passes->range[0], passes->range[1]);
    passes->tails_differ = upper < passes->range[1];
    passes->bins = g_new(Bin, passes->bin_count);
    for (size_t b = 0; b < passes->bin_count; b++) {
        const double start = b ? passes->edges[b - 1] : passes->range[0], below = count_below(pilot, start);
        const double through = b + 1 < passes->bin_count ? count_below(pilot, passes->edges[b]) : (double)pilot.count;
        const double typical = through > below ? pilot.values[(size_t)(below + through) / 2] : start;
        const double left = MIN(typical, median - (typical - median)),
                     right = MAX(typical, median - (typical - median));
        const double as_near = (double)count_up_to(pilot.values, pilot.count, right) - count_below(pilot, left);
        const double nearer = fmax(0, count_below(pilot, right) - (double)count_up_to(pilot.values, pilot.count, left));
        passes->bins[b] = (Bin){
            .least = INFINITY,
            .greatest = -INFINITY,
            .series = {[SERIES_SCORE] = normal_score(below, through - below, pilot.count),
                       [SERIES_LOWER] = start <= fmin(lower, below_greatest),
                       [SERIES_UPPER] = start > fmin(upper, below_greatest),
                       [SERIES_FOLDED] = normal_score(nearer, as_near - nearer, pilot.count)},
        };
    }
}

static void make_batches(Passes *passes)
{
    const size_t halves = 2 * passes->chains, length = passes->draws / 2;
    const size_t most = MAX(BATCHES / halves, (size_t)FEWEST_BATCHES);
    passes->batch_length = MAX((length + most - 1) / most, 1);
    passes->batches = length / passes->batch_length;
    for (int s = 0; s < SERIES_FOLDED; s++)
        passes->batch_sums[s] = dense_new(halves * passes->batches);
    for (int s = 0; s < SERIES_COUNT; s++)
        passes->halves[s] = split_chains_new(halves, length);
}

static Bin *count_in_bin(Passes *passes, double value)
{
    Bin *bin = &passes->bins[count_up_to(passes->edges, passes->bin_count - 1, value)];
    bin->count++;
    bin->least = MIN(bin->least, value);
    bin->greatest = MAX(bin->greatest, value);
    const double scaled = bin->series[SERIES_VALUE] = (value - passes->origin) / passes->unit;
    passes->total += scaled;
    passes->total_squares += square(scaled);
    return bin;
}

static void finish_half(Passes *passes, size_t half)
{
    for (int s = 0; s < SERIES_COUNT; s++) {
        SplitChains *halves = &passes->halves[s];
        halves->means[half] = passes->sums[s] / (double)halves->length;
        halves->squares += fmax(passes->squares[s] - passes->sums[s] * halves->means[half], 0);
        passes->sums[s] = passes->squares[s] = 0;
    }
}

static void add_to_series(Passes *passes, size_t half, size_t offset, size_t count)
{
    if (half == SIZE_MAX) {
        count_in_bin(passes, passes->stretch[0]);
        return;
    }
    for (size_t i = 0; i < count; i++) {
        const Bin *bin = count_in_bin(passes, passes->stretch[i]);
        for (int s = 0; s < SERIES_COUNT; s++) {
            passes->sums[s] += bin->series[s];
            passes->squares[s] += square(bin->series[s]);
        }
        const size_t batch = (offset + i) / passes->batch_length;
        for (int s = 0; batch < passes->batches && s < SERIES_FOLDED; s++)
            passes->batch_sums[s][half * passes->batches + batch] += bin->series[s];
    }
    if (offset + count == passes->draws / 2)
        finish_half(passes, half);
}

/* The batch means have the same mean as the draws, and so the same error of that mean. */
static double series_ess(Passes *passes, LongSeries series)
{
    const SplitChains *halves = &passes->halves[series];
    g_auto(SplitChains) batches = split_chains_new(halves->count, passes->batches);
    split_chains_centre(&batches, passes->batch_sums[series]);
    const double batch_variance = split_chains_variance(&batches) / square((double)passes->batch_length);
    const double ess =
        split_chains_ess(&batches, passes->batch_sums[series]) * split_chains_variance(halves) / batch_variance;
    const double draws = (double)(halves->count * halves->length), cap = draws * log10(draws);
    return ess > cap ? cap : ess;
}

static double binned_quantile(const void *context, double probability)
{
    const Passes *passes = context;
    double place = probability * (double)(passes->seen - 1);
    const Bin *bin = passes->bins;
    for (; place >= bin->count; bin++)
        place -= bin->count;
    return bin->least + (bin->greatest - bin->least) * fmin(place / fmax(bin->count - 1, 1), 1);
}

static void conclude(Passes *passes, Estimate *estimate)
{
    const double count = (double)passes->seen, mean = passes->total / count;
    estimate->mean = passes->origin + passes->unit * mean;
    estimate->sd = passes->unit * sqrt((passes->total_squares - passes->total * mean) / (count - 1));
    estimate_set_quantiles(estimate, binned_quantile, passes);
    if (passes->draws / 2 >= SHORTEST_HALF) {
        estimate->mcse = estimate->sd / sqrt(series_ess(passes, SERIES_VALUE));
        estimate->ess_bulk = series_ess(passes, SERIES_SCORE);
        const double tail_ess[] = {series_ess(passes, SERIES_LOWER), series_ess(passes, SERIES_UPPER)};
        split_chains_set_rhat(&passes->halves[SERIES_SCORE], &passes->halves[SERIES_FOLDED], estimate);
        split_chains_set_ess(&passes->halves[SERIES_SCORE], passes->moves, tail_ess, passes->tails_differ, estimate);
    }
    if (passes->column->periodic)
        estimate_make_circular(estimate, &passes->resultant, passes->column);
}

bool estimate_long(size_t chains, size_t draws, DrawReader *read, void *context, const Column *column,
                   Estimate *estimate, GError **error)
{
    g_auto(Passes) passes = {
        .chains = chains,
        .draws = draws,
        .read = read,
        .context = context,
        .column = column,
        .stretch = g_new(double, STRETCH),
        .centre = NAN,
        .range = {INFINITY, -INFINITY},
        .finite = true,
        .random = random_stream(0, 0),
        .pilot = g_new(double, PILOT),
        .pilot_stride = chains * draws / PILOT + 1,
        .moves = g_new0(size_t, 2 * chains),
    };
    if (column->periodic) {
        if (!visit_all(&passes, add_to_resultant, error))
            return false;
        passes.centre = circular_mean(&passes.resultant, column);
    }
    if (!visit_all(&passes, add_to_pilot, error))
        return false;
    const bool constant = passes.finite && passes.range[0] == passes.range[1];
    *estimate = constant ? estimate_constant(passes.range[0]) : estimate_undefined();
    estimate->not_finite = !passes.finite;
    if (constant || !passes.finite || !passes.seen)
        return true;
    const Sorted pilot = sort_in_place(passes.pilot, passes.pilot_count);
    place_edges(&passes, pilot.values);
    score_bins(&passes, pilot);
    make_batches(&passes);
    if (!visit_all(&passes, add_to_series, error))
        return false;
    conclude(&passes, estimate);
    return true;
}

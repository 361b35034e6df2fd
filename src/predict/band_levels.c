/* Turns draws into the quantiles of a band. */
#include <math.h>

#include "formula/ir/rows.h"
#include "numeric/dense.h"
#include "predict/internal.h"
#include "stats/sort.h"

enum {
    MOST_DRAWS = 8000, /* the edge of a 95% band is then good to 1% of its width */
    FEWEST_DRAWS = 400,
    MOST_VALUES = 40000000, /* about a second's work */
    MOST_STEPS = 1000,      /* finer than a figure shows */
    MOST_BINS = 40,
};

static const double probabilities[BAND_LEVELS] = {0.025, 0.16, 0.5, 0.84, 0.975};

/* To as many as a plot needs, or can afford when each costs `length` values. */
static void band_thin(Fit *fit, size_t length)
{
    const size_t most = CLAMP(MOST_VALUES / length, FEWEST_DRAWS, MOST_DRAWS);
    fit_thin(fit, (fit->run->rows[DRAWS_POSTERIOR].count + most - 1) / most);
}

/* From the finite ones among the draws, which it reorders. */
static void band_add_step(Band *band, double x, double *draws, size_t count)
{
    size_t finite = 0;
    for (size_t d = 0; d < count; d++)
        if (isfinite(draws[d]))
            draws[finite++] = draws[d];
    if (finite < count / 2 + 1 || !isfinite(x))
        return;
    const Sorted sorted = sort_in_place(draws, finite);
    BandStep step = {x};
    for (int level = 0; level < BAND_LEVELS; level++)
        step.levels[level] = sorted_quantile(sorted, probabilities[level]);
    g_array_append_val(band->steps, step);
}

static Batch *replicating_batch(Fit *fit, const Observable *observable, GError **error)
{
    g_autoptr(GPtrArray) nodes = g_ptr_array_new();
    observable_want_draws(observable, nodes);
    return batch_new(fit, FROM_POSTERIOR, nodes, error);
}

static bool replicate(Fit *fit, Batch *batch, Observable *observable, size_t draw, double *values, GError **error)
{
    if (!batch_seek(batch, draw, error))
        return false;
    observable_draw(observable, batch, fit_random(fit, FROM_POSTERIOR, draw, observable->number), values);
    return true;
}

static bool collect_replicates(Fit *fit, Observable *observable, const double *rows, size_t count, double *values,
                               GError **error)
{
    g_autoptr(Batch) batch = replicating_batch(fit, observable, error);
    g_autofree double *all = dense_new(observable->length);
    for (size_t draw = 0; batch && draw < fit_draws(fit); draw++) {
        if (!replicate(fit, batch, observable, draw, all, error))
            return false;
        for (size_t i = 0; i < count; i++)
            values[i * fit_draws(fit) + draw] = all[(size_t)rows[i]];
    }
    return batch;
}

static bool collect_node(Fit *fit, Node *node, const double *rows, size_t count, double *values, GError **error)
{
    Graph *graph = target_scope(fit->target)->graph;
    g_autoptr(GPtrArray) nodes = g_ptr_array_new();
    g_ptr_array_add(nodes, graph_take(graph, node, graph_table(graph, dense_copy(rows, count), count)));
    g_autoptr(Batch) batch = batch_new(fit, FROM_POSTERIOR, nodes, error);
    return batch && batch_collect(batch, nodes->pdata[0], count, values, error);
}

bool band_add_rows(Band *band, Fit *fit, Node *node, Observable *observable, const double *x, size_t length,
                   GError **error)
{
    double range[2];
    if (!find_range(x, length, range))
        return fail_input(error, "--x is not finite in every row");
    g_autofree double *sorted = dense_new(length);
    g_autofree uint32_t *order = g_new(uint32_t, length);
    sort_values(x, length, sorted, order);
    const size_t count = MIN(length, MOST_STEPS);
    g_autofree double *rows = dense_new(count);
    for (size_t i = 0; i < count; i++) {
        const size_t rank = i * (length - 1) / MAX(count - 1, 1);
        rows[i] = order[rank];
    }
    band_thin(fit, observable ? length : count);
    const size_t draws = fit_draws(fit);
    g_autofree double *values = dense_new(count * draws);
    if (!(observable ? collect_replicates(fit, observable, rows, count, values, error)
                     : collect_node(fit, node, rows, count, values, error)))
        return false;
    /* Rows at one x are pooled, since a band has one width there. */
    for (size_t first = 0, end = 0; first < count; first = end) {
        while (end < count && x[(size_t)rows[end]] == x[(size_t)rows[first]])
            end++;
        band_add_step(band, x[(size_t)rows[first]], values + first * draws, (end - first) * draws);
    }
    return true;
}

typedef struct {
    double start, width;
    size_t count;
} Bins;

/* They span the observations, with one to spare at each end for replicates that stray. */
static Bins choose_bins(const Observable *observable)
{
    double range[2];
    find_range(observable->observed->values, observable->observed->length, range);
    const double wanted = fmin(ceil(2 * cbrt((double)observable->length)), MOST_BINS), span = range[1] - range[0];
    if (!observable->is_discrete) {
        const double width = (span > 0 ? span : fmax(fabs(range[0]), 1)) / wanted;
        return (Bins){range[0] - 1.5 * width, width, (size_t)wanted + 3};
    }
    const double width = ceil((span + 1) / fmax(wanted, MOST_BINS / 2.0)), start = fmax(range[0] - width, 0) - 0.5;
    return (Bins){start, width, (size_t)((range[1] - start) / width) + 1 + (range[1] != 1)};
}

static void count_into(Bins bins, const double *values, size_t length, double *counts, size_t stride)
{
    for (size_t i = 0; i < length; i++) {
        const double bin = (values[i] - bins.start) / bins.width;
        if (bin >= 0 && bin < (double)bins.count)
            counts[(size_t)bin * stride]++;
    }
}

bool band_add_histogram(Band *band, Fit *fit, Observable *observable, GError **error)
{
    band_thin(fit, observable->length);
    const size_t draws = fit_draws(fit), length = observable->length;
    const Bins bins = choose_bins(observable);
    g_autoptr(Batch) batch = replicating_batch(fit, observable, error);
    g_autofree double *counts = dense_new(bins.count * draws), *observed_counts = dense_new(bins.count);
    g_autofree double *observed = dense_new(4 * length);
    double *values = observed + length, *at_most = values + length, *at_least = at_most + length;
    for (size_t i = 0; i < length; i++)
        observed[i] = node_at(observable->observed, i);
    for (size_t draw = 0; draw < draws; draw++) {
        if (!batch || !replicate(fit, batch, observable, draw, values, error))
            return false;
        count_into(bins, values, length, counts + draw, draws);
        for (size_t i = 0; i < length; i++) {
            at_most[i] += values[i] <= observed[i];
            at_least[i] += values[i] >= observed[i];
        }
    }
    for (size_t i = 0; i < length; i++)
        band->coverage +=
            (fmin(at_most[i], at_least[i]) >= probabilities[BAND_LOWER_95] * (double)draws) / (double)length;
    count_into(bins, observed, length, observed_counts, 1);
    for (size_t bin = 0; bin < bins.count; bin++) {
        const double left = bins.start + (double)bin * bins.width;
        band_add_step(band, left, counts + bin * draws, draws);
        band_add_step(band, left + bins.width, counts + bin * draws, draws);
        const BandPoint point = {left + bins.width / 2, observed_counts[bin], 0};
        g_array_append_val(band->points, point);
    }
    return true;
}

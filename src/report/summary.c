#include "report/summary.h"

#include "draws/column_reader.h"
#include "draws/notes.h"
#include "draws/selection.h"
#include "numeric/dense.h"
#include "report/covariance.h"
#include "report/diagnosis.h"
#include "stats/location.h"

/* A column's rows in ascending order. */
typedef struct {
    double *values, *cumulative;
    uint32_t *order;
} Ranking;

/* The diagnostics saw repeated or thinned rows, but the moments and quantiles should come from all of them. */
static void use_all_rows(Estimate *estimate, Sorted sorted, const double *values, const double *weights)
{
    estimate_set_exact_quantiles(estimate, sorted);
    const double unit = safe_unit(sorted.values[0], sorted.values[sorted.count - 1]);
    g_autoptr(Moments) moments = moments_new(1);
    for (size_t i = 0; i < sorted.count; i++)
        moments_add(moments, &(double){(values[i] - estimate->median) / unit}, weights ? weights[i] : 1);
    estimate->mean = estimate->median + unit * *moments->mean;
    estimate->sd = unit * sqrt(*moments->scatter / (moments->weight - 1));
}

static Sorted rank_rows(const double *values, const Rows *rows, Ranking ranking)
{
    sort_values(values, rows->count, ranking.values, ranking.order);
    double through = 0;
    for (size_t i = 0; rows->weights && i < rows->count; i++)
        ranking.cumulative[i] = through += rows->weights[ranking.order[i]];
    return (Sorted){ranking.values, ranking.cumulative, rows->count};
}

static void shift_credible(Credible *credible, double shift)
{
    for (int end = 0; end < 2; end++) {
        credible->equal_tailed[end] += shift;
        credible->highest_density[end] += shift;
    }
}

static void describe_marginal(const Summary *summary, ColumnReader *reader, const Column *column, Ranking ranking,
                              Marginal *marginal)
{
    const Rows *rows = &summary->samples->rows[DRAWS_POSTERIOR];
    double *values = reader->values;
    const Resultant resultant = unwrap_all(values, rows->weights, rows->count, column);
    const Sorted sorted = rank_rows(values, rows, ranking);
    if (reader->even != values && !marginal->estimate.constant) {
        use_all_rows(&marginal->estimate, sorted, values, rows->weights);
        if (column->periodic)
            estimate_make_circular(&marginal->estimate, &resultant, column);
    }
    Density density;
    const bool smooth =
        density_estimate(values, rows->weights, rows->count, marginal->estimate.ess_bulk, column, &density);
    for (size_t l = 0; l < summary->level_count; l++) {
        marginal->credible[l] = credible_find(sorted, smooth ? &density : NULL, summary->levels[l]);
        shift_credible(&marginal->credible[l], wrapping_shift(sorted_quantile(sorted, 0.5), column));
    }
}

/* `*best` is -1 if the density is unknown or the same everywhere, as in chains that fill its column with zeros. */
static bool find_best_row(Summary *summary, double *values, ptrdiff_t *best, GError **error)
{
    const Samples *samples = summary->samples;
    const ptrdiff_t lp = samples_statistic(samples, "lp");
    *best = -1;
    if (lp < 0)
        return true;
    if (!samples_read(samples, DRAWS_POSTERIOR, (size_t)lp, values, error))
        return false;
    bool varies = false;
    double highest = -INFINITY;
    for (size_t row = 0; row < samples->rows[DRAWS_POSTERIOR].count; row++) {
        varies |= values[row] != values[0];
        if (values[row] > highest) {
            highest = values[row];
            *best = (ptrdiff_t)row;
        }
    }
    *best = varies ? *best : -1;
    summary->best_lp = *best < 0 ? NAN : highest;
    return true;
}

static bool add_marginals(Summary *summary, Diagnosis *diagnosis, GError **error)
{
    const Samples *samples = summary->samples;
    const Rows *rows = &samples->rows[DRAWS_POSTERIOR];
    g_auto(ColumnReader) reader = column_reader_start(samples);
    g_autofree double *sorted = g_new(double, rows->count);
    g_autofree double *cumulative = rows->weights ? g_new(double, rows->count) : NULL;
    g_autofree uint32_t *order = g_new(uint32_t, rows->count);
    ptrdiff_t best;
    if (!find_best_row(summary, reader.values, &best, error))
        return false;
    for (size_t c = 0; c < samples->quantities; c++) {
        Marginal *marginal = &summary->marginals[c];
        if (!column_reader_read(&reader, c, &marginal->estimate, error))
            return false;
        marginal->best = best < 0 ? NAN : reader.values[best];
        if (diagnosis)
            diagnosis_take_column(diagnosis, &reader, c, &marginal->estimate);
        for (size_t l = 0; l < summary->level_count; l++)
            marginal->credible[l] = credible_undefined();
        if (rows->count && !marginal->estimate.not_finite)
            describe_marginal(summary, &reader, &samples->schema->columns[c], (Ranking){sorted, cumulative, order},
                              marginal);
    }
    return true;
}

static bool add_correlations(Summary *summary, GError **error)
{
    const size_t dim = summary->correlated = MIN(summary->samples->quantities, SUMMARY_MAX_CORRELATED);
    if (!dim)
        return true;
    g_autoptr(Covariance) covariance = covariance_new(summary->samples, dim, error);
    if (!covariance)
        return false;
    const double *scatter = covariance->pooled->scatter;
    summary->correlation = dense_new(dim * dim);
    for (size_t i = 0; i < dim; i++)
        for (size_t j = 0; j < dim; j++) {
            const double value = scatter[i * dim + j] / (sqrt(scatter[i * dim + i]) * sqrt(scatter[j * dim + j]));
            summary->correlation[i * dim + j] = !isfinite(value) ? NAN : i == j ? 1 : CLAMP(value, -1, 1);
        }
    return true;
}

/* A run is judged by its own stopping rule. Text chains have none, and get the verdict of `diagnose`. */
static void judge(Summary *summary, Diagnosis *diagnosis)
{
    const Samples *samples = summary->samples;
    if (diagnosis && !summary->selection)
        diagnosis->verdict = verdict_reach(diagnosis);
    summary->converged = diagnosis ? diagnosis->verdict.trusted : g_strcmp0(samples->state, "converged") == 0;
    if (!summary->converged && samples->rows[DRAWS_POSTERIOR].count)
        g_ptr_array_insert(summary->notes, 0,
                           g_strdup("Not converged: do not quote these figures. `mcmc-mpi diagnose` says why."));
}

Summary *summary_new(const Samples *samples, char *const *names, const double *levels, size_t level_count,
                     GError **error)
{
    Samples *selection = names && *names ? selection_new(samples, names) : NULL;
    g_autoptr(Summary) summary = g_new(Summary, 1);
    *summary = (Summary){
        .samples = selection ? selection : samples,
        .selection = selection,
        .level_count = level_count ? level_count : 2,
        .levels = {0.68, 0.95},
        .marginals = g_new0(Marginal, samples->quantities),
        .best_lp = NAN,
        .heading = describe_samples(samples),
        .notes = notes_gather(samples),
    };
    for (size_t l = 0; l < level_count; l++)
        summary->levels[l] = levels[l];
    /* The verdict is on all the quantities, whichever are shown. */
    g_autoptr(Diagnosis) diagnosis = samples->state ? NULL
                                     : selection    ? diagnosis_new(samples, error)
                                                    : diagnosis_begin(samples);
    if ((!samples->state && !diagnosis) || !add_marginals(summary, selection ? NULL : diagnosis, error) ||
        !add_correlations(summary, error))
        return NULL;
    judge(summary, diagnosis);
    return g_steal_pointer(&summary);
}

void summary_free(Summary *summary)
{
    if (!summary)
        return;
    FREE_ALL(summary->marginals, summary->correlation, summary->heading);
    samples_close(summary->selection);
    g_ptr_array_unref(summary->notes);
    g_free(summary);
}

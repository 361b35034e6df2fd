#include "draws/column_reader.h"

#include "stats/location.h"
#include "stats/sort.h"

ColumnReader column_reader_start(const Samples *samples)
{
    const Rows *rows = &samples->rows[DRAWS_POSTERIOR];
    const size_t length = samples_even_length(samples), all = length * (size_t)samples->chains;
    double *values = g_new(double, rows->count);
    return (ColumnReader){
        .samples = samples,
        .values = values,
        .even = rows->weights || all != rows->count ? g_new(double, all) : values,
        .length = length,
        .estimator = estimator_new((size_t)samples->chains, length),
    };
}

void column_reader_clear(ColumnReader *reader)
{
    if (reader->even != reader->values)
        g_free(reader->even);
    g_free(reader->values);
    estimator_free(reader->estimator);
}

static bool estimate_column(ColumnReader *reader, size_t column, Estimate *estimate, GError **error)
{
    const Samples *samples = reader->samples;
    if (!samples_read(samples, DRAWS_POSTERIOR, column, reader->values, error))
        return false;
    if (reader->even == reader->values) {
        *estimate = estimator_run(reader->estimator, reader->values, &samples->schema->columns[column]);
        return true;
    }
    /* Thinning may pass over the only rows that differ, or that are not finite. */
    double range[2];
    const bool finite = find_range(reader->values, samples->rows[DRAWS_POSTERIOR].count, range);
    samples_even(samples, reader->values, reader->even);
    *estimate = finite ? estimator_run(reader->estimator, reader->even, &samples->schema->columns[column])
                       : estimate_undefined();
    estimate->not_finite = !finite;
    estimate->constant &= range[0] == range[1];
    return true;
}

bool column_reader_read(ColumnReader *reader, size_t column, Estimate *estimate, GError **error)
{
    if (!estimate_column(reader, column, estimate, error))
        return false;
    if (reader->samples->independent && !estimate->constant && !estimate->not_finite) {
        estimate->ess = estimate->ess_bulk = samples_kish_ess(reader->samples);
        estimate->mcse = estimate->sd / sqrt(estimate->ess);
        estimate->rhat = estimate->ess_tail = NAN;
        estimate->stuck = false;
    }
    return true;
}

bool is_exempt(const Samples *samples, size_t column, const Estimate *estimate)
{
    const bool derived = column >= samples->parameters;
    const bool fixed = !samples->state && estimate->constant; /* text chains have columns for fixed parameters */
    return fixed || (derived && (estimate->constant || estimate->not_finite));
}

bool is_trusted(const Estimate *estimate)
{
    return !(estimate->rhat > TRUSTED_RHAT) && estimate->ess >= TRUSTED_ESS;
}

#include "draws/column_reader.h"

#include "stats/location.h"
#include "stats/sort.h"

Survey survey_start(const Samples *samples)
{
    const Rows *rows = &samples->rows[DRAWS_POSTERIOR];
    const size_t length = samples_even_length(samples), all = length * (size_t)samples->chains;
    double *values = g_new(double, rows->count);
    return (Survey){
        .samples = samples,
        .values = values,
        .even = rows->weights || all != rows->count ? g_new(double, all) : values,
        .length = length,
        .estimator = estimator_new((size_t)samples->chains, length),
    };
}

void survey_clear(Survey *survey)
{
    if (survey->even != survey->values)
        g_free(survey->even);
    g_free(survey->values);
    estimator_free(survey->estimator);
}

bool survey_column(Survey *survey, size_t column, Estimate *estimate, GError **error)
{
    const Samples *samples = survey->samples;
    if (!samples_read(samples, DRAWS_POSTERIOR, column, survey->values, error))
        return false;
    if (survey->even == survey->values) {
        *estimate = estimator_run(survey->estimator, survey->values, &samples->schema->columns[column]);
        return true;
    }
    /* Thinning may pass over the only rows that differ, or that are not finite. */
    double range[2];
    const bool finite = find_range(survey->values, samples->rows[DRAWS_POSTERIOR].count, range);
    samples_even(samples, survey->values, survey->even);
    *estimate = finite ? estimator_run(survey->estimator, survey->even, &samples->schema->columns[column])
                       : estimate_undefined();
    estimate->not_finite = !finite;
    estimate->constant &= range[0] == range[1];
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
    return estimate->rhat <= TRUSTED_RHAT && estimate->ess >= TRUSTED_ESS;
}

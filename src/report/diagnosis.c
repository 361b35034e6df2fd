#include "report/diagnosis.h"

#include "draws/column_reader.h"
#include "report/covariance.h"
#include "stats/circle.h"
#include "stats/r_minus_1.h"

/* The tests that the verdict rests on, for the column that `reader` holds, whose estimate is in `tests`. */
static void find_symptoms(ColumnReader *reader, size_t column, QuantityTests *tests)
{
    const Samples *samples = reader->samples;
    const Rows *rows = &samples->rows[DRAWS_POSTERIOR];
    if (samples->schema->columns[column].periodic) {
        unwrap_all(reader->values, rows->weights, rows->count, &samples->schema->columns[column]);
        if (reader->even != reader->values)
            samples_even(samples, reader->values, reader->even);
    }
    if (!samples->independent && !tests->estimate.not_finite && !tests->estimate.constant)
        tests->symptoms = symptoms_find(reader->even, (size_t)samples->chains, reader->length, samples->quantities);
    tests->chains = g_new0(ChainTests, samples->chains);
    for (int chain = 0; chain < samples->chains; chain++)
        tests->chains[chain].spread = spread_of(reader->values + rows->starts[chain], rows_in_chain(rows, chain));
}

static bool test_quantity(ColumnReader *reader, size_t column, QuantityTests *tests, GError **error)
{
    const Samples *samples = reader->samples;
    if (!column_reader_read(reader, column, &tests->estimate, error))
        return false;
    find_symptoms(reader, column, tests);
    tests->psrf = samples->independent ? (Psrf){NAN, NAN} : psrf(reader->even, (size_t)samples->chains, reader->length);
    tests->autocorrelation_time = samples->independent ? NAN : samples_weight(samples) / tests->estimate.ess_bulk;
    for (int chain = 0; chain < samples->chains; chain++) {
        const size_t length = samples_chain_length(samples, chain), ordered = samples->independent ? 0 : length;
        g_autofree double *draws = g_new(double, length);
        samples_chain(samples, chain, reader->values, draws);
        tests->chains[chain].geweke = geweke(draws, ordered);
        tests->chains[chain].raftery_lewis = raftery_lewis(draws, ordered);
    }
    return true;
}

/* The sum of a statistic over one chain, or NaN if the run has none of that name. */
static bool sum_statistic(const Samples *samples, const char *name, int chain, double *sum, GError **error)
{
    const ptrdiff_t column = samples_statistic(samples, name);
    const size_t count = column < 0 ? 0 : rows_in_chain(&samples->rows[DRAWS_POSTERIOR], chain);
    g_autofree double *values = g_new(double, count);
    if (!samples_read_stretch(samples, (Stretch){DRAWS_POSTERIOR, chain, 0, count, (size_t)column, 1}, values, error))
        return false;
    *sum = column < 0 ? NAN : 0;
    for (size_t i = 0; i < count; i++)
        *sum += values[i];
    return true;
}

/* In Metropolis chains a row stands for an accepted move, and its weight for the steps until the next. */
static double acceptance_from_weights(const Rows *rows, int chain, double weight)
{
    for (size_t row = rows->starts[chain]; row < rows->starts[chain + 1]; row++)
        if (rows->weights[row] != floor(rows->weights[row]))
            return NAN;
    return (double)rows_in_chain(rows, chain) / weight;
}

static bool find_facts(const Samples *samples, int chain, ChainFacts *facts, GError **error)
{
    const Rows *rows = &samples->rows[DRAWS_POSTERIOR];
    facts->draws = samples_chain_weight(samples, chain);
    double accepted;
    if (!sum_statistic(samples, "acceptance_rate", chain, &accepted, error) ||
        !sum_statistic(samples, "diverging", chain, &facts->divergences, error))
        return false;
    facts->acceptance = rows->weights ? acceptance_from_weights(rows, chain, facts->draws) : accepted / facts->draws;
    return true;
}

static bool find_r_minus_1(Diagnosis *diagnosis, GError **error)
{
    const Samples *samples = diagnosis->samples;
    if (samples->independent || samples->parameters > MAX_COVARIANCE_PARAMETERS)
        return true;
    g_autoptr(Covariance) covariance = covariance_new(samples, samples->parameters, error);
    if (!covariance)
        return false;
    if (!samples->state) /* text chains have columns for fixed parameters */
        g_free(covariance_drop_fixed(covariance, (size_t)samples->chains));
    diagnosis->r_minus_1 = r_minus_1(covariance->chain_means, (size_t)samples->chains, covariance->within);
    return true;
}

Diagnosis *diagnosis_begin(const Samples *samples)
{
    Diagnosis *diagnosis = g_new(Diagnosis, 1);
    *diagnosis = (Diagnosis){
        .samples = samples,
        .quantities = g_new0(QuantityTests, samples->quantities),
        .chains = g_new0(ChainFacts, samples->chains),
        .r_minus_1 = NAN,
    };
    return diagnosis;
}

void diagnosis_take_column(Diagnosis *diagnosis, ColumnReader *reader, size_t column, const Estimate *estimate)
{
    diagnosis->quantities[column].estimate = *estimate;
    find_symptoms(reader, column, &diagnosis->quantities[column]);
}

Diagnosis *diagnosis_new(const Samples *samples, GError **error)
{
    g_autoptr(Diagnosis) diagnosis = diagnosis_begin(samples);
    g_auto(ColumnReader) reader = column_reader_start(samples);
    for (size_t c = 0; c < samples->quantities; c++)
        if (!test_quantity(&reader, c, &diagnosis->quantities[c], error))
            return NULL;
    for (int chain = 0; chain < samples->chains; chain++)
        if (!find_facts(samples, chain, &diagnosis->chains[chain], error))
            return NULL;
    if (!find_r_minus_1(diagnosis, error))
        return NULL;
    diagnosis->verdict = verdict_reach(diagnosis);
    return g_steal_pointer(&diagnosis);
}

void diagnosis_free(Diagnosis *diagnosis)
{
    if (!diagnosis)
        return;
    for (size_t c = 0; c < diagnosis->samples->quantities; c++)
        g_free(diagnosis->quantities[c].chains);
    g_free(diagnosis->quantities);
    g_free(diagnosis->chains);
    verdict_clear(&diagnosis->verdict);
    g_free(diagnosis);
}

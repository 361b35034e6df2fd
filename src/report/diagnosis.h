/* Whether a run can be trusted: the tests, and a verdict in plain words. */
#pragma once

#include "draws/column_reader.h"
#include "report/grid.h"
#include "stats/chain_tests.h"
#include "stats/estimate.h"
#include "stats/location.h"
#include "stats/symptoms.h"

typedef struct {
    Spread spread;
    double geweke;
    RafteryLewis raftery_lewis;
} ChainTests;

typedef struct {
    Estimate estimate;
    Psrf psrf;
    double autocorrelation_time; /* in draws */
    Symptoms symptoms;
    ChainTests *chains;
} QuantityTests;

typedef struct {
    double draws;
    double acceptance, divergences; /* NaN where unknown */
} ChainFacts;

typedef struct {
    const char *fault; /* a key for programs: "stuck_chain", "different_modes", "burn_in", "slow_mixing", ... */
    char *problem;     /* a sentence or two, naming the parameter and the chain */
    char *advice;      /* what to do about it */
} Finding;

typedef struct {
    bool trusted;
    char *headline; /* one sentence */
    Finding *findings;
    size_t finding_count;
} Verdict;

typedef struct {
    const Samples *samples;
    QuantityTests *quantities; /* one for each of the samples' quantities */
    ChainFacts *chains;
    double r_minus_1;
    Verdict verdict;
} Diagnosis;

/* `samples` must outlive the result. */
Diagnosis *diagnosis_new(const Samples *samples, GError **error);
void diagnosis_free(Diagnosis *diagnosis);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Diagnosis, diagnosis_free)

/* For a caller that reads the columns of text chains anyway, and wants only verdict_reach: begin, and then hand over
 * each column as soon as it is read. */
Diagnosis *diagnosis_begin(const Samples *samples);
void diagnosis_take_column(Diagnosis *diagnosis, ColumnReader *reader, size_t column, const Estimate *estimate);

/* The tests of each quantity. Row r + 1 is about column r of the schema. */
Grid *diagnosis_quantities_grid(const Diagnosis *diagnosis);

/* Draws, acceptance and divergences of each chain. */
Grid *diagnosis_chains_grid(const Diagnosis *diagnosis);

void diagnosis_print_text(const Diagnosis *diagnosis, FILE *out);
json_t *diagnosis_to_json(const Diagnosis *diagnosis);

/* Weighs the tests of a diagnosis whose own verdict is not yet set. */
Verdict verdict_reach(const Diagnosis *diagnosis);
void verdict_clear(Verdict *verdict);

/* Goes through the quantities of some samples, holding one at a time. */
#pragma once

#include "draws/samples.h"
#include "stats/estimate.h"

/* What the draws of every quantity must reach to be trusted (Vehtari and others 2021). */
#define TRUSTED_RHAT 1.01
#define TRUSTED_ESS 400

typedef struct {
    const Samples *samples;
    double *values; /* the posterior rows of the last column read */
    double *even;   /* the same as chains of `length` draws of equal weight; may be `values` itself */
    size_t length;
    Estimator *estimator;
} ColumnReader;

ColumnReader column_reader_start(const Samples *samples);
void column_reader_clear(ColumnReader *reader);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(ColumnReader, column_reader_clear)

/* Reads a column. The estimate is that of `even`. */
bool column_reader_read(ColumnReader *reader, size_t column, Estimate *estimate, GError **error);

/* Whether a column is spared from having to converge: it is constant or not always finite, and was not sampled. */
bool is_exempt(const Samples *samples, size_t column, const Estimate *estimate);

/* Independent points have no R-hat. Chains without one have no ESS either. */
bool is_trusted(const Estimate *estimate);

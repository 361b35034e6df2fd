/* What a run has learned, as data. */
#pragma once

#include "draws/samples.h"
#include "report/grid.h"
#include "stats/credible.h"
#include "stats/estimate.h"

#define SUMMARY_MAX_LEVELS 8

/* Correlations cost the square of their number, so they are kept for this many leading quantities. */
#define SUMMARY_MAX_CORRELATED 200

typedef struct {
    Estimate estimate;
    double best; /* the value in the draw of highest posterior density */
    Credible credible[SUMMARY_MAX_LEVELS];
} Marginal;

typedef struct {
    const Samples *samples; /* the run, or `selection` */
    Samples *selection;     /* its named quantities, or NULL */
    size_t level_count;
    double levels[SUMMARY_MAX_LEVELS];
    Marginal *marginals; /* one for each of the samples' quantities */
    size_t correlated;
    double *correlation; /* `correlated` by `correlated` */
    double best_lp;
    bool converged;
    char *heading;    /* one line: chains, draws, method and state */
    GPtrArray *notes; /* sentences: the samples' and the run's notes, rejected points, modes, the evidence */
} Summary;

/* Of the quantities in `names`, or of all if that is NULL or empty. `levels` are probabilities; with none, they are
 * 0.68 and 0.95. `samples` must outlive the result. */
Summary *summary_new(const Samples *samples, char *const *names, const double *levels, size_t level_count,
                     GError **error);
void summary_free(Summary *summary);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Summary, summary_free)

/* Mean, sd, median, best sample, MCSE, R-hat and ESS. Row r + 1 is about column r of the schema. */
Grid *summary_estimates_grid(const Summary *summary);

/* Each level's equal-tailed interval, and its highest-density interval or one-sided limit. Rows as above. */
Grid *summary_intervals_grid(const Summary *summary);

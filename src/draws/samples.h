/* One view of a run's file or of GetDist text chains. Draws stay on disk, and are read a column at a time. */
#pragma once

#include "base/error.h"
#include "store/checkpoint.h"

/* The rows of one kind of draw: those of chain 0, then those of chain 1, and so on. */
typedef struct {
    size_t count;
    size_t *starts;  /* chain c has the rows from starts[c] up to starts[c + 1] */
    double *weights; /* one for each row, or NULL if every row counts once, as in a run's file */
} Rows;

typedef struct SampleSource SampleSource;

/* For text chains the warm-up is what `--burn-in` drops, and the statistics are `lp` alone. */
typedef struct {
    char *name; /* the file or root without folder or extension, for legends */
    char *path; /* as it was given */
    const Schema *schema;
    const Schema *stored;          /* a run's, with what `schema` hides; the record's points are in its columns */
    size_t parameters, quantities; /* the first columns: those sampled, and those sampled or derived */
    int chains;
    bool independent; /* weighted points, as from nested sampling, whose order means nothing */
    Rows rows[DRAWS_KINDS];
    const char *state;           /* as reader_run_state gives it; NULL for text chains */
    json_t *record, *provenance; /* empty objects for text chains */
    GPtrArray *notes;            /* sentences on what was read: an unfinished run, a cut last row */
    char **chain_names;          /* for messages: "3", or a text chain's file name */
    SampleSource *source;
    bool is_view; /* it owns only its source (draws/selection.h) */
} Samples;

/* `path` is a run's file or the root of text chains. `burn_in` is the fraction of each text chain to drop, or NaN if
 * the user gave none. There may be no posterior draws, as in a run that is still warming up. */
Samples *samples_open(const char *path, double burn_in, GError **error);
void samples_close(Samples *samples);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Samples, samples_close)

/* The option of every command that takes text chains. `variable` is a double that starts as NAN. */
#define SAMPLES_BURN_IN_OPTION(variable)                                                                               \
    {                                                                                                                  \
        "burn-in", 0, 0, G_OPTION_ARG_DOUBLE, &(variable), "For text chains: the fraction of each to drop", "F"        \
    }

/* Bad input, with the reason, if there are no posterior draws. */
bool samples_require_draws(const Samples *samples, GError **error);

static inline size_t rows_in_chain(const Rows *rows, int chain)
{
    return rows->starts[chain + 1] - rows->starts[chain];
}

/* The column of a statistic such as "lp", or -1. */
ptrdiff_t samples_statistic(const Samples *samples, const char *name);

/* The weight of all posterior rows: the number of draws that they stand for. */
double samples_weight(const Samples *samples);
double samples_chain_weight(const Samples *samples, int chain);

/* The effective size of independent weighted points. */
double samples_kish_ess(const Samples *samples);

/* Fills `values` with rows[kind].count numbers. */
bool samples_read(const Samples *samples, DrawKind kind, size_t column, double *values, GError **error);

/* Some rows of one chain, counted from its start. In memory it is indexed [column][row]. */
typedef struct {
    DrawKind kind;
    int chain;
    size_t first_row, rows;
    size_t first_column, columns;
} Stretch;

bool samples_read_stretch(const Samples *samples, Stretch stretch, double *values, GError **error);

/* Diagnostics need draws of equal weight. samples_even_length is how many such draws every chain can give, and
 * samples_even turns a posterior column into `chains` rows of that length: it repeats rows by their weights, and thins
 * the longer chains evenly. For a run's file that is a copy. */
size_t samples_even_length(const Samples *samples);
void samples_even(const Samples *samples, const double *values, double *even);

/* The same for one chain alone, at its own length. */
size_t samples_chain_length(const Samples *samples, int chain);
void samples_chain(const Samples *samples, int chain, const double *values, double *even);

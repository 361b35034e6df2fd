/* What the files of this folder share. */
#pragma once

#include "formula/distributions/draw.h"
#include "formula/ir/algebra.h"
#include "predict/band.h"
#include "predict/fit.h"

/* stored_model.c */

/* The config that a run stored, or NULL. */
Config *run_config(const Samples *run);

/* Sets the config and the target of a fit that has its run. */
bool fit_find_model(Fit *fit, char *const *lines, GError **error);

/* fit.c */

/* As fit_open, with more lines for the config, each SECTION.KEY=VALUE. In a run that has no formulas, such as Stan's,
 * these may use the stored quantities. */
Fit *fit_open_with(const Samples *run, char *const *lines, GError **error);

/* fit_inputs.c */

/* Sets the target of a fit that has its config, and takes `data`. */
bool fit_read_target(Fit *fit, Data *data, GError **error);

/* new_data.c */

/* The --set that gives a line of [data] a new value, whose file is named from the working folder. */
char *data_override(const Entry *entry, const char *value);

/* The data of the fit's config, made ready for the model of `fitted`: text columns have its labels too, and
 * observations that were not given are NaN. Sets `unobserved`. */
Data *new_data_load(Fit *fit, GError **error);

/* Whether a formula of the fit's target uses any of the new data. */
bool new_data_reaches(const Fit *fit, const Syntax *syntax);

/* batch.c: Nodes worked out at the draws of a fit by compiled code, a draw in each SIMD lane. */
typedef struct Batch Batch;

/* Element i is at values[i * stride]. */
typedef struct {
    const double *values;
    size_t stride;
} Elements;

static inline double element_at(Elements elements, size_t index)
{
    return elements.values[index * elements.stride];
}

Batch *batch_new(Fit *fit, DrawOrigin origin, const GPtrArray *nodes, GError **error);
void batch_free(Batch *batch);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Batch, batch_free)

/* Draws are quickest in order. */
bool batch_seek(Batch *batch, size_t draw, GError **error);

/* At the draw that was sought. */
Elements batch_values(Batch *batch, const Node *node);
const double *batch_inputs(const Batch *batch);

/* The first `length` elements of a node at all draws, indexed [element][draw]. */
bool batch_collect(Batch *batch, const Node *node, size_t length, double *values, GError **error);

/* observable.c: A line of [likelihood], as observations that can be scored one by one and drawn afresh. */
typedef struct {
    const Term *term;
    char *name;
    size_t number, length, extents[2];
    const Node *observed; /* NULL if they were not given, or if the left side is no data */
    size_t scores;        /* how many log likelihoods it has: `length`, 1 for a joint law, or 0 with nothing observed */
    bool is_discrete;
    Drawer *drawer;             /* NULL for a density that is written out */
    double *factor, *precision; /* of a multi_normal's covariance */
} Observable;

/* In the order of their names. Adds a sentence to `notes`, which may be NULL, on what is left out. */
GPtrArray *observables_find(const Fit *fit, GPtrArray *notes);

static inline bool observable_is_multi_normal(const Observable *observable)
{
    return observable->term->law && observable->term->law->distribution->family == FAMILY_MULTI_NORMAL;
}

/* Add the nodes that a batch needs for the two functions below. */
void observable_want_draws(const Observable *observable, GPtrArray *nodes);
void observable_want_scores(const Observable *observable, GPtrArray *nodes);

/* NaN where an argument is out of range. */
void observable_draw(Observable *observable, Batch *batch, Random random, double *values);

/* An element of a multi_normal is scored given the others. The result may point into `scratch`. */
Elements observable_score(Observable *observable, Batch *batch, double *scratch);

/* psis.c: Leaves one observation out by Pareto smoothed importance sampling (Vehtari, Gelman and Gabry 2017). */
typedef struct Psis Psis;

typedef struct {
    double left_out, left_in; /* the log predictive density, without the observation in the fit and with it */
    double shape;             /* Pareto k: -INFINITY if the weights are all alike, INFINITY if no fit can be made */
} PsisResult;

/* `efficiency` is the effective share of the draws. */
Psis *psis_new(size_t draws, double efficiency);
void psis_free(Psis *psis);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Psis, psis_free)

/* All NaN unless the log likelihoods are finite. */
PsisResult psis_run(Psis *psis, const double *log_likelihoods);

/* band_levels.c */

/* The bands of a node's elements, or else of an observable's replicates, at the places `x`. */
bool band_add_rows(Band *band, Fit *fit, Node *node, Observable *observable, const double *x, size_t length,
                   GError **error);

bool band_add_histogram(Band *band, Fit *fit, Observable *observable, GError **error);

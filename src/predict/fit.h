/* A run together with its formulas, which are read again from the config that it stored. */
#pragma once

#include "draws/samples.h"
#include "formula/ir/evaluate.h"
#include "model/target_predict.h"

typedef enum { FROM_POSTERIOR, FROM_PRIOR } DrawOrigin;

/* Draws are numbered through one chain after another, after thinning. */
typedef struct {
    const Samples *run; /* NULL for a config that has not been run, which has only its prior */
    Target *target;     /* on the new data, if there is any */
    size_t chains, length, thin;
    uint64_t seed;
    bool *unseen; /* for each parameter: the new data brought it, so it is drawn from its prior */
    size_t unseen_count;
    size_t input_count; /* those of the target, and then the stand-ins */

    Config *config, *fitted_config;
    Target *fitted;     /* on the run's own data, if `target` is not */
    ptrdiff_t *columns; /* the run's column for each input of the formulas, or -1 */
    Node *constraints;
    Evaluator *prior_evaluator;
    GPtrArray *stand_ins;   /* the formulas of derived quantities that are read from the run instead */
    char **replaced;        /* the lines of [data] that are new, or NULL */
    GHashTable *unobserved; /* the keys of the terms whose observations the new data lacks, or NULL */
    double *page;           /* rows of the run, from the draw `page_first` on */
    size_t page_first, page_count;
} Fit;

/* `run` must outlive it. Refuses data that has changed since the run. */
Fit *fit_open(const Samples *run, GError **error);

/* With `draws` draws, all from the prior. */
Fit *fit_open_config(const char *path, size_t draws, GError **error);

void fit_free(Fit *fit);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Fit, fit_free)

/* Whether a run's config has lines in [likelihood]. */
bool run_has_terms(const Samples *run);

/* Replaces lines of [data] by these, each NAME=VALUE, whose files are named from the working folder. */
bool fit_use_data(Fit *fit, char *const *replacements, GError **error);

/* What the formulas call a parameter or a derived quantity of the target's schema; NULL for a statistic. */
Symbol *fit_symbol(const Fit *fit, const Variable *variable);

/* Must come before any draw FROM_PRIOR. */
bool fit_prepare_prior(Fit *fit, GError **error);

/* Keeps every `thin`th draw of each chain. */
void fit_thin(Fit *fit, size_t thin);

static inline size_t fit_draws(const Fit *fit)
{
    return fit->chains * fit->length;
}

/* The run's columns at a draw, until the next call. */
const double *fit_row(Fit *fit, size_t draw, GError **error);

/* Fills `input_count` values. */
bool fit_inputs(Fit *fit, DrawOrigin origin, size_t draw, double *inputs, GError **error);

/* A stream for each draw and use, so that what is drawn depends on nothing else. Use 0 is for the parameters. */
Random fit_random(const Fit *fit, DrawOrigin origin, size_t draw, size_t use);

/* Bad input if the nodes need something that these draws lack. */
bool fit_can_evaluate(const Fit *fit, DrawOrigin origin, Node *const *nodes, size_t count, GError **error);

/* The run that is being reweighted, which every rank reads for itself. Its draws are numbered through one chain after
 * another, after thinning. */
#pragma once

#include "model/target.h"
#include "store/reader.h"

typedef struct {
    const char *path;
    Reader *reader;
    const Schema *schema;
    json_t *provenance, *record;
    int chains;
    size_t thin, length, total; /* `length` draws in each chain */
    size_t dim, width, lp;      /* its parameters, all its columns, and that of the log density */
    size_t spot_count;
    double *spots; /* a few rows from all over the run */

    size_t *places; /* once matched: the column of each of the new model's parameters */
} Source;

/* Refuses a run that has not converged. */
Source *source_open(const char *path, size_t thin, GError **error);
void source_free(Source *source);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Source, source_free)

/* Refuses a model with other parameters, or with wider bounds. */
bool source_match(Source *source, const Target *target, GError **error);

/* A row's parameters, in the new model's order. */
void source_theta(const Source *source, const double *row, double *theta);

/* Draws from `first` on, all of one chain. */
typedef struct {
    size_t first, count;
    double *rows;
} DrawBlock;

void page_clear(DrawBlock *page);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(DrawBlock, page_clear)

/* Replaces the page by the next one before `end`. Start with `count` at 0. False at the end, or on an error. */
bool source_turn(const Source *source, DrawBlock *page, size_t end, GError **error);

/* What the old model had that the new one lacks, or has in another form. */
typedef enum {
    CHANGED_PRIOR = 1,       /* of a sampled parameter */
    CHANGED_JOINT_PRIOR = 2, /* [prior] */
    CHANGED_LIKELIHOOD = 4,  /* [likelihood] */
    CHANGED_INPUT = 8,       /* data, a fixed parameter or a named expression has another meaning */
    CHANGED_PLUGIN = 16,
} Changes;

Changes source_changes(const Source *source, const Target *target);

/* Whether a plugin's section and main file are as they were. */
bool source_has_plugin(const Source *source, const Target *target, const char *name);

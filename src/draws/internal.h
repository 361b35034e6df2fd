/* What a kind of stored draws provides to draws/samples.c. */
#pragma once

#include "draws/notes.h"

/* Neighbouring elements of a vector: a stretch of them for each chain in turn. */
typedef struct {
    size_t first_column, columns;
    double *values;
} ReadAhead;

/* The first member of each kind's own struct. */
struct SampleSource {
    bool (*read)(SampleSource *source, Stretch stretch, double *values, GError **error);
    void (*close)(SampleSource *source);
    ReadAhead ahead[DRAWS_KINDS];
};

/* Each fills in `samples`, which may be closed whether it fails or not. */
bool samples_load_run(Samples *samples, const char *path, GError **error);
bool samples_load_text(Samples *samples, const char *root, double burn_in, GError **error);

/* A target opened from the text of a config, with room for one point. */
#pragma once

#include "model/target.h"

typedef struct {
    Config *config;
    Target *target;
    Point *point;
    double *gradient, *row;
    Outcome outcome;
    char *error; /* if it did not open, or the last evaluation failed */
} Trial;

/* Writes a file that configs can name. It goes when the program ends. */
void trial_file(const char *name, const char *text);

Trial *trial_attempt(const char *text);

/* Fails the test unless it opens. */
Trial *trial_open(const char *format, ...) G_GNUC_PRINTF(1, 2);
void trial_free(Trial *trial);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Trial, trial_free)

/* Returns the log density, and fills the point and its row. */
double trial_evaluate(Trial *trial, const double *theta);

/* A column of that row. */
double trial_column(const Trial *trial, const char *name);

/* Checks the gradient against finite differences, and the value against that of a call without a gradient. */
void trial_check_gradient(Trial *trial, const double *theta);

/* The instruction sets, for $MCMC_ISA. A processor that lacks one uses the best that it has. */
void trial_use_instruction_set(size_t turn);

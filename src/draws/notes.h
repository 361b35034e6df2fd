/* Sentences for the reader of a summary. */
#pragma once

#include <stdio.h>

#include "draws/samples.h"

void notes_add(GPtrArray *notes, const char *format, ...) G_GNUC_PRINTF(2, 3);

/* The samples' own notes, then what a run's record holds: its notes, rejected points, modes and the evidence. */
GPtrArray *notes_gather(const Samples *samples);

/* "fit: 8 chains of 2000 draws, method nuts, converged" */
char *describe_samples(const Samples *samples);

/* Wraps `text` to the width of a page, with `lead` before its first line and as many blanks before the others. */
void print_paragraph(const char *lead, const char *text, FILE *out);

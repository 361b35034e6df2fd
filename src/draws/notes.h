/* Sentences for the reader of a summary. */
#pragma once

#include <stdio.h>

#include "draws/samples.h"

#define notes_add(notes, ...) g_ptr_array_add(notes, g_strdup_printf(__VA_ARGS__))

/* The samples' own notes, then what a run's record holds: its notes, rejected points, modes and the evidence. */
GPtrArray *notes_gather(const Samples *samples);

/* Fewer, for the last lines of a run: the search, the modes, the evidence and what the sampler noted. */
GPtrArray *notes_at_end(const json_t *record);

/* Two sentences on the best point and the course of the search. NULL if the record has none, as after the warm-up. */
char *describe_search(const json_t *record);

/* "fit: 8 chains of 2000 draws, method nuts, converged" */
char *describe_samples(const Samples *samples);

/* Wraps `text` to the width of a page, with `lead` before its first line and as many blanks before the others. */
void print_paragraph(const char *lead, const char *text, FILE *out);

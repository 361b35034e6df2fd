/* The rows of delimited text, one at a time. */
#pragma once

#include <glib.h>
#include <stdbool.h>

enum {
    DELIMITER_BLANKS = ' ', /* any run of spaces and tabs */
    DELIMITER_NONE = '\n',  /* each line is one cell */
};

typedef struct {
    const char *text; /* trimmed, and not terminated */
    size_t length;
    bool quoted;
} Cell;

/* A place in the text: the start of a line, and its number counted from 1. */
typedef struct {
    const char *at;
    size_t line;
} TextPlace;

typedef struct {
    char delimiter;
    TextPlace start, next; /* of this record, and of what follows it */
    Cell *cells;           /* these last until the next record */
    size_t count;
    bool bad_quotes; /* the cells are then not to be trusted */
    size_t capacity;
    GStringChunk *unquoted;
} Records;

/* The text at `place` is normalised, as by text_read. */
Records records_open(TextPlace place, char delimiter);
void records_close(Records *records);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Records, records_close)

/* Moves to the next record, past # comments and rows with nothing in them. False at the end. */
bool records_next(Records *records);

/* The number of cells up to the last that holds anything. */
size_t records_filled(const Records *records);

/* Whether the line is a # comment. */
bool line_is_comment(const char *line);

/* Empty, or NA and the like. */
bool cell_is_missing(const Cell *cell);

/* Whether it is one of `words`, in any case. They end with NULL. */
bool cell_is_one_of(const Cell *cell, const char *const *words);

/* Whether it is a number with either decimal mark. */
bool cell_is_number(const Cell *cell);

/* Reads nan and inf, as C, Fortran and Python print them. */
bool cell_read_not_finite(const Cell *cell, double *number);

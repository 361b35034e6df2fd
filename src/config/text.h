/* Text files as people save them. */
#pragma once

#include <stdio.h>

#include "base/error.h"

#define DATA_FILE_LIMIT ((size_t)16 << 30)

/* A file's text, with plain spaces and line ends and no byte-order mark. More than `limit` bytes, or a file that
 * is not text, is bad input. */
char *text_read(const char *path, size_t limit, GError **error);

/* Gives any text that form, in place. */
char *text_normalise(char *text);

/* The start of `text`, as valid UTF-8 and short enough for a message. */
char *text_excerpt(const char *text, size_t length);

/* A file of any size, as blocks of whole lines in that form. Start from zeros. */
typedef struct {
    FILE *file;
    GString *block;
    bool ended; /* this block is the last */
} TextStream;

bool text_stream_next(TextStream *stream, const char *path, GError **error);
void text_stream_clear(TextStream *stream);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(TextStream, text_stream_clear)

/* Python writes a bare NaN or Infinity, which JSON lacks. Puts `stand_in` for each, or quotes it if that is NULL. */
char *text_strict_json(const char *text, const char *stand_in);

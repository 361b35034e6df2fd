/* Text files as people save them. */
#pragma once

#include "base/error.h"

#define DATA_FILE_LIMIT ((size_t)16 << 30)

/* A file's text, without a byte-order mark and with every line ending as '\n'. More than `limit` bytes, or a file that
 * is not text, is bad input. */
char *text_read(const char *path, size_t limit, GError **error);

/* Gives any text that form, in place. */
char *text_normalise(char *text);

/* The start of `text`, as valid UTF-8 and short enough for a message. */
char *text_excerpt(const char *text, size_t length);

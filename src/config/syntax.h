/* The syntax of an INI file, without its meaning. INI libraries cut long lines, or find comments inside quotes. */
#pragma once

#include "base/error.h"

/* Gets each line of content, trimmed. A heading comes with its text as `value` and a NULL `key`. */
typedef bool LineHandler(void *context, const char *key, const char *value, const char *origin, GError **error);

/* `text` is normalised UTF-8. `path` is for origins and messages. */
bool syntax_read(const char *text, const char *path, LineHandler *handler, void *context, GError **error);

/* Up to the first = or : that is not in a comparison, a slice or quotes; all of it if there is none. */
size_t syntax_key_length(const char *statement);

/* A value as it would stand after the = of a line: without its comment, its padding or quotes round all of it. */
char *syntax_clean_value(const char *value);

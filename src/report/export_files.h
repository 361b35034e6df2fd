/* What the formats of an export share. */
#pragma once

#include <stdio.h>

#include "base/error.h"

/* Files that are written under other names, and take their own together at the end. */
typedef struct {
    GPtrArray *paths, *drafts;
} ExportFile;

ExportFile output_new(void);
void output_clear(ExportFile *output);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(ExportFile, output_clear)

/* Returns where to write the file that will be root + ending. */
const char *output_add(ExportFile *output, const char *root, const char *ending);
FILE *output_open(ExportFile *output, const char *root, const char *ending, GError **error);

/* Closes the newest file. `written` is false if `error` is set already. */
bool output_close(const ExportFile *output, FILE *file, bool written, GError **error);

bool output_text(ExportFile *output, const char *root, const char *ending, const char *text, GError **error);
bool output_commit(ExportFile *output, GError **error);

/* Whether `path` holds something that does not start as our own files do. */
bool is_foreign(const char *path, const char *own_start);
bool refuse_foreign(const char *path, GError **error);

/* Makes the folder of `root`. */
bool prepare_root(const char *root, GError **error);

/* Returns `name`, which it takes, with underscores added until it is not among those `taken`. */
char *make_distinct(char *name, GHashTable *taken);

/* How many rows to read at a time. */
static inline size_t export_block_rows(size_t columns)
{
    const size_t values = 1 << 16, fewest_rows = 256;
    return MAX(values / columns, fewest_rows);
}

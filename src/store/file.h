/* Plain input and output at known addresses, which is all that a file needs once its skeleton stands. */
#pragma once

#include <stdint.h>

#include "base/error.h"

typedef struct {
    int descriptor;   /* -1 when closed */
    const char *name; /* for messages */
} File;

/* Reports errno. Returns false. */
bool file_fail(const File *file, const char *verb, GError **error);

bool file_open(File *file, const char *path, int flags, GError **error);
void file_close(File *file);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(File, file_close)

bool file_read(const File *file, uint64_t address, void *data, size_t size, GError **error);
bool file_write(const File *file, uint64_t address, const void *data, size_t size, GError **error);
bool file_sync(const File *file, GError **error);

/* Sets the size, and claims the space where the file system can. */
bool file_reserve(const File *file, uint64_t size, GError **error);

/* Where `path` leads, whether or not a file is there yet. Renaming onto a symbolic link would replace the link. */
char *path_follow_links(const char *path);

/* `path` with an ending. A long name is shortened so that the ending fits, here and in MPI-IO's side files. */
char *path_beside(const char *path, const char *ending);

/* A new name beside `path`, for the file that will replace it. */
char *partial_name(const char *path);

/* Renames, durably. */
bool partial_install(const File *file, const char *partial, const char *path, GError **error);

/* Removes the partial files that killed jobs left beside `path`, and the side files that MPI-IO named after them. */
void partials_remove(const char *path);

#include "store/arrays.h"

#include <errno.h>
#include <fcntl.h>
#include <math.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/memory.h"
#include "store/internal.h"

#define KIND_ATTRIBUTE "mcmc_mpi_predictions"

/* Values gather until they are worth a system call. */
enum { BUFFER_BYTES = 1 << 16 };

typedef struct {
    uint64_t address; /* of the buffer's first byte */
    StoredAs stored_as;
    GByteArray *buffer;
} Cursor;

struct ArrayFile {
    char *name, *path, *partial;
    File file;
    uint64_t size;
    Cursor *cursors;
    size_t count;
};

static bool has_attribute(const char *path, const char *name)
{
    HDF_QUIETLY;
    g_auto(Handle) root = hdf_open(path, "", NULL);
    return root >= 0 && H5Aexists(root, name) > 0;
}

bool path_is_run(const char *path)
{
    return has_attribute(path, FORMAT_ATTRIBUTE);
}

static bool check_replaceable(const char *path, bool overwrite, GError **error)
{
    if (!g_file_test(path, G_FILE_TEST_EXISTS))
        return true;
    if (path_is_run(path) || !g_file_test(path, G_FILE_TEST_IS_REGULAR))
        return fail_input(error, "%s is %s; name another file with -o", path,
                          path_is_run(path) ? "a run" : "not a plain file");
    return overwrite || has_attribute(path, KIND_ATTRIBUTE) ||
           fail_input(error, "%s exists and holds no predictions; name another file, or add --overwrite", path);
}

static bool describe_group(Handle root, const char *name, const GArray *arrays, const size_t *extents, Cursor *cursors)
{
    const FileArray *all = (const FileArray *)(const void *)arrays->data;
    g_autoptr(GHashTable) taken = g_hash_table_new(g_str_hash, g_str_equal);
    bool has_draws = false;
    for (guint a = 0; a < arrays->len; a++) {
        g_hash_table_add(taken, all[a].variable.name);
        has_draws |= all[a].has_draws && g_str_equal(all[a].group, name);
    }
    Group *group = group_new(root, name);
    bool whole = netcdf_describe(group_handle(group));
    if (has_draws)
        group_add_draws(group, (int64_t)extents[0], (int64_t)extents[1]);
    for (guint a = 0; a < arrays->len && whole; a++) {
        const Variable *variable = &all[a].variable;
        if (!g_str_equal(all[a].group, name))
            continue;
        cursors[a] = (Cursor){.stored_as = variable->stored_as, .buffer = g_byte_array_new()};
        whole = group_add_variable(group, variable, variable->stored_as, has_draws, taken, &cursors[a].address);
    }
    return group_close(group) && whole;
}

static bool write_structure(ArrayFile *file, const GArray *arrays, const size_t *extents, GError **error)
{
    HDF_QUIETLY;
    g_auto(File) image = {memfd_create("arrays", MFD_CLOEXEC), file->name};
    const Handle root = image_create(&image);
    bool whole = netcdf_set_integer(root, KIND_ATTRIBUTE, 1) && netcdf_describe(root);
    for (guint a = 0; a < arrays->len && whole; a++)
        if (!file->cursors[a].buffer)
            whole = describe_group(root, g_array_index(arrays, FileArray, a).group, arrays, extents, file->cursors);
    if (H5Fclose(root) < 0 || !whole)
        return image_fail(&file->file, error);
    file->size = (uint64_t)lseek(image.descriptor, 0, SEEK_END);
    return file_reserve(&file->file, file->size, error) && image_copy(&image, &file->file, error);
}

ArrayFile *array_file_new(const char *path, bool overwrite, const GArray *arrays, size_t chains, size_t draws,
                          GError **error)
{
    if (!check_replaceable(path, overwrite, error))
        return NULL;
    ArrayFile *file = g_new(ArrayFile, 1);
    *file = (ArrayFile){g_strdup(path), path_follow_links(path), .cursors = g_new0(Cursor, arrays->len), arrays->len};
    file->partial = partial_name(file->path);
    file->file = (File){-1, file->name};
    partials_remove(file->path);
    if (file_open(&file->file, file->partial, O_WRONLY | O_CREAT | O_EXCL, error) &&
        write_structure(file, arrays, (size_t[]){chains, draws}, error))
        return file;
    array_file_free(file);
    return NULL;
}

void array_file_free(ArrayFile *file)
{
    file_close(&file->file);
    unlink(file->partial);
    for (size_t a = 0; a < file->count; a++)
        g_clear_pointer(&file->cursors[a].buffer, g_byte_array_unref);
    FREE_ALL(file->name, file->path, file->partial, file->cursors, file);
}

static bool put(const ArrayFile *file, Cursor *cursor, const void *bytes, size_t size, GError **error)
{
    cursor->address += size;
    return file_write(&file->file, cursor->address - size, bytes, size, error);
}

static bool flush(const ArrayFile *file, Cursor *cursor, GError **error)
{
    const bool written = put(file, cursor, cursor->buffer->data, cursor->buffer->len, error);
    g_byte_array_set_size(cursor->buffer, 0);
    return written;
}

bool array_file_append(ArrayFile *file, size_t array, const double *values, size_t count, GError **error)
{
    Cursor *cursor = &file->cursors[array];
    const size_t used = cursor->buffer->len,
                 size = cursor->stored_as == STORED_AS_BOOLEAN ? count : count * sizeof *values;
    if (cursor->stored_as == STORED_AS_DOUBLE && !used && size >= BUFFER_BYTES)
        return put(file, cursor, values, size, error);
    void *room = g_byte_array_set_size(cursor->buffer, (guint)(used + size))->data + used;
    if (cursor->stored_as == STORED_AS_DOUBLE)
        memcpy(room, values, size);
    for (size_t i = 0; cursor->stored_as == STORED_AS_INTEGER && i < count; i++)
        ((int64_t *)room)[i] = fabs(values[i]) < 0x1p63 ? (int64_t)values[i] : values[i] > 0 ? INT64_MAX : -1;
    for (size_t i = 0; cursor->stored_as == STORED_AS_BOOLEAN && i < count; i++)
        ((int8_t *)room)[i] = (int8_t)(values[i] != 0);
    return cursor->buffer->len < BUFFER_BYTES || flush(file, cursor, error);
}

bool array_file_finish(ArrayFile *file, GError **error)
{
    for (size_t a = 0; a < file->count; a++)
        if (!flush(file, &file->cursors[a], error))
            return false;
    /* The file can be made again, so it is not synced. Closing a copy of the descriptor still shows NFS's errors. */
    if (close(dup(file->file.descriptor)) != 0)
        return file_fail(&file->file, "write", error);
    return partial_install(&file->file, file->partial, file->path, error);
}

uint64_t array_file_size(const ArrayFile *file)
{
    return file->size;
}

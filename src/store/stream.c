#include "store/internal.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

typedef struct {
    Handle dataset, space; /* 0 where draws of a kind lack the variable */
} StreamTarget;

struct Stream {
    const char *name;
    const Schema *schema;
    Handle file;
    StreamTarget *targets[DRAWS_KINDS];
    File folder;
};

/* HDF5 keeps MPI's reason in the innermost entry of its error stack. */
static herr_t keep_innermost(unsigned depth, const H5E_error2_t *entry, void *reason)
{
    if (depth == 0)
        *(char **)reason = g_strdup(entry->desc);
    return 0;
}

static bool fail_streaming(const Stream *stream, const char *verb, const char *cause, GError **error)
{
    g_autofree char *reason = NULL;
    H5Ewalk2(H5E_DEFAULT, H5E_WALK_UPWARD, keep_innermost, &reason);
    return fail_running(error, "cannot %s %s: %s", verb, stream->name, cause ? cause : reason);
}

static bool open_targets(Stream *stream, DrawKind kind, GError **error)
{
    for (size_t v = 0; v < stream->schema->variable_count; v++) {
        g_autofree char *name = layout_dataset(kind, &stream->schema->variables[v], FORMAT_VERSION);
        if (!name)
            continue;
        const Handle dataset = H5Dopen2(stream->file, name, H5P_DEFAULT);
        if (dataset < 0)
            return fail_streaming(stream, "open", NULL, error);
        stream->targets[kind][v] = (StreamTarget){dataset, H5Dget_space(dataset)};
    }
    return true;
}

Stream *stream_open(MPI_Comm comm, const char *path, const char *name, const Schema *schema, GError **error)
{
    HDF_QUIETLY;
    Stream *stream = g_new(Stream, 1);
    *stream = (Stream){.name = name, .schema = schema, .folder = {-1, name}};
    g_auto(Handle) access = H5Pcreate(H5P_FILE_ACCESS);
    H5Pset_fapl_mpio(access, comm, MPI_INFO_NULL);
    /* Through the folder's descriptor, since Open MPI aborts on a long path and ROMIO takes a colon for a prefix. */
    g_autofree char *folder = g_path_get_dirname(path), *base = g_path_get_basename(path);
    file_open(&stream->folder, folder, O_PATH | O_DIRECTORY, NULL);
    g_autofree char *short_path = g_strdup_printf("/proc/self/fd/%d/%s", stream->folder.descriptor, base);
    stream->file = H5Fopen(short_path, H5F_ACC_RDWR, access);
    bool whole = stream->file >= 0 || fail_streaming(stream, "open", NULL, error);
    for (DrawKind kind = 0; kind < DRAWS_KINDS; kind++) {
        stream->targets[kind] = g_new0(StreamTarget, schema->variable_count);
        whole = whole && open_targets(stream, kind, error);
    }
    return stream;
}

/* On closing, one rank rewrites HDF5's superblock as it was, and if that write fails the others wait for ever. So
 * MPI-IO's descriptors of the file first get a stand-in, in memory and of the same size. */
static void detach_descriptors(const File *own)
{
    struct stat ours, other;
    g_auto(File) stand_in = {memfd_create("closing", MFD_CLOEXEC), own->name};
    if (fstat(own->descriptor, &ours) != 0 || ftruncate(stand_in.descriptor, ours.st_size) != 0)
        return;
    g_autoptr(GDir) listing = g_dir_open("/proc/self/fd", 0, NULL);
    for (const char *name; listing && (name = g_dir_read_name(listing));) {
        const int descriptor = (int)g_ascii_strtoll(name, NULL, 10);
        if (descriptor != own->descriptor && fstat(descriptor, &other) == 0 && other.st_dev == ours.st_dev &&
            other.st_ino == ours.st_ino && (fcntl(descriptor, F_GETFL) & O_ACCMODE) != O_RDONLY)
            dup3(stand_in.descriptor, descriptor, O_CLOEXEC);
    }
}

void stream_close(Stream *stream, const File *own)
{
    HDF_QUIETLY;
    detach_descriptors(own);
    for (DrawKind kind = 0; kind < DRAWS_KINDS; kind++) {
        for (size_t v = 0; v < stream->schema->variable_count; v++) {
            if (stream->targets[kind][v].dataset) {
                H5Sclose(stream->targets[kind][v].space);
                H5Dclose(stream->targets[kind][v].dataset);
            }
        }
        g_free(stream->targets[kind]);
    }
    H5Fclose(stream->file);
    file_close(&stream->folder);
    g_free(stream);
}

bool stream_put(Stream *stream, DrawKind kind, int chain, int64_t first, int64_t count, const double *rows,
                GError **error)
{
    HDF_QUIETLY;
    for (size_t v = 0; v < stream->schema->variable_count; v++) {
        const Variable *variable = &stream->schema->variables[v];
        const StreamTarget *target = &stream->targets[kind][v];
        if (!target->dataset)
            continue;
        hsize_t start[H5S_MAX_RANK] = {chain, first}, extent[H5S_MAX_RANK] = {1, count};
        for (size_t axis = 0; axis < variable->axes; axis++)
            extent[2 + axis] = variable->shape[axis];
        g_auto(Handle) memory = H5Screate_simple(2 + (int)variable->axes, extent, NULL);
        H5Sselect_hyperslab(target->space, H5S_SELECT_SET, start, NULL, extent, NULL);
        g_autofree double *values = g_new(double, (count * variable->length));
        layout_pick(stream->schema, v, rows, count, values);
        errno = 0;
        if (H5Dwrite(target->dataset, H5T_NATIVE_DOUBLE, memory, target->space, H5P_DEFAULT, values) < 0)
            return fail_streaming(stream, "write", errno ? g_strerror(errno) : NULL, error);
    }
    return true;
}

/* What the files of this folder share. */
#pragma once

#include <hdf5.h>

#include "store/layout.h"
#include "store/writer.h"

/* Any HDF5 identifier. Declare it g_auto(Handle). */
typedef hid_t Handle;
G_DEFINE_AUTO_CLEANUP_FREE_FUNC(Handle, H5Idec_ref, H5I_INVALID_HID)

/* HDF_QUIETLY keeps HDF5 from printing its error stack until the scope ends. A program that links us as a library then
 * gets its own handler back. */
#define HDF_QUIETLY G_GNUC_UNUSED g_auto(Quiet) quiet = hdf_quiet()
typedef struct {
    H5E_auto2_t handler;
    void *data;
} Quiet;
Quiet hdf_quiet(void);
void hdf_restore(Quiet *quiet);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Quiet, hdf_restore)

/* Access by one process, without locks. */
Handle hdf_serial_access(void);

/* Opens any HDF5 file to read. Failure is bad input; `expected` says what the file should have been. */
Handle hdf_open(const char *path, const char *expected, GError **error);

/* The descriptor behind a file with serial access. */
int hdf_descriptor(Handle file);

/* netcdf.c: HDF5 objects in the form that netCDF-4, and so xarray and ArviZ, expect. Failures return a negative handle
 * or false.
 */
/* A group, and the dimensions of the datasets in it. */
typedef struct Group Group;

/* Properties of a file or group whose members keep their order. */
Handle netcdf_ordered(hid_t property_class);

Group *group_new(Handle parent, const char *name);
Handle group_handle(const Group *group);

/* Tells each dimension who uses it, and frees the group. Returns false if anything in the group has failed. */
bool group_close(Group *group);

/* Returns the dimension's number. Its `length` labels are of `type`, or it has none if `labels` is NULL. */
size_t group_add_dimension(Group *group, const char *name, hsize_t length, Handle type, const void *labels);

/* A dataset with its space allocated and nothing written. */
Handle group_add_array(Group *group, const char *name, Handle type, const size_t *dimensions, int axes);

void group_add_text(Group *group, const char *name, const char *text);

Handle netcdf_text_type(void);
bool netcdf_set_text(Handle object, const char *name, const char *text);
bool netcdf_set_integer(Handle object, const char *name, int64_t value);

/* seal.c: The header and the checkpoint slots as bytes. Each starts with its size and a CRC-32, so that one that was
 * torn or damaged is never believed. */
GBytes *header_encode(const RunHeader *header, Extents extents);

/* Returns false if the `room` bytes at `address` hold no whole header. */
bool header_read(const File *file, uint64_t address, uint64_t room, int format, RunHeader *header, Extents *extents);

/* What a slot needs besides the state and the record's text. */
uint64_t slot_overhead(int chains);

/* Slots alternate, and the one with the higher sequence number is the newer. */
GBytes *slot_encode(const Checkpoint *checkpoint, int chains, uint64_t sequence);

/* Reads the newest whole slot, if there is one. */
bool slot_read_newest(const Layout *layout, const File *file, Checkpoint *checkpoint);

/* format_1.c: Brings what release 0.1.0 stored up to date as it is read. */
void format_1_upgrade(RunHeader *header);
void format_1_upgrade_record(const Schema *schema, json_t *record);

/* skeleton.c: All of a run's file except its draws and checkpoints: the groups, dimensions, attributes and header. */
/* Writes the skeleton for `layout`'s extents to the empty `file`, and fills in the addresses. A finished file also
 * shows `record` as text. */
bool skeleton_write(const File *file, const RunHeader *header, const json_t *record, Layout *layout, GError **error);

/* Parts of that, for other files in ArviZ's layout. HDF5 writes to an image in memory, which is then copied. */
Handle image_create(const File *image);
bool image_copy(const File *image, const File *file, GError **error);
bool image_fail(const File *file, GError **error);
Handle value_type(StoredAs stored_as);
bool netcdf_describe(Handle object);
size_t group_add_counter(Group *group, const char *name, int64_t length);
size_t group_add_axis(Group *group, const Variable *variable, size_t axis, GHashTable *taken);

/* The reverse of skeleton_write. Opens `file`, whose name is set, and fills in `header` and `layout`. Failure is bad
 * input. */
bool skeleton_read(File *file, RunHeader *header, Layout *layout, GError **error);

/* Whether `path` holds something that no run wrote. A damaged run is not foreign, nor is an empty file. */
bool skeleton_is_foreign(const char *path);

/* fill.c: Gives a new file its draws: those that the old file has, and NaN for the rest. */
typedef struct {
    const Layout *old_layout, *new_layout;
    const File *old_file, *new_file;
    const Checkpoint *checkpoint; /* only its counts are used */
    Demotion demotion;            /* none if `moved` is 0 */
} Fill;

/* Writes the share of one among `ranks`, and makes it durable. In a small file most ranks have none. */
bool fill_share(const Fill *fill, int rank, int ranks, GError **error);

/* stream.c: A live file, open on every rank through parallel HDF5. Ranks write draws independently and change nothing
 * else. */
typedef struct Stream Stream;

/* Collective. Returns a stream to close even when it sets `error`, which it may do on some ranks only. `name` is for
 * messages. */
Stream *stream_open(MPI_Comm comm, const char *path, const char *name, const Schema *schema, GError **error);

/* Collective. Writes nothing. `own` is the caller's descriptor of the same file, which stays open. */
void stream_close(Stream *stream, const File *own);

bool stream_put(Stream *stream, DrawKind kind, int chain, int64_t first, int64_t count, const double *rows,
                GError **error);

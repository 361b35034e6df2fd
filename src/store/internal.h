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

/* The most that a slot needs for this checkpoint. */
uint64_t slot_size(const Checkpoint *checkpoint, int chains);

/* Slots alternate, and the one with the higher sequence number is the newer. */
bool slot_write(const Layout *layout, const File *file, const Checkpoint *checkpoint, uint64_t sequence,
                GError **error);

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
bool netcdf_describe(Handle object);

/* Makes `chain` and `draw`, which must be the group's first dimensions. */
void group_add_draws(Group *group, int64_t chains, int64_t draws);

/* A dataset with its own dimensions, which avoid the names in the set `taken`. */
bool group_add_variable(Group *group, const Variable *variable, StoredAs stored_as, bool has_draws, GHashTable *taken,
                        uint64_t *address);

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

/* checksum.c */
enum { CHECKED_DRAWS = 4096 }; /* at a time */

/* Sets the last column of `count` rows of a layout's schema. */
void checksums_fill(const Schema *schema, DrawKind kind, double *rows, size_t count);

/* What the checksums of a slice's draws would be as draws of `kind` under `schema`. */
bool checksums_compute(const Layout *layout, const File *file, Slice slice, const Schema *schema, DrawKind kind,
                       double *checksums, GError **error);

/* A mismatch is bad input. Format 1 has nothing to check. */
bool checksums_verify(const Layout *layout, const File *file, DrawKind kind, int chain, int64_t first, int64_t end,
                      GError **error);

/* pending.c: Draws that have been put but not yet written, as rows of the layout's schema. */
typedef struct {
    int64_t first, count, room;
    double *rows;
} PendingRun;

typedef struct {
    int chains;
    PendingRun *runs; /* [kind][chain] */
    uint64_t bytes;
} Pending;

Pending pending_new(int chains);
void pending_drop(Pending *pending);

/* Room for `count` more rows, which must follow on from any that the chain has waiting. */
bool pending_continues(const Pending *pending, DrawKind kind, int chain, int64_t first);
double *pending_add(Pending *pending, DrawKind kind, int chain, int64_t first, int64_t count, size_t width);

/* Two ways to write them. The second joins nearby pieces by rewriting what lies between them as it was, so no other
 * rank may be writing. */
bool pending_stream(const Pending *pending, Stream *stream, GError **error);
bool pending_write_alone(const Pending *pending, const Layout *layout, const File *file, GError **error);

/* Collective. Moves every rank's rows to rank 0. */
void pending_gather(Pending *pending, size_t width, const Team *team);

/* chain_states.c: The states of one rank's chains. */
typedef struct {
    size_t count;
    Receipt *receipts;
    GBytes *bytes;
    uint64_t offset;
} ChainStates;

ChainStates chain_states_collect(const ChainSource *source, const Team *team, int chains);
void chain_states_clear(ChainStates *states);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(ChainStates, chain_states_clear)

/* Completes the receipts, for the rank's area number `turn`. */
void chain_states_place(ChainStates *states, const Extents *extents, int rank, int turn);
bool chain_states_write(const ChainStates *states, const Layout *layout, const File *file, GError **error);

/* Collective. On rank 0, the receipts of all chains, if any were saved. */
Receipt *chain_states_gather(const ChainStates *states, const Team *team, int chains);

GBytes *chain_state_read(const Layout *layout, const File *file, Receipt receipt, GError **error);

/* extents.c */
Extents extents_live(const Schema *schema, int chains, int ranks, const Checkpoint *checkpoint, Capacity needed);
Extents extents_finished(int chains, int ranks, const Checkpoint *checkpoint, Capacity needed);

/* ranks.c: Both are collective. */
bool spans_nodes(const Team *team, MPI_Comm comm);

/* Bad input if nodes could overwrite one another's parts of `file`. */
bool require_shared_locks(const File *file, const Team *team, GError **error);

/* writer.c and replace.c: One file in the succession. */
typedef struct {
    File file;
    Layout layout;
    size_t omitted; /* as in a Capacity */
    Stream *stream; /* NULL unless it takes draws */
} Version;

struct Writer {
    const Team *team;
    MPI_Comm comm;
    char *name, *path; /* as given, and with links followed */
    const RunHeader *header;
    bool inherits; /* the file of an earlier job is yet to be opened */
    bool started;
    bool spread; /* over several nodes, which do not share a page cache */
    bool lost;   /* some draws could not be written, so no later checkpoint may count them */
    Version current;
    Pending pending;
    ChainSource source;
    int turn;          /* the area in which this rank last saved its chains */
    int turn_in_use;   /* on rank 0: the one that the newest checkpoint uses */
    uint64_t sequence; /* of the newest checkpoint, which is in slot (sequence - 1) % SLOTS */
};

/* What the next version must hold. */
typedef struct {
    const Checkpoint *checkpoint; /* on rank 0 */
    Capacity needed;
    Demotion demotion;
    bool finished;
} Plan;

/* Collective. The first does what writer_new must not. A failure of the second leaves the file as it was. */
bool writer_start(Writer *writer, GError **error);
bool writer_replace(Writer *writer, const Plan *plan, GError **error);

void version_close(Version *version);

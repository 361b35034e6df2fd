/* Where everything lies in a run's file (docs/file-format.md). Every dataset is contiguous and allocated before the
 * file gets its name, so an address is all it takes to read a draw, and no write can upset HDF5's own structures. */
#pragma once

#include "base/pack.h"
#include "store/file.h"
#include "store/reader.h"

#define FORMAT_ATTRIBUTE "mcmc_mpi_format"
#define RESTART_GROUP "/run/restart"
#define HEADER_DATASET "header"
#define CHAINS_DATASET "chains"
enum { FORMAT_VERSION = 2, SLOTS = 2 };
extern const char *const slot_datasets[SLOTS];
extern const char *const overhang_datasets[DRAWS_KINDS];

/* Ranks on different nodes must not write to one page unless MPI-IO mediates: NFS may write back the whole of it. */
enum { PAGE_BYTES = 4096 };

typedef struct {
    int64_t draws[DRAWS_KINDS];    /* the length of the `draw` dimension */
    int64_t overhang[DRAWS_KINDS]; /* how many more the longest chain keeps aside */
    uint64_t slot_bytes[SLOTS];
    int64_t finished;           /* no padding, so that integers and booleans need not be doubles for the sake of NaN */
    uint64_t areas, area_bytes; /* for the chains' states; not in format 1 */
} Extents;

typedef struct {
    Schema *schema; /* the header's and, after format 1, the checksum */
    int format, chains;
    Extents extents;
    uint64_t file_bytes;
    uint64_t slots[SLOTS], chain_states;
    uint64_t overhangs[DRAWS_KINDS];
    uint64_t *variables[DRAWS_KINDS];
} Layout;

/* Leaves the addresses to be filled in. */
Layout layout_new(const RunHeader *header, int format, Extents extents);
void layout_clear(Layout *layout);

/* The extents and the addresses. */
void layout_pack(Layout *layout, Pack *pack);

/* The group of a variable's dataset, or NULL if draws of this kind lack the variable. */
const char *layout_group(DrawKind kind, const Variable *variable);

/* The dataset's name, and its path or NULL likewise. */
const char *layout_name(const Variable *variable, int format);
char *layout_dataset(DrawKind kind, const Variable *variable, int format);

typedef enum { PART_SHOWN, PART_OVERHANG, PARTS } Part;

/* A stretch of one variable's draws, indexed [chain][draw][element] in the file. */
typedef struct {
    uint64_t address;
    int64_t first_draw, draws;
    size_t length;
    StoredAs stored_as;
    size_t value_bytes;
} Series;

Series layout_series(const Layout *layout, DrawKind kind, size_t index, Part part);
uint64_t layout_overhang_bytes(const Layout *layout, DrawKind kind);

/* Some elements of one variable at evenly spaced draws of one chain. */
typedef struct {
    DrawKind kind;
    size_t variable;
    int chain;
    int64_t first_draw, draws, draw_step;
    size_t first_element, elements;
} Slice;

/* What the file has no place for reads as NaN. Safe in threads. */
bool layout_read_block(const Layout *layout, const File *file, Block block, double *values, GError **error);

/* Reads whole rows of a variable of `schema`, which may be that of another version of the file. */
bool layout_read_like(const Layout *layout, const File *file, const Schema *schema, size_t index, Slice slice,
                      double *rows, GError **error);

/* Copies one variable out of `count` rows of the schema's width. */
void layout_pick(const Schema *schema, size_t index, const double *rows, size_t count, double *values);

/* A count or a flag as a finished file holds it. */
static inline int64_t layout_integer(StoredAs stored_as, double value)
{
    const int64_t integer = fabs(value) < 0x1p63 ? (int64_t)value : -1;
    return stored_as == STORED_AS_BOOLEAN ? integer > 0 : integer;
}

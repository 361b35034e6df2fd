/* State as bytes, for messages and checkpoints. One function describes a type for both directions:
 *
 *     static void ladder_pack(Ladder *ladder, Pack *pack)
 *     {
 *         PACK(pack, ladder->rungs);
 *         pack_doubles(pack, &ladder->betas, ladder->rungs);
 *     }
 */
#pragma once

#include <glib.h>
#include <jansson.h>
#include <stdbool.h>

typedef struct Pack {
    bool reading;
    GString *out; /* since a GByteArray ends at 4 GiB; NULL when only measuring, as in a zeroed Pack */
    size_t written;
    const guint8 *in;
    size_t left;
    bool overrun; /* a read went past the end, and gave zeros */
    /* For a writer with no `out`, takes the bytes as they come; it may be the first member of a larger struct. */
    void (*sink)(struct Pack *pack, const void *data, size_t size);
} Pack;

Pack pack_writer(void);
/* Ends a writer. */
GBytes *pack_finish(Pack *pack);
/* `bytes` must outlive the reader. */
Pack pack_reader(GBytes *bytes);

void pack_memory(Pack *pack, void *data, size_t size);
#define PACK(pack, value) pack_memory(pack, &(value), sizeof(value))

/* Whether the writer's pointer was not NULL. */
bool pack_presence(Pack *pack, const void *pointer);

/* Reading frees what the pointer held and allocates anew. NULL comes back as NULL. */
void pack_doubles(Pack *pack, double **values, size_t count);
void pack_string(Pack *pack, char **text);
void pack_bytes(Pack *pack, GBytes **bytes);
void pack_as_json(Pack *pack, json_t **json);

/* Reading replaces the contents of an existing array. */
void pack_array(Pack *pack, GArray *array);

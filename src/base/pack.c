#include "base/pack.h"

#include <stdint.h>
#include <string.h>

Pack pack_writer(void)
{
    return (Pack){.out = g_string_new(NULL)};
}

GBytes *pack_finish(Pack *pack)
{
    return g_string_free_to_bytes(g_steal_pointer(&pack->out));
}

Pack pack_reader(GBytes *bytes)
{
    Pack pack = {.reading = true};
    pack.in = g_bytes_get_data(bytes, &pack.left);
    return pack;
}

static bool can_read(Pack *pack, uint64_t size)
{
    pack->overrun |= size > pack->left;
    return !pack->overrun;
}

void pack_memory(Pack *pack, void *data, size_t size)
{
    if (!size)
        return;
    if (!pack->reading) {
        pack->written += size;
        if (pack->out)
            g_string_append_len(pack->out, data, (gssize)size);
        else if (pack->sink)
            pack->sink(pack, data, size);
    } else if (can_read(pack, size)) {
        memcpy(data, pack->in, size);
        pack->in += size;
        pack->left -= size;
    } else {
        memset(data, 0, size);
    }
}

/* Packs a size that the rest of the input must be able to hold. */
static uint64_t pack_size(Pack *pack, uint64_t size)
{
    PACK(pack, size);
    return !pack->reading || can_read(pack, size) ? size : 0;
}

bool pack_presence(Pack *pack, const void *pointer)
{
    uint8_t present = pointer != NULL;
    PACK(pack, present);
    return present;
}

void pack_doubles(Pack *pack, double **values, size_t count)
{
    const bool present = pack_presence(pack, *values);
    if (pack->reading) {
        g_free(*values);
        *values = present && can_read(pack, count * sizeof(double)) ? g_new(double, MAX(count, 1)) : NULL;
    }
    if (*values)
        pack_memory(pack, *values, count * sizeof(double));
}

void pack_string(Pack *pack, char **text)
{
    const bool present = pack_presence(pack, *text);
    const size_t length = pack_size(pack, *text ? strlen(*text) : 0);
    if (pack->reading) {
        g_free(*text);
        *text = present ? g_malloc0(length + 1) : NULL;
    }
    if (*text)
        pack_memory(pack, *text, length);
}

void pack_bytes(Pack *pack, GBytes **bytes)
{
    const bool present = pack_presence(pack, *bytes);
    const size_t size = pack_size(pack, *bytes ? g_bytes_get_size(*bytes) : 0);
    if (pack->reading) {
        g_clear_pointer(bytes, g_bytes_unref);
        *bytes = present ? g_bytes_new_take(g_malloc(size), size) : NULL;
    }
    if (*bytes)
        pack_memory(pack, (void *)g_bytes_get_data(*bytes, NULL), size);
}

void pack_as_json(Pack *pack, json_t **json)
{
    g_autofree char *text = pack->reading ? NULL : json_dumps(*json, JSON_COMPACT);
    pack_string(pack, &text);
    if (pack->reading) {
        json_decref(*json);
        *json = text ? json_loads(text, JSON_ALLOW_NUL, NULL) : NULL;
    }
}

void pack_array(Pack *pack, GArray *array)
{
    const size_t element = g_array_get_element_size(array);
    const size_t length = pack_size(pack, array->len * element) / element;
    g_array_set_size(array, length);
    pack_memory(pack, array->data, length * element);
}

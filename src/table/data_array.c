#include <math.h>

#include "base/memory.h"
#include "base/pack.h"
#include "table/internal.h"

DataArray *data_array_new(const char *name, const Entry *entry, GPtrArray *arrays)
{
    DataArray *array = g_new(DataArray, 1);
    *array = (DataArray){.name = g_strdup(name), .entry = entry, .shape = DATA_SCALAR, .rows = 1, .columns = 1};
    g_ptr_array_add(arrays, array);
    return array;
}

void data_array_free(void *pointer)
{
    DataArray *array = pointer;
    FREE_ALL(array->name, array->header, array->table, array->file, array->values);
    g_strfreev(array->levels);
    FREE_ALL(array->not_numeric, array->unusable);
    g_clear_pointer(&array->lines, g_array_unref);
    g_free(array);
}

static int compare_texts(const void *a, const void *b)
{
    return strcmp(*(char *const *)a, *(char *const *)b);
}

void data_array_sort_levels(DataArray *array, GHashTable *order)
{
    guint count;
    array->levels = (char **)g_hash_table_get_keys_as_array(order, &count);
    qsort(array->levels, count, sizeof *array->levels, compare_texts);
    g_autofree double *ranks = g_new(double, count + 1);
    for (guint i = 0; i < count; i++)
        ranks[GPOINTER_TO_SIZE(g_hash_table_lookup(order, array->levels[i]))] = i;
    for (size_t row = 0; row < array->rows; row++)
        if (!isnan(array->values[row]))
            array->values[row] = ranks[(size_t)array->values[row]];
}

void data_array_take_matrix(DataArray *array, Matrix *matrix, const char *path)
{
    array->file = g_strdup(path);
    array->shape = DATA_MATRIX;
    array->rows = matrix->rows;
    array->columns = matrix->columns;
    array->values = g_steal_pointer(&matrix->values);
}

char *data_locate_row(const DataArray *array, size_t row)
{
    if (!array->lines)
        return g_strdup_printf("%s, %s %zu", array->file ? array->file : array->entry->origin,
                               array->shape == DATA_MATRIX ? "row" : "element", row + 1);
    const LineMark *mark = &g_array_index(array->lines, LineMark, array->lines->len - 1);
    while (mark->row > row)
        mark--;
    return g_strdup_printf("%s, line %zu", array->file, mark->line + row - mark->row);
}

static void pack_levels(DataArray *array, Pack *pack)
{
    gint64 count = array->levels ? (gint64)g_strv_length(array->levels) : -1;
    PACK(pack, count);
    if (pack->reading && count >= 0)
        array->levels = g_new0(char *, count + 1);
    for (gint64 i = 0; i < count; i++)
        pack_string(pack, &array->levels[i]);
}

/* Everything but the values, which are too large to copy on the way. */
static void pack_description(DataArray *array, const DataArray *previous, const GPtrArray *entries, Pack *pack)
{
    guint entry = 0;
    g_ptr_array_find((GPtrArray *)entries, array->entry, &entry);
    PACK(pack, entry);
    array->entry = entries->pdata[entry];
    char **texts[] = {&array->name, &array->header, &array->table, &array->file, &array->not_numeric, &array->unusable};
    for (size_t i = 0; i < G_N_ELEMENTS(texts); i++)
        pack_string(pack, texts[i]);
    PACK(pack, array->shape);
    PACK(pack, array->rows);
    PACK(pack, array->columns);
    pack_levels(array, pack);
    if (!array->table)
        return;
    const bool same_table = previous && previous->entry == array->entry;
    if (pack->reading)
        array->lines = same_table ? g_array_ref(previous->lines) : g_array_new(FALSE, FALSE, sizeof(LineMark));
    if (!same_table)
        pack_array(pack, array->lines);
}

static void pack_descriptions(GPtrArray *arrays, const GPtrArray *entries, Pack *pack)
{
    guint count = arrays->len;
    PACK(pack, count);
    for (guint i = 0; i < count; i++) {
        DataArray *array = pack->reading ? data_array_new(NULL, NULL, arrays) : arrays->pdata[i];
        pack_description(array, i ? arrays->pdata[i - 1] : NULL, entries, pack);
    }
}

void data_arrays_share(const Team *team, const GPtrArray *entries, GPtrArray *arrays)
{
    if (team->size == 1)
        return;
    g_autoptr(GBytes) bytes = NULL;
    if (team->rank == 0) {
        Pack writer = pack_writer();
        pack_descriptions(arrays, entries, &writer);
        bytes = pack_finish(&writer);
    }
    team_share(team, &bytes);
    if (team->rank != 0) {
        Pack reader = pack_reader(bytes);
        pack_descriptions(arrays, entries, &reader);
    }
    for (guint i = 0; i < arrays->len; i++) {
        DataArray *array = arrays->pdata[i];
        const size_t size = array->rows * array->columns * sizeof(double);
        if (team->rank != 0)
            array->values = g_malloc(size);
        team->broadcast(team, array->values, size);
    }
}

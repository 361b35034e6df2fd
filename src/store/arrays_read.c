#include "store/arrays.h"

#include <string.h>

#include "base/memory.h"
#include "store/internal.h"

/* Draws are read about this many values at a time, which stay in the cache while they are turned round. */
enum { PIECE_VALUES = 1 << 17, FEWEST_DRAWS = 8 };

static void draw_array_free(gpointer pointer)
{
    DrawArray *array = pointer;
    H5Dclose(array->dataset);
    FREE_ALL(array->name, array);
}

static hsize_t dimension_length(Handle group, const char *name, hsize_t otherwise)
{
    g_auto(Handle) dataset = H5Dopen2(group, name, H5P_DEFAULT);
    g_auto(Handle) space = H5Dget_space(dataset);
    return space < 0 ? otherwise : (hsize_t)H5Sget_simple_extent_npoints(space);
}

static herr_t add_array(hid_t group, const char *name, const H5L_info_t *link G_GNUC_UNUSED, void *arrays)
{
    g_auto(Handle) dataset = H5Dopen2(group, name, H5P_DEFAULT);
    g_auto(Handle) space = H5Dget_space(dataset);
    hsize_t lengths[H5S_MAX_RANK];
    const int axes = H5Sget_simple_extent_dims(space, lengths, NULL);
    if (axes < 2 || H5Sget_simple_extent_npoints(space) <= 0)
        return 0;
    if (lengths[0] != dimension_length(group, "chain", lengths[0]) ||
        lengths[1] != dimension_length(group, "draw", lengths[1]))
        return -1;
    DrawArray *array = g_new(DrawArray, 1);
    *array = (DrawArray){g_strdup(name), lengths[0], lengths[1], axes > 2 ? lengths[2] : 1, 1, dataset};
    for (int axis = 3; axis < axes; axis++)
        array->row_length *= lengths[axis];
    H5Iinc_ref(dataset);
    g_ptr_array_add(arrays, array);
    return 0;
}

GPtrArray *draw_arrays_open(const char *path, const char *group, GError **error)
{
    HDF_QUIETLY;
    g_autoptr(Reader) run = NULL;
    if (path_is_run(path) && !((run = reader_open(path, error)) && reader_verify(run, error)))
        return NULL;
    g_auto(Handle) root = hdf_open(path, "a run or a file of ArviZ's", error);
    if (root < 0)
        return NULL;
    g_autoptr(GPtrArray) arrays = g_ptr_array_new_with_free_func(draw_array_free);
    if (H5Lexists(root, group, H5P_DEFAULT) > 0 &&
        H5Literate_by_name(root, group, H5_INDEX_NAME, H5_ITER_INC, NULL, add_array, arrays, H5P_DEFAULT) < 0) {
        fail_input(error, "%s: the variables in `%s` must begin with the dimensions chain and draw", path, group);
        return NULL;
    }
    for (guint a = 0; run && a < arrays->len; a++) {
        DrawArray *array = arrays->pdata[a];
        array->draws = MIN(array->draws, (size_t)reader_draws(run, DRAWS_POSTERIOR));
    }
    return g_steal_pointer(&arrays);
}

bool draw_array_read(const DrawArray *array, size_t first_row, size_t rows, double *values, GError **error)
{
    HDF_QUIETLY;
    const size_t elements = rows * array->row_length, total = array->chains * array->draws;
    g_auto(Handle) space = H5Dget_space(array->dataset);
    g_auto(Handle) properties = H5Dget_create_plist(array->dataset);
    hsize_t start[H5S_MAX_RANK] = {0, 0, first_row}, count[H5S_MAX_RANK];
    const int axes = H5Sget_simple_extent_dims(space, count, NULL);
    /* A chunk that is read in parts is unpacked for each, so chunked arrays are read in one go. */
    const bool is_chunked = H5Pget_layout(properties) == H5D_CHUNKED;
    const size_t step = is_chunked ? array->draws : MAX(PIECE_VALUES / elements, FEWEST_DRAWS);
    count[0] = is_chunked ? array->chains : 1;
    count[2] = rows;
    g_autofree double *piece = g_new(double, count[0] * step * elements);
    for (; start[0] < array->chains; start[0] += count[0]) {
        for (start[1] = 0; start[1] < array->draws; start[1] += step) {
            count[1] = MIN(step, array->draws - start[1]);
            g_auto(Handle) memory = H5Screate_simple(axes, count, NULL);
            if (H5Sselect_hyperslab(space, H5S_SELECT_SET, start, NULL, count, NULL) < 0 ||
                H5Dread(array->dataset, H5T_NATIVE_DOUBLE, memory, space, H5P_DEFAULT, piece) < 0)
                return fail_input(error,
                                  "cannot read `%s`: it is damaged, holds no numbers, or is compressed in a way "
                                  "that this HDF5 lacks",
                                  array->name);
            double *place = values + start[0] * array->draws + start[1];
            const size_t draws = count[0] * count[1];
            for (size_t first = 0; first < draws; first += FEWEST_DRAWS)
                for (size_t e = 0; e < elements; e++)
                    for (size_t d = first; d < MIN(first + FEWEST_DRAWS, draws); d++)
                        place[e * total + d] = piece[d * elements + e];
        }
    }
    return true;
}

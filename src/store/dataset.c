/* Arrays for [data], from HDF5 files of any origin. */
#include "store/internal.h"

/* 8 GB of doubles, on every rank. */
static const double MOST_VALUES = 1e9;

static bool holds_numbers(Handle dataset)
{
    g_auto(Handle) type = H5Dget_type(dataset);
    const H5T_class_t class = H5Tget_class(type);
    return class == H5T_FLOAT || class == H5T_INTEGER || class == H5T_ENUM; /* h5py's booleans are enumerations */
}

bool store_read_dataset(const char *path, const char *name, DataArray *array, GError **error)
{
    HDF_QUIETLY;
    g_auto(Handle) file = hdf_open(path, "a data file", error);
    if (file < 0)
        return false;
    g_auto(Handle) dataset = H5Dopen2(file, name, H5P_DEFAULT);
    if (dataset < 0)
        return fail_input(error, "%s has no dataset %s; `h5ls -r` lists those that it has", path, name);
    if (!holds_numbers(dataset))
        return fail_input(error, "%s:%s does not hold plain numbers", path, name);

    g_auto(Handle) space = H5Dget_space(dataset);
    hsize_t extents[H5S_MAX_RANK] = {1, 1};
    const int axes = H5Sget_simple_extent_dims(space, extents, NULL);
    if (axes > 2)
        return fail_input(error, "%s:%s has %d dimensions; data can have two at most", path, name, axes);
    if (H5Sget_simple_extent_npoints(space) <= 0)
        return fail_input(error, "%s:%s is empty", path, name);
    if ((double)extents[0] * (double)extents[1] > MOST_VALUES)
        return fail_input(error, "%s:%s has more than %.0f values", path, name, MOST_VALUES);

    g_autofree double *values = g_try_new(double, extents[0] * extents[1]);
    if (!values)
        return fail_input(error, "%s:%s does not fit in memory", path, name);
    if (H5Dread(dataset, H5T_NATIVE_DOUBLE, H5S_ALL, H5S_ALL, H5P_DEFAULT, values) < 0)
        return fail_input(error, "cannot read %s:%s: it is damaged, or needs a filter that this HDF5 lacks", path,
                          name);
    array->shape = axes == 0 ? DATA_SCALAR : axes == 1 ? DATA_VECTOR : DATA_MATRIX;
    array->rows = extents[0];
    array->columns = extents[1];
    array->values = g_steal_pointer(&values);
    return true;
}

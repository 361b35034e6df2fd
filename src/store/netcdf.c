/* Dimension scales are written here as their specification gives them. H5DSattach_scale would rewrite a dimension's
 * whole list of users for each new one, which is quadratic in the number of variables. */
#include "store/internal.h"

#include <hdf5_hl.h>

typedef struct {
    hobj_ref_t dataset;
    int axis;
} User;

typedef struct {
    Handle scale;
    hobj_ref_t reference;
    hsize_t length;
    GArray *users;
} Dimension;

struct Group {
    Handle handle;
    GArray *dimensions;
    bool failed;
};

Handle netcdf_ordered(hid_t property_class)
{
    const Handle properties = H5Pcreate(property_class);
    H5Pset_link_creation_order(properties, H5P_CRT_ORDER_TRACKED | H5P_CRT_ORDER_INDEXED);
    H5Pset_attr_creation_order(properties, H5P_CRT_ORDER_TRACKED | H5P_CRT_ORDER_INDEXED);
    return properties;
}

Handle netcdf_text_type(void)
{
    const Handle type = H5Tcopy(H5T_C_S1);
    H5Tset_size(type, H5T_VARIABLE);
    H5Tset_cset(type, H5T_CSET_UTF8);
    return type;
}

/* A scalar if `count` is NULL. */
static bool set_attribute(Handle object, const char *name, Handle type, const hsize_t *count, const void *values)
{
    g_auto(Handle) space = H5Screate_simple(count != NULL, count, NULL);
    g_auto(Handle) attribute = H5Acreate2(object, name, type, space, H5P_DEFAULT, H5P_DEFAULT);
    return H5Awrite(attribute, type, values) >= 0;
}

bool netcdf_set_text(Handle object, const char *name, const char *text)
{
    g_auto(Handle) type = netcdf_text_type();
    return set_attribute(object, name, type, NULL, &text);
}

bool netcdf_set_integer(Handle object, const char *name, int64_t value)
{
    return set_attribute(object, name, H5T_NATIVE_INT64, NULL, &value);
}

Group *group_new(Handle parent, const char *name)
{
    g_auto(Handle) properties = netcdf_ordered(H5P_GROUP_CREATE);
    Group *group = g_new0(Group, 1);
    group->handle = H5Gcreate2(parent, name, H5P_DEFAULT, properties, H5P_DEFAULT);
    group->dimensions = g_array_new(FALSE, FALSE, sizeof(Dimension));
    group->failed = group->handle < 0;
    return group;
}

Handle group_handle(const Group *group)
{
    return group->handle;
}

static bool list_users(const Dimension *dimension)
{
    g_auto(Handle) type = H5Tcreate(H5T_COMPOUND, sizeof(User));
    H5Tinsert(type, "dataset", offsetof(User, dataset), H5T_STD_REF_OBJ);
    H5Tinsert(type, "dimension", offsetof(User, axis), H5T_NATIVE_INT);
    const hsize_t count = dimension->users->len;
    return !count || set_attribute(dimension->scale, REFERENCE_LIST, type, &count, dimension->users->data);
}

bool group_close(Group *group)
{
    bool whole = !group->failed;
    for (size_t d = 0; d < group->dimensions->len; d++) {
        Dimension *dimension = &g_array_index(group->dimensions, Dimension, d);
        whole = whole && list_users(dimension);
        H5Dclose(dimension->scale);
        g_array_unref(dimension->users);
    }
    H5Gclose(group->handle);
    g_array_unref(group->dimensions);
    g_free(group);
    return whole;
}

static Handle create_dataset(Group *group, const char *name, Handle type, int axes, const hsize_t *lengths,
                             H5D_alloc_time_t allocation)
{
    g_auto(Handle) space = H5Screate_simple(axes, lengths, NULL);
    g_auto(Handle) properties = H5Pcreate(H5P_DATASET_CREATE);
    H5Pset_alloc_time(properties, allocation); /* with no fill value set, allocating writes nothing */
    H5Pset_attr_creation_order(properties, H5P_CRT_ORDER_TRACKED);
    const Handle dataset = H5Dcreate2(group->handle, name, type, space, H5P_DEFAULT, properties, H5P_DEFAULT);
    group->failed |= dataset < 0;
    return dataset;
}

size_t group_add_dimension(Group *group, const char *name, hsize_t length, Handle type, const void *labels)
{
    Dimension dimension = {.length = length, .users = g_array_new(FALSE, TRUE, sizeof(User))};
    dimension.scale = create_dataset(group, name, type, 1, &length, H5D_ALLOC_TIME_LATE);
    if (labels)
        group->failed |= H5Dwrite(dimension.scale, type, H5S_ALL, H5S_ALL, H5P_DEFAULT, labels) < 0;
    const char *title = labels ? name : "This is a netCDF dimension but not a netCDF variable.";
    group->failed |= H5DSset_scale(dimension.scale, title) < 0;
    group->failed |= H5Rcreate(&dimension.reference, group->handle, name, H5R_OBJECT, -1) < 0;
    g_array_append_val(group->dimensions, dimension);
    return group->dimensions->len - 1;
}

Handle group_add_array(Group *group, const char *name, Handle type, const size_t *dimensions, int axes)
{
    hsize_t lengths[H5S_MAX_RANK] = {0};
    for (int axis = 0; axis < axes; axis++)
        lengths[axis] = g_array_index(group->dimensions, Dimension, dimensions[axis]).length;
    const Handle dataset = create_dataset(group, name, type, axes, lengths, H5D_ALLOC_TIME_EARLY);
    hobj_ref_t reference = 0;
    group->failed |= H5Rcreate(&reference, group->handle, name, H5R_OBJECT, -1) < 0;

    hvl_t scales[H5S_MAX_RANK];
    for (int axis = 0; axis < axes; axis++) {
        Dimension *dimension = &g_array_index(group->dimensions, Dimension, dimensions[axis]);
        const User user = {reference, axis};
        g_array_append_val(dimension->users, user);
        scales[axis] = (hvl_t){.len = 1, .p = &dimension->reference};
    }
    g_auto(Handle) list = H5Tvlen_create(H5T_STD_REF_OBJ);
    group->failed |= !set_attribute(dataset, DIMENSION_LIST, list, &(hsize_t){axes}, scales);
    return dataset;
}

void group_add_text(Group *group, const char *name, const char *text)
{
    g_auto(Handle) type = netcdf_text_type();
    g_auto(Handle) dataset = create_dataset(group, name, type, 0, NULL, H5D_ALLOC_TIME_LATE);
    group->failed |= H5Dwrite(dataset, type, H5S_ALL, H5S_ALL, H5P_DEFAULT, &text) < 0;
}

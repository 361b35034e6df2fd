/* HDF5 objects in the form that netCDF-4, and so xarray and ArviZ, expect. Failures return a negative handle or false.
 */
#pragma once

#include "store/hdf.h"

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

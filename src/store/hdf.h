/* What the users of HDF5 in this folder share. */
#pragma once

#include <hdf5.h>

#include "store/file.h"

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

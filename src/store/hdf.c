#include "store/internal.h"

#include <errno.h>
#include <signal.h>
#include <sys/stat.h>
#include <unistd.h>

/* HDF5 cleans up at exit, and in MPI_Finalize if it started after MPI. After a failed open or close, both can crash. */
void store_start(void)
{
    H5dont_atexit();
    H5open();
    signal(SIGXFSZ, SIG_IGN);
}

Quiet hdf_quiet(void)
{
    Quiet quiet = {0};
    H5Eget_auto2(H5E_DEFAULT, &quiet.handler, &quiet.data);
    H5Eset_auto2(H5E_DEFAULT, NULL, NULL);
    return quiet;
}

void hdf_restore(Quiet *quiet)
{
    H5Eset_auto2(H5E_DEFAULT, quiet->handler, quiet->data);
}

Handle hdf_serial_access(void)
{
    const Handle access = H5Pcreate(H5P_FILE_ACCESS);
    H5Pset_fapl_sec2(access);
#if H5_VERSION_GE(1, 10, 7)
    H5Pset_file_locking(access, false, true);
#endif
    return access;
}

Handle hdf_open(const char *path, const char *expected, GError **error)
{
    struct stat about;
    if (stat(path, &about) != 0 || access(path, R_OK) != 0) {
        fail_input(error, "cannot read %s: %s", path, g_strerror(errno));
        return H5I_INVALID_HID;
    }
    if (!S_ISREG(about.st_mode) || H5Fis_hdf5(path) <= 0) {
        const char *what = S_ISDIR(about.st_mode) ? "a folder" : about.st_size ? "not in HDF5 format" : "empty";
        fail_input(error, "%s is not %s: it is %s", path, expected, what);
        return H5I_INVALID_HID;
    }
    g_auto(Handle) properties = hdf_serial_access();
    const Handle file = H5Fopen(path, H5F_ACC_RDONLY, properties);
    if (file < 0)
        fail_input(error, "%s is damaged or cut short: HDF5 cannot open it", path);
    return file;
}

int hdf_descriptor(Handle file)
{
    void *descriptor = NULL;
    return H5Fget_vfd_handle(file, H5P_DEFAULT, &descriptor) < 0 ? -1 : *(int *)descriptor;
}

#include "store/file.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define PARTIAL_MARK ".partial-"
enum { PARTIAL_DIGITS = 8, LONGEST_STEM = 128, MOST_LINKS = 40 /* as in the kernel */ };

bool file_fail(const File *file, const char *verb, GError **error)
{
    return fail_running(error, "cannot %s %s: %s", verb, file->name, g_strerror(errno));
}

bool file_open(File *file, const char *path, int flags, GError **error)
{
    file->descriptor = open(path, flags | O_CLOEXEC, 0666);
    return file->descriptor >= 0 || file_fail(file, (flags & O_ACCMODE) == O_RDONLY ? "read" : "write", error);
}

void file_close(File *file)
{
    if (file->descriptor >= 0)
        close(file->descriptor);
    file->descriptor = -1;
}

bool file_read(const File *file, uint64_t address, void *data, size_t size, GError **error)
{
    for (size_t done = 0; done < size;) {
        const ssize_t count =
            TEMP_FAILURE_RETRY(pread(file->descriptor, (char *)data + done, size - done, address + done));
        if (count == 0)
            return fail_input(error, "%s is damaged: it ends too soon", file->name);
        if (count < 0)
            return file_fail(file, "read", error);
        done += count;
    }
    return true;
}

bool file_write(const File *file, uint64_t address, const void *data, size_t size, GError **error)
{
    for (size_t done = 0; done < size;) {
        const ssize_t count =
            TEMP_FAILURE_RETRY(pwrite(file->descriptor, (const char *)data + done, size - done, address + done));
        if (count < 0)
            return file_fail(file, "write", error);
        done += count;
    }
    return true;
}

bool file_sync(const File *file, GError **error)
{
    return TEMP_FAILURE_RETRY(fdatasync(file->descriptor)) == 0 || file_fail(file, "write", error);
}

/* Not posix_fallocate, which would otherwise touch every block that the ranks are about to fill. */
bool file_reserve(const File *file, uint64_t size, GError **error)
{
    if (ftruncate(file->descriptor, size) == 0 &&
        (TEMP_FAILURE_RETRY(fallocate(file->descriptor, 0, 0, size)) == 0 || errno == EOPNOTSUPP))
        return true;
    const char *cause = g_strerror(errno);
    g_autofree char *amount = g_format_size(size);
    return fail_running(error, "cannot write %s, which needs another %s: %s", file->name, amount, cause);
}

char *path_follow_links(const char *path)
{
    char *place = g_strdup(path);
    for (int links = 0; links < MOST_LINKS; links++) {
        g_autofree char *target = g_file_read_link(place, NULL);
        if (!target)
            break;
        g_autofree char *folder = g_path_get_dirname(place);
        g_free(place);
        place = g_path_is_absolute(target) ? g_strdup(target) : g_build_filename(folder, target, NULL);
    }
    return place;
}

char *path_beside(const char *path, const char *ending)
{
    const char *base = strrchr(path, '/') ? strrchr(path, '/') + 1 : path;
    if (strlen(base) <= LONGEST_STEM)
        return g_strconcat(path, ending, NULL);
    g_autofree char *hash = g_compute_checksum_for_string(G_CHECKSUM_MD5, base, -1);
    return g_strdup_printf("%.*s%s%s", (int)(base - path), path, hash, ending);
}

/* ROMIO takes a colon for the end of a prefix. */
static char *partial_stem(const char *path)
{
    char *stem = path_beside(path, PARTIAL_MARK);
    g_strdelimit(strrchr(stem, '/') ? strrchr(stem, '/') : stem, ":", '_');
    return stem;
}

char *partial_name(const char *path)
{
    g_autofree char *stem = partial_stem(path);
    return g_strdup_printf("%s%0*x", stem, PARTIAL_DIGITS, g_random_int());
}

bool partial_install(const File *file, const char *partial, const char *path, GError **error)
{
    struct stat old;
    if (stat(path, &old) == 0)
        fchmod(file->descriptor, old.st_mode & ACCESSPERMS);
    if (rename(partial, path) != 0)
        return file_fail(file, "replace", error);

    /* Some file systems cannot sync a folder. Either version of the file is whole, so that is no failure. */
    g_autofree char *folder_path = g_path_get_dirname(path);
    g_auto(File) folder = {.name = folder_path};
    if (file_open(&folder, folder_path, O_RDONLY | O_DIRECTORY, NULL))
        fsync(folder.descriptor);
    return true;
}

void partials_remove(const char *path)
{
    g_autofree char *folder = g_path_get_dirname(path);
    g_autofree char *stem = partial_stem(path), *prefix = g_path_get_basename(stem);
    g_autoptr(GDir) listing = g_dir_open(folder, 0, NULL);
    for (const char *name; listing && (name = g_dir_read_name(listing));) {
        if (g_str_has_prefix(name, prefix) && strspn(name + strlen(prefix), "0123456789abcdef") == PARTIAL_DIGITS) {
            g_autofree char *leftover = g_build_filename(folder, name, NULL);
            unlink(leftover);
        }
    }
}

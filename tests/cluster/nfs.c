/* Preloaded, this makes a run's files seem to lie on NFS. NFS_LOCKS says what the mount does with locks:
 *   fail   refuses them
 *   local  grants them, but on one node only, as with `nolock`
 * Anything else leaves them working. */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/vfs.h>

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
int fstatfs(int descriptor, struct statfs *about)
{
    const int result = ((int (*)(int, struct statfs *))dlsym(RTLD_NEXT, "fstatfs"))(descriptor, about);
    about->f_type = NFS_SUPER_MAGIC;
    return result;
}

int fcntl(int descriptor, int command, ...)
{
    va_list rest;
    va_start(rest, command);
    void *argument = va_arg(rest, void *);
    va_end(rest);
    const char *locks = getenv("NFS_LOCKS");
    if (command == F_SETLK && locks && strcmp(locks, "fail") == 0) {
        errno = ENOLCK;
        return -1;
    }
    if (command == F_SETLK && locks && strcmp(locks, "local") == 0)
        return 0;
    return ((int (*)(int, int, ...))dlsym(RTLD_NEXT, "fcntl"))(descriptor, command, argument);
}

/* The names that a build with _FILE_OFFSET_BITS=64 calls. */
int fstatfs64(int descriptor, struct statfs64 *about)
{
    return fstatfs(descriptor, (struct statfs *)about);
}

int fcntl64(int descriptor, int command, ...) __attribute__((alias("fcntl")));
// NOLINTEND(readability-inconsistent-declaration-parameter-name)

/* Preloaded, this makes every change to a run's files wait its turn at the socket that TURNSTILE names. The test at the
 * other end sees the files between any two changes, and answers with an errno for the call to fail with, or 0. */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include <dlfcn.h>
#include <errno.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/uio.h>
#include <sys/un.h>
#include <unistd.h>

/* Parallel HDF5 writes through MPI-IO, whose side files and our lease are not the run's. */
static bool is_watched(const char *path)
{
    return strstr(path, "/run.h5") && !strstr(path, ".lease") && !strstr(path, ".lock");
}

static bool watches(int descriptor)
{
    char link[64], path[4096] = {0};
    snprintf(link, sizeof link, "/proc/self/fd/%d", descriptor);
    return readlink(link, path, sizeof path - 1) > 0 && is_watched(path);
}

/* Returns the connection, whose closing ends the turn, or -1 if the call is to fail. */
static int take_turn(const char *call)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    const int length = snprintf(address.sun_path + 1, sizeof address.sun_path - 1, "%s", getenv("TURNSTILE"));
    const int connection = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    unsigned char verdict = 0;
    if (connect(connection, (struct sockaddr *)&address, offsetof(struct sockaddr_un, sun_path) + 1 + length) != 0 ||
        send(connection, call, strlen(call), 0) < 0 || recv(connection, &verdict, 1, 0) != 1)
        abort();
    if (!verdict)
        return connection;
    close(connection);
    errno = verdict;
    return -1;
}

// NOLINTBEGIN(bugprone-macro-parentheses, readability-inconsistent-declaration-parameter-name)
#define GATE(type, name, parameters, arguments, watched)                                                               \
    type name parameters                                                                                               \
    {                                                                                                                  \
        type(*real) parameters = (type(*) parameters)dlsym(RTLD_NEXT, #name);                                          \
        if (!(watched))                                                                                                \
            return real arguments;                                                                                     \
        const int connection = take_turn(#name);                                                                       \
        if (connection < 0)                                                                                            \
            return -1;                                                                                                 \
        const type result = real arguments;                                                                            \
        close(connection);                                                                                             \
        return result;                                                                                                 \
    }

GATE(ssize_t, pwrite, (int file, const void *data, size_t size, off_t at), (file, data, size, at), watches(file))
GATE(ssize_t, pwritev, (int file, const struct iovec *parts, int count, off_t at), (file, parts, count, at),
     watches(file))
GATE(ssize_t, writev, (int file, const struct iovec *parts, int count), (file, parts, count), watches(file))
GATE(int, ftruncate, (int file, off_t size), (file, size), watches(file))
GATE(int, fdatasync, (int file), (file), watches(file))
GATE(int, rename, (const char *from, const char *to), (from, to), strstr(from, "run.h5"))
// NOLINTEND(bugprone-macro-parentheses, readability-inconsistent-declaration-parameter-name)

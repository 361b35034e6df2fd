#include "plugin/trace.h"

#include <dlfcn.h>
#include <execinfo.h>
#include <link.h>
#include <spawn.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

enum { MOST_FRAMES = 32, HANDLER_STACK_SIZE = 1 << 18 };

const int fatal_signals[FATAL_SIGNAL_COUNT] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGABRT, SIGTRAP};

void trace_catch(void (*handler)(int), struct sigaction *previous)
{
    void *frame;
    backtrace(&frame, 1); /* its first call loads a library */
    const struct sigaction action = {.sa_handler = handler, .sa_flags = SA_ONSTACK};
    for (int i = 0; i < FATAL_SIGNAL_COUNT; i++)
        sigaction(fatal_signals[i], &action, previous ? previous + i : NULL);
}

void trace_prepare_thread(void)
{
    stack_t stack;
    if (sigaltstack(NULL, &stack) != 0 || !(stack.ss_flags & SS_DISABLE))
        return;
    void *memory = mmap(NULL, HANDLER_STACK_SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (memory != MAP_FAILED)
        sigaltstack(&(stack_t){.ss_sp = memory, .ss_size = HANDLER_STACK_SIZE}, NULL);
}

/* Has binutils print "FUNCTION at FILE:LINE". */
static bool print_source_line(const char *library, size_t offset)
{
    static const char own_file[] = "/proc/self/";
    char path[64], address[32];
    if (strncmp(library, own_file, strlen(own_file)) == 0) {
        snprintf(path, sizeof path, "/proc/%d/%s", getpid(), library + strlen(own_file));
        library = path;
    }
    snprintf(address, sizeof address, "%#zx", offset);
    char *argv[] = {"addr2line", "-Cfpis", "-e", (char *)library, address, NULL};
    pid_t process;
    int status = 1;
    if (posix_spawnp(&process, argv[0], NULL, NULL, argv, environ) == 0)
        waitpid(process, &status, 0);
    return status == 0;
}

static void print_frame(int file, const char *address, const Dl_info *place, const struct link_map *object)
{
    const bool of_system = strncmp(place->dli_fname, "/usr/", 5) == 0 || strncmp(place->dli_fname, "/lib", 4) == 0;
    if (of_system && !place->dli_sname)
        return;
    char line[512];
    const size_t offset = (size_t)address - object->l_addr;
    snprintf(line, sizeof line, "%s in %s+%#zx\n", place->dli_sname ?: "?", basename(place->dli_fname), offset);
    if (write(file, "    ", 4) > 0 && (of_system || !print_source_line(place->dli_fname, offset)))
        (void)!write(file, line, strlen(line));
}

void trace_print(int file, bool in_handler)
{
    void *frames[MOST_FRAMES];
    const int count = backtrace(frames, MOST_FRAMES);
    fflush(stdout);
    dup2(file, STDOUT_FILENO);
    Dl_info own, place;
    dladdr((void *)trace_print, &own);

    /* Our frames come first; then, in a handler, its trampoline and the very instruction; then return addresses. */
    int foreign = 0;
    bool seen_own = false;
    for (int i = 0; i < count; i++) {
        const char *address = (char *)frames[i] - (in_handler && foreign <= 1 ? 0 : 1);
        struct link_map *object;
        if (!dladdr1(address, &place, (void **)&object, RTLD_DL_LINKMAP))
            continue;
        if (place.dli_fbase == own.dli_fbase) {
            if (foreign)
                break;
            seen_own = true;
        } else if (seen_own && (foreign++ || !in_handler)) {
            print_frame(file, address, &place, object);
        }
    }
}

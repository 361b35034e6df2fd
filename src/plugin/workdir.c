#include "plugin/workdir.h"

#include <fcntl.h>
#include <glib.h>
#include <limits.h>
#include <unistd.h>

#include "base/clock.h"

/* Looking takes a system call, which would double the cost of the quickest likelihoods. So until a plugin has been seen
 * to move, a look follows every call that is slower than this, and quicker ones share a look. */
static const double CHECK_SECONDS = 10e-6;

static int open_here(void)
{
    return open(".", O_PATH | O_DIRECTORY | O_CLOEXEC);
}

void workdir_init(Workdir *workdir)
{
    *workdir = (Workdir){.home_path = getcwd(NULL, 0), .home = open_here(), .away = -1};
}

void workdir_clear(Workdir *workdir)
{
    (void)!fchdir(workdir->home);
    close(workdir->home);
    if (workdir->away >= 0)
        close(workdir->away);
    g_free(workdir->home_path);
}

void workdir_enter(const Workdir *workdir)
{
    if (workdir->away >= 0)
        (void)!fchdir(workdir->away);
}

void workdir_leave(Workdir *workdir)
{
    const double now = clock_seconds();
    if (workdir->away < 0 && now - workdir->checked_at < CHECK_SECONDS)
        return;
    workdir->checked_at = now;
    char path[PATH_MAX];
    if (workdir->away >= 0)
        close(workdir->away);
    else if (g_strcmp0(getcwd(path, sizeof path), workdir->home_path) == 0)
        return;
    workdir->away = open_here();
    (void)!fchdir(workdir->home);
}

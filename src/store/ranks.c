/* What the ranks that share a file need to know of one another. */
#include <fcntl.h>
#include <linux/magic.h>
#include <sys/vfs.h>

#include "store/internal.h"

bool spans_nodes(const Team *team, MPI_Comm comm)
{
    MPI_Comm node;
    int neighbours = 0;
    MPI_Comm_split_type(comm, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &node);
    MPI_Comm_size(node, &neighbours);
    MPI_Comm_free(&node);
    return neighbours < team->size;
}

/* An NFS client writes back whole pages, so two nodes that write to one page need MPI-IO's locks, and Open MPI goes on
 * without them if they fail. Under `nolock` they even succeed, but bind one node only. So rank 0 takes a lock, and all
 * the others must see it. */
bool require_shared_locks(const File *file, const Team *team, GError **error)
{
    struct statfs about;
    const bool on_nfs = fstatfs(file->descriptor, &about) == 0 && about.f_type == NFS_SUPER_MAGIC;
    struct flock lock = {.l_type = F_WRLCK, .l_len = 1};
    bool shared = !on_nfs || team->rank || fcntl(file->descriptor, F_SETLK, &lock) == 0;
    team->broadcast(team, &shared, sizeof shared);
    if (shared && on_nfs && team->rank)
        shared = fcntl(file->descriptor, F_GETLK, &lock) == 0 && lock.l_type != F_UNLCK;
    if (!shared)
        fail_input(error,
                   "%s is on an NFS mount whose locks do not reach from node to node, as with `nolock`, so the nodes "
                   "could overwrite one another's draws. Put the output on another file system, or run on one node.",
                   file->name);
    const bool agreed = team->agree(team, error);
    if (on_nfs && !team->rank)
        fcntl(file->descriptor, F_SETLK, &(struct flock){.l_type = F_UNLCK, .l_len = 1});
    return team->agree(team, error) && agreed;
}

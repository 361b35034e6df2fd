#include "base/team.h"

#include <stdint.h>

static void broadcast_to_nobody(const Team *team G_GNUC_UNUSED, void *data G_GNUC_UNUSED, size_t size G_GNUC_UNUSED)
{
}

static bool agree_with_oneself(const Team *team G_GNUC_UNUSED, GError **error)
{
    return !*error;
}

static GBytes *gather_from_oneself(const Team *team G_GNUC_UNUSED, GBytes *own)
{
    return g_bytes_ref(own);
}

const Team team_of_one = {0, 1, broadcast_to_nobody, agree_with_oneself, gather_from_oneself};

void team_share(const Team *team, GBytes **bytes)
{
    uint64_t size = team->rank == 0 ? g_bytes_get_size(*bytes) : 0;
    team->broadcast(team, &size, sizeof size);
    if (team->rank != 0) {
        g_clear_pointer(bytes, g_bytes_unref);
        *bytes = g_bytes_new_take(g_malloc(size), size);
    }
    team->broadcast(team, (void *)g_bytes_get_data(*bytes, NULL), size);
}

#include "parallel/comm.h"

#include <sched.h>

#include "base/clock.h"
#include "base/pack.h"

typedef struct {
    MPI_Request request;
    Letter letter;
} Transfer;

static void doze(double since)
{
    /* Waking late costs at most this share of the wait. Below the shortest sleep, the system's timer is too coarse. */
    const double share = 1.0 / 32, shortest = 50e-6, longest = 10e-3;
    const double waited = clock_seconds() - since;
    if (waited < 4 * shortest)
        sched_yield();
    else
        g_usleep(1e6 * CLAMP(share * waited, shortest, longest));
}

void post_doze(const Post *post, double since)
{
    /* A large letter moves only while its receiver keeps asking. */
    doze(post->receiving.length ? (since + 7 * clock_seconds()) / 8 : since);
}

static bool is_complete(MPI_Request *request)
{
    int complete = 0;
    MPI_Test(request, &complete, MPI_STATUS_IGNORE);
    return complete;
}

static void await(MPI_Request *request)
{
    for (const double since = clock_seconds(); !is_complete(request);)
        doze(since);
}

static void meet(const Post *post)
{
    MPI_Request request;
    MPI_Ibarrier(post->comm, &request);
    await(&request);
}

static void broadcast_from(const Post *post, int root, char *data, size_t size)
{
    const size_t small = 4096, largest = 1 << 30;
    if (size <= small) {
        MPI_Request request;
        MPI_Ibcast(data, size, MPI_BYTE, root, post->comm, &request);
        await(&request);
        return;
    }
    meet(post);
    for (size_t sent = 0; sent < size; sent += largest)
        MPI_Bcast(data + sent, MIN(largest, size - sent), MPI_BYTE, root, post->comm);
}

static void broadcast(const Team *team, void *data, size_t size)
{
    broadcast_from((const Post *)team, 0, data, size);
}

static bool agree(const Team *team, GError **error)
{
    const Post *post = (const Post *)team;
    int first = *error ? team->rank : team->size;
    MPI_Request request;
    MPI_Iallreduce(MPI_IN_PLACE, &first, 1, MPI_INT, MPI_MIN, post->comm, &request);
    await(&request);
    if (first == team->size)
        return true;

    const bool mine = first == team->rank && *error;
    size_t head[] = {mine ? error_status(*error) : 0, mine ? strlen((*error)->message) + 1 : 0};
    broadcast_from(post, first, (char *)head, sizeof head);
    g_autofree char *message = mine ? g_strdup((*error)->message) : g_malloc(head[1]);
    broadcast_from(post, first, message, head[1]);
    g_clear_error(error);
    g_set_error_literal(error, MCMC_ERROR, head[0], message);
    return false;
}

Post *post_new(MPI_Comm comm)
{
    /* A kill can leave this component's semaphore behind, and the next open of the file then hangs. Open MPI reads the
     * variable when it first opens a file. */
    g_setenv("OMPI_MCA_sharedfp", "^sm", FALSE);
    Post *post = g_new0(Post, 1);
    post->team = (Team){.broadcast = broadcast, .agree = agree};
    MPI_Comm_dup(comm, &post->comm);
    MPI_Comm_rank(comm, &post->team.rank);
    MPI_Comm_size(comm, &post->team.size);
    return post;
}

void post_free(Post *post)
{
    post_flush(post);
    meet(post);
    MPI_Comm_free(&post->comm);
    g_free(post);
}

void post_send(Post *post, int to, int tag, GBytes *body)
{
    Transfer *transfer = g_new0(Transfer, 1);
    transfer->letter.body = body ? g_bytes_ref(body) : g_bytes_new(NULL, 0);
    size_t size = 0;
    const void *data = g_bytes_get_data(transfer->letter.body, &size);
    MPI_Isend(data, size, MPI_BYTE, to, tag, post->comm, &transfer->request);
    g_queue_push_tail(&post->sending, transfer);
}

void post_send_to_others(Post *post, int tag, GBytes *body)
{
    for (int rank = 0; rank < post->team.size; rank++)
        if (rank != post->team.rank)
            post_send(post, rank, tag, body);
}

static bool take_oldest(GQueue *transfers, Letter *letter)
{
    Transfer *oldest = g_queue_peek_head(transfers);
    if (!oldest || !is_complete(&oldest->request))
        return false;
    *letter = oldest->letter;
    g_free(g_queue_pop_head(transfers));
    return true;
}

static bool all_sent(Post *post)
{
    for (Letter letter; take_oldest(&post->sending, &letter);)
        g_bytes_unref(letter.body);
    return !post->sending.length;
}

void post_flush(Post *post)
{
    for (const double since = clock_seconds(); !all_sent(post);)
        doze(since);
}

static bool start_receiving(Post *post)
{
    int found = 0, size = 0;
    MPI_Message message;
    MPI_Status status;
    /* A probe that finds nothing takes in what has arrived, which only the next probe sees. */
    for (int attempt = 0; attempt < 2 && !found; attempt++)
        MPI_Improbe(MPI_ANY_SOURCE, MPI_ANY_TAG, post->comm, &found, &message, &status);
    if (!found)
        return false;
    MPI_Get_count(&status, MPI_BYTE, &size);
    void *data = g_malloc(size);
    Transfer *transfer = g_new(Transfer, 1);
    transfer->letter = (Letter){status.MPI_SOURCE, status.MPI_TAG, g_bytes_new_take(data, size)};
    MPI_Imrecv(data, size, MPI_BYTE, &message, &transfer->request);
    g_queue_push_tail(&post->receiving, transfer);
    return true;
}

bool post_poll(Post *post, Letter *letter)
{
    if (post->team.size == 1)
        return false;
    all_sent(post);
    do {
        if (take_oldest(&post->receiving, letter))
            return true;
    } while (start_receiving(post));
    return false;
}

Letter post_wait(Post *post)
{
    Letter letter;
    for (const double since = clock_seconds(); !post_poll(post, &letter);)
        post_doze(post, since);
    return letter;
}

void post_gather(Post *post, const void *mine, size_t size, void *all)
{
    const int own = size;
    g_autofree int *sizes = g_new0(int, post->team.size);
    g_autofree int *offsets = g_new0(int, post->team.size);
    meet(post);
    MPI_Gather(&own, 1, MPI_INT, sizes, 1, MPI_INT, 0, post->comm);
    for (int rank = 1; rank < post->team.size; rank++)
        offsets[rank] = offsets[rank - 1] + sizes[rank - 1];
    MPI_Gatherv(mine, own, MPI_BYTE, all, sizes, offsets, MPI_BYTE, 0, post->comm);
}

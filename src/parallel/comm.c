#include "parallel/comm.h"

#include <sched.h>
#include <string.h>

#include "base/clock.h"

typedef struct {
    MPI_Request request;
    Message message;
} Transfer;

static const double LONGEST_SLEEP = 10e-3;

static void doze(double since, double longest)
{
    /* Waking late costs at most this share of the wait. Below the shortest sleep, the system's timer is too coarse. */
    const double share = 1.0 / 32, shortest = 50e-6;
    const double waited = clock_seconds() - since;
    if (waited < 4 * shortest)
        sched_yield();
    else
        g_usleep(1e6 * CLAMP(share * waited, shortest, longest));
}

void comm_sleep(const Comm *comm, double since, double longest)
{
    doze(comm->receiving.length ? (since + 7 * clock_seconds()) / 8 : since, longest);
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
        doze(since, LONGEST_SLEEP);
}

static void meet(const Comm *comm)
{
    MPI_Request request;
    MPI_Ibarrier(comm->mpi, &request);
    await(&request);
}

static void broadcast_from(const Comm *comm, int root, char *data, size_t size)
{
    const size_t small = 4096, largest = 1 << 30;
    if (size <= small) {
        MPI_Request request;
        MPI_Ibcast(data, size, MPI_BYTE, root, comm->mpi, &request);
        await(&request);
        return;
    }
    meet(comm);
    for (size_t sent = 0; sent < size; sent += largest)
        MPI_Bcast(data + sent, MIN(largest, size - sent), MPI_BYTE, root, comm->mpi);
}

static void broadcast(const Team *team, void *data, size_t size)
{
    broadcast_from((const Comm *)team, 0, data, size);
}

static bool agree(const Team *team, GError **error)
{
    const Comm *comm = (const Comm *)team;
    int first = *error ? team->rank : team->size;
    MPI_Request request;
    MPI_Iallreduce(MPI_IN_PLACE, &first, 1, MPI_INT, MPI_MIN, comm->mpi, &request);
    await(&request);
    if (first == team->size)
        return true;

    const bool mine = first == team->rank && *error;
    size_t head[] = {mine ? error_status(*error) : 0, mine ? strlen((*error)->message) + 1 : 0};
    broadcast_from(comm, first, (char *)head, sizeof head);
    g_autofree char *message = mine ? g_strdup((*error)->message) : g_malloc(head[1]);
    broadcast_from(comm, first, message, head[1]);
    g_clear_error(error);
    g_set_error_literal(error, MCMC_ERROR, head[0], message);
    return false;
}

static GBytes *gather(const Team *team, GBytes *own)
{
    const Comm *comm = (const Comm *)team;
    const int size = (int)g_bytes_get_size(own), ranks = team->rank ? 1 : team->size;
    g_autofree int *sizes = g_new0(int, ranks), *offsets = g_new0(int, ranks + 1);
    meet(comm);
    MPI_Gather(&size, 1, MPI_INT, sizes, 1, MPI_INT, 0, comm->mpi);
    for (int rank = 0; rank < ranks; rank++)
        offsets[rank + 1] = offsets[rank] + sizes[rank];
    void *all = g_malloc(offsets[ranks]);
    MPI_Gatherv(g_bytes_get_data(own, NULL), size, MPI_BYTE, all, sizes, offsets, MPI_BYTE, 0, comm->mpi);
    return g_bytes_new_take(all, offsets[ranks]);
}

Comm *comm_new(MPI_Comm mpi)
{
    /* A kill can leave this component's semaphore behind, and the next open of the file then hangs. Open MPI reads the
     * variable when it first opens a file. */
    g_setenv("OMPI_MCA_sharedfp", "^sm", FALSE);
    Comm *comm = g_new0(Comm, 1);
    comm->team = (Team){.broadcast = broadcast, .agree = agree, .gather = gather};
    int level = MPI_THREAD_SINGLE;
    MPI_Query_thread(&level);
    comm->allows_thread = level >= MPI_THREAD_SERIALIZED;
    MPI_Comm_dup(mpi, &comm->mpi);
    MPI_Comm_rank(mpi, &comm->team.rank);
    MPI_Comm_size(mpi, &comm->team.size);
    return comm;
}

void comm_free(Comm *comm)
{
    comm_flush(comm);
    meet(comm);
    MPI_Comm_free(&comm->mpi);
    g_free(comm);
}

void comm_send(Comm *comm, int to, int tag, GBytes *body)
{
    Transfer *transfer = g_new0(Transfer, 1);
    transfer->message = (Message){comm->team.rank, tag, body ? g_bytes_ref(body) : g_bytes_new(NULL, 0)};
    if (to == comm->team.rank) {
        transfer->request = MPI_REQUEST_NULL;
        g_queue_push_tail(&comm->own, transfer);
        return;
    }
    size_t size = 0;
    const void *data = g_bytes_get_data(transfer->message.body, &size);
    MPI_Isend(data, size, MPI_BYTE, to, tag, comm->mpi, &transfer->request);
    g_queue_push_tail(&comm->sending, transfer);
}

void comm_send_to_others(Comm *comm, int tag, GBytes *body)
{
    for (int rank = 0; rank < comm->team.size; rank++)
        if (rank != comm->team.rank)
            comm_send(comm, rank, tag, body);
}

static bool take_oldest(GQueue *transfers, Message *message)
{
    Transfer *oldest = g_queue_peek_head(transfers);
    if (!oldest || (oldest->request != MPI_REQUEST_NULL && !is_complete(&oldest->request)))
        return false;
    *message = oldest->message;
    g_free(g_queue_pop_head(transfers));
    return true;
}

static bool all_sent(Comm *comm)
{
    for (Message message; take_oldest(&comm->sending, &message);)
        g_bytes_unref(message.body);
    return !comm->sending.length;
}

void comm_flush(Comm *comm)
{
    for (const double since = clock_seconds(); !all_sent(comm);)
        doze(since, LONGEST_SLEEP);
}

static bool start_receiving(Comm *comm)
{
    int found = 0, size = 0;
    MPI_Message message;
    MPI_Status status;
    /* A probe that finds nothing takes in what has arrived, which only the next probe sees. */
    for (int attempt = 0; attempt < 2 && !found; attempt++)
        MPI_Improbe(MPI_ANY_SOURCE, MPI_ANY_TAG, comm->mpi, &found, &message, &status);
    if (!found)
        return false;
    MPI_Get_count(&status, MPI_BYTE, &size);
    void *data = g_malloc(size);
    Transfer *transfer = g_new(Transfer, 1);
    transfer->message = (Message){status.MPI_SOURCE, status.MPI_TAG, g_bytes_new_take(data, size)};
    MPI_Imrecv(data, size, MPI_BYTE, &message, &transfer->request);
    g_queue_push_tail(&comm->receiving, transfer);
    return true;
}

bool comm_poll(Comm *comm, Message *message)
{
    if (take_oldest(&comm->own, message))
        return true;
    if (comm->team.size == 1)
        return false;
    all_sent(comm);
    do {
        if (take_oldest(&comm->receiving, message))
            return true;
    } while (start_receiving(comm));
    return false;
}

bool comm_has_own_message(const Comm *comm)
{
    return comm->own.length;
}

bool comm_is_receiving(const Comm *comm)
{
    return comm->receiving.length;
}

#include "plugin/channel.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/socket.h>

/* Most messages then take one system call. */
enum { FIRST_CAPACITY = 4096 };

bool channel_send(const Channel *channel, MessageKind kind, const void *payload, size_t size)
{
    uint64_t header[] = {kind, size};
    struct iovec parts[] = {{header, sizeof header}, {(void *)payload, size}};
    while (parts[0].iov_len || parts[1].iov_len) {
        ssize_t sent = sendmsg(channel->socket, &(struct msghdr){.msg_iov = parts, .msg_iovlen = 2}, MSG_NOSIGNAL);
        if (sent < 0 && errno != EINTR)
            return false;
        for (struct iovec *part = parts; part < parts + 2 && sent > 0; part++) {
            const size_t done = (size_t)sent < part->iov_len ? (size_t)sent : part->iov_len;
            part->iov_base = (char *)part->iov_base + done;
            part->iov_len -= done;
            sent -= (ssize_t)done;
        }
    }
    return true;
}

static bool reserve(Channel *channel, size_t size)
{
    if (size <= channel->capacity)
        return true;
    WorkerMessage *larger = realloc(channel->message, size + 1);
    if (!larger)
        return false;
    channel->message = larger;
    channel->capacity = size;
    return true;
}

const WorkerMessage *channel_receive(Channel *channel, bool (*keep_waiting)(void *context), void *context)
{
    if (!reserve(channel, FIRST_CAPACITY))
        return NULL;
    size_t held = 0, needed = sizeof(WorkerMessage);
    while (held < needed) {
        const ssize_t got = recv(channel->socket, (char *)channel->message + held, channel->capacity - held, 0);
        if (got < 0 && (errno == EINTR || (errno == EAGAIN && keep_waiting && keep_waiting(context))))
            continue;
        if (got <= 0)
            return NULL;
        held += (size_t)got;
        if (held >= sizeof(WorkerMessage))
            needed = sizeof(WorkerMessage) + channel->message->size;
        if (needed < sizeof(WorkerMessage) || !reserve(channel, needed))
            return NULL;
    }
    ((char *)channel->message)[needed] = 0;
    return channel->message;
}

/* The exchange between a rank and its worker: messages over a socket, strictly in turn. worker/worker.py mirrors it.
 * The worker's program shares this file, so it uses the C library alone. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* A worker's descriptors, after the standard three. WORKER_PROGRESS is a uint64_t that both sides map: the row in hand.
 */
enum { WORKER_SOCKET = 3, WORKER_TRACE, WORKER_PROGRESS, WORKER_CODE, WORKER_PROGRAM, WORKER_FILE_COUNT };

typedef enum {
    /* From the rank. */
    MESSAGE_CALL,     /* rows of inputs; the result has rows of a log likelihood and outputs */
    MESSAGE_GRADIENT, /* the same, and each row of the result ends with the gradient */
    MESSAGE_PROPOSE,  /* a point; the result is the log ratio and a point */
    MESSAGE_ANSWER,
    MESSAGE_NO_ANSWER,

    /* From the worker: the end of its turn. */
    MESSAGE_READY, /* Ability flags, as a uint64_t */
    MESSAGE_RESULT,
    MESSAGE_RAISED, /* text: an exception, which the worker survives */
    MESSAGE_BROKEN, /* text: a mistake that no other point would mend */

    /* From the worker: questions. A list is texts that each end with a zero byte. */
    ASK_SIZES,  /* PluginSizes */
    ASK_LAYOUT, /* JSON, for Python */
    ASK_PARAMS,
    ASK_DERIVED,
    ASK_FOLDER,
    ASK_OPTION, /* by key */
    ASK_DATA,   /* by name: rows and columns as uint64_t, the values, a list of levels */
    ASK_UNIFORM,
    ASK_NORMAL,
} MessageKind;

typedef enum { CAN_GRADIENT = 1, CAN_PROPOSE = 2, CAN_BATCH = 4 } Ability;

typedef struct {
    uint64_t params, inputs; /* the inputs are the params, then what the plugin needs */
    uint64_t outputs;        /* derived values, then what it provides */
} PluginSizes;

/* How many doubles one call gives. */
static inline size_t result_length(const PluginSizes *sizes, bool with_gradient)
{
    return 1 + sizes->outputs + (with_gradient ? sizes->params : 0);
}

typedef struct {
    uint64_t kind, size;
    double values[]; /* `size` bytes and, once received, a zero byte */
} WorkerMessage;

typedef struct {
    int socket;
    WorkerMessage *message; /* the last one received; free it with free */
    size_t capacity;
} Channel;

bool channel_send(const Channel *channel, MessageKind kind, const void *payload, size_t size);

/* Whenever the socket's time limit passes, asks `keep_waiting`. NULL if that says no, or the other side has gone. */
const WorkerMessage *channel_receive(Channel *channel, bool (*keep_waiting)(void *context), void *context);

#include "base/clock.h"
#include "engine/internal.h"

/* A rank is slow if each of its last few calls took this many times the typical, and lay so many standard deviations
 * above it in the logarithm. The typical follows about one call for each rank, so that it keeps up with all of them. */
static const double SLOW = 1.8, SLOW_DEVIATIONS = 2;
/* Calls this many times quicker than a later one, as refusals are, are soon forgotten. */
static const double FORGOTTEN_RATIO = 100;
enum { CALLS_TO_JUDGE = 3, FEWEST_REMEMBERED = 16 };

typedef struct {
    GBytes *body;
    int64_t step, arrival;
    double since;
} WaitingCall;

typedef struct {
    GQueue given;  /* GBytes: the calls that it has yet to return, in order */
    bool is_stuck; /* in the first of those, which have been left to other ranks */
    int64_t timings;
    double seconds[CALLS_TO_JUDGE];
} RankLoad;

struct CallQueue {
    Comm *comm;
    Target *target;
    int64_t epoch, arrivals;
    GSequence *waiting;

    Points *points, *part;
    size_t next_row;  /* the first that no rank has been given */
    size_t rows_left; /* without a result */

    EarlyCalls *early;
    bool *is_awaited; /* for each row: an early call for it is under way */
    bool has_news;

    double weight; /* of the timings that are remembered */
    double typical, log_variance;
    RankLoad ranks[];
};

static void waiting_free(void *data)
{
    g_bytes_unref(((WaitingCall *)data)->body);
    g_free(data);
}

CallQueue *queue_new(Comm *comm, Target *target)
{
    CallQueue *queue = g_malloc0(sizeof *queue + comm->team.size * sizeof(RankLoad));
    *queue = (CallQueue){comm, target, .waiting = g_sequence_new(waiting_free), .part = points_new(target),
                         .early = early_new(target)};
    return queue;
}

void queue_free(CallQueue *queue)
{
    for (int rank = 0; rank < queue->comm->team.size; rank++)
        queue_release(queue, rank, false);
    g_sequence_free(queue->waiting);
    points_free(queue->part);
    early_free(queue->early);
    g_free(queue->is_awaited);
    g_free(queue);
}

static void set_points(CallQueue *queue, Points *points)
{
    g_sequence_remove_range(g_sequence_get_begin_iter(queue->waiting), g_sequence_get_end_iter(queue->waiting));
    queue->epoch++;
    queue->points = points;
    queue->next_row = queue->rows_left = 0;
    g_free(queue->is_awaited);
    queue->is_awaited = g_new0(bool, points ? points_count(points) : 0);
    for (size_t row = 0; points && row < points_count(points); row++) {
        queue->is_awaited[row] =
            points_are_plain(points) && !points_is_evaluated(points, row) && early_awaits(queue->early, points, row);
        queue->rows_left += !points_is_evaluated(points, row);
    }
    queue->has_news = true;
}

int64_t queue_restart(CallQueue *queue, Points *points)
{
    early_forget(queue->early, !points);
    set_points(queue, points);
    return queue->epoch;
}

void queue_end_points(CallQueue *queue)
{
    set_points(queue, NULL);
}

bool queue_has_points_left(const CallQueue *queue)
{
    return queue->rows_left;
}

double queue_typical_seconds(const CallQueue *queue)
{
    return queue->typical;
}

void queue_add_timing(CallQueue *queue, int rank, double seconds)
{
    if (!(seconds > 0))
        return;
    RankLoad *own = &queue->ranks[rank];
    own->seconds[own->timings++ % CALLS_TO_JUDGE] = seconds;
    /* A mean of logarithms, so that stragglers barely move it. Quick calls count only for the time that they take. */
    const double ratio = queue->weight ? seconds / queue->typical : 1, weight = fmin(ratio, 1);
    queue->weight =
        fmin(queue->weight * fmin(1, FORGOTTEN_RATIO / ratio) + weight, MAX(FEWEST_REMEMBERED, queue->comm->team.size));
    const double gap = log(ratio), share = weight / queue->weight;
    queue->typical = seconds * exp((share - 1) * gap);
    queue->log_variance = (1 - share) * (queue->log_variance + share * gap * gap);
}

/* How many times the typical a rank's calls take; 1 unless it is clearly slow. Quick calls' times are mostly noise. */
static double slowness(const CallQueue *queue, const RankLoad *rank)
{
    double least = INFINITY;
    for (int i = 0; i < MIN(rank->timings, CALLS_TO_JUDGE); i++)
        least = fmin(least, rank->seconds[i]);
    const double ratio = least / queue->typical;
    const bool is_slow = rank->timings > 1 && queue->typical > POLL_SECONDS && ratio > SLOW &&
                         log(ratio) > SLOW_DEVIATIONS * sqrt(queue->log_variance);
    return is_slow ? ratio : 1;
}

bool queue_has_slow_rank(const CallQueue *queue)
{
    for (int rank = 0; rank < queue->comm->team.size; rank++)
        if (slowness(queue, &queue->ranks[rank]) > 1)
            return true;
    return false;
}

static int by_urgency(const void *a, const void *b, void *unused G_GNUC_UNUSED)
{
    const WaitingCall *first = a, *second = b;
    const int64_t lead = first->step != second->step ? first->step - second->step : first->arrival - second->arrival;
    return (lead > 0) - (lead < 0);
}

void queue_take_request(CallQueue *queue, GBytes *body)
{
    const CallHeader *header = g_bytes_get_data(body, NULL);
    if (header->epoch != queue->epoch)
        return;
    WaitingCall *call = g_new(WaitingCall, 1);
    *call = (WaitingCall){g_bytes_ref(body), header->step, queue->arrivals++, clock_seconds()};
    g_sequence_insert_sorted(queue->waiting, call, by_urgency, NULL);
}

static GBytes *pack_call(CallHeader header, const Points *points, size_t first, size_t count)
{
    Pack pack = pack_writer();
    PACK(&pack, header);
    points_pack_part(points, first, count, &pack);
    return pack_finish(&pack);
}

/* Without a result, the rows that awaited it get calls of their own. */
static void take_early(CallQueue *queue, Pack *result)
{
    points_pack(queue->part, result);
    early_put_back(queue->early, queue->part);
    for (size_t row = 0; queue->points && row < points_count(queue->points); row++) {
        if (!queue->is_awaited[row] || early_awaits(queue->early, queue->points, row))
            continue;
        queue->is_awaited[row] = false;
        if (points_is_evaluated(queue->points, row)) {
            queue->rows_left--;
        } else if (row < queue->next_row) {
            g_autoptr(GBytes) call = pack_call((CallHeader){queue->epoch, -1, .ticket = row}, queue->points, row, 1);
            queue_take_request(queue, call);
        }
    }
}

void queue_take_result(CallQueue *queue, int rank, GBytes *body)
{
    Pack pack = pack_reader(body);
    CallHeader header;
    PACK(&pack, header);
    g_bytes_unref(g_queue_pop_head(&queue->ranks[rank].given));
    queue->ranks[rank].is_stuck = false;
    queue->has_news = true;
    queue_add_timing(queue, rank, header.seconds);
    if (header.chain < 0 && header.is_early) {
        take_early(queue, &pack);
    } else if (header.epoch != queue->epoch) {
        return;
    } else if (header.chain >= 0) {
        comm_send(queue->comm, header.chain % queue->comm->team.size, TAG_ANSWER, body);
    } else if (!points_is_evaluated(queue->points, header.ticket)) {
        points_pack(queue->part, &pack);
        points_merge(queue->points, header.ticket, queue->part);
        queue->rows_left -= points_count(queue->part);
    }
}

void queue_release(CallQueue *queue, int rank, bool is_calling)
{
    RankLoad *own = &queue->ranks[rank];
    while (own->given.length > is_calling)
        g_bytes_unref(g_queue_pop_tail(&own->given));
    own->is_stuck &= is_calling;
}

bool queue_repeat(CallQueue *queue, int rank)
{
    RankLoad *own = &queue->ranks[rank];
    if (own->is_stuck || !own->given.length || queue->comm->team.size == 1)
        return false;
    own->is_stuck = true;
    const int64_t before = queue->arrivals;
    for (const GList *link = own->given.head; link; link = link->next) {
        const CallHeader *header = g_bytes_get_data(link->data, NULL);
        if (header->chain < 0 && header->is_early) {
            Pack pack = pack_reader(link->data);
            PACK(&pack, (CallHeader){0});
            take_early(queue, &pack);
            continue;
        }
        /* The step marks a repeat, so that a point at which the likelihood never ends holds two ranks at most. */
        if (header->step < 0 && !link->prev)
            continue;
        const size_t size = g_bytes_get_size(link->data);
        CallHeader *copy = g_memdup2(header, size);
        copy->step = link->prev ? header->step : -1;
        g_autoptr(GBytes) repeat = g_bytes_new_take(copy, size);
        queue_take_request(queue, repeat);
    }
    return queue->arrivals > before;
}

bool queue_has_left(const CallQueue *queue, int rank)
{
    return queue->ranks[rank].is_stuck;
}

bool queue_has_stuck_rank(const CallQueue *queue)
{
    for (int rank = 0; rank < queue->comm->team.size; rank++)
        if (queue->ranks[rank].is_stuck)
            return true;
    return false;
}

static size_t rows_not_given(const CallQueue *queue)
{
    return queue->points ? points_count(queue->points) - queue->next_row : 0;
}

/* The seconds that a point is expected to take; infinite for a dear one before any is timed. */
static double point_seconds(const CallQueue *queue)
{
    const double for_an_operation = 1e-9;
    return queue->weight                   ? queue->typical
           : queue->target->calls_are_dear ? INFINITY
                                           : for_an_operation * queue->target->operations;
}

static bool needs_call(const CallQueue *queue, size_t row)
{
    return !points_is_evaluated(queue->points, row) && !queue->is_awaited[row];
}

/* The next rows that lack a result, or NULL. Quick calls go in chunks that are worth a message. */
static GBytes *take_chunk(CallQueue *queue)
{
    const size_t count = points_count(queue->points), ranks = queue->comm->team.size;
    while (queue->next_row < count && !needs_call(queue, queue->next_row))
        queue->next_row++;
    CallHeader header = {queue->epoch, -1, .ticket = queue->next_row};
    const size_t share = (count + ranks - 1) / ranks;
    const size_t batch = queue->points->only_prior ? share : MIN(target_batch_size_now(queue->target), share);
    const double most = fmax((double)batch, POLL_SECONDS / point_seconds(queue));
    while (queue->next_row < count && (double)(queue->next_row - header.ticket + 1) <= most &&
           needs_call(queue, queue->next_row))
        queue->next_row++;
    const size_t taken = queue->next_row - header.ticket;
    return taken ? pack_call(header, queue->points, header.ticket, taken) : NULL;
}

Foresight *queue_foresight(CallQueue *queue)
{
    if (!queue->has_news || !queue->rows_left || rows_not_given(queue))
        return NULL;
    queue->has_news = false;
    return early_begin_foresight(queue->early);
}

/* A slow rank gets a call that the others would not have begun before it has finished, or one that they have left. */
static GBytes *take_call(CallQueue *queue, double factor)
{
    const size_t place = (size_t)((factor - 1) * queue->comm->team.size);
    if (g_sequence_is_empty(queue->waiting)) {
        bool none_better = true;
        for (int rank = 0; place && rank < queue->comm->team.size; rank++)
            none_better &= queue->ranks[rank].is_stuck || slowness(queue, &queue->ranks[rank]) > 1;
        return rows_not_given(queue) > (none_better ? 0 : place) ? take_chunk(queue) : NULL;
    }
    GSequenceIter *iter = g_sequence_get_begin_iter(queue->waiting);
    if (place && clock_seconds() - ((WaitingCall *)g_sequence_get(iter))->since < factor * queue->typical)
        iter = g_sequence_get_iter_at_pos(queue->waiting, (int)MIN(place, INT_MAX));
    if (g_sequence_iter_is_end(iter))
        return NULL;
    GBytes *body = g_bytes_ref(((WaitingCall *)g_sequence_get(iter))->body);
    g_sequence_remove(iter);
    return body;
}

static void give(CallQueue *queue, int rank, GBytes *body)
{
    comm_send(queue->comm, rank, TAG_CALL, body);
    g_queue_push_tail(&queue->ranks[rank].given, body);
}

static void dispatch_early(CallQueue *queue)
{
    for (int rank = queue->comm->team.size - 1; rank >= 0; rank--) {
        if (queue->ranks[rank].given.length || slowness(queue, &queue->ranks[rank]) > 1)
            continue;
        const Points *point = early_take_wanted(queue->early);
        if (!point)
            return;
        give(queue, rank, pack_call((CallHeader){.chain = -1, .is_early = true}, point, 0, 1));
    }
}

static void dispatch_needed(CallQueue *queue, bool is_prompt)
{
    const int ranks = queue->comm->team.size;
    const bool quick = point_seconds(queue) < POLL_SECONDS;
    /* Where rank 0 would be slow to send the next, a rank gets a second call to go on with. */
    for (int depth = 1; depth <= (quick || !is_prompt ? 2 : 1); depth++)
        /* Rank 0 comes first for calls that are quicker than a message, and otherwise last. */
        for (int turn = 0; turn < ranks; turn++) {
            const size_t rows = rows_not_given(queue);
            if (g_sequence_is_empty(queue->waiting) && rows <= (depth > 1 ? (size_t)ranks : 0))
                return;
            const int rank = quick ? turn : (turn + 1) % ranks;
            RankLoad *own = &queue->ranks[rank];
            const bool is_due = !own->is_stuck && (int)own->given.length < depth && (depth == 1 || rank > 0);
            GBytes *body = is_due ? take_call(queue, slowness(queue, own)) : NULL;
            if (body)
                give(queue, rank, body);
        }
}

void queue_dispatch(CallQueue *queue, bool is_prompt)
{
    dispatch_needed(queue, is_prompt);
    if (queue->points && !rows_not_given(queue))
        dispatch_early(queue);
}

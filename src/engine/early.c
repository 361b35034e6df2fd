#include <string.h>

#include "engine/internal.h"

typedef struct {
    Points *points; /* one row, which lacks a result if the call is under way or has failed */
    bool is_back, is_used;
} EarlyCall;

typedef struct {
    int rounds_ahead;
    double theta[];
} WantedPoint;

struct EarlyCalls {
    Foresight foresight;
    const Target *target;
    GHashTable *made; /* EarlyCall by the GBytes of its theta */
    GQueue wanted;    /* WantedPoint, the nearest round first */
};

static void early_call_free(void *data)
{
    points_free(((EarlyCall *)data)->points);
    g_free(data);
}

static EarlyCall *find(const EarlyCalls *self, const double *theta)
{
    if (!g_hash_table_size(self->made))
        return NULL;
    g_autoptr(GBytes) key = g_bytes_new_static(theta, self->target->dim * sizeof *theta);
    return g_hash_table_lookup(self->made, key);
}

static const Point *foresee_point(Foresight *foresight, const double *theta, int rounds_ahead)
{
    EarlyCalls *self = (EarlyCalls *)foresight;
    const EarlyCall *call = find(self, theta);
    if (call)
        return points_is_evaluated(call->points, 0) ? points_at(call->points, 0) : NULL;
    WantedPoint *wanted = g_malloc(sizeof *wanted + self->target->dim * sizeof *theta);
    wanted->rounds_ahead = rounds_ahead;
    memcpy(wanted->theta, theta, self->target->dim * sizeof *theta);
    GList *before = self->wanted.tail;
    while (before && ((WantedPoint *)before->data)->rounds_ahead > rounds_ahead)
        before = before->prev;
    g_queue_insert_after(&self->wanted, before, wanted);
    return NULL;
}

EarlyCalls *early_new(const Target *target)
{
    EarlyCalls *self = g_new(EarlyCalls, 1);
    *self = (EarlyCalls){
        {foresee_point},
        target,
        g_hash_table_new_full(g_bytes_hash, g_bytes_equal, (GDestroyNotify)g_bytes_unref, early_call_free)};
    return self;
}

void early_free(EarlyCalls *self)
{
    g_queue_clear_full(&self->wanted, g_free);
    g_hash_table_unref(self->made);
    g_free(self);
}

Foresight *early_begin_foresight(EarlyCalls *self)
{
    g_queue_clear_full(&self->wanted, g_free);
    return &self->foresight;
}

static gboolean is_spent(void *key G_GNUC_UNUSED, void *call, void *all)
{
    return *(bool *)all || ((EarlyCall *)call)->is_used;
}

void early_forget(EarlyCalls *self, bool all)
{
    g_queue_clear_full(&self->wanted, g_free);
    g_hash_table_foreach_remove(self->made, is_spent, &all);
}

const Points *early_take_wanted(EarlyCalls *self)
{
    for (WantedPoint *next; (next = g_queue_pop_head(&self->wanted));) {
        g_autofree WantedPoint *wanted = next;
        if (find(self, wanted->theta))
            continue;
        EarlyCall *call = g_new0(EarlyCall, 1);
        call->points = points_new(self->target);
        points_add(call->points, wanted->theta, 1);
        g_hash_table_insert(self->made, g_bytes_new(wanted->theta, self->target->dim * sizeof(double)), call);
        return call->points;
    }
    return NULL;
}

void early_put_back(EarlyCalls *self, const Points *result)
{
    EarlyCall *call = find(self, points_at(result, 0)->theta);
    if (!call)
        return;
    call->is_back = true;
    points_merge(call->points, 0, result);
}

bool early_awaits(EarlyCalls *self, Points *points, size_t row)
{
    EarlyCall *call = find(self, points_at(points, row)->theta);
    if (!call)
        return false;
    call->is_used = true;
    if (points_is_evaluated(call->points, 0))
        points_merge(points, row, call->points);
    return !call->is_back;
}

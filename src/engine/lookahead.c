#include <string.h>

#include "engine/internal.h"

typedef struct {
    int64_t step;
    size_t ticket;
    Points *points;  /* one row */
    bool has_failed; /* as an early call */
} RequestedCall;

typedef struct {
    int64_t step;     /* of the transition under way, counted through the epoch */
    int64_t foreseen; /* the last step that has been looked at */
    GQueue calls;     /* RequestedCall, by step */
} ChainCalls;

struct Lookahead {
    Comm *comm;
    Target *target;
    Stepper *stepper;
    Chain *chains;
    size_t slots, tickets;
    const Assignment *assignment;
    RoundTerms terms;
    ChainCalls own[];
};

static void requested_free(void *data)
{
    points_free(((RequestedCall *)data)->points);
    g_free(data);
}

Lookahead *lookahead_new(Comm *comm, Target *target, Stepper *stepper, Chain *chains, size_t slots)
{
    Lookahead *self = g_malloc0(sizeof *self + slots * sizeof(ChainCalls));
    *self = (Lookahead){comm, target, stepper, chains, slots};
    return self;
}

void lookahead_free(Lookahead *self)
{
    for (size_t slot = 0; slot < self->slots; slot++)
        g_queue_clear_full(&self->own[slot].calls, requested_free);
    g_free(self);
}

static RequestedCall *request(Lookahead *self, size_t slot, int64_t step, const Evaluation *wanted)
{
    RequestedCall *call = g_new(RequestedCall, 1);
    *call = (RequestedCall){step, self->tickets++, points_new(self->target)};
    call->points->with_gradients = wanted->gradient;
    call->points->likelihood_weight = wanted->likelihood_weight;
    points_add(call->points, wanted->point->theta, 1);
    CallHeader header = {self->terms.epoch, self->chains[slot].walker.chain, step, call->ticket,
                         .is_early = step > self->own[slot].step};
    Pack pack = pack_writer();
    PACK(&pack, header);
    points_pack(call->points, &pack);
    send_packed(self->comm, 0, TAG_REQUEST, &pack);
    return call;
}

static void foresee(Lookahead *self, size_t slot)
{
    Kernel *kernel = stepper_kernel(self->stepper, &self->assignment->round);
    const Chain *chain = &self->chains[slot];
    ChainCalls *own = &self->own[slot];
    const int64_t left = self->assignment->round.steps + self->assignment->likely_steps - chain->round.transitions - 1;
    const int64_t last = own->step + MIN(left, self->terms.lookahead);
    g_autofree Point *point = g_malloc(self->target->point_size);
    for (own->foreseen = MAX(own->foreseen, own->step); own->foreseen < last;)
        if (kernel->type->foresee(kernel, &chain->walker, ++own->foreseen - own->step, point->theta))
            g_queue_push_tail(&own->calls, request(self, slot, own->foreseen, &(Evaluation){point, NULL, 1}));
}

/* The call for what the chain asks now, whether it was foreseen or not. One that failed early is made again, and its
 * failure then counts. */
static RequestedCall *call_for(Lookahead *self, size_t slot, const Evaluation *wanted)
{
    ChainCalls *own = &self->own[slot];
    for (RequestedCall *call; (call = g_queue_peek_head(&own->calls)) && call->step <= own->step;) {
        if (!call->has_failed &&
            memcmp(points_at(call->points, 0)->theta, wanted->point->theta, self->target->dim * sizeof(double)) == 0)
            return call;
        requested_free(g_queue_pop_head(&own->calls));
    }
    g_queue_push_head(&own->calls, request(self, slot, own->step, wanted));
    return g_queue_peek_head(&own->calls);
}

/* Moves a chain as far as its results reach. */
static bool advance(Lookahead *self, size_t slot, GError **error)
{
    const Chain *chain = &self->chains[slot];
    while (chain->round.transitions < self->assignment->round.steps) {
        Evaluation evaluation = stepper_ask(self->stepper, slot);
        const Points *points = call_for(self, slot, &evaluation)->points;
        foresee(self, slot);
        if (!points_is_evaluated(points, 0))
            return true;
        memcpy(evaluation.point, points_at(points, 0), self->target->point_size);
        evaluation.gradient = evaluation.gradient ? (double *)points_gradient(points, 0) : NULL;
        evaluation.outcome = points_outcome(points, 0);
        evaluation.cost = points_cost(points, 0);
        const int64_t before = chain->round.transitions;
        if (!stepper_tell(self->stepper, slot, &evaluation, error))
            return false;
        self->own[slot].step += chain->round.transitions - before;
        requested_free(g_queue_pop_head(&self->own[slot].calls));
    }
    return true;
}

bool lookahead_begin(Lookahead *self, const Assignment *assignment, RoundTerms terms, GError **error)
{
    for (size_t slot = 0; terms.epoch != self->terms.epoch && slot < self->slots; slot++) {
        g_queue_clear_full(&self->own[slot].calls, requested_free);
        self->own[slot] = (ChainCalls){self->chains[slot].round.transitions};
    }
    self->assignment = assignment;
    self->terms = terms;
    for (size_t slot = 0; slot < self->slots; slot++)
        if (!advance(self, slot, error))
            return false;
    return true;
}

bool lookahead_take_answer(Lookahead *self, Pack *answer, GError **error)
{
    CallHeader header;
    PACK(answer, header);
    const size_t slot = header.chain / self->comm->team.size;
    for (GList *link = self->own[slot].calls.head; link; link = link->next) {
        RequestedCall *call = link->data;
        if (call->ticket == header.ticket) {
            points_pack(call->points, answer);
            call->has_failed = !points_is_evaluated(call->points, 0);
            return advance(self, slot, error);
        }
    }
    return true;
}

#include "engine/stepper.h"

#include "method/auto.h"
#include "numeric/dense.h"

void assignment_pack(Assignment *assignment, Pack *pack)
{
    round_pack(&assignment->round, pack);
    PACK(pack, assignment->first_iteration);
    PACK(pack, assignment->stride);
    PACK(pack, assignment->likely_steps);
}

struct Stepper {
    Target *target;
    Recorder *recorder;
    size_t slots;

    Kernel *kernel;
    GBytes *tuning;
    const Assignment *assignment;

    Chain *chains;
    size_t *runners; /* the slots with steps left */
    size_t runner_count, next_runner;

    Evaluation *batch;
    size_t *batch_slots, batch_count;
    double *gradients;
};

Stepper *stepper_new(Target *target, Recorder *recorder, size_t slots)
{
    const size_t batch_size = MIN(target->batch_size, slots);
    Stepper *stepper = g_new(Stepper, 1);
    *stepper = (Stepper){
        .target = target,
        .recorder = recorder,
        .slots = slots,
        .runners = g_new(size_t, slots),
        .batch = g_new(Evaluation, batch_size),
        .batch_slots = g_new(size_t, batch_size),
        .gradients = dense_new(batch_size * target->dim),
    };
    return stepper;
}

static void drop_kernel(Stepper *stepper)
{
    g_clear_pointer(&stepper->kernel, kernel_close);
    g_clear_pointer(&stepper->tuning, g_bytes_unref);
}

void stepper_free(Stepper *stepper)
{
    drop_kernel(stepper);
    FREE_ALL(stepper->runners, stepper->batch, stepper->batch_slots, stepper->gradients, stepper);
}

Kernel *stepper_kernel(Stepper *stepper, const Round *round)
{
    if (round->kind == ROUND_SEARCH)
        return NULL;
    const bool unchanged = stepper->kernel && g_str_equal(stepper->kernel->type->name, round->kernel) &&
                           g_bytes_equal(stepper->tuning, round->tuning);
    if (!unchanged) {
        drop_kernel(stepper);
        hierarchy_restore(stepper->target->hierarchy, round->coordinates);
        stepper->kernel = kernel_open(kernel_types, round->kernel, stepper->target, round->tuning);
        stepper->tuning = g_bytes_ref(round->tuning);
    }
    return stepper->kernel;
}

void stepper_begin(Stepper *stepper, const Assignment *assignment, Chain *chains)
{
    stepper->chains = chains;
    stepper->assignment = assignment;
    stepper->runner_count = stepper->next_runner = 0;
    for (size_t slot = 0; slot < stepper->slots; slot++) {
        Chain *chain = &chains[slot];
        if (chain->round.transitions >= assignment->round.steps)
            continue;
        walker_resize_scratch(&chain->walker, stepper_kernel(stepper, &assignment->round)->scratch_length);
        chain->private_length = stepper->kernel->private_length;
        chain->keeps_private = true;
        chain->request = chain->request ?: g_malloc0(stepper->target->point_size);
        stepper->runners[stepper->runner_count++] = slot;
    }
}

bool stepper_is_done(const Stepper *stepper)
{
    return !stepper->runner_count;
}

static void count_transition(Tally *tally, const Transition *transition)
{
    tally->transitions++;
    tally->acceptance += transition->acceptance;
    tally->divergences += transition->diverged;
}

static bool end_transition(Stepper *stepper, size_t slot, const Transition *transition, GError **error)
{
    const Assignment *assignment = stepper->assignment;
    Chain *chain = &stepper->chains[slot];
    const int64_t iteration = assignment->first_iteration + chain->round.transitions;
    count_transition(&chain->round, transition);
    if (!assignment->stride)
        return true;
    count_transition(&chain->unstored, transition);
    if (assignment->stride > 1 && (iteration + 1) % assignment->stride)
        return true;
    const DrawKind kind = assignment->round.kind == ROUND_SAMPLING ? DRAWS_POSTERIOR : DRAWS_WARMUP;
    return recorder_add(stepper->recorder, slot, chain, kind, iteration, transition, error);
}

static void retire(Stepper *stepper, size_t slot)
{
    size_t kept = 0;
    for (size_t r = 0; r < stepper->runner_count; r++)
        if (stepper->runners[r] != slot)
            stepper->runners[kept++] = stepper->runners[r];
    stepper->runner_count = kept;
}

static inline void ask(Stepper *stepper, Chain *chain, double *gradient, Evaluation *request)
{
    Walker *walker = &chain->walker;
    *request = (Evaluation){
        .point = chain->request,
        .gradient = stepper->kernel->needs_gradient ? gradient : NULL,
        .likelihood_weight = chain->is_waiting ? chain->request_weight : 1,
        .from = isfinite(walker->point->log_prior) ? walker->point : NULL,
        .chain = walker->chain,
    };
    if (!chain->is_waiting)
        stepper->kernel->type->ask(stepper->kernel, walker, request);
    chain->is_waiting = true;
    chain->request_weight = request->likelihood_weight;
}

Evaluation stepper_ask(Stepper *stepper, size_t slot)
{
    Evaluation request;
    ask(stepper, &stepper->chains[slot], stepper->gradients, &request);
    return request;
}

bool stepper_tell(Stepper *stepper, size_t slot, const Evaluation *result, GError **error)
{
    Chain *chain = &stepper->chains[slot];
    Transition transition = {0};
    chain->is_waiting = false;
    chain_count(chain, stepper->target, result);
    if (!stepper->kernel->type->tell(stepper->kernel, &chain->walker, result, &transition))
        return true;
    if (!end_transition(stepper, slot, &transition, error))
        return false;
    if (chain->round.transitions == stepper->assignment->round.steps)
        retire(stepper, slot);
    return true;
}

/* Chains take turns, so that they stay about equally long and a stopped run shows most of its draws. */
const Evaluation *stepper_ask_batch(Stepper *stepper, size_t *count)
{
    const size_t worthwhile = target_batch_size_now(stepper->target);
    *count = stepper->batch_count = MIN(worthwhile, stepper->runner_count);
    for (size_t i = 0; i < *count; i++) {
        if (stepper->next_runner >= stepper->runner_count)
            stepper->next_runner = 0;
        const size_t slot = stepper->batch_slots[i] = stepper->runners[stepper->next_runner++];
        ask(stepper, &stepper->chains[slot], stepper->gradients + i * stepper->target->dim, &stepper->batch[i]);
    }
    return stepper->batch;
}

bool stepper_evaluate_batch(Stepper *stepper, GError **error)
{
    if (!target_evaluate(stepper->target, stepper->batch, stepper->batch_count, error))
        return false;
    for (size_t i = 0; i < stepper->batch_count; i++)
        if (!stepper_tell(stepper, stepper->batch_slots[i], &stepper->batch[i], error))
            return false;
    return true;
}

void stepper_abandon(Stepper *stepper)
{
    stepper->batch_count = 0;
}

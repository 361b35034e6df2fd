#include "engine/stepper.h"

#include "method/auto.h"
#include "numeric/dense.h"

void assignment_pack(Assignment *assignment, Pack *pack)
{
    round_pack(&assignment->round, pack);
    PACK(pack, assignment->first_iteration);
    PACK(pack, assignment->stride);
}

typedef struct {
    Chain *chain;
    size_t slot;
} Lane;

struct Stepper {
    Target *target;
    Recorder *recorder;
    size_t slots;

    Kernel *kernel;
    GBytes *tuning;
    const Assignment *assignment;

    Lane *runners; /* those with steps left */
    size_t runner_count, next_runner;

    Evaluation *batch;
    char *points;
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
        .runners = g_new(Lane, slots),
        .batch = g_new(Evaluation, batch_size),
        .points = g_malloc0(batch_size * target->point_size),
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
    FREE_ALL(stepper->runners, stepper->batch, stepper->points, stepper->gradients, stepper);
}

const Kernel *stepper_kernel(Stepper *stepper, const Round *round)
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

void stepper_begin(Stepper *stepper, const Assignment *assignment, Chain *chains, size_t spacing)
{
    stepper->assignment = assignment;
    stepper->runner_count = stepper->next_runner = 0;
    for (size_t slot = 0; slot < stepper->slots; slot++) {
        Chain *chain = &chains[slot * spacing];
        if (chain->round.transitions >= assignment->round.steps)
            continue;
        walker_resize_scratch(&chain->walker, stepper_kernel(stepper, &assignment->round)->scratch_length);
        stepper->runners[stepper->runner_count++] = (Lane){chain, slot};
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

static bool end_transition(Stepper *stepper, const Lane *runner, const Transition *transition, GError **error)
{
    const Assignment *assignment = stepper->assignment;
    Chain *chain = runner->chain;
    const int64_t iteration = assignment->first_iteration + chain->round.transitions;
    count_transition(&chain->round, transition);
    if (!assignment->stride)
        return true;
    count_transition(&chain->unstored, transition);
    if (assignment->stride > 1 && (iteration + 1) % assignment->stride)
        return true;
    const DrawKind kind = assignment->round.kind == ROUND_SAMPLING ? DRAWS_POSTERIOR : DRAWS_WARMUP;
    return recorder_add(stepper->recorder, runner->slot, chain, kind, iteration, transition, error);
}

static void retire_finished(Stepper *stepper)
{
    size_t kept = 0;
    for (size_t r = 0; r < stepper->runner_count; r++)
        if (stepper->runners[r].chain->round.transitions < stepper->assignment->round.steps)
            stepper->runners[kept++] = stepper->runners[r];
    stepper->runner_count = kept;
}

/* Chains take turns, so that they stay about equally long and a stopped run shows most of its draws. */
static const Lane *take_turn(Stepper *stepper)
{
    if (stepper->next_runner >= stepper->runner_count)
        stepper->next_runner = 0;
    return &stepper->runners[stepper->next_runner++];
}

bool stepper_advance(Stepper *stepper, GError **error)
{
    Target *target = stepper->target;
    Kernel *kernel = stepper->kernel;
    const size_t worthwhile = target_batch_size_now(target);
    const size_t count = MIN(worthwhile, stepper->runner_count), first_turn = stepper->next_runner;
    for (size_t i = 0; i < count; i++) {
        Walker *walker = &take_turn(stepper)->chain->walker;
        stepper->batch[i] = (Evaluation){
            .point = (Point *)(stepper->points + i * target->point_size),
            .gradient = kernel->needs_gradient ? stepper->gradients + i * target->dim : NULL,
            .likelihood_weight = 1,
            .from = isfinite(walker->point->log_prior) ? walker->point : NULL,
            .chain = walker->chain,
        };
        kernel->type->ask(kernel, walker, &stepper->batch[i]);
    }
    if (!target_evaluate(target, stepper->batch, count, error))
        return false;

    bool some_finished = false;
    stepper->next_runner = first_turn;
    for (size_t i = 0; i < count; i++) {
        const Lane *runner = take_turn(stepper);
        Transition transition = {0};
        chain_count(runner->chain, target, &stepper->batch[i]);
        if (!kernel->type->tell(kernel, &runner->chain->walker, &stepper->batch[i], &transition))
            continue;
        if (!end_transition(stepper, runner, &transition, error))
            return false;
        some_finished |= runner->chain->round.transitions == stepper->assignment->round.steps;
    }
    if (some_finished)
        retire_finished(stepper);
    return true;
}

/* Momenta and forces are whitened, so the mass is 1. The trajectory doubles by one subtree at a time, and a subtree
 * grows leaf by leaf on a stack of spans that merge like the digits of a binary counter. */
#include "kernel/nuts.h"

#include <math.h>
#include <string.h>

#include "model/space.h"
#include "numeric/dense.h"

static const double DIVERGENT_ERROR = 1000; /* in energy, as in Stan */
/* A trajectory that meets zero density with less error than this ran into an edge; it did not blow up. */
static const double CALM_ERROR = 10;
static const double LARGEST_LOG_WEIGHT = 300; /* leaves room to add weights up without logarithms */
static const double SMALLEST_STEP_FACTOR = 1. / 16;
static const double STEERING_GAIN = 0.7;  /* acceptance falls by about 0.4 as ln(step size) rises by 1 */
static const double CLEAR_VERDICT = 0.01; /* an acceptance this near 0 or 1 says nothing of how far off the step is */
enum { LONGEST_STREAK = 8, DEEPEST = 30 };

typedef struct {
    Kernel kernel;
    NutsTuning tuning;
    size_t dim, padded, quads;
    Space *space;
    /* The few axes that are not plain, as a space of their own, and where each belongs. */
    Space *bent;
    size_t *bent_index;
    bool has_periodic;
    double *work, *stretched, *bent_values, *bent_gradient;
} Nuts;

typedef enum { STAGE_FETCH, STAGE_REST, STAGE_TRAVEL } Stage;
typedef enum { ENDED_TURNING, ENDED_DEEP, ENDED_AT_WALL, ENDED_UNSTABLE } Ending;

typedef struct {
    double log_density, energy;
} Heights;

/* The head of a walker's scratch. A Point for the subtree's candidate comes last, after the vectors. */
typedef struct {
    Stage stage;
    int depth, side, streak;
    uint32_t leaves, steps; /* in this subtree, and in the whole trajectory */
    uint64_t sides;         /* a random bit for each doubling */
    bool out_of_range;
    double step_size, step, log_jacobian;
    double first_energy, last_error, acceptance;
    double unit_energy, weight, subtree_weight; /* a leaf weighs exp(unit_energy - its energy) */
    Heights chosen, candidate;
} State;

/* The vectors. A place is x and its force, and an end is a place and its momentum. A span is its first and last
 * momenta and the sum of all. */
enum { POSITION, FORCE, MOMENTUM, PLACE_SIZE = MOMENTUM, END_SIZE };
enum { FIRST, LAST, SUM, SPAN_SIZE };
enum {
    CHOSEN = 0,
    CANDIDATE = CHOSEN + PLACE_SIZE,
    ENDS = CANDIDATE + PLACE_SIZE,
    JOINT = ENDS + 2 * END_SIZE, /* the momentum at the end that the subtree grows from */
    TOTAL,                       /* the sum of momenta before the subtree */
    SPANS,
};

typedef struct {
    const Quad *first, *last, *sum;
} Span;

INLINE Quad *vector(const Nuts *nuts, State *state, size_t index)
{
    return (Quad *)(state + 1) + index * nuts->quads;
}

INLINE Quad *end_vector(const Nuts *nuts, State *state, int side, int part)
{
    return vector(nuts, state, ENDS + side * END_SIZE + part);
}

INLINE Quad *span_vector(const Nuts *nuts, State *state, int slot, int part)
{
    return vector(nuts, state, SPANS + slot * SPAN_SIZE + part);
}

INLINE Point *candidate_point(const Nuts *nuts, State *state)
{
    return (Point *)span_vector(nuts, state, nuts->tuning.max_depth, FIRST);
}

INLINE const Metric *metric_of(const Nuts *nuts, const Walker *walker)
{
    return nuts->tuning.metrics[nuts->tuning.metric_count > 1 ? walker->chain : 0];
}

INLINE void copy(Quad *to, const Quad *from, size_t quads)
{
    for (size_t i = 0; i < quads; i++)
        to[i] = from[i];
}

INLINE double total(const Quad *sums)
{
    return ((*sums)[0] + (*sums)[2]) + ((*sums)[1] + (*sums)[3]);
}

INLINE const Quad *stretch(Nuts *nuts, const Metric *metric, const Quad *values)
{
    if (!metric->rank)
        return values;
    metric_stretch(metric, (const double *)values, nuts->stretched);
    return (const Quad *)nuts->stretched;
}

static void find_bent_axes(Nuts *nuts)
{
    nuts->bent = g_malloc0(sizeof(Space) + nuts->dim * sizeof(Axis));
    nuts->bent_index = g_new(size_t, nuts->dim);
    for (size_t i = 0; i < nuts->dim; i++) {
        const Axis *axis = &nuts->space->axes[i];
        nuts->has_periodic |= axis->kind == AXIS_PERIODIC;
        if (axis->kind == AXIS_PLAIN)
            continue;
        nuts->bent_index[nuts->bent->dim] = i;
        nuts->bent->axes[nuts->bent->dim++] = *axis;
    }
}

static Kernel *nuts_open(Target *target, Pack *tuning)
{
    Nuts *nuts = g_new0(Nuts, 1);
    nuts_tuning_pack(&nuts->tuning, tuning);
    nuts->tuning.max_depth = CLAMP(nuts->tuning.max_depth, 1, DEEPEST);
    nuts->dim = target->dim;
    nuts->padded = quad_padded(target->dim);
    nuts->quads = nuts->padded / QUAD;
    nuts->space = space_new(target, SPACE_UNBOUNDED);
    find_bent_axes(nuts);
    nuts->work = dense_new(nuts->padded);
    nuts->stretched = dense_new(nuts->padded);
    nuts->bent_values = dense_new(2 * nuts->dim);
    nuts->bent_gradient = dense_new(nuts->dim);
    const size_t vectors = SPANS + SPAN_SIZE * nuts->tuning.max_depth;
    nuts->kernel = (Kernel){
        .type = &kernel_nuts,
        .target = target,
        .scratch_length = (sizeof(State) + target->point_size) / sizeof(double) + vectors * nuts->padded,
        .needs_gradient = true,
    };
    return &nuts->kernel;
}

static void nuts_close(Kernel *kernel)
{
    Nuts *nuts = (Nuts *)kernel;
    nuts_tuning_clear(&nuts->tuning);
    g_free(nuts->space);
    g_free(nuts->bent);
    g_free(nuts->bent_index);
    g_free(nuts->work);
    g_free(nuts->stretched);
    g_free(nuts->bent_values);
    g_free(nuts->bent_gradient);
    g_free(nuts);
}

/* Returns false if rounding put theta on a bound, where the density may be infinite. */
INLINE bool place(Nuts *nuts, const double *x, double *theta, double *log_jacobian)
{
    const size_t count = nuts->bent->dim;
    double *bent_x = nuts->bent_values, *bent_theta = bent_x + count;
    memcpy(theta, x, nuts->dim * sizeof *x);
    for (size_t i = 0; i < count; i++)
        bent_x[i] = x[nuts->bent_index[i]];
    *log_jacobian = count ? space_to_theta(nuts->bent, bent_x, bent_theta) : 0;
    bool inside = true;
    for (size_t i = 0; i < count; i++) {
        const Axis *axis = &nuts->bent->axes[i];
        theta[nuts->bent_index[i]] = bent_theta[i];
        inside &= (bent_theta[i] > axis->lower && bent_theta[i] < axis->upper) || axis->kind == AXIS_PERIODIC;
    }
    return inside;
}

INLINE void find_force(Nuts *nuts, const Metric *metric, const Evaluation *result, Quad *force)
{
    const size_t count = nuts->bent->dim;
    double *scaled = metric->rank ? nuts->work : (double *)force;
    const double *gradient = result->gradient, *scale = metric->scale;
#pragma omp simd
    for (size_t i = 0; i < nuts->dim; i++)
        scaled[i] = scale[i] * gradient[i];
    for (size_t i = 0; i < count; i++) {
        nuts->bent_values[i] = result->point->theta[nuts->bent_index[i]];
        nuts->bent_gradient[i] = gradient[nuts->bent_index[i]];
    }
    if (count)
        space_pull_gradient(nuts->bent, nuts->bent_values, nuts->bent_gradient);
    for (size_t i = 0; i < count; i++)
        scaled[nuts->bent_index[i]] = scale[nuts->bent_index[i]] * nuts->bent_gradient[i];
    if (metric->rank)
        metric_stretch(metric, scaled, (double *)force);
}

INLINE void begin_subtree(const Nuts *nuts, State *state)
{
    state->side = (int)(state->sides >> state->depth & 1);
    state->step = state->side ? fabs(state->step) : -fabs(state->step);
    state->leaves = 0;
    state->subtree_weight = 0;
    copy(vector(nuts, state, JOINT), end_vector(nuts, state, state->side, MOMENTUM), nuts->quads);
}

INLINE void begin_trajectory(const Nuts *nuts, State *state, Random *random)
{
    Quad *momentum = vector(nuts, state, TOTAL), squares = {0};
    random_normals(random, (double *)momentum, nuts->dim);
    for (size_t i = 0; i < nuts->quads; i++)
        squares += momentum[i] * momentum[i];
    for (int side = 0; side < 2; side++) {
        copy(end_vector(nuts, state, side, POSITION), vector(nuts, state, CHOSEN), PLACE_SIZE * nuts->quads);
        copy(end_vector(nuts, state, side, MOMENTUM), momentum, nuts->quads);
    }
    state->stage = STAGE_TRAVEL;
    state->first_energy = state->unit_energy = state->chosen.energy = total(&squares) / 2 - state->chosen.log_density;
    state->weight = 1;
    state->acceptance = state->last_error = 0;
    state->depth = 0;
    state->steps = 0;
    state->sides = random_bits(random);
    state->step = state->step_size;
    if (nuts->tuning.small_share > 0 && random_uniform(random) < nuts->tuning.small_share)
        state->step *= pow(SMALLEST_STEP_FACTOR, random_uniform(random));
    begin_subtree(nuts, state);
}

/* The first half of a leapfrog step. */
INLINE void kick_and_drift(Nuts *nuts, const Metric *metric, State *state)
{
    Quad *x = end_vector(nuts, state, state->side, POSITION);
    Quad *momentum = end_vector(nuts, state, state->side, MOMENTUM);
    const Quad *force = end_vector(nuts, state, state->side, FORCE), *scale = (const Quad *)metric->scale;
    const double step = state->step;
    const size_t quads = nuts->quads;
    for (size_t i = 0; i < quads; i++)
        momentum[i] += step / 2 * force[i];
    const Quad *velocity = stretch(nuts, metric, momentum);
    for (size_t i = 0; i < quads; i++)
        x[i] += step * scale[i] * velocity[i];
}

/* The second half. Returns the kinetic energy. */
INLINE double kick(const Nuts *nuts, State *state)
{
    Quad *momentum = end_vector(nuts, state, state->side, MOMENTUM), squares = {0};
    const Quad *force = end_vector(nuts, state, state->side, FORCE);
    const double step = state->step;
    for (size_t i = 0, quads = nuts->quads; i < quads; i++) {
        momentum[i] += step / 2 * force[i];
        squares += momentum[i] * momentum[i];
    }
    return total(&squares) / 2;
}

VECTORISED static void nuts_ask(Kernel *kernel, Walker *walker, Evaluation *request)
{
    Nuts *nuts = (Nuts *)kernel;
    State *state = (State *)walker->scratch->data;
    if (state->stage == STAGE_REST)
        begin_trajectory(nuts, state, &walker->random);
    if (state->stage == STAGE_TRAVEL) {
        kick_and_drift(nuts, metric_of(nuts, walker), state);
        const double *x = (const double *)end_vector(nuts, state, state->side, POSITION);
        state->out_of_range = !place(nuts, x, request->point->theta, &state->log_jacobian);
    }
    if (state->stage == STAGE_FETCH || state->out_of_range)
        memcpy(request->point->theta, walker->point->theta, nuts->dim * sizeof(double));
}

/* A chain that goes round and round a circle never turns back, so a full lap counts as a turn. */
static bool laps(Nuts *nuts, const Metric *metric, const Quad *sum, double step)
{
    const double *velocity = (const double *)stretch(nuts, metric, sum);
    for (size_t i = 0; i < nuts->bent->dim; i++) {
        const Axis *axis = &nuts->bent->axes[i];
        const size_t at = nuts->bent_index[i];
        if (axis->kind == AXIS_PERIODIC && fabs(step * metric->scale[at] * velocity[at]) > axis->upper - axis->lower)
            return true;
    }
    return false;
}

/* Sums two neighbouring spans of one length, and tests the whole for a U-turn. It also tests each half with the
 * nearest leaf of the other, or a span of a whole period would pass. */
INLINE bool join_turns(Nuts *nuts, const Metric *metric, Span older, Span newer, double step, Quad *sum)
{
    Quad dots[6] = {{0}};
    for (size_t i = 0, quads = nuts->quads; i < quads; i++) {
        const Quad whole = older.sum[i] + newer.sum[i];
        const Quad early = older.sum[i] + newer.first[i], late = older.last[i] + newer.sum[i];
        dots[0] += whole * older.first[i];
        dots[1] += whole * newer.last[i];
        dots[2] += early * older.first[i];
        dots[3] += early * newer.first[i];
        dots[4] += late * older.last[i];
        dots[5] += late * newer.last[i];
        sum[i] = whole;
    }
    bool turns = false;
    for (int k = 0; k < 6; k++)
        turns |= total(&dots[k]) <= 0;
    return turns || (nuts->has_periodic && laps(nuts, metric, sum, step));
}

/* Adds the newest leaf to the stack. Returns false if a span that it completes turns; else `*top` is the top span. */
INLINE bool stack_leaf(Nuts *nuts, const Metric *metric, State *state, Span *top)
{
    const Quad *momentum = end_vector(nuts, state, state->side, MOMENTUM);
    const uint32_t before = state->leaves++;
    int slot = __builtin_popcount(before);
    *top = (Span){momentum, momentum, momentum};
    for (int level = 0; before >> level & 1; level++) {
        const Quad *first = span_vector(nuts, state, --slot, FIRST);
        Quad *sum = span_vector(nuts, state, slot, SUM);
        const Span older =
            level ? (Span){first, span_vector(nuts, state, slot, LAST), sum} : (Span){first, first, first};
        if (join_turns(nuts, metric, older, *top, state->step, sum))
            return false;
        *top = (Span){first, momentum, sum};
    }
    /* A span of one leaf is kept as its first momentum alone. */
    if (state->leaves >> state->depth == 0)
        copy(span_vector(nuts, state, slot, before & 1 ? LAST : FIRST), momentum, nuts->quads);
    return true;
}

/* Adds the newest leaf's weight. Returns whether it becomes the subtree's candidate. */
INLINE bool weigh_leaf(State *state, double energy, Random *random)
{
    if (state->unit_energy - energy > LARGEST_LOG_WEIGHT) {
        state->weight *= exp(energy - state->unit_energy);
        state->subtree_weight *= exp(energy - state->unit_energy);
        state->unit_energy = energy;
    }
    const double weight = exp(state->unit_energy - energy);
    const double ratio = state->unit_energy == state->first_energy ? weight : exp(state->first_energy - energy);
    state->acceptance += ratio < 1 ? ratio : 1;
    state->subtree_weight += weight;
    return state->leaves == 1 || random_uniform(random) * state->subtree_weight < weight;
}

/* Favours the new half of the trajectory over the old. */
INLINE bool prefers_subtree(State *state, Random *random)
{
    const double before = state->weight;
    state->weight += state->subtree_weight;
    return state->subtree_weight >= before || random_uniform(random) * before < state->subtree_weight;
}

/* Clear verdicts in a row move the step size ever faster, since it may be wrong by many orders of magnitude. */
static void steer(State *state, double acceptance, double target)
{
    const int verdict = (acceptance > fmax(1 - CLEAR_VERDICT, (1 + target) / 2)) - (acceptance < CLEAR_VERDICT);
    state->streak = verdict * state->streak > 0 ? state->streak + verdict : verdict;
    state->streak = CLAMP(state->streak, -LONGEST_STREAK, LONGEST_STREAK);
    /* High acceptance is common at the right step size too, so it takes a longer streak. */
    const double hurry = state->streak < 0 ? state->streak + 1 : fmax(state->streak - 1, 0) / 2;
    state->step_size *= exp(STEERING_GAIN * (acceptance - target)) * exp2(hurry);
}

static void note_draw(Nuts *nuts, Walker *walker, State *state)
{
    const Metric *metric = metric_of(nuts, walker);
    NutsDraw *draw = (NutsDraw *)walker_note(walker, nuts_draw_length(nuts->dim));
    draw->log_density = state->chosen.log_density;
    memcpy(draw->values, vector(nuts, state, CHOSEN + POSITION), nuts->dim * sizeof(double));
    metric_unstretch(metric, (const double *)vector(nuts, state, CHOSEN + FORCE), nuts->stretched);
    for (size_t i = 0; i < nuts->dim; i++)
        draw->values[nuts->dim + i] = nuts->stretched[i] / metric->scale[i];
}

static void note(Nuts *nuts, Walker *walker, State *state, Ending ending, double acceptance)
{
    const size_t length = nuts_tally_length(nuts->dim);
    if (!walker->notes->len)
        memset(walker_note(walker, length), 0, length * sizeof(double));
    NutsTally *tally = (NutsTally *)walker->notes->data;
    tally->transitions++;
    tally->steps += state->steps;
    tally->acceptance += acceptance;
    tally->step_size = state->step_size;
    tally->saturated += ending == ENDED_DEEP;
    tally->walls += ending == ENDED_AT_WALL;
    tally->unstable += ending == ENDED_UNSTABLE;
    const double *x = (const double *)vector(nuts, state, CHOSEN + POSITION);
    for (size_t i = 0; ending == ENDED_UNSTABLE && i < nuts->dim; i++)
        tally->unstable_at[i] += x[i];
    const int64_t since = (int64_t)tally->transitions - nuts->tuning.note_after;
    if (nuts->tuning.note_every && since > 0 && since % nuts->tuning.note_every == 0)
        note_draw(nuts, walker, state);
}

static bool finish(Nuts *nuts, Walker *walker, State *state, Ending ending, Transition *transition)
{
    *transition = (Transition){
        .acceptance = state->acceptance / state->steps,
        .energy = state->chosen.energy,
        .step_size = fabs(state->step),
        .steps = (int)state->steps,
        .depth = state->depth,
        .diverged = ending >= ENDED_AT_WALL,
    };
    state->stage = STAGE_REST;
    if (nuts->has_periodic)
        space_wrap(nuts->space, (double *)vector(nuts, state, CHOSEN + POSITION));
    if (nuts->tuning.steer_to > 0)
        steer(state, transition->acceptance, nuts->tuning.steer_to);
    note(nuts, walker, state, ending, transition->acceptance);
    return true;
}

static void take_start(Nuts *nuts, Walker *walker, State *state, const Evaluation *result)
{
    double *x = (double *)vector(nuts, state, CHOSEN + POSITION);
    Quad *force = vector(nuts, state, CHOSEN + FORCE);
    state->chosen.log_density =
        point_log_density(result->point) + space_from_theta(nuts->space, result->point->theta, x);
    find_force(nuts, metric_of(nuts, walker), result, force);
    /* On a cusp. Any force that depends on the place alone keeps the leapfrog valid, and this one lets it leave. */
    if (!isfinite(dense_dot((const double *)force, (const double *)force, nuts->dim)))
        memset(force, 0, nuts->padded * sizeof(double));
    state->step_size = nuts->tuning.step_sizes[nuts->tuning.step_size_count > 1 ? walker->chain : 0];
    state->stage = STAGE_REST;
}

VECTORISED static bool nuts_tell(Kernel *kernel, Walker *walker, const Evaluation *result, Transition *transition)
{
    Nuts *nuts = (Nuts *)kernel;
    State *state = (State *)walker->scratch->data;
    if (state->stage == STAGE_FETCH) {
        take_start(nuts, walker, state, result);
        return false;
    }
    state->steps++;
    const double log_density = point_log_density(result->point) + state->log_jacobian;
    if (state->out_of_range || !(log_density > -INFINITY)) {
        const bool calm = !state->out_of_range && fabs(state->last_error) < CALM_ERROR;
        return finish(nuts, walker, state, calm ? ENDED_AT_WALL : ENDED_UNSTABLE, transition);
    }
    const Metric *metric = metric_of(nuts, walker);
    const Quad *end = end_vector(nuts, state, state->side, POSITION);
    find_force(nuts, metric, result, end_vector(nuts, state, state->side, FORCE));
    const Heights leaf = {log_density, kick(nuts, state) - log_density};
    state->last_error = leaf.energy - state->first_energy;
    if (!(state->last_error < DIVERGENT_ERROR))
        return finish(nuts, walker, state, ENDED_UNSTABLE, transition);

    Span subtree;
    const bool straight = stack_leaf(nuts, metric, state, &subtree);
    const bool is_candidate = weigh_leaf(state, leaf.energy, &walker->random);
    if (!straight)
        return finish(nuts, walker, state, ENDED_TURNING, transition);
    if (state->leaves >> state->depth == 0) {
        if (is_candidate) {
            state->candidate = leaf;
            copy(vector(nuts, state, CANDIDATE), end, PLACE_SIZE * nuts->quads);
            memcpy(candidate_point(nuts, state), result->point, kernel->target->point_size);
        }
        return false;
    }

    if (prefers_subtree(state, &walker->random)) {
        state->chosen = is_candidate ? leaf : state->candidate;
        copy(vector(nuts, state, CHOSEN), is_candidate ? end : vector(nuts, state, CANDIDATE),
             PLACE_SIZE * nuts->quads);
        memcpy(walker->point, is_candidate ? result->point : candidate_point(nuts, state), kernel->target->point_size);
    }
    state->depth++;
    Quad *sum = vector(nuts, state, TOTAL);
    const Span trajectory = {end_vector(nuts, state, !state->side, MOMENTUM), vector(nuts, state, JOINT), sum};
    if (join_turns(nuts, metric, trajectory, subtree, state->step, sum))
        return finish(nuts, walker, state, ENDED_TURNING, transition);
    if (state->depth == nuts->tuning.max_depth)
        return finish(nuts, walker, state, ENDED_DEEP, transition);
    begin_subtree(nuts, state);
    return false;
}

const KernelType kernel_nuts = {
    .name = "nuts", .open = nuts_open, .close = nuts_close, .ask = nuts_ask, .tell = nuts_tell};

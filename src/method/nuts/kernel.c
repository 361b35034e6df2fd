/* The trajectory doubles by one subtree at a time, and a subtree grows leaf by leaf on a stack of spans that merge like
 * the digits of a binary counter. */
#include "method/nuts/kernel.h"

#include <math.h>
#include <string.h>

#include "method/nuts/leapfrog.h"
#include "numeric/dense.h"

/* A trajectory that meets zero density with less error in energy than this ran into an edge; it did not blow up. */
static const double CALM_ERROR = 10;
static const double LARGEST_LOG_WEIGHT = 300; /* leaves room to add weights up without logarithms */
static const double STEERING_GAIN = 0.7;      /* acceptance falls by about 0.4 as ln(step size) rises by 1 */
static const double CLEAR_VERDICT = 0.01; /* an acceptance this near 0 or 1 says nothing of how far off the step is */
static const double U_TURN_SHARE = 0.125; /* of trajectories, when the others have a planned length */
static const double LENGTH_JITTER = 0.4;
enum { LONGEST_STREAK = 8 };

typedef struct {
    Kernel kernel;
    NutsTuning tuning;
    size_t dim, quads;
    bool has_periodic;
    Leapfrog *leapfrog;
    double *work;
} Nuts;

typedef enum { STAGE_FETCH, STAGE_REST, STAGE_TRAVEL } TreeStage;
typedef enum { ENDED_TURNING, ENDED_DEEP, ENDED_AT_WALL, ENDED_UNSTABLE } TreeEnding;

/* The head of a walker's scratch. Vectors follow, then two Points, and then any running moments. */
typedef struct {
    TreeStage stage;
    int depth, side, streak;
    int ends[2];                 /* the phase-space points at either end of the trajectory */
    uint32_t leaves;             /* in this subtree */
    uint32_t strides, gradients; /* in the whole trajectory */
    uint32_t planned;            /* strides, if their number is fixed; else 0 */
    uint64_t sides;              /* a random bit for each doubling */
    double step_size, first_energy, acceptance;
    double end_energies[2];
    double unit_energy, weight, subtree_weight; /* a leaf weighs exp(unit_energy - its energy) */
    Energies chosen, candidate;
    Stride stride;
} State;

/* The vectors. A span is its first and last momenta and the sum of all. */
enum { FIRST, LAST, SUM, SPAN_SIZE };
enum {
    CHOSEN = 0,
    CANDIDATE = CHOSEN + PLACE_SIZE,
    PHASES = CANDIDATE + PLACE_SIZE, /* the two ends, and two for the stride */
    JOINT = PHASES + 4 * PHASE_SIZE, /* the momentum at the end that the subtree grows from */
    TOTAL,                           /* the sum of momenta before the subtree */
    SPANS,
};
enum { CANDIDATE_POINT, HELD_POINT, POINTS };

typedef struct {
    const Quad *first, *last, *sum;
} Subtree;

ALWAYS_INLINE Quad *vector(const Nuts *nuts, State *state, size_t index)
{
    return (Quad *)(state + 1) + index * nuts->quads;
}

ALWAYS_INLINE Quad *end_vector(const Nuts *nuts, State *state, int side, int part)
{
    return vector(nuts, state, PHASES + state->ends[side] * PHASE_SIZE + part);
}

ALWAYS_INLINE Quad *span_vector(const Nuts *nuts, State *state, int slot, int part)
{
    return vector(nuts, state, SPANS + slot * SPAN_SIZE + part);
}

ALWAYS_INLINE Point *kept_point(const Nuts *nuts, State *state, int which)
{
    char *first = (char *)span_vector(nuts, state, nuts->tuning.max_depth, FIRST);
    return (Point *)(first + which * nuts->kernel.target->point_size);
}

ALWAYS_INLINE const Metric *metric_of(const Nuts *nuts, const Walker *walker)
{
    return nuts->tuning.metrics[nuts->tuning.metric_count > 1 ? walker->chain : 0];
}

ALWAYS_INLINE void copy(Quad *to, const Quad *from, size_t quads)
{
    for (size_t i = 0; i < quads; i++)
        to[i] = from[i];
}

static Kernel *nuts_open(Target *target, Pack *tuning)
{
    Nuts *nuts = g_new0(Nuts, 1);
    nuts_tuning_pack(&nuts->tuning, tuning);
    const size_t padded = quad_padded(target->dim), vectors = SPANS + SPAN_SIZE * nuts->tuning.max_depth;
    nuts->dim = target->dim;
    nuts->quads = padded / QUAD;
    for (size_t i = 0; i < nuts->dim; i++)
        nuts->has_periodic |= target->schema->columns[i].periodic;
    nuts->leapfrog = leapfrog_new(target);
    nuts->work = dense_new(padded);
    nuts->kernel = (Kernel){
        .type = &kernel_nuts,
        .target = target,
        .scratch_length = (sizeof(State) + POINTS * target->point_size) / sizeof(double) + vectors * padded,
        .needs_gradient = true,
    };
    nuts->kernel.scratch_length += nuts->tuning.summarised ? NUTS_MOMENTS * nuts->dim : 0;
    nuts->kernel.private_length = nuts->kernel.scratch_length;
    return &nuts->kernel;
}

static void nuts_close(Kernel *kernel)
{
    Nuts *nuts = (Nuts *)kernel;
    nuts_tuning_clear(&nuts->tuning);
    leapfrog_free(nuts->leapfrog);
    FREE_ALL(nuts->work, nuts);
}

ALWAYS_INLINE void begin_stride(const Nuts *nuts, State *state)
{
    state->strides++;
    state->stride = (Stride){
        .from = state->ends[state->side],
        .to = state->stride.to,
        .spare = state->stride.spare,
        .most_halvings = nuts->tuning.most_halvings,
        .step = state->side ? state->step_size : -state->step_size,
        .curvature = nuts->tuning.curvature,
        .first_energy = state->end_energies[state->side],
    };
}

/* The phase-space point that the step filled becomes the end, and the old end is free for the next. */
ALWAYS_INLINE void end_stride(State *state)
{
    state->ends[state->side] = state->stride.to;
    state->stride.to = state->stride.from;
    state->end_energies[state->side] = state->stride.reached.energy;
}

ALWAYS_INLINE void begin_subtree(const Nuts *nuts, State *state)
{
    state->side = (int)(state->sides >> state->depth & 1);
    state->leaves = 0;
    state->subtree_weight = 0;
    copy(vector(nuts, state, JOINT), end_vector(nuts, state, state->side, MOMENTUM), nuts->quads);
    begin_stride(nuts, state);
}

/* The number varies, since any one would bring some direction back to where it began. */
static uint32_t plan_strides(const Nuts *nuts, Random *random)
{
    if (!(nuts->tuning.usual_steps > 0) || random_uniform(random) < U_TURN_SHARE)
        return 0;
    const double steps = nuts->tuning.usual_steps * (1 + LENGTH_JITTER * (2 * random_uniform(random) - 1));
    return (uint32_t)CLAMP(steps + random_uniform(random), 1, (1 << nuts->tuning.max_depth) - 1);
}

VECTORISED static void begin_trajectory(const Nuts *nuts, State *state, Random *random)
{
    Quad *momentum = vector(nuts, state, TOTAL), squares = {0};
    random_normals(random, (double *)momentum, nuts->dim);
    for (size_t i = 0; i < nuts->quads; i++)
        squares += momentum[i] * momentum[i];
    const double energy = quad_total(&squares) / 2 - state->chosen.log_density;
    for (int side = 0; side < 2; side++) {
        state->ends[side] = side;
        state->end_energies[side] = energy;
        copy(end_vector(nuts, state, side, POSITION), vector(nuts, state, CHOSEN), PLACE_SIZE * nuts->quads);
        copy(end_vector(nuts, state, side, MOMENTUM), momentum, nuts->quads);
    }
    state->stride.to = 2;
    state->stride.spare = 3;
    state->stage = STAGE_TRAVEL;
    state->first_energy = state->unit_energy = state->chosen.energy = energy;
    state->weight = 1;
    state->acceptance = 0;
    state->depth = 0;
    state->strides = state->gradients = 0;
    state->sides = random_bits(random);
    state->planned = plan_strides(nuts, random);
    begin_subtree(nuts, state);
}

static void nuts_ask(Kernel *kernel, Walker *walker, Evaluation *request)
{
    Nuts *nuts = (Nuts *)kernel;
    State *state = (State *)walker->scratch;
    double *theta = request->point->theta;
    if (state->stage == STAGE_REST)
        begin_trajectory(nuts, state, &walker->random);
    if (state->stage == STAGE_FETCH ||
        !leapfrog_ask(nuts->leapfrog, metric_of(nuts, walker), &state->stride, vector(nuts, state, PHASES), theta))
        memcpy(theta, walker->point->theta, nuts->dim * sizeof *theta);
}

/* Sums two neighbouring spans of one length, and tests the whole for a U-turn. It also tests each half with the
 * nearest leaf of the other, or a span of a whole period would pass. */
ALWAYS_INLINE bool join_turns(Nuts *nuts, const Metric *metric, Subtree older, Subtree newer, double step, Quad *sum)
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
        turns |= quad_total(&dots[k]) <= 0;
    /* A chain that goes round and round a circle never turns back, so a full lap counts as a turn. */
    return turns || (nuts->has_periodic && leapfrog_laps(nuts->leapfrog, metric, sum, step));
}

/* Adds the newest leaf to the stack. Returns false if a span that it completes turns; else `*top` is the top span. */
ALWAYS_INLINE bool stack_leaf(Nuts *nuts, const Metric *metric, State *state, Subtree *top)
{
    const Quad *momentum = end_vector(nuts, state, state->side, MOMENTUM);
    const uint32_t before = state->leaves++;
    int slot = __builtin_popcount(before);
    *top = (Subtree){momentum, momentum, momentum};
    for (int level = 0; before >> level & 1; level++) {
        const Quad *first = span_vector(nuts, state, --slot, FIRST);
        Quad *sum = span_vector(nuts, state, slot, SUM);
        const Subtree older =
            level ? (Subtree){first, span_vector(nuts, state, slot, LAST), sum} : (Subtree){first, first, first};
        if (join_turns(nuts, metric, older, *top, state->step_size, sum))
            return false;
        *top = (Subtree){first, momentum, sum};
    }
    /* A span of one leaf is kept as its first momentum alone. */
    if (state->leaves >> state->depth == 0)
        copy(span_vector(nuts, state, slot, before & 1 ? LAST : FIRST), momentum, nuts->quads);
    return true;
}

/* Adds the newest leaf's weight. Returns whether it becomes the subtree's candidate. */
ALWAYS_INLINE bool weigh_leaf(State *state, double energy, Random *random)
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

/* Biased progressive sampling (Betancourt 2017), which favours the new half of the trajectory. */
ALWAYS_INLINE bool prefers_subtree(State *state, Random *random)
{
    const double before = state->weight;
    state->weight += state->subtree_weight;
    return state->subtree_weight >= before || random_uniform(random) * before < state->subtree_weight;
}

/* A run of acceptances near 0 or near 1 moves the step size ever faster, since it may be wrong by many orders of
 * magnitude. */
static void steer(State *state, double acceptance, const NutsTuning *tuning)
{
    const double target = tuning->steer_to;
    const int verdict = (acceptance > fmax(1 - CLEAR_VERDICT, (1 + target) / 2)) - (acceptance < CLEAR_VERDICT);
    state->streak = verdict * state->streak > 0 ? state->streak + verdict : verdict;
    state->streak = CLAMP(state->streak, -LONGEST_STREAK, LONGEST_STREAK);
    /* High acceptance is common at the right step size too, so it takes a longer streak. */
    const double hurry = state->streak < 0 ? state->streak + 1 : fmax(state->streak - 1, 0) / 2;
    state->step_size *= exp(STEERING_GAIN * (acceptance - target)) * exp2(hurry);
    state->step_size = fmin(state->step_size, leapfrog_longest_step(tuning->curvature));
}

static void sample_draw(Nuts *nuts, Walker *walker, State *state)
{
    const Metric *metric = metric_of(nuts, walker);
    NutsDraw *draw = (NutsDraw *)walker_sample(walker, nuts_draw_length(nuts->dim));
    draw->log_density = state->chosen.log_density;
    memcpy(draw->values, vector(nuts, state, CHOSEN + POSITION), nuts->dim * sizeof(double));
    metric_push(metric, (const double *)vector(nuts, state, CHOSEN + FORCE), nuts->work);
    for (size_t i = 0; i < nuts->dim; i++)
        draw->values[nuts->dim + i] = nuts->work[i] / metric->scale[i];
}

static void take_sample(Nuts *nuts, Walker *walker, State *state, int64_t count)
{
    const NutsTuning *tuning = &nuts->tuning;
    NutsTally *tally = (NutsTally *)walker->samples->data;
    if (tuning->summarised) {
        tally->level += state->chosen.log_density / (double)tuning->summarised;
        nuts_summarise(tuning, nuts->kernel.target, metric_of(nuts, walker),
                       (const double *)vector(nuts, state, CHOSEN + POSITION),
                       (const double *)vector(nuts, state, CHOSEN + FORCE), count,
                       (double *)kept_point(nuts, state, POINTS), tally);
    }
    if (!tuning->summarised || (walker->chain >= tuning->first_pooled && walker->chain < tuning->end_of_pooled))
        sample_draw(nuts, walker, state);
}

static void sample(Nuts *nuts, Walker *walker, State *state, TreeEnding ending, double acceptance)
{
    const size_t length = nuts_tally_length(nuts->dim);
    if (!walker->samples->len)
        memset(walker_sample(walker, length), 0, length * sizeof(double));
    NutsTally *tally = (NutsTally *)walker->samples->data;
    tally->transitions++;
    tally->steps += state->gradients;
    tally->acceptance += acceptance;
    tally->step_size = state->step_size;
    tally->saturated += ending == ENDED_DEEP;
    tally->walls += ending == ENDED_AT_WALL;
    tally->unstable += ending == ENDED_UNSTABLE;
    tally->rounded += ending == ENDED_UNSTABLE && state->stride.out_of_range;
    const double *x = (const double *)vector(nuts, state, CHOSEN + POSITION);
    for (size_t i = 0; ending == ENDED_UNSTABLE && !nuts->tuning.summarised && i < nuts->dim; i++)
        tally->vector[i] += x[i];
    const int64_t since = (int64_t)tally->transitions - nuts->tuning.sample_after;
    if (nuts->tuning.sample_every && since > 0 && since % nuts->tuning.sample_every == 0)
        take_sample(nuts, walker, state, since / nuts->tuning.sample_every);
}

static bool finish(Nuts *nuts, Walker *walker, State *state, TreeEnding ending, Transition *transition)
{
    *transition = (Transition){
        .acceptance = state->acceptance / state->strides,
        .energy = state->chosen.energy,
        .step_size = state->step_size,
        .steps = (int)state->gradients,
        .depth = state->depth,
        .diverged = ending >= ENDED_AT_WALL,
    };
    state->stage = STAGE_REST;
    if (nuts->tuning.steer_to > 0)
        steer(state, transition->acceptance, &nuts->tuning);
    sample(nuts, walker, state, ending, transition->acceptance);
    return true;
}

static void take_start(Nuts *nuts, Walker *walker, State *state, const Evaluation *result)
{
    state->chosen.log_density =
        leapfrog_enter(nuts->leapfrog, metric_of(nuts, walker), result, vector(nuts, state, CHOSEN));
    state->step_size = nuts->tuning.step_sizes[nuts->tuning.step_size_count > 1 ? walker->chain : 0];
    state->stage = STAGE_REST;
}

static TreeEnding ending_of(const State *state, StrideStatus status)
{
    if (status == STRIDE_ONE_WAY)
        return ENDED_TURNING;
    const bool calm = fabs(state->end_energies[state->side] - state->first_energy) < CALM_ERROR;
    return status == STRIDE_WALLED && calm ? ENDED_AT_WALL : ENDED_UNSTABLE;
}

/* Joins a finished subtree to the trajectory. Returns whether the whole turns. */
ALWAYS_INLINE bool graft_turns(Nuts *nuts, const Metric *metric, State *state, Subtree subtree)
{
    Quad *sum = vector(nuts, state, TOTAL);
    const Subtree trajectory = {end_vector(nuts, state, !state->side, MOMENTUM), vector(nuts, state, JOINT), sum};
    return join_turns(nuts, metric, trajectory, subtree, state->step_size, sum);
}

/* Takes the leaf that a step has reached. Returns whether that ended the transition. */
ALWAYS_INLINE bool take_leaf(Nuts *nuts, Walker *walker, State *state, const Point *point, Transition *transition)
{
    const Metric *metric = metric_of(nuts, walker);
    const size_t point_size = nuts->kernel.target->point_size;
    const Energies leaf = state->stride.reached;
    const Quad *place = end_vector(nuts, state, state->side, POSITION);
    Subtree subtree;
    const bool straight = stack_leaf(nuts, metric, state, &subtree);
    const bool is_candidate = weigh_leaf(state, leaf.energy, &walker->random);
    if (!straight)
        return finish(nuts, walker, state, ENDED_TURNING, transition);
    if (state->leaves >> state->depth == 0) {
        if (is_candidate) {
            state->candidate = leaf;
            copy(vector(nuts, state, CANDIDATE), place, PLACE_SIZE * nuts->quads);
            memcpy(kept_point(nuts, state, CANDIDATE_POINT), point, point_size);
        }
        begin_stride(nuts, state);
        return false;
    }
    if (prefers_subtree(state, &walker->random)) {
        state->chosen = is_candidate ? leaf : state->candidate;
        copy(vector(nuts, state, CHOSEN), is_candidate ? place : vector(nuts, state, CANDIDATE),
             PLACE_SIZE * nuts->quads);
        memcpy(walker->point, is_candidate ? point : kept_point(nuts, state, CANDIDATE_POINT), point_size);
    }
    state->depth++;
    if (graft_turns(nuts, metric, state, subtree))
        return finish(nuts, walker, state, ENDED_TURNING, transition);
    if (state->depth == nuts->tuning.max_depth)
        return finish(nuts, walker, state, ENDED_DEEP, transition);
    begin_subtree(nuts, state);
    return false;
}

/* The same on a trajectory of planned length, whose end is accepted or not by Metropolis's rule. */
ALWAYS_INLINE bool take_planned_step(Nuts *nuts, Walker *walker, State *state, const Point *point,
                                     Transition *transition)
{
    const Energies reached = state->stride.reached;
    const double ratio = exp(state->first_energy - reached.energy);
    state->acceptance += ratio < 1 ? ratio : 1;
    if (state->strides < state->planned) {
        begin_stride(nuts, state);
        return false;
    }
    if (random_uniform(&walker->random) < ratio) {
        state->chosen = reached;
        copy(vector(nuts, state, CHOSEN), end_vector(nuts, state, state->side, POSITION), PLACE_SIZE * nuts->quads);
        memcpy(walker->point, point, nuts->kernel.target->point_size);
    }
    return finish(nuts, walker, state, ENDED_TURNING, transition);
}

VECTORISED static bool nuts_tell(Kernel *kernel, Walker *walker, const Evaluation *result, Transition *transition)
{
    Nuts *nuts = (Nuts *)kernel;
    State *state = (State *)walker->scratch;
    if (state->stage == STAGE_FETCH) {
        take_start(nuts, walker, state, result);
        return false;
    }
    state->gradients++;
    Point *held = kept_point(nuts, state, HELD_POINT);
    const StrideStatus status = leapfrog_tell(nuts->leapfrog, metric_of(nuts, walker), &state->stride,
                                              vector(nuts, state, PHASES), result, held);
    if (status == STRIDE_GOING)
        return false;
    if (status != STRIDE_DONE || state->stride.reached.energy - state->first_energy > DIVERGENT_ERROR)
        return finish(nuts, walker, state, ending_of(state, status), transition);
    end_stride(state);
    const Point *point = state->stride.halvings ? held : result->point;
    return state->planned ? take_planned_step(nuts, walker, state, point, transition)
                          : take_leaf(nuts, walker, state, point, transition);
}

const KernelType kernel_nuts = {
    .name = "nuts", .open = nuts_open, .close = nuts_close, .ask = nuts_ask, .tell = nuts_tell};

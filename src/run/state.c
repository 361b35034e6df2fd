#include "run/state.h"

#include <inttypes.h>

#include "base/clock.h"
#include "base/log.h"
#include "method/auto.h"

static const double TOLERATED_NAN_SHARE = 0.01;
enum { MOST_REJECTED_NUMBERS = 100000, MOST_WALLS = 16, MOST_REFUSED_STARTS = 8 };

/* Up to here it is worth reserving draws early, to save copying the file. */
static const double SMALL_FILE_BYTES = 4e6;

static size_t gated_columns(const RunState *state)
{
    return schema_columns_through(state->schema, ROLE_DERIVED);
}

RunState *run_state_new(const MethodContext *context, const Schema *schema, GError **error)
{
    g_autofree RunState *state = g_new0(RunState, 1);
    g_autoptr(Points) points = points_new(context->target);
    state->context = *context;
    state->context.points = points;
    state->method = method_sampler.create(&state->context, error);
    if (!state->method)
        return NULL;
    g_steal_pointer(&points);
    state->context.warm = NULL;
    state->schema = schema;
    state->chains = chains_new(context->target, context->seed, context->chains);
    state->course.assessment = assessment_none();
    state->estimates = g_new0(Estimate, gated_columns(state));
    state->history = json_array();
    state->rejected_points = json_array();
    state->rewarm_notes = json_array();
    state->postprocessed = json_object();
    state->inherited = json_object();
    state->walls = json_array();
    state->refused_starts = json_array();
    state->course.stores_trajectories = sampler_has_trajectories(context->target, &context->settings->sampler);
    state->began = clock_seconds();
    return g_steal_pointer(&state);
}

void run_state_free(RunState *state)
{
    state->method->type->destroy(state->method);
    chains_free(state->chains, state->context.chains);
    points_free(state->context.points);
    round_clear(&state->assignment.round);
    g_free(state->doubt);
    g_free(state->estimates);
    json_decref(state->history);
    json_decref(state->rejected_points);
    json_decref(state->rewarm_notes);
    json_decref(state->postprocessed);
    json_decref(state->inherited);
    json_decref(state->walls);
    json_decref(state->refused_starts);
    g_free(state);
}

void run_state_pack(RunState *state, Pack *pack)
{
    PACK(pack, state->course);
    assignment_pack(&state->assignment, pack);
    points_pack(state->context.points, pack);
    pack_string(pack, &state->doubt);
    pack_memory(pack, state->estimates, gated_columns(state) * sizeof(Estimate));
    pack_as_json(pack, &state->history);
    pack_as_json(pack, &state->rejected_points);
    pack_as_json(pack, &state->rewarm_notes);
    pack_as_json(pack, &state->postprocessed);
    pack_as_json(pack, &state->inherited);
    pack_as_json(pack, &state->walls);
    pack_as_json(pack, &state->refused_starts);
    for (int c = 0; c < state->context.chains; c++)
        chain_pack(&state->chains[c], state->context.target, pack);
    state->method->type->pack(state->method, pack);
}

static const char *const CAUSES[OUTCOME_COUNT] = {
    [OUTCOME_NAN] = "nan", [OUTCOME_CRASHED] = "crashed", [OUTCOME_TIMED_OUT] = "timed_out"};

static json_t *json_from_theta(const Target *target, const double *values)
{
    json_t *theta = json_array();
    for (size_t i = 0; i < target->dim; i++)
        json_array_append_new(theta, json_from_double(values[i]));
    return theta;
}

static void keep_rejected(RunState *state, int chain, Outcome outcome, const double *values)
{
    const Target *target = state->context.target;
    if (outcome == OUTCOME_EVALUATED) {
        if (run_state_is_sampling(state) && json_array_size(state->walls) < MOST_WALLS)
            json_array_append_new(state->walls, json_from_theta(target, values));
        return;
    }
    const size_t kept = json_array_size(state->rejected_points);
    if (!kept && outcome == OUTCOME_NAN) {
        g_autofree char *point = schema_format_point(target->schema, values, target->dim);
        log_warning("the likelihood gave NaN, which counts as a rejection, first at %s", point);
    }
    if (kept && (!target->tolerates_nan || kept * (target->dim + 10) > MOST_REJECTED_NUMBERS))
        return;
    json_t *theta = json_from_theta(target, values);
    json_array_append_new(state->rejected_points,
                          json_pack("{s:s, s:i, s:o}", "cause", CAUSES[outcome], "chain", chain, "theta", theta));
}

/* A share just over the limit among few calls may be chance, so it fails only when it is clear or the run would end. */
static bool check_nan_share(const RunState *state, bool final, GError **error)
{
    const Target *target = state->context.target;
    const int64_t calls = tally_calls(&state->course.frozen), nans = state->course.frozen.outcomes[OUTCOME_NAN];
    const double tolerated = TOLERATED_NAN_SHARE * calls;
    if (target->tolerates_nan || nans <= tolerated + (final ? 0 : 3 * sqrt(tolerated)))
        return true;
    const json_t *theta = json_object_get(json_array_get(state->rejected_points, 0), "theta");
    g_autofree double *values = g_new(double, target->dim);
    for (size_t i = 0; i < target->dim; i++)
        values[i] = json_to_double(json_array_get(theta, i));
    g_autofree char *point = schema_format_point(target->schema, values, target->dim);
    const char *advice = target->plugins ? "Where a point is impossible, return -infinity or narrow the priors; or set "
                                           "on_error = reject in [plugin] to accept the cut."
                                         : "Narrow the priors, or rule such points out with `require =` in [prior].";
    return fail_running(error,
                        "the likelihood gave NaN in %" PRId64 " of %" PRId64 " calls after warm-up (%.1f%%), which "
                        "cuts away part of the posterior. The first was at\n    %s\n%s",
                        nans, calls, 100.0 * nans / calls, point, advice);
}

bool run_state_check_nan_share(const RunState *state, GError **error)
{
    return check_nan_share(state, true, error);
}

json_t *run_state_refused_starts(const RunState *state)
{
    const Target *target = state->context.target;
    const Points *points = state->context.points;
    json_t *refused = json_copy(state->refused_starts);
    if (!target->plugins || !state->course.in_round)
        return refused;
    for (size_t row = 0; row < points_count(points) && json_array_size(refused) < MOST_REFUSED_STARTS; row++)
        if (points_is_evaluated(points, row) && points_outcome(points, row) == OUTCOME_EVALUATED &&
            point_log_density(points_at(points, row)) == -INFINITY)
            json_array_append_new(refused, json_from_theta(target, points_at(points, row)->theta));
    return refused;
}

bool run_state_end_round(RunState *state, const Mixing *mixing, GError **error)
{
    Course *course = &state->course;
    const Points *points = state->context.points;
    json_t *refused = run_state_refused_starts(state);
    json_decref(state->refused_starts);
    state->refused_starts = refused;
    course->in_round = false;
    tally_add_points(&course->total, points);
    for (size_t row = 0; row < points_count(points); row++)
        if (points_outcome(points, row) > OUTCOME_EVALUATED)
            keep_rejected(state, -1, points_outcome(points, row), points_at(points, row)->theta);
    for (int c = 0; c < state->context.chains; c++) {
        Chain *chain = &state->chains[c];
        const double *rejected = (const double *)chain->rejected->data;
        for (size_t at = 0; at < chain->rejected->len; at += 1 + state->context.target->dim)
            keep_rejected(state, c, (Outcome)rejected[at], rejected + at + 1);
        tally_add(&course->total, &chain->round);
        if (run_state_is_sampling(state)) {
            tally_add(&course->frozen, &chain->round);
            tally_add(&chain->frozen, &chain->round);
        }
    }
    if (state->assignment.round.kind == ROUND_WARMUP) {
        course->warmup_steps += state->chains[0].round.transitions;
        course->repeated += course->has_frozen ? state->chains[0].round.transitions : 0;
    }
    if (run_state_is_sampling(state))
        assessment_gather(&course->assessment, state->context.target, state->chains[0].stored[DRAWS_POSTERIOR], mixing);
    g_autofree Walker *walkers = chains_lend_walkers(state->chains, state->context.chains);
    return method_check_proper(&state->context, walkers, NULL, error) && check_nan_share(state, false, error);
}

void run_state_review(RunState *state)
{
    Course *course = &state->course;
    const Assessment *assessment = &course->assessment;
    const Worst worst = assessment_worst(assessment);
    json_array_append_new(state->history, json_pack("{s:I, s:I, s:o, s:o}", "draws", (json_int_t)assessment->draws,
                                                    "calls", (json_int_t)tally_calls(&course->total), "rhat",
                                                    json_from_double(worst.rhat), "ess", json_from_double(worst.ess)));
    const Sampled sampled = {
        .steps = state->chains[0].frozen.transitions - course->first_own_step,
        .rhat = worst.rhat,
        .ess = worst.ess,
        .progress = assessment->draws / stopping_forecast(assessment, &state->context.settings->stop),
        .acceptance = course->frozen.acceptance / course->frozen.transitions,
        .divergences = course->frozen.divergences,
    };
    g_clear_pointer(&state->doubt, g_free);
    Walker *walkers = chains_lend_walkers(state->chains, state->context.chains);
    course->review = state->method->type->review(state->method, walkers, &sampled, &state->doubt);
    chains_take_walkers(state->chains, state->context.chains, walkers);
    run_state_review_rounding(state);
}

void run_state_review_rounding(RunState *state)
{
    char *loss = stopping_rounding_loss(&state->course.assessment, state->context.target, state->estimates);
    if (!loss)
        return;
    g_free(state->doubt);
    state->doubt = loss;
    state->course.review = REVIEW_GIVE_UP;
}

/* Those of max_draws that have gone to repeated warm-ups. */
static int64_t draws_spent(const RunState *state)
{
    return state->course.repeated / state->context.settings->run.thin;
}

/* The most draws that a chain may hold, which is never less than enough for a diagnosis. */
static int64_t draws_allowed(const RunState *state)
{
    const Settings *settings = state->context.settings;
    const int64_t most = settings->stop.max_draws;
    return MAX(most - draws_spent(state), MIN(most, MAX(settings->stop.min_draws, 50)));
}

Next run_state_decide(const RunState *state)
{
    const Course *course = &state->course;
    if (!run_state_is_sampling(state))
        return NEXT_WARM_UP;
    if (course->review == REVIEW_TRUST && stopping_is_met(&course->assessment, &state->context.settings->stop))
        return NEXT_CONVERGED;
    if (course->review == REVIEW_GIVE_UP || course->assessment.draws >= draws_allowed(state))
        return NEXT_GIVE_UP;
    return course->review == REVIEW_REWARM ? NEXT_REWARM : NEXT_SAMPLE;
}

/* Rows of warm-up kept for each chain before thinning sets in. Each doubling of the warm-up then adds half as many. */
static int64_t warmup_rows(const RunState *state)
{
    const int64_t numbers = 100000, columns = (int64_t)state->schema->column_count - TRAJECTORY_STATISTICS;
    return CLAMP(numbers / (state->context.chains * columns), 16, 2000);
}

static int64_t warmup_stride(const RunState *state, int64_t steps)
{
    int64_t stride = 1;
    while (steps > stride * warmup_rows(state))
        stride *= 2;
    return stride;
}

static void begin_round(RunState *state)
{
    for (int c = 0; c < state->context.chains; c++)
        chain_begin_round(&state->chains[c], state->assignment.round.keep_scratch);
    if (state->assignment.round.kind != ROUND_SEARCH)
        points_reset(state->context.points);
    state->course.in_round = true;
}

static void sample_up_to(RunState *state, int64_t goal)
{
    Assignment *assignment = &state->assignment;
    const int64_t thin = state->context.settings->run.thin, draws = state->course.assessment.draws;
    const int64_t least = state->context.settings->stop.min_draws;
    /* A round that would end just past min_draws ends on it, for those who want exactly so many. */
    goal = draws < least && goal > least ? least : goal;
    assignment->round.steps = (MAX(MIN(goal, draws_allowed(state)), state->course.kept_draws + 1) - draws) * thin;
    assignment->first_iteration = draws * thin;
    assignment->stride = thin;
    /* A forecast from few draws errs on the long side. Before there is one, draws are taken to be independent. */
    const double likely_share = 0.7;
    const double likely =
        state->course.assessment.confirmed_draws
            ? likely_share * run_state_forecast(state)
            : fmin(fmax(state->context.settings->stop.ess / state->context.chains, least), draws_allowed(state));
    assignment->likely_steps = (int64_t)fdim(likely, (double)goal) * thin;
    begin_round(state);
}

void run_state_resume(RunState *state)
{
    if (!state->course.in_round || !run_state_is_sampling(state))
        return;
    Assignment *assignment = &state->assignment;
    int64_t longest = assignment->stride;
    for (int c = 0; c < state->context.chains; c++)
        longest = MAX(longest, state->chains[c].round.transitions + 1);
    const int64_t reached = (longest + assignment->stride - 1) / assignment->stride * assignment->stride;
    const int64_t allowed = draws_allowed(state) * assignment->stride - assignment->first_iteration;
    assignment->round.steps = MIN(assignment->round.steps, MAX(allowed, reached));
}

/* Counts the kept draws as steps already made. Chains that are ahead of the shortest begin part-way into the round. */
static void credit_kept_draws(RunState *state)
{
    const int64_t thin = state->context.settings->run.thin, common = state->assignment.first_iteration;
    for (int c = 0; c < state->context.chains; c++) {
        Chain *chain = &state->chains[c];
        const double rate = json_number_value(json_array_get(json_object_get(state->inherited, "acceptance"), c));
        const int64_t ahead = chain->stored[DRAWS_POSTERIOR] * thin - common;
        chain->frozen = (Tally){.transitions = common, .acceptance = rate * common};
        chain->round = (Tally){.transitions = ahead, .acceptance = rate * ahead};
        tally_add(&state->course.frozen, &chain->frozen);
    }
    state->course.first_own_step = state->chains[0].stored[DRAWS_POSTERIOR] * thin;
}

static void freeze(RunState *state)
{
    const Settings *settings = state->context.settings;
    const double effective = method_effective_draws(&state->context) / state->context.chains;
    state->course.has_frozen = true;
    state->course.expected_draws = effective * fmax(1, (double)state->assignment.round.steps / settings->run.thin);
    int64_t fewest = INT64_MAX;
    for (int c = 0; c < state->context.chains; c++) {
        state->chains[c].unstored = (Tally){0};
        fewest = MIN(fewest, state->chains[c].stored[DRAWS_POSTERIOR]);
    }
    state->course.assessment.draws = fewest;
    sample_up_to(state,
                 state->course.kept_draws + stopping_first_goal(state->course.expected_draws, state->context.chains));
    credit_kept_draws(state);
}

bool run_state_plan(RunState *state, GError **error)
{
    Assignment *assignment = &state->assignment;
    Round *round = &assignment->round;
    round_clear(round);
    Walker *walkers = chains_lend_walkers(state->chains, state->context.chains);
    const bool planned = state->method->type->plan(state->method, walkers, round, error);
    chains_take_walkers(state->chains, state->context.chains, walkers);
    if (!planned)
        return false;
    round->coordinates = hierarchy_save(state->context.target->hierarchy);
    if (run_state_is_sampling(state)) {
        freeze(state);
        return true;
    }
    const int64_t first_draws = MIN(stopping_first_goal(0, state->context.chains), draws_allowed(state));
    assignment->likely_steps = round->tuning_is_final ? first_draws * state->context.settings->run.thin : 0;
    assignment->first_iteration = state->course.warmup_steps;
    const int64_t end = assignment->first_iteration + round->steps;
    assignment->stride = round->kind == ROUND_WARMUP ? warmup_stride(state, end) : 0;
    begin_round(state);
    return true;
}

void run_state_extend(RunState *state)
{
    const Assessment *assessment = &state->course.assessment;
    const int64_t goal =
        stopping_next_goal(assessment, &state->context.settings->stop, state->context.target->calls_are_dear);
    state->assignment.round.keep_scratch = true;
    sample_up_to(state, state->course.review == REVIEW_DOUBT ? MAX(goal, assessment->draws * 5 / 4) : goal);
}

Demotion run_state_demote(RunState *state)
{
    Course *course = &state->course;
    const int64_t thin = state->context.settings->run.thin, draws = course->assessment.draws - course->kept_draws;
    const int64_t stride = MAX(1, warmup_stride(state, course->warmup_steps + draws * thin) / thin);
    const Demotion demotion = {stride, draws / stride, course->warmup_steps + stride * thin - 1, stride * thin,
                               course->kept_draws};
    log_note("%s These %" PRId64 " draws become warm-up.", state->doubt, draws);
    json_array_append_new(state->rewarm_notes,
                          json_sprintf("The warm-up was extended after %" PRId64 " draws. %s", draws, state->doubt));
    for (int c = 0; c < state->context.chains; c++) {
        Chain *chain = &state->chains[c];
        chain->stored[DRAWS_WARMUP] += demotion.moved;
        chain->stored[DRAWS_POSTERIOR] = course->kept_draws;
        chain->frozen = (Tally){0};
    }
    course->warmup_steps += draws * thin;
    course->repeated += draws * thin;
    course->assessment = assessment_none();
    course->frozen = (Tally){0};
    course->review = REVIEW_TRUST;
    state->assignment.round.kind = ROUND_WARMUP;
    g_clear_pointer(&state->doubt, g_free);
    json_array_clear(state->history);
    return demotion;
}

double run_state_forecast(const RunState *state)
{
    const StopSettings *stop = &state->context.settings->stop;
    const Assessment *assessment = &state->course.assessment;
    const double forecast =
        assessment->confirmed_draws ? stopping_forecast(assessment, stop) : state->course.expected_draws;
    return fmin(fmax(forecast, stop->min_draws), draws_allowed(state));
}

Capacity run_state_capacity(RunState *state, const Kernel *kernel)
{
    const Assignment *assignment = &state->assignment;
    const Round *round = &assignment->round;
    const Chain *first = &state->chains[0];
    const int64_t steps = round->steps;
    const int64_t stride = assignment->stride, rows = stride ? (steps - first->round.transitions) / stride + 1 : 0;

    const double effective = method_effective_draws(&state->context) / state->context.chains;
    const double draw_bytes = sizeof(double) * (double)state->context.chains * (double)state->schema->column_count;
    const int64_t likely =
        fmin(1.5 * effective * draw_bytes < SMALL_FILE_BYTES ? 1.5 * effective : 0, draws_allowed(state));
    Capacity capacity = {.draws = {[DRAWS_POSTERIOR] = likely, [DRAWS_WARMUP] = 2 * warmup_rows(state)}};
    const DrawKind kind = run_state_is_sampling(state) ? DRAWS_POSTERIOR : DRAWS_WARMUP;
    const int64_t thin = state->context.settings->run.thin;
    int64_t longest = 0;
    for (int c = 0; c < state->context.chains; c++)
        longest = MAX(longest, state->chains[c].stored[kind]);
    const int64_t needed = kind == DRAWS_POSTERIOR ? (assignment->first_iteration + steps) / thin : longest + rows;
    capacity.draws[kind] = MAX(capacity.draws[kind], needed);
    /* The first round is a quarter of what is expected. */
    if (kind == DRAWS_POSTERIOR)
        capacity.draws[kind] =
            fmax(capacity.draws[kind], fmin(fmin(state->course.expected_draws, 4 * needed), draws_allowed(state)));

    /* Inherited draws keep the statistics that they came with. */
    bool *trajectories = &state->course.stores_trajectories;
    if (kernel)
        *trajectories = kernel->needs_gradient || (state->course.kept_draws && *trajectories);
    capacity.omitted = *trajectories ? 0 : TRAJECTORY_STATISTICS;

    Pack measure = {0};
    run_state_pack(state, &measure);
    const size_t numbers = round->samples_per_round + (kernel ? kernel->scratch_length - kernel->private_length : 0);
    capacity.checkpoint_bytes =
        measure.written + state->context.chains * (numbers * sizeof(double) + chain_growth(state->context.target));
    return capacity;
}

char *run_state_explain(const RunState *state)
{
    const Assessment *assessment = &state->course.assessment;
    const StopSettings *stop = &state->context.settings->stop;
    if (stopping_is_met(assessment, stop))
        return g_strdup(state->doubt);
    g_autofree char *shortfall =
        stopping_explain(assessment, stop, draws_spent(state), state->context.target, state->estimates);
    /* The method knows better what to try. */
    if (state->course.review == REVIEW_GIVE_UP)
        shortfall[strcspn(shortfall, "\n")] = 0;
    return g_strjoin("\n", shortfall, state->doubt, NULL);
}

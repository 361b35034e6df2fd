#include "run/state.h"

#include <inttypes.h>

#include "base/clock.h"
#include "base/log.h"
#include "method/auto.h"

static const double TOLERATED_NAN_SHARE = 0.01;
enum { MOST_REJECTED_NUMBERS = 100000 };

static size_t gated_columns(const Leader *leader)
{
    return schema_columns_through(leader->schema, ROLE_DERIVED);
}

Leader *leader_new(const MethodContext *context, const Schema *schema, GError **error)
{
    g_autofree Leader *leader = g_new0(Leader, 1);
    leader->context = *context;
    leader->method = method_sampler.create(&leader->context, error);
    if (!leader->method)
        return NULL;
    leader->context.hint = NULL;
    leader->schema = schema;
    leader->chains = chains_new(context->target, context->seed, context->chains);
    leader->course.assessment = assessment_none();
    leader->estimates = g_new0(Estimate, gated_columns(leader));
    leader->history = json_array();
    leader->rejected_points = json_array();
    leader->rewarm_notes = json_array();
    leader->epilogue = json_object();
    leader->began = clock_seconds();
    return g_steal_pointer(&leader);
}

void leader_free(Leader *leader)
{
    leader->method->type->destroy(leader->method);
    chains_free(leader->chains, leader->context.chains);
    round_clear(&leader->assignment.round);
    g_free(leader->doubt);
    g_free(leader->estimates);
    json_decref(leader->history);
    json_decref(leader->rejected_points);
    json_decref(leader->rewarm_notes);
    json_decref(leader->epilogue);
    g_free(leader);
}

void leader_pack(Leader *leader, Pack *pack)
{
    PACK(pack, leader->course);
    assignment_pack(&leader->assignment, pack);
    pack_string(pack, &leader->doubt);
    pack_memory(pack, leader->estimates, gated_columns(leader) * sizeof(Estimate));
    pack_as_json(pack, &leader->history);
    pack_as_json(pack, &leader->rejected_points);
    pack_as_json(pack, &leader->rewarm_notes);
    pack_as_json(pack, &leader->epilogue);
    for (int c = 0; c < leader->context.chains; c++)
        chain_pack(&leader->chains[c], leader->context.target, pack);
    leader->method->type->pack(leader->method, pack);
}

static const char *const CAUSES[OUTCOME_COUNT] = {
    [OUTCOME_NAN] = "nan", [OUTCOME_CRASHED] = "crashed", [OUTCOME_TIMED_OUT] = "timed_out"};

static void keep_rejected(Leader *leader, const Chain *chain)
{
    const Target *target = leader->context.target;
    for (size_t at = 0; at < chain->rejected->len; at += 1 + target->dim) {
        const double *entry = &g_array_index(chain->rejected, double, at);
        const size_t kept = json_array_size(leader->rejected_points);
        if (!kept && entry[0] == OUTCOME_NAN) {
            g_autofree char *point = schema_format_point(target->schema, entry + 1, target->dim);
            log_warning("the likelihood gave NaN, which counts as a rejection, first at %s", point);
        }
        if (kept && (!target->tolerates_nan || kept * (target->dim + 10) > MOST_REJECTED_NUMBERS))
            return;
        json_t *theta = json_array();
        for (size_t i = 0; i < target->dim; i++)
            json_array_append_new(theta, json_from_double(entry[1 + i]));
        json_array_append_new(leader->rejected_points, json_pack("{s:s, s:i, s:o}", "cause", CAUSES[(int)entry[0]],
                                                                 "chain", chain->walker.chain, "theta", theta));
    }
}

/* A share just over the limit among few calls may be chance, so it fails only when it is clear or the run would end. */
static bool check_nan_share(const Leader *leader, bool final, GError **error)
{
    const Target *target = leader->context.target;
    const int64_t calls = tally_calls(&leader->course.frozen), nans = leader->course.frozen.outcomes[OUTCOME_NAN];
    const double tolerated = TOLERATED_NAN_SHARE * calls;
    if (target->tolerates_nan || nans <= tolerated + (final ? 0 : 3 * sqrt(tolerated)))
        return true;
    const json_t *theta = json_object_get(json_array_get(leader->rejected_points, 0), "theta");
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

bool leader_check_nan_share(const Leader *leader, GError **error)
{
    return check_nan_share(leader, true, error);
}

bool leader_end_round(Leader *leader, GError **error)
{
    Course *course = &leader->course;
    course->in_round = false;
    for (int c = 0; c < leader->context.chains; c++) {
        Chain *chain = &leader->chains[c];
        keep_rejected(leader, chain);
        tally_add(&course->total, &chain->round);
        if (leader_is_sampling(leader)) {
            tally_add(&course->frozen, &chain->round);
            tally_add(&chain->frozen, &chain->round);
        }
    }
    if (leader->assignment.round.kind == ROUND_WARMUP) {
        course->warmup_steps += leader->chains[0].round.transitions;
        course->repeated += course->has_frozen ? leader->chains[0].round.transitions : 0;
    }
    if (leader_is_sampling(leader))
        assessment_gather(&course->assessment, leader->context.target, leader->chains, leader->context.chains);
    g_autofree Walker *walkers = chains_lend_walkers(leader->chains, leader->context.chains);
    return method_check_proper(&leader->context, walkers, NULL, error) && check_nan_share(leader, false, error);
}

void leader_review(Leader *leader)
{
    Course *course = &leader->course;
    const Assessment *assessment = &course->assessment;
    const Worst worst = assessment_worst(assessment);
    json_array_append_new(leader->history, json_pack("{s:I, s:I, s:o, s:o}", "draws", (json_int_t)assessment->draws,
                                                     "calls", (json_int_t)tally_calls(&course->total), "rhat",
                                                     json_from_double(worst.rhat), "ess", json_from_double(worst.ess)));
    const Sampled sampled = {
        .steps = leader->chains[0].frozen.transitions,
        .rhat = worst.rhat,
        .ess = worst.ess,
        .progress = assessment->draws / stopping_forecast(assessment, &leader->context.settings->stop),
        .acceptance = course->frozen.acceptance / course->frozen.transitions,
        .divergences = course->frozen.divergences,
    };
    g_clear_pointer(&leader->doubt, g_free);
    Walker *walkers = chains_lend_walkers(leader->chains, leader->context.chains);
    course->review = leader->method->type->review(leader->method, walkers, &sampled, &leader->doubt);
    chains_take_walkers(leader->chains, leader->context.chains, walkers);
}

/* The most draws that a chain may hold, which is never less than enough for a diagnosis. */
static int64_t draws_allowed(const Leader *leader)
{
    const Settings *settings = leader->context.settings;
    const int64_t most = settings->stop.max_draws;
    return MAX(most - leader->course.repeated / settings->run.thin, MIN(most, MAX(settings->stop.min_draws, 50)));
}

Next leader_decide(const Leader *leader)
{
    const Course *course = &leader->course;
    if (!leader_is_sampling(leader))
        return NEXT_WARM_UP;
    if (course->review == REVIEW_TRUST && stopping_is_met(&course->assessment, &leader->context.settings->stop))
        return NEXT_CONVERGED;
    if (course->review == REVIEW_GIVE_UP || course->assessment.draws >= draws_allowed(leader))
        return NEXT_GIVE_UP;
    return course->review == REVIEW_REWARM ? NEXT_REWARM : NEXT_SAMPLE;
}

/* Rows of warm-up kept for each chain before thinning sets in. Each doubling of the warm-up then adds half as many. */
static int64_t warmup_rows(const Leader *leader)
{
    const int64_t numbers = 100000;
    return CLAMP(numbers / (leader->context.chains * (int64_t)leader->schema->column_count), 16, 2000);
}

static int64_t warmup_stride(const Leader *leader, int64_t steps)
{
    int64_t stride = 1;
    while (steps > stride * warmup_rows(leader))
        stride *= 2;
    return stride;
}

static void begin_round(Leader *leader)
{
    for (int c = 0; c < leader->context.chains; c++)
        chain_begin_round(&leader->chains[c], leader->assignment.round.keep_scratch);
    leader->course.in_round = true;
}

static void sample_up_to(Leader *leader, int64_t goal)
{
    Assignment *assignment = &leader->assignment;
    const int64_t thin = leader->context.settings->run.thin, draws = leader->course.assessment.draws;
    const int64_t least = leader->context.settings->stop.min_draws;
    /* A round that would end just past min_draws ends on it, for those who want exactly so many. */
    goal = draws < least && goal > least ? least : goal;
    assignment->round.steps = (MIN(goal, draws_allowed(leader)) - draws) * thin;
    assignment->first_iteration = draws * thin;
    assignment->stride = thin;
    begin_round(leader);
}

void leader_resume(Leader *leader)
{
    if (!leader->course.in_round || !leader_is_sampling(leader))
        return;
    Assignment *assignment = &leader->assignment;
    int64_t longest = assignment->stride;
    for (int c = 0; c < leader->context.chains; c++)
        longest = MAX(longest, leader->chains[c].round.transitions + 1);
    const int64_t reached = (longest + assignment->stride - 1) / assignment->stride * assignment->stride;
    const int64_t allowed = draws_allowed(leader) * assignment->stride - assignment->first_iteration;
    assignment->round.steps = MIN(assignment->round.steps, MAX(allowed, reached));
}

static void freeze(Leader *leader)
{
    const Settings *settings = leader->context.settings;
    const double effective = method_effective_draws(&leader->context) / leader->context.chains;
    leader->course.has_frozen = true;
    leader->course.expected_draws = effective * fmax(1, (double)leader->assignment.round.steps / settings->run.thin);
    for (int c = 0; c < leader->context.chains; c++)
        leader->chains[c].unstored = (Tally){0};
    sample_up_to(leader, stopping_first_goal(leader->course.expected_draws));
}

bool leader_plan(Leader *leader, GError **error)
{
    Assignment *assignment = &leader->assignment;
    Round *round = &assignment->round;
    round_clear(round);
    Walker *walkers = chains_lend_walkers(leader->chains, leader->context.chains);
    const bool planned = leader->method->type->plan(leader->method, walkers, round, error);
    chains_take_walkers(leader->chains, leader->context.chains, walkers);
    if (!planned)
        return false;
    if (leader_is_sampling(leader)) {
        freeze(leader);
        return true;
    }
    assignment->first_iteration = leader->course.warmup_steps;
    const int64_t end = assignment->first_iteration + round_steps(round, 0, leader->context.chains);
    assignment->stride = round->kind == ROUND_WARMUP ? warmup_stride(leader, end) : 0;
    begin_round(leader);
    return true;
}

void leader_extend(Leader *leader)
{
    const Assessment *assessment = &leader->course.assessment;
    const bool calls_are_dear = leader->context.target->plugins != NULL;
    const int64_t goal = stopping_next_goal(assessment, &leader->context.settings->stop, calls_are_dear);
    leader->assignment.round.keep_scratch = true;
    sample_up_to(leader, leader->course.review == REVIEW_DOUBT ? MAX(goal, assessment->draws * 5 / 4) : goal);
}

Demotion leader_demote(Leader *leader)
{
    Course *course = &leader->course;
    const int64_t thin = leader->context.settings->run.thin, draws = course->assessment.draws;
    const int64_t stride = MAX(1, warmup_stride(leader, course->warmup_steps + draws * thin) / thin);
    const Demotion demotion = {stride, draws / stride, course->warmup_steps + stride * thin - 1, stride * thin};
    log_note("%s These %" PRId64 " draws become warm-up.", leader->doubt, draws);
    json_array_append_new(leader->rewarm_notes,
                          json_sprintf("The warm-up was extended after %" PRId64 " draws. %s", draws, leader->doubt));
    for (int c = 0; c < leader->context.chains; c++) {
        Chain *chain = &leader->chains[c];
        chain->stored[DRAWS_WARMUP] += demotion.moved;
        chain->stored[DRAWS_POSTERIOR] = 0;
        chain->frozen = (Tally){0};
        batches_reset(&chain->batches);
    }
    course->warmup_steps += draws * thin;
    course->repeated += draws * thin;
    course->assessment = assessment_none();
    course->frozen = (Tally){0};
    course->review = REVIEW_TRUST;
    leader->assignment.round.kind = ROUND_WARMUP;
    g_clear_pointer(&leader->doubt, g_free);
    json_array_clear(leader->history);
    return demotion;
}

double leader_forecast(const Leader *leader)
{
    const StopSettings *stop = &leader->context.settings->stop;
    const Assessment *assessment = &leader->course.assessment;
    const double forecast = assessment->draws ? stopping_forecast(assessment, stop) : leader->course.expected_draws;
    return fmin(fmax(forecast, stop->min_draws), draws_allowed(leader));
}

Capacity leader_capacity(Leader *leader, const Kernel *kernel)
{
    const Assignment *assignment = &leader->assignment;
    const Round *round = &assignment->round;
    const Chain *first = &leader->chains[0];
    const int64_t steps = round_steps(round, 0, leader->context.chains);
    const int64_t stride = assignment->stride, rows = stride ? (steps - first->round.transitions) / stride + 1 : 0;

    /* Asking early for what is likely to be needed saves copying the file. */
    const double effective = method_effective_draws(&leader->context) / leader->context.chains;
    const int64_t likely = fmin(fmin(1.5 * effective, 1e5), draws_allowed(leader));
    Capacity capacity = {.draws = {[DRAWS_POSTERIOR] = likely, [DRAWS_WARMUP] = warmup_rows(leader)}};
    const DrawKind kind = leader_is_sampling(leader) ? DRAWS_POSTERIOR : DRAWS_WARMUP;
    const int64_t thin = leader->context.settings->run.thin;
    const int64_t needed =
        kind == DRAWS_POSTERIOR ? (assignment->first_iteration + steps) / thin : first->stored[kind] + rows;
    capacity.draws[kind] = MAX(capacity.draws[kind], needed);

    Pack measure = {0};
    leader_pack(leader, &measure);
    const size_t numbers = steps * round->notes_per_step + round->notes_per_round + kernel->scratch_length;
    capacity.checkpoint_bytes =
        measure.written + leader->context.chains * (numbers * sizeof(double) + chain_growth(first, kernel->target));
    return capacity;
}

char *leader_explain(const Leader *leader)
{
    const Assessment *assessment = &leader->course.assessment;
    const StopSettings *stop = &leader->context.settings->stop;
    if (stopping_is_met(assessment, stop))
        return g_strdup(leader->doubt);
    g_autofree char *shortfall = stopping_explain(assessment, stop, leader->context.target, leader->estimates);
    /* The method knows better what to try. */
    if (leader->course.review == REVIEW_GIVE_UP)
        shortfall[strcspn(shortfall, "\n")] = 0;
    return g_strjoin("\n", shortfall, leader->doubt, NULL);
}

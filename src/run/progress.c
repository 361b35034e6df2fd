#include "run/internal.h"

#include <inttypes.h>
#include <string.h>

#include "base/clock.h"
#include "base/log.h"
#include "method/auto.h"

/* R-hat and ESS are worked out this often within a round, unless that would take over a hundredth of the time. */
static const double ASSESSMENT_SECONDS = 15, ASSESSMENT_SHARE = 0.01;
enum { LONGEST_COURSE = 200, MOST_PARAMETERS_RECORDED = 1000, BYTES_FOR_A_NUMBER = 32 };

/* Of the chains in the round under way, a moment ago. */
static Tally round_tally(const Progress *progress)
{
    const RunState *state = progress->session->state;
    Tally tally = {0};
    if (state->course.in_round && !scheduler_add_tallies(progress->session->scheduler, &tally))
        for (int c = 0; c < state->context.chains; c++)
            tally_add(&tally, &state->chains[c].round);
    return tally;
}

static int64_t calls_made(const Progress *progress)
{
    const RunState *state = progress->session->state;
    Tally tally = round_tally(progress);
    if (state->course.in_round)
        tally_add_points(&tally, state->context.points);
    return tally_calls(&state->course.total) + tally_calls(&tally);
}

Progress progress_start(const Session *session)
{
    const json_t *best = json_object_get(session->record_found, "best");
    Progress progress = {session, log_is_live(), clock_seconds(), .calls_at_first = NAN, .sampling_began = NAN};
    progress.best_log_density = fmax(json_to_double(json_object_get(best, "log_density")), -INFINITY);
    progress.best_theta = g_new(double, session->target->dim);
    for (size_t i = 0; i < session->target->dim; i++)
        progress.best_theta[i] = json_to_double(
            json_object_get(json_object_get(best, "location"), session->target->schema->columns[i].name));
    progress.course = json_array();
    json_array_extend(progress.course, json_object_get(session->record_found, "course"));
    return progress;
}

void progress_clear(Progress *progress)
{
    g_free(progress->best_theta);
    json_decref(progress->course);
}

static void consider(Progress *progress, const Point *point)
{
    if (point_log_density(point) > progress->best_log_density) {
        progress->best_log_density = point_log_density(point);
        memcpy(progress->best_theta, point->theta, progress->session->target->dim * sizeof(double));
    }
}

static void find_best(Progress *progress)
{
    const RunState *state = progress->session->state;
    const Points *points = state->context.points;
    for (size_t row = 0; row < points_count(points); row++)
        if (points_is_evaluated(points, row))
            consider(progress, points_at(points, row));
    for (int c = 0; c < state->context.chains; c++)
        consider(progress, state->chains[c].walker.point);
}

void progress_end_round(Progress *progress)
{
    const RunState *state = progress->session->state;
    const double before =
        json_to_double(json_array_get(json_array_get(progress->course, json_array_size(progress->course) - 1), 1));
    progress->live.draws = 0;
    if (run_state_is_sampling(state))
        return;
    find_best(progress);
    if (!isfinite(progress->best_log_density) || progress->best_log_density <= before)
        return;
    if (json_array_size(progress->course) >= LONGEST_COURSE)
        for (size_t odd = 1; odd < json_array_size(progress->course); odd++)
            json_array_remove(progress->course, odd);
    json_array_append_new(progress->course,
                          json_pack("[I, f]", (json_int_t)calls_made(progress), progress->best_log_density));
}

/* Over all chains, since the kernel was frozen. */
static Tally sampled_so_far(const Progress *progress)
{
    Tally tally = round_tally(progress);
    tally_add(&tally, &progress->session->state->course.frozen);
    return tally;
}

static const Assessment *latest_assessment(const Progress *progress)
{
    const Assessment *last = &progress->session->state->course.assessment;
    return progress->live.draws > last->draws ? &progress->live : last;
}

/* Over all chains. */
static double steps_needed(const Progress *progress)
{
    const RunState *state = progress->session->state;
    const Settings *settings = state->context.settings;
    const double planned = (double)(state->assignment.first_iteration + state->assignment.round.steps);
    const double forecast =
        latest_assessment(progress) == &progress->live
            ? fmin(fmax(stopping_forecast(&progress->live, &settings->stop), (double)settings->stop.min_draws),
                   (double)settings->stop.max_draws)
            : run_state_forecast(state);
    return fmax(planned, forecast * (double)settings->run.thin) * state->context.chains;
}

/* From what typical problems take. A warm-up that has outlasted those is taken to be two thirds through. */
static double warmup_seconds_left(const Progress *progress)
{
    const MethodContext *context = &progress->session->state->context;
    const ExpectedCalls expected =
        method_expected_calls(context, sampler_has_trajectories(context->target, &context->settings->sampler));
    const double calls = (double)calls_made(progress), timed = calls - progress->calls_at_first;
    if (!(timed >= 2.0 * progress->session->comm->team.size))
        return NAN;
    /* A search leaves many ranks idle, which later rounds do not. */
    const int ranks = progress->session->comm->team.size;
    const double seconds = scheduler_call_seconds(progress->session->scheduler), allowance = 1.5;
    const double if_busy = seconds > SLOW_CALL_SECONDS ? allowance * seconds / MIN(ranks, context->chains) : INFINITY;
    /* After a restart the first few calls may come with a long refit, and the earlier jobs tell the pace better. */
    const double earlier = json_number_value(json_object_get(progress->session->record_found, "seconds"));
    const double elapsed = clock_seconds() - progress->began;
    const double pace = fmin(earlier > 0 && timed < calls / 4 ? (earlier + elapsed) / calls : elapsed / timed, if_busy);
    /* Many chains meet the goal for R-hat sooner than the method allows for. */
    const double draws =
        fmax(context->settings->stop.ess, (double)(stopping_first_goal(0, context->chains) * context->chains) / 2);
    const double sampling = expected.sampling * fmin(1, draws / method_effective_draws(context));
    const double warmup = fmax(expected.warmup, 1.5 * calls);
    return pace * (warmup - calls + sampling * warmup / expected.warmup);
}

/* NaN while there is no pace to go by, or a call is stuck. */
static double seconds_left(const Progress *progress)
{
    if (scheduler_stuck_rank(progress->session->scheduler) >= 0)
        return NAN;
    if (!run_state_is_sampling(progress->session->state))
        return warmup_seconds_left(progress);
    const double steps = (double)sampled_so_far(progress).transitions;
    if (!(steps > progress->steps_then))
        return NAN;
    const double pace = (clock_seconds() - progress->sampling_began) / (steps - progress->steps_then);
    return pace * (steps_needed(progress) - steps);
}

void progress_describe(Progress *progress, json_t *record)
{
    const RunState *state = progress->session->state;
    json_object_set_new(record, "seconds_left", json_from_double(seconds_left(progress)));
    const int stuck = scheduler_stuck_rank(progress->session->scheduler);
    if (stuck >= 0 && !g_strcmp0(json_string_value(json_object_get(record, "state")), "running"))
        method_note(record, "Rank %d is stuck in a call. The log gives its point.", stuck);
    if (latest_assessment(progress) == &progress->live) {
        json_object_set_new(record, "rhat", json_from_double(assessment_worst(&progress->live).rhat));
        json_object_set_new(record, "ess", json_from_double(assessment_worst(&progress->live).ess));
    }
    find_best(progress);
    if (run_state_is_sampling(state) || !isfinite(progress->best_log_density))
        return;
    json_t *location = json_object();
    for (size_t i = 0; i < MIN(state->context.target->dim, MOST_PARAMETERS_RECORDED); i++)
        json_object_set_new(location, state->context.target->schema->columns[i].name,
                            json_from_double(progress->best_theta[i]));
    json_object_set_new(record, "best",
                        json_pack("{s:f, s:o}", "log_density", progress->best_log_density, "location", location));
    json_object_set_new(record, "course", json_copy(progress->course));
}

size_t progress_record_size(const Progress *progress)
{
    const Target *target = progress->session->target;
    const size_t escaped = 6; /* the most bytes that JSON makes of one */
    size_t size = BYTES_FOR_A_NUMBER * 2 * (LONGEST_COURSE + 4);
    for (size_t i = 0; i < MIN(target->dim, MOST_PARAMETERS_RECORDED); i++)
        size += BYTES_FOR_A_NUMBER + escaped * strlen(target->schema->columns[i].name);
    return size;
}

static void append_bar(GString *line, double fraction)
{
    const int width = 10;
    g_string_append(line, " [");
    for (int cell = 0; cell < width; cell++)
        g_string_append_c(line, cell < fraction * width - 0.5 ? '#' : '.');
    g_string_append_c(line, ']');
}

static void append_acceptance(GString *line, const Tally *tally)
{
    if (isfinite(tally->acceptance / (double)tally->transitions))
        g_string_append_printf(line, ", accept %.0f%%", 100 * tally->acceptance / (double)tally->transitions);
}

static void describe_sampling(GString *line, const Progress *progress)
{
    const MethodContext *context = &progress->session->state->context;
    const Tally tally = sampled_so_far(progress);
    const Worst worst = assessment_worst(latest_assessment(progress));
    if (progress->on_terminal)
        append_bar(line, (double)tally.transitions / steps_needed(progress));
    const int64_t draws = tally.transitions / context->chains / context->settings->run.thin;
    g_string_append_printf(line, " %" PRId64 " draw%s", draws, plural(draws));
    append_acceptance(line, &tally);
    if (isfinite(worst.rhat) && isfinite(worst.ess))
        g_string_append_printf(line, ", R-hat %.3f, ESS %.0f", worst.rhat, worst.ess);
}

static void describe_warmup(GString *line, Progress *progress)
{
    const RunState *state = progress->session->state;
    Tally round = round_tally(progress), searched = {0};
    tally_add_points(&searched, state->context.points);
    const size_t planned = state->assignment.round.steps * state->context.chains + points_count(state->context.points);
    if (progress->on_terminal)
        append_bar(line, (double)(round.transitions + searched.transitions) / (double)planned);
    const int64_t calls = calls_made(progress);
    g_string_append_printf(line, " %" PRId64 " call%s", calls, plural(calls));
    append_acceptance(line, &round);
    find_best(progress);
    if (state->assignment.round.kind == ROUND_SEARCH && isfinite(progress->best_log_density))
        g_string_append_printf(line, ", best %.6g", progress->best_log_density);
    g_autofree char *time = duration_format(clock_seconds() - progress->began);
    g_string_append_printf(line, ", %s so far", time);
}

static void assess(Progress *progress)
{
    const Session *session = progress->session;
    const double began = clock_seconds();
    int64_t draws = 0;
    g_autofree Mixing *mixing = scheduler_mixing(session->scheduler, &draws);
    progress->live = session->state->course.assessment;
    assessment_gather(&progress->live, session->target, draws, mixing);
    progress->next_assessment = began + fmax(ASSESSMENT_SECONDS, (clock_seconds() - began) / ASSESSMENT_SHARE);
}

void progress_update(Progress *progress)
{
    const RunState *state = progress->session->state;
    const char *activity = state->assignment.round.activity;
    const bool sampling = run_state_is_sampling(state), was_sampling = !isnan(progress->sampling_began);
    const double now = clock_seconds();
    if (isnan(progress->calls_at_first))
        progress->calls_at_first = (double)calls_made(progress);
    if (sampling != was_sampling) {
        progress->sampling_began = sampling ? now : NAN;
        progress->steps_then = (double)sampled_so_far(progress).transitions;
        progress->next_assessment = now + ASSESSMENT_SECONDS;
    }
    if (sampling && state->course.in_round && now > progress->next_assessment)
        assess(progress);
    /* A log gets a line for each new activity, and otherwise about ten for each tenfold of time. */
    const bool is_new = !g_str_equal(activity, progress->activity);
    if (now < progress->next_line && !is_new)
        return;
    g_strlcpy(progress->activity, activity, sizeof progress->activity);
    progress->next_line = now + (progress->on_terminal ? 0.1 : CLAMP((now - progress->began) / 4, 2, 1800));

    g_autoptr(GString) line = g_string_new(NULL);
    g_string_printf(line, "%-8s", activity);
    if (sampling)
        describe_sampling(line, progress);
    else
        describe_warmup(line, progress);
    /* A warm-up's first moments say nothing of its pace. */
    const double left = sampling || now - progress->began > 2 ? seconds_left(progress) : NAN;
    g_autofree char *time = isfinite(left) ? duration_format(left) : NULL;
    if (time)
        g_string_append_printf(line, sampling ? ", %s left" : ", roughly %s left", time);
    const int stuck = scheduler_stuck_rank(progress->session->scheduler);
    if (stuck >= 0)
        g_string_append_printf(line, ", rank %d is stuck", stuck);
    if (progress->on_terminal)
        log_transient(line->str);
    else
        log_note("%s", line->str);
}

#include "run/internal.h"

#include <inttypes.h>

#include "base/clock.h"
#include "base/log.h"

Progress progress_start(void)
{
    return (Progress){.on_terminal = log_is_live(), .began = clock_seconds(), .sampling_began = NAN};
}

/* Mid-round, rank 0's first chain stands for all. */
static Tally sampled_so_far(const RunState *state)
{
    Tally tally = state->chains[0].frozen;
    if (state->course.in_round)
        tally_add(&tally, &state->chains[0].round);
    return tally;
}

static double steps_needed(const RunState *state)
{
    const double planned = state->assignment.first_iteration + state->assignment.round.steps;
    return fmax(planned, run_state_forecast(state) * state->context.settings->run.thin);
}

double progress_seconds_left(const Progress *progress, const RunState *state)
{
    const double steps = sampled_so_far(state).transitions;
    if (!run_state_is_sampling(state) || !(steps > progress->steps_then))
        return NAN;
    const double pace = (clock_seconds() - progress->sampling_began) / (steps - progress->steps_then);
    return pace * (steps_needed(state) - steps);
}

static void append_bar(GString *line, double fraction)
{
    const int width = 10;
    g_string_append(line, " [");
    for (int cell = 0; cell < width; cell++)
        g_string_append_c(line, cell < fraction * width - 0.5 ? '#' : '.');
    g_string_append_c(line, ']');
}

static void describe_sampling(GString *line, const Progress *progress, const RunState *state)
{
    const Tally tally = sampled_so_far(state);
    const Worst worst = assessment_worst(&state->course.assessment);
    if (progress->on_terminal)
        append_bar(line, tally.transitions / steps_needed(state));
    const int64_t draws = tally.transitions / state->context.settings->run.thin;
    g_string_append_printf(line, " %" PRId64 " draw%s", draws, plural(draws));
    const Tally *pooled = state->course.frozen.transitions ? &state->course.frozen : &tally;
    if (pooled->transitions)
        g_string_append_printf(line, ", accept %.0f%%", 100 * pooled->acceptance / pooled->transitions);
    if (isfinite(worst.rhat) && isfinite(worst.ess))
        g_string_append_printf(line, ", R-hat %.3f, ESS %.0f", worst.rhat, worst.ess);
    const double left = progress_seconds_left(progress, state);
    if (isfinite(left)) {
        g_autofree char *time = duration_format(left);
        g_string_append_printf(line, ", %s left", time);
    }
}

static void describe_warmup(GString *line, const Progress *progress, const RunState *state)
{
    const Tally *own = &state->chains[0].round;
    const int chains = state->context.chains;
    Tally searched = {0};
    tally_add_points(&searched, state->context.points);
    if (progress->on_terminal)
        append_bar(line, (double)(own->transitions + searched.transitions) /
                             (double)(state->assignment.round.steps + points_count(state->context.points)));
    /* Other ranks' calls come in with each checkpoint, and when the round ends. */
    int64_t calls = tally_calls(&state->course.total) + tally_calls(&searched);
    for (int c = 0; c < chains; c++)
        calls += tally_calls(&state->chains[c].round);
    g_string_append_printf(line, " %" PRId64 " call%s", calls, plural(calls));
    if (isfinite(own->acceptance / own->transitions))
        g_string_append_printf(line, ", accept %.0f%%", 100 * own->acceptance / own->transitions);
    g_autofree char *time = duration_format(clock_seconds() - progress->began);
    g_string_append_printf(line, ", %s so far", time);
}

void progress_update(Progress *progress, const RunState *state)
{
    const char *activity = state->assignment.round.activity;
    const bool sampling = run_state_is_sampling(state), was_sampling = !isnan(progress->sampling_began);
    const double now = clock_seconds();
    if (sampling != was_sampling) {
        progress->sampling_began = sampling ? now : NAN;
        progress->steps_then = sampled_so_far(state).transitions;
    }
    /* A log gets a line for each new activity, and otherwise about ten for each tenfold of time. */
    const bool is_new = !g_str_equal(activity, progress->activity);
    if (now < progress->next_line && !is_new)
        return;
    g_strlcpy(progress->activity, activity, sizeof progress->activity);
    progress->next_line = now + (progress->on_terminal ? 0.1 : CLAMP((now - progress->began) / 4, 2, 1800));

    g_autoptr(GString) line = g_string_new(NULL);
    g_string_printf(line, "%-8s", activity);
    (sampling ? describe_sampling : describe_warmup)(line, progress, state);
    if (progress->on_terminal)
        log_transient(line->str);
    else
        log_note("%s", line->str);
}

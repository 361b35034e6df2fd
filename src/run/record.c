#include "run/record.h"

#include <inttypes.h>

#include "base/clock.h"
#include "method/auto.h"
#include "plugin/plugins.h"
#include "run/internal.h"

static json_t *json_text(const char *text)
{
    g_autofree char *valid = g_utf8_make_valid(text, -1);
    return json_string(valid);
}

json_t *record_fingerprint(const Config *config, const Target *target)
{
    json_t *fingerprint = target_fingerprint(target);
    settings_fingerprint(&config->settings, fingerprint);
    return fingerprint;
}

json_t *record_provenance(const Config *config, const Target *target, uint64_t seed)
{
    g_autoptr(GDateTime) now = g_date_time_new_now_utc();
    g_autofree char *created = g_date_time_format(now, "%FT%TZ");
    json_t *overrides = json_array();
    for (char **override = config->overrides; override && *override; override++)
        json_array_append_new(overrides, json_text(*override));
    g_autofree char *directory = g_get_current_dir();
    return json_pack("{s:s, s:o, s:I, s:s, s:o, s:o, s:o, s:o, s:I, s:o, s:o}", "version", MCMC_VERSION, "directory",
                     json_text(directory), "seed", (json_int_t)seed, "created", created, "host",
                     json_text(g_get_host_name()), "config_path", json_text(config->path), "config_text",
                     json_text(config->text), "overrides", overrides, "thin", (json_int_t)config->settings.run.thin,
                     "fingerprint", record_fingerprint(config, target), "plugins",
                     target->plugins ? plugins_provenance(target->plugins) : json_object());
}

static void set_number(json_t *record, const char *key, double value)
{
    json_object_set_new(record, key, json_from_double(value));
}

static void set_count(json_t *record, const char *key, int64_t value)
{
    json_object_set_new(record, key, json_integer(value));
}

static int64_t get_count(const json_t *record, const char *key)
{
    return json_integer_value(json_object_get(record, key));
}

static void add_tallies(json_t *record, const RunState *state)
{
    const bool sampling = run_state_is_sampling(state);
    Tally total = state->course.total, frozen = state->course.frozen;
    if (state->course.in_round)
        tally_add_points(&total, state->context.points);
    const json_t *kept_divergences = json_object_get(state->inherited, "divergences");
    json_t *acceptance = json_array(), *divergences = json_array();
    for (int c = 0; c < state->context.chains; c++) {
        const Chain *chain = &state->chains[c];
        Tally own = chain->frozen;
        if (state->course.in_round) {
            tally_add(&own, &chain->round);
            tally_add(&total, &chain->round);
            tally_add(&frozen, sampling ? &chain->round : &(Tally){0});
        }
        json_array_append_new(acceptance, json_from_double(own.acceptance / own.transitions));
        json_array_append_new(divergences, json_integer((sampling ? own.divergences : 0) +
                                                        json_integer_value(json_array_get(kept_divergences, c))));
    }
    json_object_set_new(record, "acceptance", acceptance);
    json_object_set_new(record, "divergences", divergences);
    set_count(record, "calls", tally_calls(&total));
    set_count(record, "warmup_calls",
              tally_calls(&total) - tally_calls(&frozen) - get_count(state->inherited, "calls"));
    set_number(record, "cost", total.cost);

    json_t *rejected = json_pack("{s:O}", "points", state->rejected_points);
    set_count(rejected, "nan", total.outcomes[OUTCOME_NAN]);
    set_count(rejected, "crashed", total.outcomes[OUTCOME_CRASHED]);
    set_count(rejected, "timed_out", total.outcomes[OUTCOME_TIMED_OUT]);
    json_object_set_new(record, "rejected", rejected);
}

static void note_exempt(json_t *record, const RunState *state)
{
    const Schema *schema = state->schema;
    if (!state->course.assessment.confirmed_draws)
        return;
    for (size_t v = 0; v < schema->variable_count; v++) {
        const Variable *variable = &schema->variables[v];
        bool constant = false, not_finite = false;
        for (size_t i = 0; variable->role == ROLE_DERIVED && !variable->generated && variable->place == PLACE_USUAL &&
                           i < variable->length;
             i++) {
            constant |= state->estimates[variable->first_column + i].constant;
            not_finite |= state->estimates[variable->first_column + i].not_finite;
        }
        if (constant || not_finite)
            method_note(record, "%s%s is %s, and so exempt from the stopping rule.",
                        variable->length > 1 ? "Some of " : "", variable->name,
                        not_finite ? "not always finite" : "constant");
    }
}

json_t *record_progress(const RunState *state, const char *outcome, const char *message, int ranks)
{
    const StopSettings *stop = &state->context.settings->stop;
    const Worst worst = assessment_worst(&state->course.assessment);
    json_t *record = json_pack("{s:s, s:s, s:s, s:i, s:{s:f, s:f}, s:o, s:o}", "state", outcome, "method",
                               sampler_method_name(state->method), "phase", state->assignment.round.activity, "ranks",
                               ranks, "stop", "rhat", stop->rhat, "ess", stop->ess, "history",
                               json_copy(state->history), "notes", json_copy(state->rewarm_notes));
    if (message)
        json_object_set_new(record, "message", json_text(message));
    set_number(record, "seconds", state->seconds_before + clock_seconds() - state->began);
    set_number(record, "rhat", worst.rhat);
    set_number(record, "ess", worst.ess);
    if (state->inheritances)
        set_count(record, "inheritances", state->inheritances);
    if (json_array_size(state->walls))
        json_object_set_new(record, "walls", json_copy(state->walls));
    add_tallies(record, state);
    note_exempt(record, state);
    state->method->type->describe(state->method, record);
    postprocess_describe(state, record);
    return record;
}

void record_inherit(RunState *state, const json_t *record)
{
    const json_t *rejected = json_object_get(record, "rejected");
    Tally *total = &state->course.total;
    total->outcomes[OUTCOME_NAN] = get_count(rejected, "nan");
    total->outcomes[OUTCOME_CRASHED] = get_count(rejected, "crashed");
    total->outcomes[OUTCOME_TIMED_OUT] = get_count(rejected, "timed_out");
    total->outcomes[OUTCOME_EVALUATED] = get_count(record, "calls") - tally_calls(total);
    total->cost = json_number_value(json_object_get(record, "cost"));
    json_array_extend(state->rejected_points, json_object_get(rejected, "points"));
    json_array_extend(state->walls, json_object_get(record, "walls"));
    json_array_extend(state->history, json_object_get(record, "history"));
    set_count(state->inherited, "calls", get_count(record, "calls") - get_count(record, "warmup_calls"));
    json_object_set(state->inherited, "acceptance", json_object_get(record, "acceptance"));
    json_object_set(state->inherited, "divergences", json_object_get(record, "divergences"));
}

GArray *record_walls(const json_t *walls, size_t dim)
{
    GArray *thetas = g_array_new(FALSE, FALSE, sizeof(double));
    for (size_t at = 0; at < json_array_size(walls) * dim; at++)
        g_array_append_vals(thetas,
                            &(double){json_to_double(json_array_get(json_array_get(walls, at / dim), at % dim))}, 1);
    return thetas;
}

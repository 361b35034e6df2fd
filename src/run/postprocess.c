/* The run state keeps {"transitions": of the run that it is about, "calls", "record": what joins the record}. */
#include "run/postprocess.h"

#include "evidence/mode_clusters.h"
#include "run/evidence.h"

/* These give a mode's weight to about 0.01. */
enum { DRAWS_FOR_MODES = 6400, MOST_NUMBERS_FOR_MODES = 400000 };

bool postprocess_is_due(const RunState *state)
{
    return json_integer_value(json_object_get(state->postprocessed, "transitions")) != state->course.total.transitions;
}

int64_t postprocess_calls(const RunState *state)
{
    return json_integer_value(json_object_get(state->postprocessed, "calls"));
}

/* NULL on a failure, which need not spoil a converged run. */
static json_t *find_modes(FinalDraws *final)
{
    const Target *target = final->session->target;
    const size_t wanted = CLAMP(MOST_NUMBERS_FOR_MODES / target->dim, FEWEST_FROM_A_CHAIN, DRAWS_FOR_MODES);
    g_autoptr(GError) error = NULL;
    g_auto(Excerpt) draws = {0};
    if (!final_draws_read(final, wanted, 0, 1, &draws, &error))
        return NULL;
    g_autoptr(ModeClusters) clusters =
        mode_clusters_new(target, draws.thetas, draws.log_densities, draws.chains * draws.each);
    g_autoptr(GArray) soundings = mode_clusters_probes(clusters);
    g_autofree double *depths = final_draws_probe(final, soundings, NULL, &error);
    return depths ? mode_clusters_list(clusters, depths) : NULL;
}

void postprocess_write(FinalDraws *final)
{
    RunState *state = final->session->state;
    g_autoptr(json_t) described = json_pack("{s:[]}", "notes");
    state->method->type->describe(state->method, described);
    g_autoptr(json_t) found =
        json_pack("{s:o}", "log_evidence", evidence_find(final, json_object_get(described, "log_mass")));
    g_autoptr(json_t) modes = json_object_get(described, "tempering") && !final->interrupt ? find_modes(final) : NULL;
    if (final->interrupt)
        return;
    if (json_array_size(modes) > 1)
        json_object_set(found, "modes", modes);
    const json_int_t calls = postprocess_calls(state) + final->calls;
    json_decref(state->postprocessed);
    state->postprocessed = json_pack("{s:I, s:I, s:O}", "transitions", (json_int_t)state->course.total.transitions,
                                     "calls", calls, "record", found);
}

void postprocess_describe(const RunState *state, json_t *record)
{
    const json_int_t calls = json_integer_value(json_object_get(record, "calls"));
    json_object_set_new(record, "calls", json_integer(calls + postprocess_calls(state)));
    const bool converged = !g_strcmp0(json_string_value(json_object_get(record, "state")), "converged");
    if (converged)
        json_object_update(record, json_object_get(state->postprocessed, "record"));
    else
        json_object_set_new(record, "log_evidence", json_pack("{s:s}", "reason", "the run has not converged."));
}

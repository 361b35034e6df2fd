/* The leader keeps {"transitions": of the run that it is about, "calls", "record": what joins the record}. */
#include "run/postprocess.h"

#include "evidence/mode_clusters.h"
#include "run/evidence.h"

/* These give a mode's weight to about 0.01. */
enum { DRAWS_FOR_MODES = 6400, MOST_NUMBERS_FOR_MODES = 400000 };

bool epilogue_is_due(const Leader *leader)
{
    return json_integer_value(json_object_get(leader->epilogue, "transitions")) != leader->course.total.transitions;
}

int64_t epilogue_calls(const Leader *leader)
{
    return json_integer_value(json_object_get(leader->epilogue, "calls"));
}

/* NULL on a failure, which need not spoil a converged run. */
static json_t *find_modes(Inquiry *inquiry)
{
    const Target *target = inquiry->session->target;
    const size_t wanted = CLAMP(MOST_NUMBERS_FOR_MODES / target->dim, FEWEST_FROM_A_CHAIN, DRAWS_FOR_MODES);
    g_autoptr(GError) error = NULL;
    g_auto(Excerpt) draws = {0};
    if (!inquiry_read(inquiry, wanted, 0, 1, &draws, &error))
        return NULL;
    g_autoptr(Islands) islands = islands_new(target, draws.thetas, draws.log_densities, draws.chains * draws.each);
    g_autoptr(GArray) soundings = islands_soundings(islands);
    g_autofree double *depths = inquiry_probe(inquiry, soundings, NULL, &error);
    return depths ? islands_list(islands, depths) : NULL;
}

void epilogue_write(Inquiry *inquiry)
{
    Leader *leader = inquiry->session->leader;
    g_autoptr(json_t) described = json_pack("{s:[]}", "notes");
    leader->method->type->describe(leader->method, described);
    g_autoptr(json_t) found =
        json_pack("{s:o}", "log_evidence", evidence_find(inquiry, json_object_get(described, "log_mass")));
    g_autoptr(json_t) modes =
        json_object_get(described, "tempering") && !inquiry->interrupt ? find_modes(inquiry) : NULL;
    if (inquiry->interrupt)
        return;
    if (json_array_size(modes) > 1)
        json_object_set(found, "modes", modes);
    const json_int_t calls = epilogue_calls(leader) + inquiry->calls;
    json_decref(leader->epilogue);
    leader->epilogue = json_pack("{s:I, s:I, s:O}", "transitions", (json_int_t)leader->course.total.transitions,
                                 "calls", calls, "record", found);
}

void epilogue_describe(const Leader *leader, json_t *record)
{
    const json_int_t calls = json_integer_value(json_object_get(record, "calls"));
    json_object_set_new(record, "calls", json_integer(calls + epilogue_calls(leader)));
    const bool converged = !g_strcmp0(json_string_value(json_object_get(record, "state")), "converged");
    if (converged)
        json_object_update(record, json_object_get(leader->epilogue, "record"));
    else
        json_object_set_new(record, "log_evidence", json_pack("{s:s}", "reason", "the run has not converged."));
}

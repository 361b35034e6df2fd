/* What the user is told of the search. */
#include <inttypes.h>

#include "base/log.h"
#include "search/search.h"
#include "search/tuning.h"

char *search_doubt(const Search *search, const Walker *walkers)
{
    const LandscapeSummary *summary = &search->landscape->summary;
    if (summary->unconfirmed > DOUBTFUL_UNCONFIRMED)
        return g_strdup_printf(
            "The search did not settle: after %zu independent populations, modes that only one of them found hold "
            "%.0f%% of the mass, so others are probably still unfound. Narrow the priors, above all that of %s, or "
            "raise `starts` in [sampler] and start afresh.",
            search->population_count, 100 * summary->unconfirmed,
            search->context->target->schema->columns[search->progress.axis].name);
    double highest = -INFINITY;
    for (int c = 0; c < search->context->chains; c++)
        highest = fmax(highest, point_log_density(walkers[c].point));
    if (highest > summary->lowest_typical - LOST_DEPTH - (double)search->context->target->dim)
        return NULL;
    return g_strdup_printf("The chains have left the mass that the search found: their log density is at most %.1f, "
                           "and there it is over %.1f. Try `method = fitted` in [sampler].",
                           highest, summary->lowest_typical);
}

static char *explain_cause(const Search *search)
{
    static const char *const SHAPES[] = {[AXIS_HAS_PLATEAU] = "has a plateau",
                                         [AXIS_HAS_BUMP] = "has a second peak",
                                         [AXIS_IS_RUGGED] = "has many peaks"};
    static const char *const CAUSES[] = {[CAUSE_ASKED] = "The config asks for it",
                                         [CAUSE_MODES] = "Climbs ended in separate modes",
                                         [CAUSE_NO_SUMMIT] = "No climb ended on a smooth peak",
                                         [CAUSE_CHAINS] = "The chains did not mix well where the climbs ended"};
    const size_t axis = search->progress.axis;
    if (search->progress.cause != CAUSE_AXIS)
        return g_strdup(CAUSES[search->progress.cause]);
    return g_strdup_printf("The likelihood %s along %s", SHAPES[search->progress.shape],
                           search->context->target->schema->columns[axis].name);
}

static char *describe_global(const Search *search)
{
    const LandscapeSummary *summary = &search->landscape->summary;
    const Exchange *symmetry = &search->progress.symmetry;
    g_autofree char *cause = explain_cause(search);
    GString *text = g_string_new(NULL);
    g_string_printf(text, "%s, so the search was global: %zu independent populations and %" PRId64 " calls. ", cause,
                    search->population_count, search->progress.calls);
    g_string_append_printf(text, "Modes that two or more searches found hold %.0f%% of the mass.",
                           100 * (1 - summary->unconfirmed));
    if (symmetry->blocks)
        g_string_append_printf(text, " %s and %s can trade places, so the draws hold every labelling.",
                               search->context->target->schema->columns[symmetry->members[0]].name,
                               search->context->target->schema->columns[symmetry->members[1]].name);
    return g_string_free(text, FALSE);
}

static char *describe_look(const Search *search)
{
    const MultistartProgress *climbs = &search->multistart->progress;
    const bool scanned = search->context->settings->sampler.search != SEARCH_LOCAL && search->ground.range.marginals;
    if (!climbs->launched)
        return g_strdup("The search for modes was the chains' own dispersed starts, and a scan along each parameter.");
    if (climbs->warm)
        return g_strdup("The search for modes began from the warm start's draws, so it covered only their region.");
    return g_strdup_printf("The search for modes made %zu start%s%s. A mode that attracts under %.0f%% of starts had "
                           "over one chance in twenty of being missed; `search = global` in [sampler] looks harder.",
                           climbs->launched, plural(climbs->launched),
                           scanned ? " and a scan along each parameter, and saw one smooth peak" : "",
                           100 * (1 - pow(0.05, 1.0 / (double)climbs->launched)));
}

void search_describe(const Search *search, json_t *record)
{
    if (search->progress.stage != SEARCH_DONE)
        return;
    const bool global = search_is_global(search);
    g_autofree char *text = global ? describe_global(search) : describe_look(search);
    method_note(record, "%s", text);
    json_object_set_new(
        record, "search",
        json_pack("{s:s, s:I, s:I, s:I, s:o, s:s}", "kind", global ? "global" : "local", "calls",
                  (json_int_t)search->progress.calls, "climbs", (json_int_t)search->multistart->progress.launched,
                  "populations", (json_int_t)search->population_count, "unconfirmed_mass",
                  json_from_double(global ? search->landscape->summary.unconfirmed : NAN), "text", text));
}

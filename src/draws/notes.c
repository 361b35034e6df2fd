#include "draws/notes.h"

#include <string.h>

#include "base/log.h"
#include "draws/digits.h"

enum {
    PAGE_WIDTH = 100,
    MODES_SHOWN = 10,
    WEIGHTS_SHOWN = 4,
    COORDINATES_SHOWN = 6,
};

static char *describe_point(const Samples *samples, const json_t *point)
{
    const size_t count = MIN(json_array_size(point), samples->stored->column_count);
    GString *text = g_string_new(NULL);
    for (size_t c = 0; c < MIN(count, COORDINATES_SHOWN); c++)
        g_string_append_printf(text, "%s%s = %.6g", c ? ", " : "", samples->stored->columns[c].name,
                               json_to_double(json_array_get(point, c)));
    return g_string_free(g_string_append(text, count > COORDINATES_SHOWN ? ", and so on" : ""), FALSE);
}

static void add_rejected(GPtrArray *notes, const Samples *samples)
{
    static const struct {
        const char *key, *verb;
    } causes[] = {{"nan", "gave NaN"}, {"crashed", "failed"}, {"timed_out", "timed out"}};
    const json_t *rejected = json_object_get(samples->record, "rejected");
    g_autoptr(GString) counts = g_string_new(NULL);
    for (size_t i = 0; i < G_N_ELEMENTS(causes); i++) {
        const double count = json_number_value(json_object_get(rejected, causes[i].key));
        if (count > 0)
            g_string_append_printf(counts, "%s%s at %.0f point%s", counts->len ? " and " : "", causes[i].verb, count,
                                   plural(count));
    }
    if (!counts->len)
        return;
    const json_t *first = json_array_get(json_object_get(rejected, "points"), 0);
    g_autofree char *point = describe_point(samples, json_object_get(first, "theta"));
    notes_add(notes, "The likelihood %s%s%s. Such points were rejected, so the posterior is zero there.", counts->str,
              *point ? ", first at " : "", point);
}

static void add_modes(GPtrArray *notes, const Samples *samples)
{
    const json_t *modes = json_object_get(samples->record, "modes");
    const size_t count = json_array_size(modes);
    if (count < 2)
        return;
    notes_add(notes, "The run found %zu modes. A mean or a single interval can hide them: look at the marginals.",
              count);
    for (size_t m = 0; m < MIN(count, MODES_SHOWN); m++) {
        const json_t *mode = json_array_get(modes, m);
        g_autofree char *point = describe_point(samples, json_object_get(mode, "location"));
        notes_add(notes, "Mode %zu has about %.3g%% of the mass, near %s.", m + 1,
                  100 * json_to_double(json_object_get(mode, "weight")), point);
    }
}

static void add_evidence(GPtrArray *notes, const json_t *evidence)
{
    const double value = json_to_double(json_object_get(evidence, "value"));
    const double error = json_to_double(json_object_get(evidence, "error"));
    const char *method = json_string_value(json_object_get(evidence, "method"));
    const char *reason = json_string_value(json_object_get(evidence, "reason"));
    if (isfinite(value)) {
        g_autofree char *figure = format_with_error(value, error);
        notes_add(notes, "Log evidence: ln Z = %s%s%s.", figure, method ? ", by " : "", method ? method : "");
    } else if (reason) {
        notes_add(notes, "No log evidence: %s%s", reason, g_str_has_suffix(reason, ".") ? "" : ".");
    }
}

char *describe_search(const json_t *record)
{
    const size_t most_shown = 12;
    const json_t *best = json_object_get(record, "best"), *course = json_object_get(record, "course");
    if (!best)
        return NULL;
    GString *text = g_string_new(NULL);
    g_string_printf(text, "The best point so far has a log density of %.6g, at",
                    json_to_double(json_object_get(best, "log_density")));
    const char *name = NULL;
    json_t *value = NULL;
    size_t shown = 0;
    json_object_foreach(json_object_get(best, "location"), name, value)
    {
        if (shown++ < most_shown)
            g_string_append_printf(text, "%s %s = %.6g", shown > 1 ? "," : "", name, json_to_double(value));
    }
    g_string_append(text, shown > most_shown ? " and so on." : ".");
    /* Gains of less than 1 are within the posterior's own scatter. */
    const double top = json_to_double(json_object_get(best, "log_density"));
    for (size_t i = 0; i < json_array_size(course); i++) {
        const json_t *entry = json_array_get(course, i);
        if (json_to_double(json_array_get(entry, 1)) > top - 1) {
            g_string_append_printf(text, " The search rose from %.6g, and came within 1 of that after %.0f calls.",
                                   json_to_double(json_array_get(json_array_get(course, 0), 1)),
                                   json_to_double(json_array_get(entry, 0)));
            break;
        }
    }
    return g_string_free(text, FALSE);
}

static void add_stored(GPtrArray *notes, const json_t *record)
{
    const json_t *own = json_object_get(record, "notes");
    for (size_t i = 0; i < json_array_size(own); i++)
        if (json_is_string(json_array_get(own, i)))
            notes_add(notes, "%s", json_string_value(json_array_get(own, i)));
}

static void add_mode_weights(GPtrArray *notes, const json_t *modes)
{
    const size_t count = json_array_size(modes), shown = MIN(count, WEIGHTS_SHOWN);
    g_autoptr(GString) weights = g_string_new(NULL);
    for (size_t m = 0; m < shown; m++)
        g_string_append_printf(weights, "%s%.3g%%",
                               !m              ? ""
                               : m + 1 < shown ? ", "
                                               : " and ",
                               100 * json_to_double(json_object_get(json_array_get(modes, m), "weight")));
    if (count > 1)
        notes_add(notes, "The draws lie in %zu modes, which the table hides; `summary` says where. %s hold about %s.",
                  count, shown < count ? "The heaviest" : "They", weights->str);
}

GPtrArray *notes_at_end(const json_t *record)
{
    GPtrArray *notes = g_ptr_array_new_with_free_func(g_free);
    const char *method = json_string_value(json_object_get(record, "method"));
    if (method && !g_str_equal(method, "tempering") && !json_object_get(record, "search"))
        notes_add(notes, "The search for modes was the chains' own dispersed starts.");
    add_stored(notes, record);
    add_mode_weights(notes, json_object_get(record, "modes"));
    if (!g_strcmp0(json_string_value(json_object_get(record, "state")), "converged"))
        add_evidence(notes, json_object_get(record, "log_evidence"));
    return notes;
}

GPtrArray *notes_gather(const Samples *samples)
{
    GPtrArray *notes = g_ptr_array_new_with_free_func(g_free);
    for (size_t i = 0; i < samples->notes->len; i++)
        notes_add(notes, "%s", (const char *)samples->notes->pdata[i]);
    const char *message = json_string_value(json_object_get(samples->record, "message"));
    if (message && *message && g_strcmp0(samples->state, "converged") != 0)
        notes_add(notes, "How it ended: %s", message);
    add_stored(notes, samples->record);
    char *search = describe_search(samples->record);
    if (search)
        g_ptr_array_add(notes, search);
    add_rejected(notes, samples);
    add_modes(notes, samples);
    add_evidence(notes, json_object_get(samples->record, "log_evidence"));
    return notes;
}

char *describe_samples(const Samples *samples)
{
    const Rows *rows = &samples->rows[DRAWS_POSTERIOR];
    GString *text = g_string_new(NULL);
    g_string_printf(text, "%s: %d chain%s", samples->name, samples->chains, plural(samples->chains));
    if (!samples->state) {
        g_string_append_printf(text, " of text, %zu rows in all", rows->count);
        return g_string_free(text, FALSE);
    }
    g_string_append_printf(text, " of %zu draws", rows_in_chain(rows, 0));
    const char *method = json_string_value(json_object_get(samples->record, "method"));
    if (method)
        g_string_append_printf(text, ", method %s", method);
    g_autofree char *state = g_strdelimit(g_strdup(samples->state), "_", ' ');
    g_string_append_printf(text, ", %s", state);
    return g_string_free(text, FALSE);
}

void print_paragraph(const char *lead, const char *text, FILE *out)
{
    const int indent = (int)strlen(lead);
    g_auto(GStrv) words = g_strsplit_set(text, " \n\t\r\033", -1);
    fputs(lead, out);
    long column = indent;
    for (char **word = words; *word; word++) {
        const long width = g_utf8_strlen(*word, -1);
        if (width && column > indent && column + 1 + width > PAGE_WIDTH) {
            fprintf(out, "\n%*s", indent, "");
            column = indent;
        }
        const bool spaced = width && column > indent;
        fprintf(out, "%s%s", spaced ? " " : "", *word);
        column += width + spaced;
    }
    fputc('\n', out);
}

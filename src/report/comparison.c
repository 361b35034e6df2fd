#include "report/comparison.h"

#include <stdlib.h>

#include "draws/digits.h"
#include "draws/notes.h"
#include "numeric/dense.h"
#include "report/estimate_json.h"
#include "report/grid.h"

typedef struct {
    const char *path;
    Samples *samples;
    double value, error;
} Entrant;

static void entrant_clear(void *entrant)
{
    samples_close(((Entrant *)entrant)->samples);
}

static int best_first(const void *a, const void *b)
{
    const double first = fmax(((const Entrant *)a)->value, -INFINITY);
    const double second = fmax(((const Entrant *)b)->value, -INFINITY);
    return (first < second) - (first > second);
}

static json_t *json_take_text(char *text)
{
    g_autofree char *valid = g_utf8_make_valid(text, -1);
    g_free(text);
    return json_string(valid);
}

static char *explain_absence(const Entrant *entrant)
{
    const json_t *evidence = json_object_get(entrant->samples->record, "log_evidence");
    const char *reason = json_string_value(json_object_get(evidence, "reason"));
    return g_strdup_printf("%s has no evidence: %s", entrant->path,
                           reason ? reason : "none was recorded with its draws.");
}

static bool is_on_a_left_side(const Entrant *entrant, const char *name)
{
    g_autofree char *escaped = g_regex_escape_string(strchr(name, '.') ? strchr(name, '.') + 1 : name, -1);
    g_autofree char *word = g_strconcat("\\b", escaped, "\\b", NULL);
    const char *observed = NULL;
    json_t *term = NULL;
    json_object_foreach(json_object_get(json_object_get(entrant->samples->provenance, "fingerprint"), "likelihood"),
                        observed, term)
    {
        if (g_regex_match_simple(word, observed, 0, 0))
            return true;
    }
    return false;
}

/* A fingerprint describes an array as "ROWS by COLUMNS, ...". */
static long count_rows(const json_t *description)
{
    return strtol(json_string_value(description) ?: "", NULL, 10);
}

static const json_t *arrays_of(const Entrant *entrant)
{
    return json_object_get(json_object_get(entrant->samples->provenance, "fingerprint"), "arrays");
}

/* Each row that a model leaves out, as for a missing value, would raise its evidence. */
static bool require_same_rows(const Entrant *best, const Entrant *other, GError **error)
{
    const char *name = NULL;
    json_t *ours = NULL;
    json_object_foreach((json_t *)arrays_of(best), name, ours)
    {
        const json_t *theirs = json_object_get(arrays_of(other), name);
        if (theirs && count_rows(ours) != count_rows(theirs) && is_on_a_left_side(best, name) &&
            is_on_a_left_side(other, name))
            return fail_input(error,
                              "%s explains %ld values of %s, and %s explains %ld. A Bayes factor needs the same "
                              "observations; `summary` gives each run's own evidence.",
                              best->path, count_rows(ours), name, other->path, count_rows(theirs));
    }
    return true;
}

/* A Bayes factor compares models of the same data. A lone number is a setting, unless a term is about it. */
static void check_data(const Entrant *best, const Entrant *other, json_t *notes)
{
    const char *name = NULL;
    json_t *value = NULL;
    json_object_foreach((json_t *)arrays_of(best), name, value)
    {
        const json_t *same_name = json_object_get(arrays_of(other), name);
        const bool is_number = g_str_has_prefix(json_string_value(value) ?: "", "1 by 1,");
        if (!same_name || json_equal(value, same_name) || (is_number && !is_on_a_left_side(best, name)))
            continue;
        json_array_append_new(notes,
                              json_take_text(g_strdup_printf("%s and %s differ in the data in %s. A Bayes factor means "
                                                             "something only if both explain the same "
                                                             "observations.",
                                                             best->path, other->path, name)));
        return;
    }
}

static json_t *tabulate(const Entrant *entrants, size_t count)
{
    const Entrant *best = entrants;
    double log_total = -INFINITY;
    for (const Entrant *entrant = entrants; entrant < entrants + count && isfinite(entrant->value); entrant++)
        log_total = log_add_exp(log_total, entrant->value);
    json_t *runs = json_array(), *notes = json_array();
    for (const Entrant *entrant = entrants; entrant < entrants + count; entrant++) {
        const double error = entrant == best ? 0 : hypot(entrant->error, best->error);
        json_array_append_new(runs, json_pack("{s:o, s:o, s:o, s:o}", "run", json_take_text(g_strdup(entrant->path)),
                                              "log_evidence", json_estimate(entrant->value, entrant->error),
                                              "log_bayes_factor", json_estimate(entrant->value - best->value, error),
                                              "probability", json_from_double(exp(entrant->value - log_total))));
        if (isfinite(entrant->value))
            check_data(best, entrant, notes);
        else
            json_array_append_new(notes, json_take_text(explain_absence(entrant)));
    }
    return json_pack("{s:o, s:o}", "runs", runs, "notes", notes);
}

json_t *comparison_new(char *const *paths, GError **error)
{
    g_autoptr(GArray) entrants = g_array_new(FALSE, FALSE, sizeof(Entrant));
    g_array_set_clear_func(entrants, entrant_clear);
    for (char *const *path = paths; *path; path++) {
        Samples *samples = samples_open(*path, NAN, error);
        if (!samples)
            return NULL;
        const Entrant entrant = {*path, samples, json_figure(samples->record, "log_evidence", "value"),
                                 json_figure(samples->record, "log_evidence", "error")};
        g_array_append_val(entrants, entrant);
    }
    g_array_sort(entrants, best_first);
    for (guint e = 1; e < entrants->len && isfinite(g_array_index(entrants, Entrant, e).value); e++)
        if (!require_same_rows(&g_array_index(entrants, Entrant, 0), &g_array_index(entrants, Entrant, e), error))
            return NULL;
    if (isfinite(g_array_index(entrants, Entrant, 1).value))
        return tabulate(&g_array_index(entrants, Entrant, 0), entrants->len);

    g_autoptr(GString) reasons = g_string_new(NULL);
    for (unsigned e = 0; e < entrants->len; e++) {
        const Entrant *entrant = &g_array_index(entrants, Entrant, e);
        g_autofree char *reason = isfinite(entrant->value) ? NULL : explain_absence(entrant);
        if (reason)
            g_string_append_printf(reasons, "\n%s", reason);
    }
    fail_input(error, "a comparison needs two runs with an evidence.%s", reasons->str);
    return NULL;
}

static char *format_estimate(const json_t *run, const char *key)
{
    const double value = json_figure(run, key, "value"), error = json_figure(run, key, "error");
    if (!isfinite(value) || (value == 0 && error == 0))
        return g_strdup(isfinite(value) ? "0" : "-");
    return format_with_error(value, error);
}

/* The words are those of Kass and Raftery (1995). */
static char *state_verdict(const json_t *best, const json_t *second)
{
    const char *winner = json_string_value(json_object_get(best, "run"));
    const char *loser = json_string_value(json_object_get(second, "run"));
    const double lead = -json_figure(second, "log_bayes_factor", "value");
    if (lead <= 2 * json_figure(second, "log_bayes_factor", "error"))
        return g_strdup_printf("%s and %s are level, within the errors.", winner, loser);
    const char *strength = lead < 1 ? "weak" : lead < 3 ? "positive" : lead < 5 ? "strong" : "very strong";
    g_autofree char *odds =
        lead < log(1000) ? g_strdup_printf("%.3g", exp(lead)) : g_strdup_printf("10^%.1f", lead / M_LN10);
    return g_strdup_printf("The data favour %s over %s by a Bayes factor of %s, which is %s evidence.", winner, loser,
                           odds, strength);
}

void comparison_print(const json_t *comparison, FILE *out)
{
    const json_t *runs = json_object_get(comparison, "runs"), *notes = json_object_get(comparison, "notes");
    g_autoptr(Grid) grid = grid_new((const char *[]){"run", "ln Z", "ln Bayes factor", "probability", NULL});
    for (size_t r = 0; r < json_array_size(runs); r++) {
        const json_t *run = json_array_get(runs, r);
        const double probability = json_to_double(json_object_get(run, "probability"));
        grid_take(grid, g_strdup(json_string_value(json_object_get(run, "run"))));
        grid_take(grid, format_estimate(run, "log_evidence"));
        grid_take(grid, format_estimate(run, "log_bayes_factor"));
        grid_take(grid, isfinite(probability) ? g_strdup_printf("%#.3g", probability) : g_strdup("-"));
    }
    grid_print(grid, out);
    fputc('\n', out);
    g_autofree char *verdict = state_verdict(json_array_get(runs, 0), json_array_get(runs, 1));
    print_paragraph("", verdict, out);
    print_paragraph(
        "", "The probabilities take the models as equally likely beforehand. All depend on the priors' widths.", out);
    for (size_t n = 0; n < json_array_size(notes); n++)
        print_paragraph("", json_string_value(json_array_get(notes, n)), out);
}

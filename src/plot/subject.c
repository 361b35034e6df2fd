#include "plot/subject.h"

#include <string.h>

#include "base/log.h"
#include "draws/selection.h"

static Subject *find_subject(GArray *subjects, const char *name)
{
    for (guint s = 0; s < subjects->len; s++)
        if (g_str_equal(g_array_index(subjects, Subject, s).name, name))
            return &g_array_index(subjects, Subject, s);
    return NULL;
}

static void add_column(GArray *subjects, const PlotRequest *request, const char *name)
{
    if (find_subject(subjects, name))
        return;
    Subject subject = {.range = {NAN, NAN}, .mark = NAN};
    bool is_quantity = false;
    for (size_t r = 0; r < request->run_count; r++)
        is_quantity |= schema_find_column(request->runs[r]->schema, name) >= 0;
    for (size_t r = 0; r < request->run_count; r++) {
        const Schema *schema = request->runs[r]->schema;
        subject.columns[r] = (is_quantity ? schema_find_column : schema_find_statistic)(schema, name);
        if (subject.columns[r] >= 0 && !subject.name) {
            const Column *column = &schema->columns[subject.columns[r]];
            subject.name = column->name;
            subject.period = column->periodic ? column->upper - column->lower : NAN;
            subject.label = label_of_column(schema, subject.columns[r]);
        }
    }
    if (subject.name)
        g_array_append_val(subjects, subject);
}

static bool add_named(GArray *subjects, const PlotKind *kind, const PlotRequest *request, const char *name,
                      GError **error)
{
    bool found = false;
    for (size_t r = 0; r < request->run_count; r++) {
        const Schema *schema = request->runs[r]->schema;
        for (size_t c = 0; c < schema->column_count; c++) {
            if (!column_answers_to(schema, c, name))
                continue;
            found = true;
            add_column(subjects, request, schema->columns[c].name);
            if (subjects->len > kind->most)
                return fail_input(error, "a %s plot holds at most %zu quantities; name fewer, or single elements",
                                  kind->name, kind->most);
        }
    }
    return found || selection_fail_unknown(request->runs, request->run_count, name, error);
}

/* Scalars come first when there is not room for all, since they are what describes a hierarchical model. */
static void add_usual(GArray *subjects, const PlotKind *kind, const PlotRequest *request)
{
    const size_t limit = request->limit ? request->limit : kind->usual;
    size_t left_out = 0;
    for (size_t r = 0; r < request->run_count; r++) {
        const Samples *run = request->runs[r];
        const size_t count = kind->derived ? run->quantities : run->parameters;
        for (int pass = 0; pass < 2; pass++) {
            for (size_t c = 0; c < count; c++) {
                const Column *column = &run->schema->columns[c];
                const bool waits = count > limit && run->schema->variables[column->variable].elements;
                if (waits != pass)
                    continue;
                if (subjects->len < limit)
                    add_column(subjects, request, column->name);
                else
                    left_out += !find_subject(subjects, column->name);
            }
        }
    }
    if (left_out && !request->limit)
        log_note("The %s plot shows %u quantities and leaves out %zu; name those that you want.", kind->name,
                 subjects->len, left_out);
}

/* An empty text is NaN. */
static bool parse_number(char *text, double *value)
{
    char *end = g_strstrip(text);
    *value = *text ? g_ascii_strtod(text, &end) : NAN;
    return !*end && (!*text || isfinite(*value));
}

static bool parse_setting(char *text, bool is_range, Range *range)
{
    char *colon = strchr(text, ':');
    if (!is_range || !colon)
        return !is_range && parse_number(text, &range->low) && !isnan(range->low);
    *colon = '\0';
    return parse_number(text, &range->low) && parse_number(colon + 1, &range->high) && !(range->low >= range->high);
}

static bool apply_settings(GArray *subjects, char **settings, bool is_range, GError **error)
{
    const char *option = is_range ? "--range" : "--mark";
    for (char **setting = settings; setting && *setting; setting++) {
        g_autofree char *name = g_strdup(*setting);
        char *equals = strrchr(name, '=');
        Range range;
        if (!equals || !parse_setting(equals + 1, is_range, &range))
            return fail_input(error, "%s %s: write it as %s", option, *setting,
                              is_range ? "NAME=LOW:HIGH, with LOW below HIGH; either may be left out" : "NAME=NUMBER");
        *equals = '\0';
        Subject *subject = find_subject(subjects, g_strstrip(name));
        if (!subject)
            return fail_input(error, "%s %s: the plot does not show '%s'", option, *setting, name);
        if (is_range)
            subject->range = range;
        else
            subject->mark = range.low;
    }
    return true;
}

static void subject_clear(void *subject)
{
    g_free(((Subject *)subject)->label);
}

GArray *subjects_choose(const PlotKind *kind, const PlotRequest *request, GError **error)
{
    g_autoptr(GArray) subjects = g_array_new(FALSE, FALSE, sizeof(Subject));
    g_array_set_clear_func(subjects, subject_clear);
    if (kind == &plot_band) { /* which names its own axes */
        const Subject axes[] = {{request->x ? request->x : request->names[0], .range = {NAN, NAN}, NAN, NAN},
                                {request->x ? request->names[0] : "count", .range = {NAN, NAN}, NAN, NAN}};
        g_array_append_vals(subjects, axes, G_N_ELEMENTS(axes));
    }
    for (char **name = request->names; kind != &plot_band && name && *name; name++)
        if (!add_named(subjects, kind, request, *name, error))
            return NULL;
    if (!subjects->len)
        add_usual(subjects, kind, request);
    if (!subjects->len) {
        fail_input(error, "%s has no sampled parameter; name the quantities to plot", request->runs[0]->name);
        return NULL;
    }
    if (!apply_settings(subjects, request->ranges, true, error) ||
        !apply_settings(subjects, request->marks, false, error))
        return NULL;
    return g_steal_pointer(&subjects);
}

double subject_shift(const Subject *subject, double value, double middle)
{
    const double shift = subject->period * rint((middle - value) / subject->period);
    return isnan(shift) ? 0 : shift;
}

double subject_mark(const Subject *subject, Range shown)
{
    return subject->mark + subject_shift(subject, subject->mark, (shown.low + shown.high) / 2);
}

PlotAxis subject_axis(const Subject *subject, Range natural)
{
    Range range = range_pad(natural, 0);
    const double width = range.high - range.low, margin = 0.05 * width;
    const double mark = subject_mark(subject, range);
    if (mark < range.low || mark > range.high)
        range = range_join(range, (Range){mark - margin, mark + margin});
    const Range asked = subject->range;
    if (!isnan(asked.low))
        range = (Range){asked.low, range.high > asked.low ? range.high : asked.low + width};
    if (!isnan(asked.high))
        range = (Range){range.low < asked.high ? range.low : asked.high - width, asked.high};
    return (PlotAxis){.range = range_pad(range, 0), .label = subject->label, .bounded = !isnan(asked.low)};
}

#include "report/page.h"

#include "base/clock.h"
#include "plot/plot.h"
#include "predict/band.h"
#include "predict/fit.h"
#include "report/diagnosis.h"
#include "report/summary.h"

extern const char embedded_page_style[];

/* What fits the page's width and is quick to scroll through. `mcmc-mpi plot` draws more. */
#define MAX_IN_CORNER 10
#define MAX_IN_GRID 32
#define MAX_CHECKS 4
#define PAGE_INCHES 10.5

/* Grids with fewer panels than this keep their own size. */
#define FILLS_THE_WIDTH 7

typedef struct {
    GString *out;
    const Samples *samples;
    const Summary *summary;
    const Diagnosis *diagnosis;
} Page;

/* Like printf, but every argument is escaped. All of the user's text goes through here. */
G_GNUC_PRINTF(2, 3) static void add(const Page *page, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *html = g_markup_vprintf_escaped(format, arguments);
    va_end(arguments);
    g_autofree char *valid = g_utf8_make_valid(html, -1);
    g_string_append(page->out, valid);
}

/* Sentences put commands and settings between backticks. */
static void add_prose(const Page *page, const char *text)
{
    g_auto(GStrv) parts = g_strsplit(text, "`", -1);
    for (size_t i = 0; parts[i]; i++)
        add(page, i % 2 == 0 ? "%s" : parts[i + 1] ? "<code>%s</code>" : "`%s", parts[i]);
}

static void add_label(const Page *page, const char *latex)
{
    g_autoptr(GArray) spans = label_parse(latex);
    for (guint i = 0; i < spans->len; i++) {
        const TextSpan *span = &g_array_index(spans, TextSpan, i);
        const char *tag = span->rise > 0 ? "sup" : span->rise < 0 ? "sub" : "span";
        add(page, "<%s class=\"%s%s\">%s</%s>", tag, span->italic ? "italic" : "", span->bold ? " bold" : "",
            span->text, tag);
    }
}

static void add_row_heading(const Page *page, const char *name, size_t column, bool is_quantity)
{
    const Schema *schema = page->samples->schema;
    add(page, "<tr><th scope=\"row\">%s", name);
    if (is_quantity && schema->columns[column].label) {
        g_autofree char *label = label_of_column(schema, column);
        add(page, "<span class=\"label\">");
        add_label(page, label);
        add(page, "</span>");
    }
    add(page, "</th>");
}

/* Takes the grid. */
static void add_table(const Page *page, Grid *grid, bool of_quantities)
{
    const size_t rows = grid_rows(grid);
    add(page, "<div class=\"table\"><table>\n<thead><tr>");
    for (size_t column = 0; column < grid->columns; column++)
        add(page, "<th scope=\"col\">%s</th>", grid_cell(grid, 0, column));
    add(page, "</tr></thead>\n<tbody>\n");
    for (size_t row = 1; row < rows; row++) {
        add_row_heading(page, grid_cell(grid, row, 0), row - 1, of_quantities);
        for (size_t column = 1; column < grid->columns; column++)
            add(page, "<td>%s</td>", grid_cell(grid, row, column));
        add(page, "</tr>\n");
    }
    add(page, "</tbody></table></div>\n");
    grid_free(grid);
}

static void add_verdict(const Page *page)
{
    const Verdict *verdict = &page->diagnosis->verdict;
    add(page, "<section id=\"verdict\" class=\"%s\">\n<h2>%s</h2>\n", verdict->trusted ? "trusted" : "doubtful",
        verdict->headline);
    for (size_t i = 0; i < verdict->finding_count; i++) {
        add(page, "<p><strong>");
        add_prose(page, verdict->findings[i].problem);
        add(page, "</strong> ");
        add_prose(page, verdict->findings[i].advice);
        add(page, "</p>\n");
    }
    add(page, "</section>\n<ul class=\"notes\">\n");
    for (guint i = 0; i < page->summary->notes->len; i++) {
        add(page, "<li>");
        add_prose(page, page->summary->notes->pdata[i]);
        add(page, "</li>\n");
    }
    add(page, "</ul>\n");
}

/* A figure that cannot be drawn leaves its reason, since the rest of the page is still worth having. */
static void add_figure(const Page *page, const PlotKind *kind, PlotRequest request, const char *caption,
                       const char *choice)
{
    const size_t count = kind->derived ? page->samples->quantities : page->samples->parameters;
    request.runs[request.run_count++] = page->samples;
    request.format = FORMAT_SVG;
    if (request.limit == MAX_IN_GRID && count >= FILLS_THE_WIDTH)
        request.inches = PAGE_INCHES;
    g_autoptr(GError) cause = NULL;
    g_autoptr(GBytes) svg = plot_render(kind, &request, &cause);
    if (!svg) {
        add(page, "<p>There is no %s plot: %s.</p>\n", kind->name, cause->message);
        return;
    }
    add(page, "<figure>\n");
    g_string_append_len(page->out, g_bytes_get_data(svg, NULL), (gssize)g_bytes_get_size(svg));
    add(page, "<figcaption>%s", caption);
    if (request.limit && count > request.limit)
        add(page, " These are %zu of %zu, %s.", request.limit, count, choice);
    add(page, "</figcaption>\n</figure>\n");
}

static double ess_or_zero(const Page *page, size_t column)
{
    return fmax(page->diagnosis->quantities[column].estimate.ess, 0);
}

static int compare_ess(const void *a, const void *b, void *page)
{
    const double first = ess_or_zero(page, *(const size_t *)a), second = ess_or_zero(page, *(const size_t *)b);
    return (first > second) - (first < second);
}

/* The names of the parameters that mix worst, or NULL if there is room for all. Only the list is to be freed. */
static char **slowest_parameters(Page *page)
{
    const size_t count = page->samples->parameters;
    if (count <= MAX_IN_GRID)
        return NULL;
    g_autoptr(GArray) columns = g_array_new(FALSE, FALSE, sizeof(size_t));
    for (size_t c = 0; c < count; c++)
        g_array_append_val(columns, c);
    g_array_sort_with_data(columns, compare_ess, page);
    char **names = g_new0(char *, MAX_IN_GRID + 1);
    for (size_t i = 0; i < MAX_IN_GRID; i++)
        names[i] = page->samples->schema->columns[g_array_index(columns, size_t, i)].name;
    return names;
}

static void add_results(const Page *page)
{
    const size_t parameters = page->samples->parameters;
    add(page, "<h2 id=\"estimates\">Estimates</h2>\n");
    add_table(page, summary_estimates_grid(page->summary), true);
    add(page, "<h3>Credible intervals</h3>\n");
    add_table(page, summary_intervals_grid(page->summary), true);
    add(page, "<h2 id=\"posterior\">Posterior</h2>\n");
    if (parameters > 1)
        add_figure(page, &plot_corner, (PlotRequest){.limit = MAX_IN_CORNER},
                   "Marginal densities, and the regions that hold 68% and 95% of the posterior.", "scalars first");
    if (parameters == 1 || page->samples->quantities > MIN(parameters, MAX_IN_CORNER))
        add_figure(page, &plot_marginal, (PlotRequest){.limit = MAX_IN_GRID},
                   "Marginal densities, shaded where they hold 68% and 95% of the posterior.", "scalars first");
}

static void add_checks(const Page *page)
{
    if (!run_has_terms(page->samples))
        return;
    g_autoptr(GError) cause = NULL;
    g_auto(GStrv) names = band_checkable(page->samples, &cause);
    if (!names || *names)
        add(page, "<h2 id=\"check\">Predictive check</h2>\n");
    if (!names)
        add(page, "<p>There is none: %s</p>\n", cause->message);
    for (size_t n = 0; names && names[n] && n < MAX_CHECKS; n++)
        add_figure(
            page, &plot_band, (PlotRequest){.names = (char *[]){names[n], NULL}},
            "A histogram of the observations, and of data drawn afresh from the fitted model. Points that lie far "
            "outside the bands show what the model misses.",
            NULL);
}

static void add_convergence(Page *page)
{
    g_autofree char **slowest = slowest_parameters(page);
    const PlotRequest request = {.names = slowest, .limit = MAX_IN_GRID};
    add(page, "<h2 id=\"convergence\">Convergence</h2>\n");
    add_figure(page, &plot_trace, request,
               "The chains, draw by draw. After the burn-in they should overlap, without trends or flat stretches.",
               "those of lowest ESS");
    add_figure(page, &plot_autocorr, request, "How soon a chain forgets where it was.", "those of lowest ESS");
    add_figure(page, &plot_progress, (PlotRequest){0},
               "R-hat and ESS as the draws accumulated. R-hat should fall, and the ESS should grow in proportion.",
               NULL);
    add(page, "<h3>Tests of each quantity</h3>\n");
    add_table(page, diagnosis_quantities_grid(page->diagnosis), true);
    if (isfinite(page->diagnosis->r_minus_1))
        add(page, "<p>Over all directions in parameter space, R − 1 = %.2g.</p>\n", page->diagnosis->r_minus_1);
    add(page, "<h3>Chains</h3>\n");
    add_table(page, diagnosis_chains_grid(page->diagnosis), false);
}

/* Nested objects become nested lists. */
static void add_fact(const Page *page, const char *name, json_t *value)
{
    if (!value || json_is_null(value) ||
        ((json_is_object(value) || json_is_array(value)) && !json_object_size(value) && !json_array_size(value)))
        return;
    add(page, "<dt>%s</dt><dd>", name);
    if (json_is_object(value)) {
        const char *key;
        json_t *part;
        add(page, "<dl>");
        json_object_foreach(value, key, part) add_fact(page, key, part);
        add(page, "</dl>");
    } else {
        g_autofree char *dumped =
            json_is_string(value) ? NULL : json_dumps(value, JSON_ENCODE_ANY | JSON_REAL_PRECISION(12));
        add(page, "%s", dumped ? dumped : json_string_value(value));
    }
    add(page, "</dd>\n");
}

static void add_provenance(const Page *page)
{
    json_t *provenance = page->samples->provenance, *record = page->samples->record, *value;
    const char *config = json_string_value(json_object_get(provenance, "config_text")), *key;
    if (config)
        add(page, "<h2 id=\"config\">Config</h2>\n<pre>%s</pre>\n", config);
    add(page, "<h2 id=\"provenance\">Provenance</h2>\n<dl>\n");
    if (!page->samples->state)
        add(page, "<dt>source</dt><dd>GetDist text chains, %s</dd>\n", page->samples->name);
    const char *const facts[] = {"state", "method", "ranks", "calls", "warmup_calls", "stop"};
    for (size_t i = 0; i < G_N_ELEMENTS(facts); i++)
        add_fact(page, facts[i], json_object_get(record, facts[i]));
    const double seconds = json_to_double(json_object_get(record, "seconds"));
    g_autofree char *duration = isnan(seconds) ? NULL : duration_format(seconds);
    if (duration)
        add(page, "<dt>time</dt><dd>%s</dd>\n", duration);
    json_object_foreach(provenance, key, value)
    {
        if (!g_str_equal(key, "config_text") && !g_str_equal(key, "fingerprint"))
            add_fact(page, key, value);
    }
    add(page, "<dt>report by</dt><dd>mcmc-mpi " MCMC_VERSION "</dd>\n</dl>\n");
    if (!config)
        return;
    add(page,
        "<details><summary>What a restart must match: the model, the inputs' hashes and the sampler</summary><dl>\n");
    add_fact(page, "fingerprint", json_object_get(provenance, "fingerprint"));
    add(page, "</dl></details>\n");
}

static void add_head(const Page *page)
{
    add(page,
        "<!DOCTYPE html>\n<html lang=\"en\">\n<head>\n<meta charset=\"utf-8\">\n"
        "<meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n<title>%s</title>\n<style>\n",
        page->samples->name);
    g_string_append(page->out, embedded_page_style);
    add(page,
        "</style>\n</head>\n<body>\n<h1>%s</h1>\n<p class=\"heading\">%s</p>\n"
        "<nav><a href=\"#estimates\">Estimates</a> <a href=\"#posterior\">Posterior</a> "
        "<a href=\"#convergence\">Convergence</a> <a href=\"#provenance\">Provenance</a></nav>\n",
        page->samples->name, page->summary->heading);
}

GBytes *page_render(const Samples *samples, GError **error)
{
    g_autoptr(Summary) summary = summary_new(samples, NULL, NULL, 0, error);
    g_autoptr(Diagnosis) diagnosis = summary ? diagnosis_new(samples, error) : NULL;
    if (!diagnosis)
        return NULL;
    Page page = {g_string_new(NULL), samples, summary, diagnosis};
    add_head(&page);
    add_verdict(&page);
    add_results(&page);
    add_checks(&page);
    add_convergence(&page);
    add_provenance(&page);
    add(&page, "</body>\n</html>\n");
    return g_string_free_to_bytes(page.out);
}

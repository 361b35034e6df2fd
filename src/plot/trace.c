#include <gsl/gsl_statistics_double.h>

#include "numeric/dense.h"
#include "plot/draws.h"
#include "plot/figure.h"

/* Lines pass through evenly spaced draws: at most this many in a chain, and about this many in a figure. A band behind
 * them shows the extremes of all the draws. */
#define MAX_LINE_POINTS 500
#define LEAST_LINE_POINTS 40
#define FIGURE_POINTS 200000
#define BAND_STEPS 120
#define BAND_COLOUR 0xDEEDF5FFU

/* The axis follows the burn-in for this many widths of the posterior, so that a far start does not flatten the rest. */
#define BURN_IN_REACH 0.6

/* A chain whose sd is less than this share of the usual is singled out. */
#define STUCK_SHARE 0.3

/* With more chains than colours, these are coloured and the rest are grey. */
enum { LOWEST, HIGHEST, STILLEST, NOTABLES };
static const Colour notable_colours[NOTABLES] = {0x0072B2FF, 0xD55E00FF, INK};

/* One quantity of one run. Time is counted in stored draws from the end of the burn-in. */
typedef struct {
    const Samples *samples;
    double *values[DRAWS_KINDS];
    double *warmup_times;
    size_t line_points;
} Trace;

static void trace_clear(Trace *trace)
{
    FREE_ALL(trace->values[DRAWS_POSTERIOR], trace->values[DRAWS_WARMUP], trace->warmup_times);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Trace, trace_clear)

static const Rows *rows_of(const Trace *trace, DrawKind kind)
{
    return &trace->samples->rows[kind];
}

/* A run's file thins a long warm-up unevenly, and says which iteration each row was. */
static bool read_warmup_times(Trace *trace, GError **error)
{
    const Samples *samples = trace->samples;
    const Rows *rows = rows_of(trace, DRAWS_WARMUP);
    const size_t column = schema_columns_through(samples->schema, ROLE_STATISTIC);
    const bool recorded = column < samples->schema->column_count;
    const double thin = fmax(json_to_double(json_object_get(samples->provenance, "thin")), 1);
    double *times = trace->warmup_times = g_new(double, rows->count);
    if (recorded && rows->count && !samples_read(samples, DRAWS_WARMUP, column, times, error))
        return false;
    for (int chain = 0; chain < samples->chains; chain++) {
        const size_t end = rows->starts[chain + 1];
        for (size_t i = rows->starts[chain]; i < end; i++)
            times[i] = recorded ? (times[i] - times[end - 1] - 1) / thin : (double)i - (double)end;
    }
    return true;
}

static bool read_values(Trace *trace, size_t column, GError **error)
{
    double centre = NAN;
    return draws_read_unwrapped(trace->samples, DRAWS_POSTERIOR, column, &centre, trace->values[DRAWS_POSTERIOR],
                                error) &&
           draws_read_unwrapped(trace->samples, DRAWS_WARMUP, column, &centre, trace->values[DRAWS_WARMUP], error);
}

static PlotAxis time_axis(const Trace *trace)
{
    Range range = range_join((Range){0, 0}, range_of(trace->warmup_times, rows_of(trace, DRAWS_WARMUP)->count));
    for (int chain = 0; chain < trace->samples->chains; chain++)
        range.high = fmax(range.high, (double)rows_in_chain(rows_of(trace, DRAWS_POSTERIOR), chain) - 1);
    return (PlotAxis){.range = range_pad(range, 0), .label = "\\text{draw}", .whole = true};
}

static Range value_range(const Trace *trace)
{
    const Range kept = range_of(trace->values[DRAWS_POSTERIOR], rows_of(trace, DRAWS_POSTERIOR)->count);
    const Range all = range_join(kept, range_of(trace->values[DRAWS_WARMUP], rows_of(trace, DRAWS_WARMUP)->count));
    const Range reach = kept.low < kept.high ? range_pad(kept, BURN_IN_REACH) : all;
    return range_pad((Range){fmax(all.low, reach.low), fmin(all.high, reach.high)}, 0.05);
}

static bool has_band(const Samples *samples)
{
    return samples->rows[DRAWS_POSTERIOR].count > (size_t)samples->chains * MAX_LINE_POINTS;
}

static int compare_lows(const void *a, const void *b)
{
    const double first = ((const Range *)a)->low, second = ((const Range *)b)->low;
    return (first > second) - (first < second);
}

/* A box for each set of ranges that overlap, so that the gap between chains in different modes stays empty. */
static void add_boxes(GArray *outline, Range *ranges, int count, double from, double to)
{
    qsort(ranges, count, sizeof *ranges, compare_lows);
    for (int i = 0; i < count && ranges[i].low <= ranges[i].high;) {
        Range box = ranges[i++];
        while (i < count && ranges[i].low <= box.high)
            box = range_join(box, ranges[i++]);
        const Position corners[] = {{from, box.low}, {to, box.low}, {to, box.high}, {from, box.high}, POINT_BREAK};
        g_array_append_vals(outline, corners, G_N_ELEMENTS(corners));
    }
}

static void draw_band(const Trace *trace, const Panel *panel)
{
    const Rows *rows = rows_of(trace, DRAWS_POSTERIOR);
    const int chains = trace->samples->chains;
    const double step = (panel->x.range.high + 1) / BAND_STEPS;
    g_autoptr(GArray) outline = g_array_new(FALSE, FALSE, sizeof(Position));
    g_autofree Range *ranges = g_new(Range, chains);
    for (size_t i = 0; i < BAND_STEPS; i++) {
        for (int chain = 0; chain < chains; chain++) {
            const size_t length = rows_in_chain(rows, chain), first = MIN((size_t)(i * step), length);
            const size_t end = MIN((size_t)ceil((i + 1) * step), length);
            ranges[chain] = range_of(trace->values[DRAWS_POSTERIOR] + rows->starts[chain] + first, end - first);
        }
        add_boxes(outline, ranges, chains, i * step, (i + 1) * step);
    }
    panel_path(panel, (Position *)outline->data, outline->len, (Style){.fill = BAND_COLOUR});
}

static void draw_chain(const Trace *trace, const Panel *panel, int chain, size_t points, Style style)
{
    const double spacing = (panel->x.range.high - panel->x.range.low) / points;
    g_autoptr(GArray) line = g_array_new(FALSE, FALSE, sizeof(Position));
    double due = -INFINITY;
    for (int kind = DRAWS_WARMUP; kind >= DRAWS_POSTERIOR; kind--) {
        const size_t first = rows_of(trace, kind)->starts[chain], length = rows_in_chain(rows_of(trace, kind), chain);
        for (size_t i = 0; i < length; i++) {
            const Position point = {kind == DRAWS_WARMUP ? trace->warmup_times[first + i] : (double)i,
                                    trace->values[kind][first + i]};
            if (point.x < due && i + 1 < length)
                continue;
            g_array_append_val(line, point);
            due = fmax(due + spacing, point.x + spacing / 2);
        }
    }
    panel_path(panel, (Position *)line->data, line->len, style);
}

/* -1 where no chain stands out in that way. */
static void find_notable_chains(const Trace *trace, int notable[NOTABLES])
{
    const DrawKind kind = rows_of(trace, DRAWS_POSTERIOR)->count ? DRAWS_POSTERIOR : DRAWS_WARMUP;
    const int chains = trace->samples->chains;
    double scores[NOTABLES] = {INFINITY, INFINITY, INFINITY}, usual_sd = 0;
    notable[LOWEST] = notable[HIGHEST] = notable[STILLEST] = -1;
    for (int chain = 0; chain < chains; chain++) {
        const double *values = trace->values[kind] + rows_of(trace, kind)->starts[chain];
        const size_t length = rows_in_chain(rows_of(trace, kind), chain);
        const double mean = length ? gsl_stats_mean(values, 1, length) : NAN;
        const double sd = length > 1 ? gsl_stats_sd_m(values, 1, length, mean) : NAN;
        const double own[NOTABLES] = {mean, -mean, sd};
        usual_sd += sd / chains;
        for (int n = 0; n < NOTABLES; n++) {
            if (own[n] < scores[n]) {
                scores[n] = own[n];
                notable[n] = chain;
            }
        }
    }
    if (!(scores[STILLEST] < STUCK_SHARE * usual_sd))
        notable[STILLEST] = -1;
    for (int n = LOWEST; n < STILLEST; n++)
        if (notable[n] == notable[STILLEST] || (n == HIGHEST && notable[n] == notable[LOWEST]))
            notable[n] = -1;
}

/* A text chain goes by the name of its file. */
static char *chain_label(const Samples *samples, int chain, const char *remark)
{
    g_autofree char *text = g_strconcat(samples->state ? "chain " : "", samples->chain_names[chain], remark, NULL);
    return label_from_text(text);
}

static void draw_crowd(const Trace *trace, const Panel *panel)
{
    const int chains = trace->samples->chains;
    for (int chain = 0; chain < chains; chain++)
        draw_chain(trace, panel, chain, trace->line_points, (Style){.stroke = TRACE_GREY, .width = 0.35});
    int notable[NOTABLES];
    find_notable_chains(trace, notable);
    Panel heading = *panel;
    for (int n = NOTABLES - 1; n >= 0; n--) {
        if (notable[n] < 0)
            continue;
        g_autofree char *text = chain_label(trace->samples, notable[n], n == STILLEST ? " barely moves" : "");
        panel_heading(&heading, text, 1, notable_colours[n]);
        heading.box.x -= TICK_FONT * (label_width(text) + 1);
    }
    for (int n = 0; n < NOTABLES; n++)
        if (notable[n] >= 0)
            draw_chain(trace, panel, notable[n], MAX_LINE_POINTS / 2,
                       (Style){.stroke = notable_colours[n], .width = n == STILLEST ? 0.9 : 0.45});
}

static void draw_trace(const Trace *trace, const Panel *panel)
{
    const Box box = panel->box;
    const double burn_in = axis_share(&panel->x, 0) * box.width;
    canvas_box(panel->canvas, (Box){box.x, box.y, burn_in, box.height}, (Style){.fill = SHADE_GREY});
    if (has_band(trace->samples))
        draw_band(trace, panel);
    const int chains = trace->samples->chains;
    if (chains > PALETTE_SIZE)
        draw_crowd(trace, panel);
    for (int chain = 0; chains <= PALETTE_SIZE && chain < chains; chain++) {
        const Colour colour = colour_with_opacity(palette_colour(chain), chains > 2 ? 0.85 : 1);
        draw_chain(trace, panel, chain, trace->line_points, (Style){.stroke = colour, .width = chains > 4 ? 0.4 : 0.6});
    }
    if (burn_in > 0)
        panel_vertical(panel, 0, (Style){.stroke = GUIDE_GREY, .width = 0.6});
}

static void add_keys(Figure *figure)
{
    const Samples *few = NULL;
    bool crowd = false, burn_in = false, band = false;
    for (size_t r = 0; r < figure->request->run_count; r++) {
        const Samples *run = figure->request->runs[r];
        crowd |= run->chains > PALETTE_SIZE;
        band |= has_band(run);
        if (run->chains <= PALETTE_SIZE && run->chains > (few ? few->chains : 1))
            few = run;
        burn_in |= run->rows[DRAWS_WARMUP].count > 0;
    }
    if (burn_in)
        figure_add_key(figure, "\\text{burn-in}", (Style){.fill = SHADE_GREY, .stroke = GUIDE_GREY, .width = 0.4});
    if (band)
        figure_add_key(figure, "\\text{range of all draws}", (Style){.fill = BAND_COLOUR});
    for (int chain = 0; few && chain < few->chains; chain++) {
        g_autofree char *text =
            chain && few->state ? label_from_text(few->chain_names[chain]) : chain_label(few, chain, "");
        figure_add_key(figure, text, (Style){.stroke = palette_colour(chain), .width = 1.5});
    }
    if (!crowd)
        return;
    figure_add_key(figure, "\\text{lowest mean}", (Style){.stroke = notable_colours[LOWEST], .width = 1.5});
    figure_add_key(figure, "\\text{highest mean}", (Style){.stroke = notable_colours[HIGHEST], .width = 1.5});
    figure_add_key(figure, "\\text{other chains}", (Style){.stroke = TRACE_GREY, .width = 1.5});
}

static bool draw_run(const Figure *figure, size_t run, GError **error)
{
    const Samples *samples = figure->request->runs[run];
    const size_t count = figure->subjects->len, runs = figure->request->run_count;
    g_auto(Trace) trace = {
        .samples = samples,
        .values = {dense_new(samples->rows[DRAWS_POSTERIOR].count), dense_new(samples->rows[DRAWS_WARMUP].count)},
        .line_points = CLAMP(FIGURE_POINTS / (count * runs * samples->chains), LEAST_LINE_POINTS, MAX_LINE_POINTS),
    };
    if (!read_warmup_times(&trace, error))
        return false;
    g_autofree char *heading = figure_run_label(figure, run);
    for (size_t s = 0; s < count; s++) {
        const Subject *subject = figure_subject(figure, s);
        if (subject->columns[run] < 0)
            continue;
        if (!read_values(&trace, subject->columns[run], error))
            return false;
        const Panel panel =
            figure_panel(figure, s * runs + run, time_axis(&trace), subject_axis(subject, value_range(&trace)));
        draw_trace(&trace, &panel);
        panel_horizontal(&panel, subject_mark(subject, panel.y.range), guide_style);
        panel_frame(&panel);
        panel_heading(&panel, runs > 1 || s == 0 ? heading : NULL, 0, INK);
    }
    return true;
}

static bool draw_traces(Figure *figure, GError **error)
{
    const size_t count = figure->subjects->len, runs = figure->request->run_count;
    add_keys(figure);
    const size_t columns = runs > 1 && count > 1 ? runs : count * runs <= 5 ? 1 : 0;
    if (!figure_open_grid(figure, count * runs, columns,
                          (Position){columns == 1 ? 400 : 270, count * runs == 1 ? 110 : 76}, 0, error))
        return false;
    for (size_t r = 0; r < runs; r++)
        if (!draw_run(figure, r, error))
            return false;
    return true;
}

const PlotKind plot_trace = {.name = "trace", .usual = 100, .most = 1000, .warmup = true, .draw = draw_traces};

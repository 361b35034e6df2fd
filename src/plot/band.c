#include "predict/band.h"
#include "plot/figure.h"

/* Past so many points, each is smaller and paler, and has no error bar to hide the band with. */
enum { FEW_POINTS = 300 };

enum { BAND_ACROSS, BAND_UP };

static const BandStep *step_at(const Band *band, size_t index)
{
    return &g_array_index(band->steps, BandStep, index);
}

static Style shade(size_t run, size_t runs, bool is_inner)
{
    const Colour colour = palette_colour(run);
    return (Style){.fill = runs == 1 ? colour_tint(colour, is_inner ? 0.45 : 0.2) : colour_with_opacity(colour, 0.22)};
}

static void draw_bands(const Panel *panel, const Band *band, size_t run, size_t runs)
{
    const size_t count = band->steps->len;
    g_autofree Position *outline = g_new(Position, 2 * count);
    for (int lower = BAND_LOWER_95; lower <= BAND_MEDIAN; lower++) {
        for (size_t i = 0; i < count; i++) {
            const BandStep *step = step_at(band, i);
            outline[i] = (Position){step->x, step->levels[lower]};
            outline[2 * count - 1 - i] = (Position){step->x, step->levels[BAND_UPPER_95 - lower]};
        }
        if (lower == BAND_MEDIAN)
            panel_path(panel, outline, count, palette_line(run));
        else
            panel_path(panel, outline, 2 * count, shade(run, runs, lower == BAND_LOWER_68));
    }
}

static bool has_bars(const Band *band)
{
    return band->points->len && band->points->len <= FEW_POINTS && g_array_index(band->points, BandPoint, 0).error > 0;
}

static void draw_points(const Panel *panel, const Band *band)
{
    const bool few = band->points->len <= FEW_POINTS;
    for (guint p = 0; p < band->points->len && has_bars(band); p++) {
        const BandPoint point = g_array_index(band->points, BandPoint, p);
        const Position ends[] = {{point.x, point.y - point.error}, {point.x, point.y + point.error}};
        if (!point.limit)
            panel_path(panel, ends, 2, (Style){.stroke = INK, .width = 0.6});
    }
    canvas_clip(panel->canvas, panel->box);
    for (guint p = 0; p < band->points->len; p++) {
        const BandPoint point = g_array_index(band->points, BandPoint, p);
        const Position at = panel_point(panel, point.x, point.y);
        const double size = few ? 3 : 1.5, tip = at.y - 1.6 * size * point.limit;
        const Position triangle[] = {{at.x - size, at.y}, {at.x + size, at.y}, {at.x, tip}, {at.x - size, at.y}};
        if (point.limit)
            canvas_path(panel->canvas, triangle, G_N_ELEMENTS(triangle), (Style){.stroke = INK, .width = 0.6});
        else if (isfinite(at.x + at.y))
            canvas_dot(panel->canvas, at, few ? 1.7 : 0.7, colour_with_opacity(INK, few ? 1 : 0.35));
    }
    canvas_unclip(panel->canvas);
}

static void widen(Range *ranges, const Band *band, Range shown)
{
    for (guint i = 0; i < band->steps->len + band->points->len; i++) {
        const BandPoint *point =
            i < band->steps->len ? NULL : &g_array_index(band->points, BandPoint, i - band->steps->len);
        const double x = point ? point->x : step_at(band, i)->x, reach = point && has_bars(band) ? point->error : 0;
        const double ends[] = {point ? point->y - reach : step_at(band, i)->levels[BAND_LOWER_95],
                               point ? point->y + reach : step_at(band, i)->levels[BAND_UPPER_95]};
        if (x < shown.low || x > shown.high)
            continue;
        ranges[BAND_ACROSS] = range_join(ranges[BAND_ACROSS], range_of(&x, 1));
        ranges[BAND_UP] = range_join(ranges[BAND_UP], range_of(ends, 2));
    }
}

static void add_keys(Figure *figure, const Band *band)
{
    const PlotRequest *request = figure->request;
    figure_add_run_keys(figure, palette_line);
    for (int outer = 0; outer < 2 && request->run_count == 1; outer++) {
        g_autofree char *text = g_strconcat(outer ? "95%" : "68%", band->is_predictive ? " of replicates" : "", NULL);
        g_autofree char *label = label_from_text(text);
        figure_add_key(figure, label, shade(0, 1, !outer));
    }
    g_autofree char *text = g_strconcat(band->is_predictive || !band->points_name ? "observed" : band->points_name,
                                        has_bars(band) && band->errors_are_fitted ? ", with fitted errors" : "", NULL);
    g_autofree char *label = label_from_text(text);
    if (band->points->len)
        figure_add_key(figure, label, (Style){.fill = INK, .width = 1.7});
}

/* A formula that is written out is too long for a title, so its data stands for it. */
static void title_axes(Figure *figure, const Band *band)
{
    Subject *across = &g_array_index(figure->subjects, Subject, BAND_ACROSS), *up = across + 1;
    across->label = band->x_label ? g_strdup(band->x_label) : label_from_text(across->name);
    const bool is_name = g_regex_match_simple("^\\w+$", up->name, 0, 0);
    up->label = band->label ? g_strdup(band->label)
                            : label_from_text(band->points_name && !is_name ? band->points_name : up->name);
}

static bool draw_band(Figure *figure, GError **error)
{
    const PlotRequest *request = figure->request;
    const Subject *across = figure_subject(figure, BAND_ACROSS), *up = figure_subject(figure, BAND_UP);
    const BandRequest wanted = {request->names[0], request->x,        request->points,
                                request->data,     across->range.low, across->range.high};
    g_autoptr(GPtrArray) bands = g_ptr_array_new_with_free_func((GDestroyNotify)band_free);
    Range ranges[] = {RANGE_EMPTY, request->x ? RANGE_EMPTY : (Range){0, 0}};
    for (size_t r = 0; r < request->run_count; r++) {
        Band *band = band_new(request->runs[r], &wanted, error);
        if (!band)
            return false;
        g_ptr_array_add(bands, band);
        widen(ranges, band, across->range);
    }
    const Band *first = bands->pdata[0];
    title_axes(figure, first);
    add_keys(figure, first);
    if (!figure_open_grid(figure, 1, 1, (Position){290, 180}, 0, error))
        return false;
    PlotAxis heights = subject_axis(up, range_pad(ranges[BAND_UP], 0.05));
    heights.whole = !request->x;
    const Panel panel = figure_panel(figure, 0, subject_axis(across, range_pad(ranges[BAND_ACROSS], 0.02)), heights);
    for (size_t r = 0; r < request->run_count; r++)
        draw_bands(&panel, bands->pdata[r], r, request->run_count);
    draw_points(&panel, first);
    panel_vertical(&panel, across->mark, guide_style);
    panel_horizontal(&panel, up->mark, guide_style);
    panel_frame(&panel);
    g_autofree char *coverage =
        g_strdup_printf("%.0f%% of the observations lie within their 95%% intervals", 100 * first->coverage);
    g_autofree char *heading = request->x || request->run_count > 1 ? NULL : label_from_text(coverage);
    panel_heading(&panel, heading, 0, GUIDE_GREY);
    return true;
}

const PlotKind plot_band = {.name = "band", .draw = draw_band};

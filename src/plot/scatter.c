#include "plot/profile.h"

/* More dots than this only hide one another. */
#define MAX_DOTS 4000
#define DOT_RADIUS 1.25

/* The colour bar and its labels, in points. */
#define BAR_WIDTH 9.0
#define BAR_ROOM 62.0
#define BAR_STEPS 96

enum { ACROSS, UP, TINT, DIMENSIONS };

typedef struct {
    Figure *figure;
    PlotMarginal profiles[DIMENSIONS][PLOT_MAX_RUNS];
    float *shares[DIMENSIONS][PLOT_MAX_RUNS];
    size_t counts[PLOT_MAX_RUNS];
    PlotAxis axes[DIMENSIONS];
} Scatter;

static void scatter_clear(Scatter *scatter)
{
    for (int d = 0; d < DIMENSIONS; d++)
        for (size_t r = 0; r < PLOT_MAX_RUNS; r++)
            g_free(scatter->shares[d][r]);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Scatter, scatter_clear)

static bool read_run(Scatter *scatter, size_t run, GError **error)
{
    const Samples *samples = scatter->figure->request->runs[run];
    g_auto(Picks) picks = picks_choose(&samples->rows[DRAWS_POSTERIOR], MAX_DOTS, true);
    g_autoptr(Profiler) profiler = profiler_new(samples);
    scatter->counts[run] = picks.count;
    for (guint d = 0; d < scatter->figure->subjects->len; d++) {
        const Subject *subject = figure_subject(scatter->figure, d);
        if (subject->columns[run] < 0)
            return fail_input(error, "%s has no quantity called '%s'", samples->name, subject->name);
        if (!profiler_run(profiler, subject->columns[run], &scatter->profiles[d][run], error))
            return false;
        scatter->shares[d][run] = profiler_shares(profiler, &scatter->profiles[d][run], &picks);
    }
    return true;
}

static double value_of(const Scatter *scatter, int dimension, size_t run, size_t dot)
{
    const Range range = scatter->profiles[dimension][run].range;
    const float *shares = scatter->shares[dimension][run];
    return shares ? range.low + shares[dot] * (range.high - range.low) : NAN;
}

/* Colours span the dots but for the outermost few, so that the whole scale is used. */
static Range tint_range(const Scatter *scatter)
{
    Range range = RANGE_EMPTY;
    for (size_t r = 0; r < scatter->figure->request->run_count; r++) {
        const PlotMarginal *profile = &scatter->profiles[TINT][r];
        range = range_join(range, profile->varies ? profile_central_range(profile, 0.98) : profile->range);
    }
    return range;
}

static void draw_dots(const Scatter *scatter, const Panel *panel, size_t run)
{
    /* A prime stride shuffles the dots, so that the last chain does not lie on top. */
    const size_t count = scatter->counts[run], stride = 7919;
    canvas_clip(panel->canvas, panel->box);
    for (size_t i = 0; i < count; i++) {
        const size_t dot = i * stride % count;
        const Position at = panel_point(panel, value_of(scatter, ACROSS, run, dot), value_of(scatter, UP, run, dot));
        Colour colour = colour_with_opacity(palette_colour(run), 0.5);
        if (scatter->shares[TINT][run]) {
            const double tint = value_of(scatter, TINT, run, dot);
            colour = isfinite(tint) ? palette_gradient(axis_share(&scatter->axes[TINT], tint)) : TRACE_GREY;
        }
        if (!point_is_break(at))
            canvas_dot(panel->canvas, at, DOT_RADIUS, colour);
    }
    canvas_unclip(panel->canvas);
}

static void draw_colour_bar(const Scatter *scatter)
{
    const Figure *figure = scatter->figure;
    Panel bar = figure_panel(figure, figure->columns - 1, (PlotAxis){.range = {0, 1}}, scatter->axes[TINT]);
    bar.box = (Box){bar.box.x + bar.box.width + 9, bar.box.y, BAR_WIDTH, bar.box.height};
    bar.x_marks = MARKS_NONE;
    bar.y_on_right = true;
    bar.title_gaps.y = 0;
    /* Each step runs on under the later ones, which leaves no seams. */
    for (int step = 0; step < BAR_STEPS; step++)
        canvas_box(bar.canvas, (Box){bar.box.x, bar.box.y, BAR_WIDTH, bar.box.height * (BAR_STEPS - step) / BAR_STEPS},
                   (Style){.fill = palette_gradient((step + 0.5) / BAR_STEPS)});
    panel_frame(&bar);
}

static bool draw_scatter(Figure *figure, GError **error)
{
    const size_t runs = figure->request->run_count;
    if (figure->subjects->len < 2)
        return fail_input(error, "a scatter plot needs two quantities, and a third for the colour if you like");
    g_auto(Scatter) scatter = {.figure = figure};
    for (size_t r = 0; r < runs; r++)
        if (!read_run(&scatter, r, error))
            return false;
    const bool tinted = figure->subjects->len > TINT;
    for (int d = ACROSS; d <= UP; d++)
        scatter.axes[d] = profiles_axis(figure_subject(figure, d), scatter.profiles[d], runs);
    if (tinted)
        scatter.axes[TINT] = subject_axis(figure_subject(figure, TINT), tint_range(&scatter));

    if (!figure_open_grid(figure, runs, 0, (Position){210, 190}, tinted ? BAR_ROOM : 0, error))
        return false;
    for (size_t r = 0; r < runs; r++) {
        const Panel panel = figure_panel(figure, r, scatter.axes[ACROSS], scatter.axes[UP]);
        draw_dots(&scatter, &panel, r);
        panel_vertical(&panel, subject_mark(figure_subject(figure, ACROSS), panel.x.range), guide_style);
        panel_horizontal(&panel, subject_mark(figure_subject(figure, UP), panel.y.range), guide_style);
        panel_frame(&panel);
        g_autofree char *heading = figure_run_label(figure, r);
        panel_heading(&panel, heading, 0, INK);
    }
    if (tinted)
        draw_colour_bar(&scatter);
    return true;
}

const PlotKind plot_scatter = {.name = "scatter", .usual = DIMENSIONS, .most = DIMENSIONS, .draw = draw_scatter};

#include "plot/profile.h"

static bool draw_marginals(Figure *figure, GError **error)
{
    const size_t count = figure->subjects->len, runs = figure->request->run_count;
    g_autofree PlotMarginal *profiles = g_new(PlotMarginal, count * runs);
    for (size_t r = 0; r < runs; r++) {
        g_autoptr(Profiler) profiler = profiler_new(figure->request->runs[r]);
        for (size_t s = 0; s < count; s++)
            if (!profiler_run(profiler, figure_subject(figure, s)->columns[r], &profiles[s * runs + r], error))
                return false;
    }
    figure_add_run_keys(figure, palette_line);
    if (!figure_open_grid(figure, count, 0, count == 1 ? (Position){200, 130} : (Position){125, 90}, 0, error))
        return false;
    for (size_t s = 0; s < count; s++) {
        const Subject *subject = figure_subject(figure, s);
        const PlotAxis heights = {.range = PROFILE_HEIGHTS, .label = "P/P_\\mathrm{max}"};
        const Panel panel = figure_panel(figure, s, profiles_axis(subject, profiles + s * runs, runs), heights);
        profiles_draw(&panel, subject, profiles + s * runs, runs);
        panel_frame(&panel);
    }
    return true;
}

const PlotKind plot_marginal = {
    .name = "marginal", .usual = 100, .most = 1000, .derived = true, .draw = draw_marginals};

/* The best log density that a run has found, against its calls: all that it can show before it has any draws. */
#include "plot/figure.h"

bool plot_has_course(const Samples *run)
{
    return json_array_size(json_object_get(run->record, "course"));
}

/* Drawn as the distance below the best, plus 1, since the first values can be lower by many powers of ten. */
static bool draw_course(Figure *figure, GError **error)
{
    const json_t *record = figure->request->runs[0]->record, *course = json_object_get(record, "course");
    const size_t count = json_array_size(course);
    const double best = json_to_double(json_array_get(json_array_get(course, count - 1), 1));
    g_autofree Position *path = g_new0(Position, 2 * count);
    for (size_t i = 0; i < count; i++) {
        const json_t *entry = json_array_get(course, i);
        const json_t *end =
            i + 1 < count ? json_array_get(json_array_get(course, i + 1), 0) : json_object_get(record, "calls");
        path[2 * i] =
            (Position){json_to_double(json_array_get(entry, 0)), 1 + best - json_to_double(json_array_get(entry, 1))};
        path[2 * i + 1] = (Position){json_to_double(end), path[2 * i].y};
    }
    if (!figure_open_grid(figure, 1, 1, (Position){400, 160}, 0, error))
        return false;
    const PlotAxis across = {.range = {0, 1.02 * fmax(path[2 * count - 1].x, 1)}, .label = "\\text{likelihood calls}"};
    const PlotAxis up = {
        .range = {0.7, 2 * fmax(path[0].y, 5)}, .label = "\\text{1 + fall from the best}", .logarithmic = true};
    const Panel panel = figure_panel(figure, 0, across, up);
    panel_path(&panel, path, 2 * count, (Style){.stroke = palette_colour(0), .width = 1.2});
    for (size_t i = 0; i < count; i++)
        canvas_dot(panel.canvas, panel_point(&panel, path[2 * i].x, path[2 * i].y), 1.7, palette_colour(0));
    panel_frame(&panel);
    g_autofree char *heading = g_strdup_printf("\\text{no draws yet; the best log density is %.6g}", best);
    panel_heading(&panel, heading, 0, INK);
    return true;
}

const PlotKind plot_course = {.name = "trace", .usual = 100000, .most = 100000, .draw = draw_course};

#include "plot/figure.h"

/* Around a panel in a grid: room for ticks' labels and titles. */
#define LEFT_MARGIN 54.0
#define RIGHT_MARGIN 14.0
#define TOP_MARGIN 14.0
#define BOTTOM_MARGIN 30.0

#define LEGEND_FONT 8.5

/* Unasked, a PNG is this sharp, unless that would make it longer than this. The last is cairo's own limit. */
#define USUAL_DOTS_PER_INCH 200.0
#define USUAL_MAX_PIXELS 4000.0
#define MAX_PIXELS 32000.0

typedef struct {
    char *latex;
    Style style;
} LegendKey;

static void key_clear(void *key)
{
    g_free(((LegendKey *)key)->latex);
}

Figure *figure_new(const PlotKind *kind, const PlotRequest *request, GError **error)
{
    GArray *subjects = subjects_choose(kind, request, error);
    if (!subjects)
        return NULL;
    Figure *figure = g_new(Figure, 1);
    *figure = (Figure){.kind = kind, .request = request, .subjects = subjects};
    figure->legend = g_array_new(FALSE, FALSE, sizeof(LegendKey));
    g_array_set_clear_func(figure->legend, key_clear);
    return figure;
}

void figure_free(Figure *figure)
{
    g_clear_pointer(&figure->canvas, canvas_free);
    g_array_unref(figure->subjects);
    g_array_unref(figure->legend);
    g_free(figure);
}

char *figure_run_label(const Figure *figure, size_t run)
{
    const PlotRequest *request = figure->request;
    const Samples *samples = request->runs[run];
    const bool renamed = request->legends && run < g_strv_length(request->legends);
    if (renamed)
        return g_strdup_printf("\\text{%s}", request->legends[run]);
    const bool doubtful = samples->state && !g_str_equal(samples->state, "converged");
    if (!doubtful)
        return request->run_count > 1 ? label_from_text(samples->name) : NULL;
    const char *doubt = g_str_equal(samples->state, "not_converged") ? "not converged" : "unfinished";
    g_autofree char *text = g_strdup_printf("%s (%s)", samples->name, doubt);
    return label_from_text(text);
}

void figure_add_key(Figure *figure, const char *latex, Style style)
{
    const LegendKey key = {g_strdup(latex), style};
    g_array_append_val(figure->legend, key);
}

void figure_add_run_keys(Figure *figure, Style (*style)(size_t run))
{
    for (size_t r = 0; r < figure->request->run_count; r++) {
        g_autofree char *label = figure_run_label(figure, r);
        if (label)
            figure_add_key(figure, label, style(r));
    }
}

static void draw_key(Canvas *canvas, const LegendKey *key, Box box, double font)
{
    const double middle = box.y + box.height / 2;
    if (key->style.fill && key->style.width > 0 && !key->style.stroke)
        canvas_dot(canvas, (Position){box.x + 1.4 * font, middle}, key->style.width, key->style.fill);
    else if (key->style.fill)
        canvas_box(canvas, (Box){box.x, middle - 0.4 * font, 1.9 * font, 0.8 * font}, key->style);
    else
        canvas_line(canvas, (Position){box.x, middle}, (Position){box.x + 1.9 * font, middle}, key->style);
    const Position start = {box.x + 2.3 * font, middle + 0.35 * font};
    canvas_label(canvas, key->latex, (TextStyle){start, font, .room = box.width - 2.3 * font, .colour = INK});
}

Position figure_legend(const Figure *figure, Box box, double font)
{
    const double line = 1.5 * font, gap = 1.3 * font;
    Position pen = {0, 0}, size = {0, 0};
    for (guint k = 0; k < figure->legend->len; k++) {
        const LegendKey *key = &g_array_index(figure->legend, LegendKey, k);
        const double width = fmin(font * (2.3 + label_width(key->latex)), box.width);
        /* A box that has a height is a column, with a key to a line. */
        if (pen.x > 0 && (box.height > 0 || pen.x + width > box.width))
            pen = (Position){0, pen.y + line};
        if (figure->canvas)
            draw_key(figure->canvas, key, (Box){box.x + pen.x, box.y + pen.y, width, line}, font);
        size = (Position){fmax(size.x, pen.x + width), pen.y + line};
        pen.x += width + gap;
    }
    return size;
}

bool figure_open(Figure *figure, Position size, GError **error)
{
    const PlotRequest *request = figure->request;
    const double longest = fmax(size.x, size.y) / 72;
    const double usual = fmin(USUAL_DOTS_PER_INCH, fmax(USUAL_MAX_PIXELS / longest, USUAL_DOTS_PER_INCH / 2));
    const double resolution = request->dots_per_inch > 0 ? request->dots_per_inch : usual;
    if (request->format == FORMAT_PNG && resolution * longest > MAX_PIXELS)
        return fail_input(error, "the image would be %.0f pixels long, and the limit is %.0f; lower --dpi or use PDF",
                          resolution * longest, MAX_PIXELS);
    g_autofree char *title = g_strdup_printf("%s plot", figure->kind->name);
    figure->canvas = canvas_new(&(Sheet){request->format, size.x, size.y, resolution, title}, error);
    return figure->canvas != NULL;
}

/* As many as make the figure a little taller than wide, without leaving the last row nearly empty. */
static size_t usual_columns(size_t count, Position cell)
{
    const size_t most = (size_t)ceil(sqrt(count * cell.y / cell.x) * (cell.x > 2 * cell.y ? 0.7 : 1));
    const size_t rows = (count + most - 1) / most;
    return count == 3 && most == 2 ? 3 : (count + rows - 1) / rows;
}

bool figure_open_grid(Figure *figure, size_t count, size_t columns, Position panel, double right, GError **error)
{
    const Position margins = {LEFT_MARGIN + RIGHT_MARGIN, TOP_MARGIN + BOTTOM_MARGIN};
    Position cell = {panel.x + margins.x, panel.y + margins.y};
    columns = columns ? columns : usual_columns(count, cell);
    if (figure->request->inches > 0) {
        const double width = 72 * figure->request->inches - right;
        columns = MAX(MIN((size_t)(width / (0.75 * panel.x + margins.x)), columns), 1);
        const double scale = fmax(width / columns - margins.x, 20) / panel.x;
        cell = (Position){scale * panel.x + margins.x, fmax(scale, 0.75) * panel.y + margins.y};
    }
    const size_t rows = (count + columns - 1) / columns;
    const double width = columns * cell.x + right;
    const Box legend = {LEFT_MARGIN, 4, width - margins.x, 0};
    const double legend_height = figure_legend(figure, legend, LEGEND_FONT).y;
    figure->columns = columns;
    figure->first_cell = (Box){0, legend_height > 0 ? legend_height + 3 : 0, cell.x, cell.y};
    if (!figure_open(figure, (Position){width, figure->first_cell.y + rows * cell.y + 2}, error))
        return false;
    figure_legend(figure, legend, LEGEND_FONT);
    return true;
}

Panel figure_panel(const Figure *figure, size_t index, PlotAxis x, PlotAxis y)
{
    const Box cell = figure->first_cell;
    const size_t column = index % figure->columns, row = index / figure->columns;
    const Box box = {cell.x + column * cell.width + LEFT_MARGIN, cell.y + row * cell.height + TOP_MARGIN,
                     cell.width - LEFT_MARGIN - RIGHT_MARGIN, cell.height - TOP_MARGIN - BOTTOM_MARGIN};
    /* Stacked panels' titles line up, unless the ticks' labels are unusually wide. */
    return (Panel){.canvas = figure->canvas,
                   .box = box,
                   .x = x,
                   .y = y,
                   .title_font = TITLE_FONT,
                   .title_gaps.y = 3.3 * TICK_FONT};
}

#include "plot/panel.h"

#define MAJOR_TICK 3.2
#define MINOR_TICK 1.7
#define LABEL_PAD 3.0

/* Minor ticks closer than this are clutter. */
#define MINOR_SPACING 4.5

/* The height of digits, in units of the font size. */
#define DIGIT_HEIGHT 0.73

static const Style frame_style = {.stroke = INK, .width = 0.6};
static const Style tick_style = {.stroke = INK, .width = 0.5};

/* cairo's coordinates are of fixed point, so a point far outside is brought nearer. NaN stays. */
static double near_share(const PlotAxis *axis, double value)
{
    const double share = axis_share(axis, value);
    return CLAMP(share, -20, 21);
}

Position panel_point(const Panel *panel, double x, double y)
{
    const Box box = panel->box;
    return (Position){box.x + box.width * near_share(&panel->x, x),
                      box.y + box.height * (1 - near_share(&panel->y, y))};
}

void panel_path(const Panel *panel, const Position *values, size_t count, Style style)
{
    g_autofree Position *points = g_new(Position, count);
    for (size_t i = 0; i < count; i++)
        points[i] = isfinite(values[i].y) ? panel_point(panel, values[i].x, values[i].y) : POINT_BREAK;
    canvas_clip(panel->canvas, panel->box);
    canvas_path(panel->canvas, points, count, style);
    canvas_unclip(panel->canvas);
}

void panel_vertical(const Panel *panel, double x, Style style)
{
    if (!isnan(x))
        panel_path(panel, (Position[]){{x, panel->y.range.low}, {x, panel->y.range.high}}, 2, style);
}

void panel_horizontal(const Panel *panel, double y, Style style)
{
    if (!isnan(y))
        panel_path(panel, (Position[]){{panel->x.range.low, y}, {panel->x.range.high, y}}, 2, style);
}

static Ticks x_ticks(const Panel *panel)
{
    return ticks_choose(&panel->x,
                        (TickRoom){panel->box.width / TICK_FONT, !panel->slanted, panel->abutting, panel->x_overhung});
}

static Ticks y_ticks(const Panel *panel)
{
    return ticks_choose(&panel->y,
                        (TickRoom){panel->box.height / TICK_FONT, false, panel->abutting, panel->y_overhung});
}

static double x_depth(const Panel *panel, const Ticks *ticks)
{
    if (panel->x_marks != MARKS_LABELLED)
        return 0;
    return LABEL_PAD + TICK_FONT * (panel->slanted ? (ticks->widest + DIGIT_HEIGHT) * G_SQRT2 / 2 : 1);
}

static double y_depth(const Panel *panel, const Ticks *ticks)
{
    return panel->y_marks == MARKS_LABELLED ? LABEL_PAD + TICK_FONT * ticks->widest : 0;
}

Position panel_label_depths(const Panel *panel)
{
    const Ticks across = x_ticks(panel), up = y_ticks(panel);
    return (Position){x_depth(panel, &across), y_depth(panel, &up)};
}

/* Ticks point inwards, from both sides if the other axis has a scale too. */
static void add_mark(GArray *path, const Panel *panel, const PlotAxis *axis, double value, double length)
{
    const Box box = panel->box;
    const double share = axis_share(axis, value);
    if (share < 1e-6 || share > 1 - 1e-6)
        return;
    const double x = box.x + share * box.width, y = box.y + (1 - share) * box.height;
    const double right = box.x + box.width, bottom = box.y + box.height;
    const Position across[] = {{x, bottom}, {x, bottom - length}, POINT_BREAK,
                               {x, box.y},  {x, box.y + length},  POINT_BREAK};
    const Position up[] = {{box.x, y}, {box.x + length, y}, POINT_BREAK, {right, y}, {right - length, y}, POINT_BREAK};
    g_array_append_vals(path, axis == &panel->x ? across : up, panel->y_marks <= MARKS_TICKS ? 6 : 3);
}

static void add_minor_marks(GArray *path, const Panel *panel, const PlotAxis *axis, const Ticks *ticks, double length)
{
    const Range range = axis->range;
    if (axis->logarithmic) {
        const double decades = log10(range.high / range.low);
        for (int decade = 0; decade <= decades + 1 && length / decades > 4 * MINOR_SPACING; decade++)
            for (int digit = 1; digit < 10; digit++)
                add_mark(path, panel, axis, digit * pow(10, floor(log10(range.low)) + decade), MINOR_TICK);
        return;
    }
    const double step = ticks->minor_step, steps = (range.high - range.low) / step;
    if (!ticks->count || length / steps < MINOR_SPACING || (axis->whole && step != floor(step)))
        return;
    for (int i = -(int)steps; i <= (int)steps; i++)
        add_mark(path, panel, axis, ticks->values[0] + i * step, MINOR_TICK);
}

static void draw_marks(const Panel *panel, const PlotAxis *axis, const Ticks *ticks, double length)
{
    g_autoptr(GArray) path = g_array_new(FALSE, FALSE, sizeof(Position));
    for (size_t i = 0; i < ticks->count; i++)
        add_mark(path, panel, axis, ticks->values[i], MAJOR_TICK);
    add_minor_marks(path, panel, axis, ticks, length);
    canvas_path(panel->canvas, (Position *)path->data, path->len, tick_style);
}

static void draw_title(const Panel *panel, const PlotAxis *axis, const Ticks *ticks, TextStyle style)
{
    if (!axis->label)
        return;
    g_autofree char *title = ticks_title(ticks, axis);
    style.size = panel->title_font;
    style.align = 0.5;
    style.colour = INK;
    canvas_label(panel->canvas, title, style);
}

static void draw_x_axis(const Panel *panel)
{
    const Box box = panel->box;
    const Ticks ticks = panel->x_marks <= MARKS_TICKS ? x_ticks(panel) : (Ticks){0};
    if (ticks.count)
        draw_marks(panel, &panel->x, &ticks, box.width);
    const double bottom = box.y + box.height;
    for (size_t i = 0; panel->x_marks == MARKS_LABELLED && i < ticks.count; i++) {
        const double x = box.x + box.width * axis_share(&panel->x, ticks.values[i]);
        TextStyle style = {{x, bottom + LABEL_PAD + DIGIT_HEIGHT * TICK_FONT + 1}, TICK_FONT, 0.5, .colour = INK};
        if (panel->slanted)
            style = (TextStyle){{x + 3.5, bottom + LABEL_PAD + 3.5}, TICK_FONT, 1, 45, .colour = INK};
        canvas_label(panel->canvas, ticks.labels[i], style);
    }
    const double gap = fmax(x_depth(panel, &ticks), panel->title_gaps.x) + panel->title_font + 1;
    if (panel->x_marks == MARKS_LABELLED || panel->x_marks == MARKS_TITLE)
        draw_title(panel, &panel->x, &ticks,
                   (TextStyle){.at = {box.x + box.width / 2, bottom + gap}, .room = box.width - 2});
}

static void draw_y_axis(const Panel *panel)
{
    const Box box = panel->box;
    const Ticks ticks = panel->y_marks <= MARKS_TICKS ? y_ticks(panel) : (Ticks){0};
    if (ticks.count)
        draw_marks(panel, &panel->y, &ticks, box.height);
    const double edge = box.x + (panel->y_on_right ? box.width : 0), outwards = panel->y_on_right ? 1 : -1;
    for (size_t i = 0; panel->y_marks == MARKS_LABELLED && i < ticks.count; i++) {
        const double y = box.y + box.height * (1 - axis_share(&panel->y, ticks.values[i]));
        const Position at = {edge + outwards * LABEL_PAD, y + DIGIT_HEIGHT * TICK_FONT / 2};
        canvas_label(panel->canvas, ticks.labels[i], (TextStyle){at, TICK_FONT, !panel->y_on_right, .colour = INK});
    }
    const double gap =
        fmax(y_depth(panel, &ticks), panel->title_gaps.y) + (panel->y_on_right ? 1.1 : 0.6) * panel->title_font;
    const double room = box.height + (panel->abutting ? -2 : 12);
    if (panel->y_marks == MARKS_LABELLED || panel->y_marks == MARKS_TITLE)
        draw_title(panel, &panel->y, &ticks,
                   (TextStyle){.at = {edge + outwards * gap, box.y + box.height / 2}, .angle = 90, .room = room});
}

void panel_frame(const Panel *panel)
{
    canvas_box(panel->canvas, panel->box, frame_style);
    draw_x_axis(panel);
    draw_y_axis(panel);
}

void panel_heading(const Panel *panel, const char *latex, double align, Colour colour)
{
    const Box box = panel->box;
    const TextStyle style = {{box.x + align * box.width, box.y - 3.5}, TICK_FONT, align, 0, box.width - 2, colour};
    if (latex)
        canvas_label(panel->canvas, latex, style);
}

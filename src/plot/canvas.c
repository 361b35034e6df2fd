#include "plot/canvas.h"

Canvas *canvas_new(const Sheet *sheet, GError **error)
{
    Canvas *canvas = sheet->format == FORMAT_SVG ? svg_canvas_new(sheet) : cairo_canvas_new(sheet, error);
    if (canvas)
        canvas_box(canvas, (Box){-1, -1, sheet->width + 2, sheet->height + 2}, (Style){.fill = 0xFFFFFFFF});
    return canvas;
}

void canvas_free(Canvas *canvas)
{
    canvas->kind->free(canvas);
}

GBytes *canvas_finish(Canvas *canvas, GError **error)
{
    return canvas->kind->finish(canvas, error);
}

void canvas_path(Canvas *canvas, const Position *points, size_t count, Style style)
{
    if (count)
        canvas->kind->path(canvas, points, count, style);
}

void canvas_line(Canvas *canvas, Position from, Position to, Style style)
{
    canvas_path(canvas, (Position[]){from, to}, 2, style);
}

void canvas_box(Canvas *canvas, Box box, Style style)
{
    const double right = box.x + box.width, bottom = box.y + box.height;
    const Position corners[] = {{box.x, box.y},  {right, box.y}, {right, bottom},
                                {box.x, bottom}, {box.x, box.y}, {right, box.y}};
    canvas_path(canvas, corners, G_N_ELEMENTS(corners), style);
}

void canvas_dot(Canvas *canvas, Position centre, double radius, Colour colour)
{
    canvas->kind->dot(canvas, centre, radius, colour);
}

void canvas_label(Canvas *canvas, const char *latex, TextStyle style)
{
    g_autoptr(GArray) spans = label_parse(latex);
    if (!spans->len)
        return;
    if (style.room > 0)
        style.size = fmin(style.size, style.room / label_place(spans, span_estimate_width, NULL, NULL));
    canvas->kind->text(canvas, spans, style);
}

void canvas_clip(Canvas *canvas, Box box)
{
    canvas->kind->clip(canvas, box);
}

void canvas_unclip(Canvas *canvas)
{
    canvas->kind->unclip(canvas);
}

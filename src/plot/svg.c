/* SVG is written here, not by cairo, which would turn the labels into outlines that nobody can search or edit. */
#include "plot/canvas.h"

typedef struct {
    Canvas canvas;
    GString *out;
    guint name;  /* keeps the ids of one figure apart from those of others on a page */
    guint clips; /* so far */
} Svg;

static void append_paint(GString *out, const char *property, Colour colour)
{
    g_string_append_printf(out, " %s=\"#%06x\"", property, colour >> 8);
    if ((colour & 0xFF) != 0xFF)
        g_string_append_printf(out, " %s-opacity=\"%.2f\"", property, (colour & 0xFF) / 255.0);
}

static void append_escaped(GString *out, const char *text)
{
    g_autofree char *escaped = g_markup_escape_text(text, -1);
    g_string_append(out, escaped);
}

/* Steps are relative and rounded to a fiftieth of a point, which halves the file. */
static void append_steps(GString *out, const Position *points, size_t count)
{
    Position pen = POINT_BREAK;
    for (size_t i = 0; i < count; i++) {
        const Position next = {rint(points[i].x * 50), rint(points[i].y * 50)};
        if (!point_is_break(next) && point_is_break(pen))
            g_string_append_printf(out, "M%g %gl0 0", next.x / 50, next.y / 50);
        else if (!point_is_break(next))
            g_string_append_printf(out, " %g %g", (next.x - pen.x) / 50, (next.y - pen.y) / 50);
        pen = next;
    }
}

static void svg_path(Canvas *canvas, const Position *points, size_t count, Style style)
{
    GString *out = ((Svg *)canvas)->out;
    g_string_append(out, "<path");
    if (style.fill)
        append_paint(out, "fill", style.fill);
    if (style.stroke) {
        append_paint(out, "stroke", style.stroke);
        g_string_append_printf(out, " stroke-width=\"%g\"", style.width);
    }
    if (style.dash > 0)
        g_string_append_printf(out, " stroke-dasharray=\"%g %g\"", style.dash, style.gap);
    g_string_append(out, " d=\"");
    append_steps(out, points, count);
    g_string_append(out, "\"/>\n");
}

static void svg_dot(Canvas *canvas, Position centre, double radius, Colour colour)
{
    GString *out = ((Svg *)canvas)->out;
    g_string_append_printf(out, "<circle cx=\"%.2f\" cy=\"%.2f\" r=\"%g\"", centre.x, centre.y, radius);
    append_paint(out, "fill", colour);
    g_string_append(out, "/>\n");
}

static void append_spans(GString *out, const GArray *spans, double size)
{
    g_autofree double *starts = g_new(double, spans->len);
    label_place(spans, span_estimate_width, NULL, starts);
    for (guint i = 0; i < spans->len; i++) {
        const TextSpan *span = &g_array_index(spans, TextSpan, i);
        const double drop = (i ? span[-1].rise : 0) - span->rise;
        g_string_append(out, "<tspan");
        if (span->back && i)
            g_string_append_printf(out, " dx=\"%.2f\"",
                                   size * (starts[i] - starts[i - 1] - span_estimate_width(span - 1, NULL)));
        if (drop != 0)
            g_string_append_printf(out, " dy=\"%.2f\"", size * drop);
        if (span->scale != 1)
            g_string_append_printf(out, " font-size=\"%.2f\"", size * span->scale);
        g_string_append(out, span->italic ? " font-style=\"italic\"" : "");
        g_string_append(out, span->bold ? " font-weight=\"bold\">" : ">");
        append_escaped(out, span->text);
        g_string_append(out, "</tspan>");
    }
}

static void svg_text(Canvas *canvas, const GArray *spans, TextStyle style)
{
    GString *out = ((Svg *)canvas)->out;
    g_string_append_printf(out, "<text x=\"%.2f\" y=\"%.2f\" font-size=\"%.2f\"", style.at.x, style.at.y, style.size);
    if (style.align > 0)
        g_string_append_printf(out, " text-anchor=\"%s\"", style.align < 1 ? "middle" : "end");
    if (style.angle != 0)
        g_string_append_printf(out, " transform=\"rotate(%g %.2f %.2f)\"", -style.angle, style.at.x, style.at.y);
    append_paint(out, "fill", style.colour);
    g_string_append(out, ">");
    append_spans(out, spans, style.size);
    g_string_append(out, "</text>\n");
}

static void svg_clip(Canvas *canvas, Box box)
{
    Svg *svg = (Svg *)canvas;
    g_autofree char *id = g_strdup_printf("clip-%x-%u", svg->name, svg->clips++);
    g_string_append_printf(svg->out,
                           "<clipPath id=\"%s\"><rect x=\"%.2f\" y=\"%.2f\" width=\"%.2f\" height=\"%.2f\"/>"
                           "</clipPath>\n<g clip-path=\"url(#%s)\">\n",
                           id, box.x, box.y, box.width, box.height, id);
}

static void svg_unclip(Canvas *canvas)
{
    g_string_append(((Svg *)canvas)->out, "</g>\n");
}

static GBytes *svg_finish(Canvas *canvas, GError **error G_GNUC_UNUSED)
{
    GString *out = g_string_append(((Svg *)canvas)->out, "</svg>\n");
    return g_bytes_new(out->str, out->len);
}

static void svg_free(Canvas *canvas)
{
    g_string_free(((Svg *)canvas)->out, TRUE);
    g_free(canvas);
}

static const CanvasKind svg_kind = {svg_path, svg_dot, svg_text, svg_clip, svg_unclip, svg_finish, svg_free};

Canvas *svg_canvas_new(const Sheet *sheet)
{
    Svg *svg = g_new(Svg, 1);
    *svg = (Svg){.canvas = {&svg_kind}, .out = g_string_new(NULL), .name = g_str_hash(sheet->title)};
    /* Verdana has nearly the widths of DejaVu Sans. */
    g_string_printf(svg->out,
                    "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"%.1fpt\" height=\"%.1fpt\" "
                    "viewBox=\"0 0 %.1f %.1f\" font-family=\"'" CANVAS_FONT "', Verdana, sans-serif\" fill=\"none\" "
                    "fill-rule=\"evenodd\" stroke-linejoin=\"round\" xml:space=\"preserve\">\n<title>",
                    sheet->width, sheet->height, sheet->width, sheet->height);
    append_escaped(svg->out, sheet->title);
    g_string_append(svg->out, "</title>\n");
    return &svg->canvas;
}

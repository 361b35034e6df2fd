/* PNG and PDF. cairo is loaded here, when first needed, so that sampling runs on nodes that do not have it. */
#include "plot/canvas.h"

#ifndef MCMC_HAVE_CAIRO

Canvas *cairo_canvas_new(const Sheet *sheet G_GNUC_UNUSED, GError **error)
{
    fail_input(error, "PNG and PDF need cairo, and this program was built without it. Name an .svg file instead.");
    return NULL;
}

#else

#include <cairo-pdf.h>
#include <dlfcn.h>

#define CAIRO_LIBRARY "libcairo.so.2"

// clang-format off
#define FOR_EACH_FUNCTION(X)                                                                                           \
    X(arc) X(clip) X(create) X(destroy) X(fill) X(fill_preserve) X(font_options_create) X(font_options_destroy)        \
    X(font_options_set_antialias) X(font_options_set_hint_metrics) X(font_options_set_hint_style) X(get_target)        \
    X(image_surface_create) X(line_to) X(move_to) X(new_path) X(pdf_surface_create_for_stream) X(rectangle) X(restore) \
    X(rotate) X(save) X(scale) X(select_font_face) X(set_dash) X(set_fill_rule) X(set_font_options) X(set_font_size)   \
    X(set_line_join) X(set_line_width) X(set_source_rgba) X(show_text) X(status) X(status_to_string) X(stroke)         \
    X(surface_destroy) X(surface_finish) X(surface_status) X(surface_write_to_png_stream) X(text_extents) X(translate)
// clang-format on

static struct {
#define DECLARE(name) __typeof__(cairo_##name) *name; /* NOLINT(bugprone-macro-parentheses) */
    FOR_EACH_FUNCTION(DECLARE)
} cairo;

typedef struct {
    Canvas canvas;
    Format format;
    cairo_t *context;
    GByteArray *out;
    double font_size; /* of the label being drawn */
} Drawing;

static bool load_cairo(GError **error)
{
    void *library = dlopen(CAIRO_LIBRARY, RTLD_NOW);
    bool found = library != NULL;
#define LOAD(name) found = found && (*(void **)&cairo.name = dlsym(library, "cairo_" #name));
    FOR_EACH_FUNCTION(LOAD)
    return found || fail_input(error, "PNG and PDF need cairo (%s). Install it, or name an .svg file.", dlerror());
}

static cairo_status_t collect(void *out, const unsigned char *data, unsigned length)
{
    g_byte_array_append(out, data, length);
    return CAIRO_STATUS_SUCCESS;
}

static void set_colour(cairo_t *context, Colour colour)
{
    cairo.set_source_rgba(context, (colour >> 24) / 255.0, (colour >> 16 & 0xFF) / 255.0, (colour >> 8 & 0xFF) / 255.0,
                          (colour & 0xFF) / 255.0);
}

static void drawing_path(Canvas *canvas, const Position *points, size_t count, Style style)
{
    cairo_t *context = ((Drawing *)canvas)->context;
    for (size_t i = 0; i < count; i++)
        if (!point_is_break(points[i]))
            (i && !point_is_break(points[i - 1]) ? cairo.line_to : cairo.move_to)(context, points[i].x, points[i].y);
    if (style.fill) {
        set_colour(context, style.fill);
        cairo.fill_preserve(context);
    }
    if (style.stroke) {
        set_colour(context, style.stroke);
        cairo.set_line_width(context, style.width);
        cairo.set_dash(context, (double[]){style.dash, style.gap}, style.dash > 0 ? 2 : 0, 0);
        cairo.stroke(context);
    }
    cairo.new_path(context);
}

static void drawing_dot(Canvas *canvas, Position centre, double radius, Colour colour)
{
    cairo_t *context = ((Drawing *)canvas)->context;
    set_colour(context, colour);
    cairo.arc(context, centre.x, centre.y, radius, 0, 2 * G_PI);
    cairo.fill(context);
}

static void set_font(const Drawing *drawing, const TextSpan *span)
{
    cairo.select_font_face(drawing->context, CANVAS_FONT,
                           span->italic ? CAIRO_FONT_SLANT_OBLIQUE : CAIRO_FONT_SLANT_NORMAL,
                           span->bold ? CAIRO_FONT_WEIGHT_BOLD : CAIRO_FONT_WEIGHT_NORMAL);
    cairo.set_font_size(drawing->context, drawing->font_size * span->scale);
}

static double measure(const TextSpan *span, void *context)
{
    const Drawing *drawing = context;
    set_font(drawing, span);
    cairo_text_extents_t extents;
    cairo.text_extents(drawing->context, span->text, &extents);
    return extents.x_advance / drawing->font_size;
}

/* cairo does not shape text, and a font sets its accents at the height of small letters. So each is drawn apart, and
 * raised over a taller one. */
static void show_span(const Drawing *drawing, const TextSpan *span, Position at)
{
    set_font(drawing, span);
    const char *last = g_utf8_prev_char(span->text + strlen(span->text));
    const bool accented = last != span->text && g_unichar_ismark(g_utf8_get_char(last));
    g_autofree char *base = accented ? g_strndup(span->text, last - span->text) : g_strdup(span->text);
    cairo.move_to(drawing->context, at.x, at.y);
    cairo.show_text(drawing->context, base);
    if (!accented)
        return;
    cairo_text_extents_t letters, accent;
    cairo.text_extents(drawing->context, base, &letters);
    cairo.text_extents(drawing->context, last, &accent);
    const double size = drawing->font_size * span->scale, lean = span->italic ? 0.08 * size : 0;
    cairo.move_to(drawing->context,
                  at.x + letters.x_bearing + (letters.width - accent.width) / 2 - accent.x_bearing + lean,
                  at.y + letters.y_bearing - 0.07 * size - accent.y_bearing - accent.height);
    cairo.show_text(drawing->context, last);
}

static void drawing_text(Canvas *canvas, const GArray *spans, TextStyle style)
{
    Drawing *drawing = (Drawing *)canvas;
    cairo_t *context = drawing->context;
    drawing->font_size = style.size;
    g_autofree double *starts = g_new(double, spans->len);
    const double width = label_place(spans, measure, drawing, starts);
    cairo.save(context);
    set_colour(context, style.colour);
    cairo.translate(context, style.at.x, style.at.y);
    cairo.rotate(context, -style.angle * G_PI / 180);
    for (guint i = 0; i < spans->len; i++) {
        const TextSpan *span = &g_array_index(spans, TextSpan, i);
        show_span(drawing, span, (Position){style.size * (starts[i] - style.align * width), -style.size * span->rise});
    }
    cairo.new_path(context);
    cairo.restore(context);
}

static void drawing_clip(Canvas *canvas, Box box)
{
    cairo_t *context = ((Drawing *)canvas)->context;
    cairo.save(context);
    cairo.rectangle(context, box.x, box.y, box.width, box.height);
    cairo.clip(context);
}

static void drawing_unclip(Canvas *canvas)
{
    cairo.restore(((Drawing *)canvas)->context);
}

static GBytes *drawing_finish(Canvas *canvas, GError **error)
{
    const Drawing *drawing = (Drawing *)canvas;
    cairo_surface_t *surface = cairo.get_target(drawing->context);
    cairo_status_t status = cairo.status(drawing->context);
    if (!status && drawing->format == FORMAT_PNG)
        status = cairo.surface_write_to_png_stream(surface, collect, drawing->out);
    cairo.surface_finish(surface);
    status = status ? status : cairo.surface_status(surface);
    if (!status)
        return g_bytes_new(drawing->out->data, drawing->out->len);
    fail_running(error, "cannot draw the plot: %s", cairo.status_to_string(status));
    return NULL;
}

static void drawing_free(Canvas *canvas)
{
    Drawing *drawing = (Drawing *)canvas;
    cairo.destroy(drawing->context);
    g_byte_array_unref(drawing->out);
    g_free(drawing);
}

static const CanvasKind drawing_kind = {drawing_path,   drawing_dot,    drawing_text, drawing_clip,
                                        drawing_unclip, drawing_finish, drawing_free};

/* Hinting and coloured fringes suit one screen, and a figure is scaled and printed. */
static void set_print_quality(cairo_t *context)
{
    cairo_font_options_t *options = cairo.font_options_create();
    cairo.font_options_set_antialias(options, CAIRO_ANTIALIAS_GRAY);
    cairo.font_options_set_hint_style(options, CAIRO_HINT_STYLE_NONE);
    cairo.font_options_set_hint_metrics(options, CAIRO_HINT_METRICS_OFF);
    cairo.set_font_options(context, options);
    cairo.font_options_destroy(options);
}

Canvas *cairo_canvas_new(const Sheet *sheet, GError **error)
{
    if (!load_cairo(error))
        return NULL;
    Drawing *drawing = g_new(Drawing, 1);
    *drawing = (Drawing){.canvas = {&drawing_kind}, .format = sheet->format, .out = g_byte_array_new()};
    const double scale = sheet->format == FORMAT_PNG ? sheet->dots_per_inch / 72 : 1;
    cairo_surface_t *surface =
        sheet->format == FORMAT_PNG
            ? cairo.image_surface_create(CAIRO_FORMAT_RGB24, (int)(sheet->width * scale), (int)(sheet->height * scale))
            : cairo.pdf_surface_create_for_stream(collect, drawing->out, sheet->width, sheet->height);
    drawing->context = cairo.create(surface);
    cairo.surface_destroy(surface);
    cairo.scale(drawing->context, scale, scale);
    cairo.set_fill_rule(drawing->context, CAIRO_FILL_RULE_EVEN_ODD);
    cairo.set_line_join(drawing->context, CAIRO_LINE_JOIN_ROUND);
    set_print_quality(drawing->context);
    return &drawing->canvas;
}

#endif

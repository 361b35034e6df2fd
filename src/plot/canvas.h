/* A page to draw on, in points from its top left corner. */
#pragma once

#include <math.h>
#include <stdint.h>

#include "base/error.h"
#include "plot/label.h"

typedef struct {
    double x, y;
} Position;

/* Among a path's points, ends one piece and begins the next. */
#define POINT_BREAK ((Position){NAN, NAN})

static inline bool point_is_break(Position point)
{
    return isnan(point.x) || isnan(point.y);
}

typedef struct {
    double x, y, width, height;
} Box;

/* 0xRRGGBBAA. Zero paints nothing. */
typedef uint32_t Colour;

typedef struct {
    Colour fill, stroke;
    double width;     /* of the stroke */
    double dash, gap; /* zero for a solid line */
} Style;

typedef struct {
    Position at; /* on the baseline */
    double size;
    double align; /* how much of the text lies before `at`: 0, 0.5 or 1 */
    double angle; /* in degrees, anticlockwise */
    double room;  /* if not zero, text that is wider than this shrinks */
    Colour colour;
} TextStyle;

typedef enum { FORMAT_SVG, FORMAT_PNG, FORMAT_PDF } Format;

typedef struct {
    Format format;
    double width, height;
    double dots_per_inch; /* for PNG */
    const char *title;
} Sheet;

typedef struct Canvas Canvas;

/* What each format provides. */
typedef struct {
    void (*path)(Canvas *canvas, const Position *points, size_t count, Style style);
    void (*dot)(Canvas *canvas, Position centre, double radius, Colour colour);
    void (*text)(Canvas *canvas, const GArray *spans, TextStyle style);
    void (*clip)(Canvas *canvas, Box box);
    void (*unclip)(Canvas *canvas);
    GBytes *(*finish)(Canvas *canvas, GError **error);
    void (*free)(Canvas *canvas);
} CanvasKind;

struct Canvas {
    const CanvasKind *kind;
};

#define CANVAS_FONT "DejaVu Sans"

Canvas *svg_canvas_new(const Sheet *sheet);
Canvas *cairo_canvas_new(const Sheet *sheet, GError **error);

Canvas *canvas_new(const Sheet *sheet, GError **error);
void canvas_free(Canvas *canvas);

/* The file's contents. */
GBytes *canvas_finish(Canvas *canvas, GError **error);

/* Pieces that lie inside one another are filled by the even-odd rule. */
void canvas_path(Canvas *canvas, const Position *points, size_t count, Style style);
void canvas_line(Canvas *canvas, Position from, Position to, Style style);
void canvas_box(Canvas *canvas, Box box, Style style);
void canvas_dot(Canvas *canvas, Position centre, double radius, Colour colour);
void canvas_label(Canvas *canvas, const char *latex, TextStyle style);

/* Clips nest. */
void canvas_clip(Canvas *canvas, Box box);
void canvas_unclip(Canvas *canvas);

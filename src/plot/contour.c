#include "plot/contour.h"

/* Halvings of the ratio between the highest and lowest height: far finer than a line's width. */
#define LEVEL_STEPS 22

double contour_level(const float *heights, const float *masses, size_t count, double share)
{
    float low = G_MAXFLOAT, high = 0;
    for (size_t i = 0; i < count; i++) {
        if (masses[i] > 0 && heights[i] > 0)
            low = MIN(low, heights[i]);
        high = MAX(high, heights[i]);
    }
    low *= 0.999F;
    for (int step = 0; step < LEVEL_STEPS; step++) {
        const float middle = sqrtf(low) * sqrtf(high);
        float above = 0;
#pragma omp simd reduction(+ : above)
        for (size_t i = 0; i < count; i++)
            above += (float)(heights[i] > middle) * masses[i];
        *(above >= share ? &low : &high) = middle;
    }
    return low;
}

/* A whole cell can hold half a percent of the draws, so each is counted as four quarters, which lie on its slope. */
double contour_surface_level(const Surface *surface, double share)
{
    const size_t columns = surface->columns, cells = columns * surface->rows;
    g_autofree float *heights = g_new(float, 4 * cells);
    g_autofree float *masses = g_new(float, 4 * cells);
    const float *height = surface->height;
    size_t count = 0;
    for (size_t i = columns; i < cells - columns; i++) {
        for (int quarter = 0; quarter < 4 && surface->mass[i] > 0; quarter++) {
            const float across = height[quarter & 1 ? i + 1 : i - 1],
                        up = height[quarter & 2 ? i + columns : i - columns];
            heights[count] = height[i] / 2 + (across + up) / 4;
            masses[count++] = surface->mass[i] / 4;
        }
    }
    return contour_level(heights, masses, count, share);
}

/* Marching squares, as a walk along the edges between a cell above the level and a neighbour that is not. */
typedef struct {
    const Surface *surface;
    double level;
    guint8 *walked; /* for each cell, whether the edge to its left neighbour is */
} Tracer;

typedef struct {
    int column, row;
} ContourCell;

/* Zero outside the grid, which closes every loop. */
static double height_at(const Tracer *tracer, ContourCell cell)
{
    const Surface *surface = tracer->surface;
    const bool inside = cell.column >= 0 && cell.column < surface->columns && cell.row >= 0 && cell.row < surface->rows;
    return inside ? surface->height[cell.row * surface->columns + cell.column] : 0;
}

static bool is_above(const Tracer *tracer, ContourCell cell)
{
    return height_at(tracer, cell) > tracer->level;
}

static Position crossing(const Tracer *tracer, ContourCell above, ContourCell below)
{
    const double top = height_at(tracer, above), share = (top - tracer->level) / (top - height_at(tracer, below));
    return surface_point(tracer->surface, above.column + share * (below.column - above.column),
                         above.row + share * (below.row - above.row));
}

/* An island or a hole that is smaller than the kernel is noise: anything real is at least as large. */
static bool is_speck(const Surface *surface, const Position *loop, size_t count)
{
    double area = 0;
    for (size_t i = 0, last = count - 1; i < count; last = i++)
        area += (loop[last].x * loop[i].y - loop[i].x * loop[last].y) / 2;
    return fabs(area) < G_PI * surface->kernel.x * surface->cell.x * surface->kernel.y * surface->cell.y;
}

static void trace_loop(Tracer *tracer, ContourCell start, GArray *outline)
{
    const guint first = outline->len;
    ContourCell above = start, below = {start.column - 1, start.row};
    for (;;) {
        if (below.column < above.column) {
            guint8 *walked = &tracer->walked[above.row * tracer->surface->columns + above.column];
            if (*walked)
                break;
            *walked = true;
        }
        const Position point = crossing(tracer, above, below);
        g_array_append_val(outline, point);
        const ContourCell ahead = {above.row - below.row, below.column - above.column};
        const ContourCell past_above = {above.column + ahead.column, above.row + ahead.row};
        const ContourCell past_below = {below.column + ahead.column, below.row + ahead.row};
        if (is_above(tracer, past_below)) {
            above = past_below;
        } else if (is_above(tracer, past_above)) {
            above = past_above;
            below = past_below;
        } else {
            below = past_above;
        }
    }
    if (is_speck(tracer->surface, &g_array_index(outline, Position, first), outline->len - first)) {
        g_array_set_size(outline, first);
        return;
    }
    const Position ending[] = {g_array_index(outline, Position, first), POINT_BREAK};
    g_array_append_vals(outline, ending, G_N_ELEMENTS(ending));
}

GArray *contour_trace(const Surface *surface, double level)
{
    g_autofree guint8 *walked = g_new0(guint8, (size_t)surface->columns * surface->rows);
    Tracer tracer = {surface, level, walked};
    GArray *outline = g_array_new(FALSE, FALSE, sizeof(Position));
    for (int row = 0; row < surface->rows; row++)
        for (int column = 0; column < surface->columns; column++)
            if (is_above(&tracer, (ContourCell){column, row}) && !is_above(&tracer, (ContourCell){column - 1, row}) &&
                !walked[row * surface->columns + column])
                trace_loop(&tracer, (ContourCell){column, row}, outline);
    return outline;
}

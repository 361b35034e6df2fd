#include "plot/surface.h"

#include "numeric/dense.h"
#include "plot/smooth.h"
#include "plot/ticks.h"

/* Cells along each axis. The number doubles while the kernel is too narrow for it. */
#define FIRST_CELLS 64
#define MAX_CELLS 512

/* Cells past each edge, so that a contour leaves the square instead of running along its side. */
#define MARGIN_CELLS 2

/* The kernel's standard deviation, in cells: below the first it wants a finer grid, and below the second it aliases. */
#define AMPLE_WIDTH 1.5
#define LEAST_WIDTH 0.9

/* Alternate stretches of the draws make two halves, whose difference shows the noise, autocorrelation and weights
 * included. The number is no multiple of a likely number of chains. */
#define STRETCHES 134

/* Where the kernel covers fewer effective draws than this, as in a heavy tail, it is widened by this factor. */
#define SPARSE_DRAWS 100.0
#define SPARSE_WIDENING 3.0

#define LEAST_DRAWS 10
#define MAX_REFINEMENTS 12

/* Of the square's side. Two quantities that are exactly in proportion still make a visible line. */
#define THINNEST_RIDGE 1e-3

typedef struct {
    Cloud cloud;
    Range residuals; /* of y about the line through the cloud */
    int inner_columns, inner_rows;
    Surface *surface;
    double effective; /* draws */
    float *cover;
    float *imbalance; /* the mass of one half of the draws less that of the other */
} SurfaceFit;

static inline bool is_inside(float x, float y)
{
    return (x >= 0) & (x <= 1) & (y >= 0) & (y <= 1);
}

static size_t cell_count(const Surface *surface)
{
    return (size_t)surface->columns * surface->rows;
}

/* Finds the regression of y on x, and the range of what it leaves. In those sheared coordinates x and y are
 * uncorrelated. */
VECTORISED static bool find_shear(SurfaceFit *fit)
{
    const Cloud cloud = fit->cloud;
    double count = 0, total = 0, sum_x = 0, sum_y = 0, sum_xx = 0, sum_xy = 0;
    for (size_t i = 0; i < cloud.count; i++) {
        if (!is_inside(cloud.x[i], cloud.y[i]))
            continue;
        const double weight = cloud.weights ? cloud.weights[i] : 1, x = cloud.x[i], y = cloud.y[i];
        count++;
        total += weight;
        sum_x += weight * x;
        sum_y += weight * y;
        sum_xx += weight * x * x;
        sum_xy += weight * x * y;
    }
    const double scatter = sum_xx - sum_x * sum_x / total;
    if (count < LEAST_DRAWS || !(scatter > 1e-10 * total))
        return false;
    const float slope = (float)((sum_xy - sum_x * sum_y / total) / scatter);
    float low = INFINITY, high = -INFINITY;
#pragma omp simd reduction(min : low) reduction(max : high)
    for (size_t i = 0; i < cloud.count; i++) {
        const bool inside = is_inside(cloud.x[i], cloud.y[i]);
        const float residual = cloud.y[i] - slope * cloud.x[i];
        low = MIN(low, inside ? residual : INFINITY);
        high = MAX(high, inside ? residual : -INFINITY);
    }
    const double pad = 0.1 * (high - low) + THINNEST_RIDGE;
    fit->surface->slope = slope;
    fit->residuals = (Range){low - pad, high + pad};
    return true;
}

static void find_cover(SurfaceFit *fit)
{
    enum { SLICES = 8 }; /* of a cell, since the square's top and bottom cross it at a slant */
    const Surface *surface = fit->surface;
    for (int column = MARGIN_CELLS; column < surface->columns - MARGIN_CELLS; column++) {
        for (int slice = 0; slice < SLICES; slice++) {
            const double base = surface_point(surface, column - 0.5 + (slice + 0.5) / SLICES, -0.5).y;
            const double bottom = -base / surface->cell.y, top = (1 - base) / surface->cell.y;
            for (int row = 0; row < surface->rows; row++)
                fit->cover[row * surface->columns + column] +=
                    (float)(MAX(MIN(top, row + 1) - MAX(bottom, row), 0) / SLICES);
        }
    }
}

/* Adds the weights of some draws to `sums`, and returns the weight of all of those that count. */
static double add_draws(const SurfaceFit *fit, size_t first, size_t end, double *sums)
{
    const Cloud cloud = fit->cloud;
    const Surface *surface = fit->surface;
    const float slope = (float)surface->slope, bottom = (float)surface->origin.y;
    const float per_x = (float)fit->inner_columns, per_y = (float)(1 / surface->cell.y);
    const int columns = surface->columns, last_column = fit->inner_columns - 1;
    double total = 0;
    for (size_t i = first; i < end; i++) {
        const float x = cloud.x[i], y = cloud.y[i], weight = cloud.weights ? cloud.weights[i] : 1;
        if (is_inside(x, y))
            sums[(int)((y - slope * x - bottom) * per_y) * columns + MIN((int)(x * per_x), last_column) +
                 MARGIN_CELLS] += weight;
        else if (isnan(x) || isnan(y))
            continue;
        total += weight;
    }
    return total;
}

static void renew(float **array, size_t count)
{
    g_free(*array);
    *array = g_new0(float, count);
}

static void make_histogram(SurfaceFit *fit)
{
    Surface *surface = fit->surface;
    surface->columns = fit->inner_columns + 2 * MARGIN_CELLS;
    surface->rows = fit->inner_rows + 2 * MARGIN_CELLS;
    surface->cell = (Position){1.0 / fit->inner_columns, (fit->residuals.high - fit->residuals.low) / fit->inner_rows};
    surface->origin = (Position){-MARGIN_CELLS * surface->cell.x, fit->residuals.low - MARGIN_CELLS * surface->cell.y};
    const size_t cells = cell_count(surface), count = fit->cloud.count;
    renew(&surface->height, cells);
    renew(&surface->mass, cells);
    renew(&fit->cover, cells);
    renew(&fit->imbalance, cells);
    find_cover(fit);

    g_autofree double *halves = g_new0(double, 2 * cells);
    double total = 0;
    for (size_t s = 0; s < STRETCHES; s++)
        total += add_draws(fit, s * count / STRETCHES, (s + 1) * count / STRETCHES, halves + s % 2 * cells);
    for (size_t i = 0; i < cells; i++) {
        surface->mass[i] = (float)((halves[i] + halves[cells + i]) / total);
        fit->imbalance[i] = (float)((halves[i] - halves[cells + i]) / total);
    }
}

/* How many independent draws would give the noise that is seen at this width. Overwrites the surface's heights. */
static double effective_draws(const SurfaceFit *fit, Smoother *smoother, Position width)
{
    float *noise = fit->surface->height;
    smoother_blur(smoother, fit->imbalance, noise);
    double variance = 0;
    for (size_t i = 0; i < cell_count(fit->surface); i++)
        variance += square(noise[i]);
    const double draws = 1 / (4 * G_PI * width.x * width.y * variance);
    return fmin(fmax(draws, LEAST_DRAWS), (double)fit->cloud.count);
}

/* The widths of least mean integrated squared error, given the curvature of the estimate at the present ones (Wand and
 * Jones 1995, section 4.7). They are then widened, as by Lewis (arXiv:1910.13970), because the last step removes the
 * bias that they allow for. */
static Position better_width(SurfaceFit *fit, Position width)
{
    const Surface *surface = fit->surface;
    const int columns = surface->columns;
    g_autoptr(Smoother) smoother = smoother_new(fit->cover, columns, surface->rows, width);
    const double draws = fit->effective = effective_draws(fit, smoother, width);
    smoother_fit(smoother, surface->mass, surface->height);

    const float *height = surface->height, *cover = fit->cover;
    double xx = 1e-30, yy = 1e-30, xy = 0;
    for (size_t i = columns; i < cell_count(surface) - columns; i++) {
        if (cover[i] < 0.5F)
            continue;
        const double across = height[i - 1] - 2 * height[i] + height[i + 1];
        const double up = height[i - columns] - 2 * height[i] + height[i + columns];
        xx += across * across;
        yy += up * up;
        xy += across * up;
    }
    const double aspect = pow(xx / yy, 0.25);
    const double across = pow(4 * G_PI * draws * pow(aspect, 3) * (fmax(xy, 0) + sqrt(xx * yy)), -1.0 / 6);
    const double widening = 1.1 * pow(draws, 1.0 / 6 - 1.0 / 10);
    return (Position){CLAMP(widening * across, LEAST_WIDTH, fit->inner_columns / 5.0),
                      CLAMP(widening * across * aspect, LEAST_WIDTH, fit->inner_rows / 5.0)};
}

static bool refine(int *cells, double *width)
{
    if (*width >= AMPLE_WIDTH || *cells == MAX_CELLS)
        return false;
    *cells *= 2;
    *width *= 2;
    return true;
}

/* Starts too wide and narrows until the width agrees with the curvature that it reveals. A rule from the covariance
 * alone would smear separate modes and curved ridges. */
static Position choose_width(SurfaceFit *fit)
{
    Position width = {FIRST_CELLS / 12.0, FIRST_CELLS / 12.0};
    for (int round = 0; round < MAX_REFINEMENTS; round++) {
        const Position last = width;
        width = better_width(fit, last);
        const bool settled = fabs(log(width.x / last.x)) < 0.1 && fabs(log(width.y / last.y)) < 0.1;
        const bool finer_across = refine(&fit->inner_columns, &width.x), finer_up = refine(&fit->inner_rows, &width.y);
        if (finer_across || finer_up)
            make_histogram(fit);
        else if (settled)
            break;
    }
    return width;
}

/* Smooths the histogram's ratio to a first estimate, and multiplies by that (Jones, Linton and Nielsen 1995). This
 * gives back the height that smoothing takes from a peak. */
static void estimate_heights(const SurfaceFit *fit, Position width, const float *mass, float *height)
{
    const Surface *surface = fit->surface;
    const size_t cells = cell_count(surface);
    g_autoptr(Smoother) smoother = smoother_new(fit->cover, surface->columns, surface->rows, width);
    smoother_fit(smoother, mass, height);
    g_autofree float *ratio = g_new(float, cells);
    g_autofree float *correction = g_new(float, cells);
    for (size_t i = 0; i < cells; i++)
        ratio[i] = height[i] > 0 ? mass[i] / height[i] : 0;
    smoother_fit(smoother, ratio, correction);
    const float per_area = (float)(1 / (surface->cell.x * surface->cell.y));
    for (size_t i = 0; i < cells; i++)
        height[i] *= correction[i] * per_area;
}

static double widen(double width, int cells)
{
    return fmax(width, fmin(SPARSE_WIDENING * width, cells / 12.0));
}

/* A kernel that suits a sharp peak leaves its tails ragged, so their draws are smoothed again, more widely. */
static void calm_tails(const SurfaceFit *fit, Position width)
{
    Surface *surface = fit->surface;
    const Position wider = {widen(width.x, fit->inner_columns), widen(width.y, fit->inner_rows)};
    if (wider.x == width.x && wider.y == width.y)
        return;
    const size_t cells = cell_count(surface);
    const double area = surface->cell.x * surface->cell.y, reach = fit->effective * 4 * G_PI * width.x * width.y * area;
    g_autofree float *sparse = g_new(float, cells);
    g_autofree float *spread = g_new(float, cells);
    for (size_t i = 0; i < cells; i++) {
        const double share = 1 / (1 + square(square(surface->height[i] * reach / SPARSE_DRAWS)));
        sparse[i] = (float)(share * surface->mass[i]);
        surface->height[i] *= (float)(1 - share);
    }
    estimate_heights(fit, wider, sparse, spread);
    for (size_t i = 0; i < cells; i++)
        surface->height[i] += spread[i];
}

Surface *surface_new(Cloud cloud)
{
    g_autoptr(Surface) surface = g_new0(Surface, 1);
    SurfaceFit fit = {.cloud = cloud, .inner_columns = FIRST_CELLS, .inner_rows = FIRST_CELLS, .surface = surface};
    if (!find_shear(&fit))
        return NULL;
    make_histogram(&fit);
    surface->kernel = choose_width(&fit);
    estimate_heights(&fit, surface->kernel, surface->mass, surface->height);
    calm_tails(&fit, surface->kernel);
    FREE_ALL(fit.cover, fit.imbalance);
    return g_steal_pointer(&surface);
}

void surface_free(Surface *surface)
{
    FREE_ALL(surface->height, surface->mass, surface);
}

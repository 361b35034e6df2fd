#include "plot/smooth.h"

#include <string.h>

#include "numeric/dense.h"

/* The kernel is cut off at this many standard deviations. */
#define KERNEL_REACH 3.5

/* Where less of the kernel than this is covered, a cell is too far outside to say anything of. */
#define LEAST_COVER 0.02F

/* The fit's slope may raise the plain estimate by no more than e to this power. */
#define MAX_CORRECTION 3.0F

/* The kernel along one axis, times the distance to the powers 0, 1 and 2. */
typedef struct {
    int reach;
    float *taps[3];
} GaussianKernel;

struct Smoother {
    int columns, rows;
    size_t cells;
    GaussianKernel across, up;
    float *inverse_cover;
    float *weights[3]; /* of the sums of mass, mass times x and mass times y, in the fit's height */
    float *half_done, *sums[2];
};

static GaussianKernel kernel_new(double width)
{
    GaussianKernel kernel = {.reach = (int)ceil(KERNEL_REACH * width)};
    const int count = 2 * kernel.reach + 1;
    for (int power = 0; power < 3; power++) {
        kernel.taps[power] = g_new(float, count);
        for (int i = 0; i < count; i++) {
            const double distance = (i - kernel.reach) / width;
            kernel.taps[power][i] =
                (float)(pow(distance, power) * exp(-square(distance) / 2) / (width * sqrt(2 * G_PI)));
        }
    }
    return kernel;
}

/* Convolves `length` values with taps that are `stride` apart. */
VECTORISED static void convolve_line(const float *restrict in, int length, int stride, const float *taps, int reach,
                                     float *restrict out)
{
    memset(out, 0, length * sizeof *out);
    for (int tap = -reach; tap <= reach; tap++) {
        const int shift = tap * stride, end = MIN(length, length - shift);
        const float weight = taps[tap + reach];
#pragma omp simd
        for (int i = MAX(0, -shift); i < end; i++)
            out[i] += weight * in[i + shift];
    }
}

static void convolve_across(Smoother *smoother, const float *in, int power)
{
    for (size_t start = 0; start < smoother->cells; start += smoother->columns)
        convolve_line(in + start, smoother->columns, 1, smoother->across.taps[power], smoother->across.reach,
                      smoother->half_done + start);
}

/* Completes the last convolve_across. */
static void convolve_up(const Smoother *smoother, int power, float *out)
{
    convolve_line(smoother->half_done, (int)smoother->cells, smoother->columns, smoother->up.taps[power],
                  smoother->up.reach, out);
}

/* The first row of the inverse of the matrix of the covered kernel's moments. */
static void find_weights(Smoother *smoother, const float *cover)
{
    const size_t cells = smoother->cells;
    g_autofree float *moments = g_new(float, 6 * cells);
    float *next = moments;
    for (int across = 0; across < 3; across++) {
        convolve_across(smoother, cover, across);
        for (int up = 0; across + up < 3; up++, next += cells)
            convolve_up(smoother, up, next);
    }
    for (size_t i = 0; i < cells; i++) {
        const double one = moments[i], y = moments[cells + i], yy = moments[2 * cells + i];
        const double x = moments[3 * cells + i], xy = moments[4 * cells + i], xx = moments[5 * cells + i];
        const double minors[3] = {xx * yy - xy * xy, xy * y - x * yy, x * xy - xx * y};
        const double determinant = one * minors[0] + x * minors[1] + y * minors[2];
        if (one < LEAST_COVER || !(determinant > 0))
            continue;
        smoother->inverse_cover[i] = (float)(1 / one);
        for (int k = 0; k < 3; k++)
            smoother->weights[k][i] = (float)(minors[k] / determinant);
    }
}

Smoother *smoother_new(const float *cover, int columns, int rows, Position width)
{
    const size_t cells = (size_t)columns * rows;
    float *memory = g_new0(float, 7 * cells);
    Smoother *smoother = g_new(Smoother, 1);
    *smoother = (Smoother){
        .columns = columns,
        .rows = rows,
        .cells = cells,
        .across = kernel_new(width.x),
        .up = kernel_new(width.y),
        .inverse_cover = memory,
        .weights = {memory + cells, memory + 2 * cells, memory + 3 * cells},
        .half_done = memory + 4 * cells,
        .sums = {memory + 5 * cells, memory + 6 * cells},
    };
    find_weights(smoother, cover);
    return smoother;
}

void smoother_free(Smoother *smoother)
{
    for (int power = 0; power < 3; power++) {
        g_free(smoother->across.taps[power]);
        g_free(smoother->up.taps[power]);
    }
    FREE_ALL(smoother->inverse_cover, smoother);
}

void smoother_blur(Smoother *smoother, const float *mass, float *out)
{
    convolve_across(smoother, mass, 0);
    convolve_up(smoother, 0, out);
}

void smoother_fit(Smoother *smoother, const float *mass, float *out)
{
    float *by_x = smoother->sums[0], *by_y = smoother->sums[1];
    smoother_blur(smoother, mass, out);
    convolve_up(smoother, 1, by_y);
    convolve_across(smoother, mass, 1);
    convolve_up(smoother, 0, by_x);
    float *const *weights = smoother->weights;
    for (size_t i = 0; i < smoother->cells; i++) {
        const float plain = out[i] * smoother->inverse_cover[i];
        const float linear = weights[0][i] * out[i] + weights[1][i] * by_x[i] + weights[2][i] * by_y[i];
        out[i] = plain > 0 ? plain * expf(MIN(linear / plain - 1, MAX_CORRECTION)) : 0;
    }
}

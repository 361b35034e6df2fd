#include "maximize/narrow.h"

#include <float.h>
#include <string.h>

#include "numeric/dense.h"

enum { STEPS_EACH_WAY = 4, MOST_SWEEPS = 8 };
/* Below this log density, a change of 1 is lost to rounding. */
static const double SWAMPED = -1e15;
static const double ROUNDING = 1e-13; /* of a sum of many terms, as a share of it */
/* A climb finds a wider peak than this share of the starts' spread, and keeps their variety. */
static const double NARROW_SHARE = 1e-8;

/* Moves `best` to the top along one axis on ever finer grids, until the density is about level over one. `*step` is
 * the first grid's spacing, and then the last's. */
static bool refine(Evaluations *pool, Point *best, size_t axis, double *step)
{
    const Target *target = pool->context.target;
    for (; *step > fmax(DBL_MIN, DBL_EPSILON * fabs(best->theta[axis])); *step /= STEPS_EACH_WAY) {
        g_autoptr(GArray) thetas = thetas_new();
        for (int k = -STEPS_EACH_WAY; k <= STEPS_EACH_WAY; k += k == -1 ? 2 : 1)
            thetas_add(thetas, best->theta, target->dim)[axis] += k * *step;
        if (!pool_probe(pool, thetas, false))
            return false;
        const double before = pool_objective(pool, best), noise = ROUNDING * fabs(before);
        double change = NAN;
        for (size_t row = 0; row < thetas->len / target->dim; row++) {
            const double value = pool_objective(pool, pool_point(pool, row));
            change = isfinite(value) ? fmax(change, fabs(value - before)) : change;
            if (value > pool_objective(pool, best) + ROUNDING * fabs(value))
                memcpy(best, pool_point(pool, row), target->point_size);
        }
        if (change < 1 + noise)
            break;
    }
    return true;
}

static bool move_starts(Evaluations *pool, const Point *best, const double *widths, GArray *starts)
{
    const Target *target = pool->context.target;
    Random random = random_stream(pool->context.seed, RANDOM_STREAM_DRIVER - 203);
    g_autoptr(GArray) thetas = thetas_new();
    for (size_t s = 0; s < starts->len; s++) {
        double *theta = thetas_add(thetas, ((Point *)(starts->data + s * target->point_size))->theta, target->dim);
        for (size_t i = 0; i < target->dim; i++)
            theta[i] = widths[i] > 0 ? best->theta[i] + widths[i] * random_normal(&random) : theta[i];
    }
    if (!pool_probe(pool, thetas, false))
        return false;
    for (size_t s = 0; s < starts->len; s++)
        memcpy(starts->data + s * target->point_size,
               isfinite(pool_objective(pool, pool_point(pool, s))) ? pool_point(pool, s) : best, target->point_size);
    return true;
}

bool narrow_starts(Evaluations *pool, const double *spreads, GArray *starts)
{
    const size_t dim = pool->context.target->dim;
    g_autofree Point *best = g_memdup2(pool->highest, pool->context.target->point_size);
    g_autofree double *widths = dense_new(dim);
    bool swamped = pool_objective(pool, best) < SWAMPED, any = false;
    for (int sweep = 0; swamped && sweep < MOST_SWEEPS; sweep++) {
        /* One more sweep follows, since only then are the widths those of the peak. */
        swamped = pool_objective(pool, best) < SWAMPED;
        any = false;
        for (size_t i = 0; i < dim; i++) {
            double step = spreads[i] + fabs(best->theta[i]);
            if (!refine(pool, best, i, &step))
                return false;
            widths[i] = step < NARROW_SHARE * spreads[i] ? 2 * STEPS_EACH_WAY * step : 0;
            any |= widths[i] > 0;
        }
    }
    return swamped || !any || move_starts(pool, best, widths, starts);
}

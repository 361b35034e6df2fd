#include "search/scan.h"

#include "numeric/dense.h"
#include "search/tuning.h"

GArray *scan_points(const PriorRange *range, const Point *anchor, Random *random)
{
    const size_t dim = range->target->dim, count = range->target->calls_are_dear ? DEAR_SCAN_POINTS : CHEAP_SCAN_POINTS;
    GArray *thetas = g_array_new(FALSE, FALSE, sizeof(double));
    /* Unevenly, so that a periodic likelihood cannot hide between the points. */
    for (size_t i = 0; i < dim; i++)
        for (size_t k = 0; k < count; k++)
            prior_range_vary(range, anchor->theta, i, ((double)k + 0.25 + random_uniform(random) / 2) / (double)count,
                             thetas);
    return thetas;
}

/* A point of the scan. Its depth is that of the mass around it below the anchor's, in ln(mass). */
typedef struct {
    double log_likelihood, depth;
} ScanPoint;

static ScanPoint read_point(const PriorRange *range, size_t axis, const Point *point, double *place)
{
    g_autofree double *x = dense_new(range->target->dim);
    const double log_jacobian = space_from_theta(range->space, point->theta, x);
    const double log_density = point_log_density(point) + log_jacobian;
    *place = x[axis];
    /* A flat prior from zero is scanned in the logarithm, where any smooth likelihood would seem to level off. */
    return (ScanPoint){point->log_likelihood + (range->target->improper[axis] ? log_jacobian : 0),
                       prior_range_log_marginal(range, axis, x[axis]) - log_density};
}

/* The points of finite density in order, with the anchor among them, and a periodic axis cut at its lowest. */
static GArray *read_axis(const PriorRange *range, size_t axis, const Point *anchor, const Points *results)
{
    const size_t count = points_count(results) / range->target->dim;
    GArray *line = g_array_new(FALSE, FALSE, sizeof(ScanPoint));
    double centre = 0, place = 0;
    ScanPoint own = read_point(range, axis, anchor, &centre);
    size_t before = 0;
    for (size_t k = 0; k < count; k++) {
        const Point *point = points_at(results, axis * count + k);
        if (!isfinite(point_log_density(point)))
            continue;
        ScanPoint scanned = read_point(range, axis, point, &place);
        scanned.depth -= own.depth;
        g_array_append_val(line, scanned);
        before += place < centre;
    }
    own.depth = 0;
    g_array_insert_val(line, before, own);
    const ScanPoint *all = (const ScanPoint *)line->data;
    size_t lowest = 0;
    for (size_t k = 0; range->space->axes[axis].kind == AXIS_PERIODIC && k < line->len; k++)
        lowest = all[k].log_likelihood < all[lowest].log_likelihood ? k : lowest;
    g_autofree ScanPoint *front = g_memdup2(all, lowest * sizeof *all);
    return g_array_append_vals(g_array_remove_range(line, 0, lowest), front, lowest);
}

/* Walks outwards from the highest point, and counts the rises. */
static int count_bumps(const ScanPoint *line, ptrdiff_t count, ptrdiff_t top, double jitter, bool *near)
{
    int bumps = 0;
    for (ptrdiff_t way = -1; way <= 1; way += 2) {
        double turn = line[top].log_likelihood;
        bool rising = false;
        for (ptrdiff_t k = top + way; k >= 0 && k < count; k += way) {
            const double value = line[k].log_likelihood;
            const double margin = LEAST_BUMP + 8 * jitter + BUMP_SHARE * (line[top].log_likelihood - value);
            if (rising ? value < turn - margin : value > turn + margin) {
                rising = !rising;
                bumps += rising;
                turn = value;
            }
            turn = rising ? fmax(turn, value) : fmin(turn, value);
            *near |= rising && line[k].depth < NEAR_DEPTH;
        }
    }
    return bumps;
}

/* Along a hierarchy's location or scale, the coordinates make the likelihood level off. They can also make one bump,
 * which NUTS would cross with ease. */
static AxisScan judge_axis(const ScanPoint *line, size_t count, double jitter, bool is_parent, bool has_gradient)
{
    size_t top = 0;
    double lowest = INFINITY;
    for (size_t k = 0; k < count; k++) {
        top = line[k].log_likelihood > line[top].log_likelihood ? k : top;
        lowest = fmin(lowest, line[k].log_likelihood);
    }
    AxisScan scan = {AXIS_IS_SMOOTH, .has_no_effect = line[top].log_likelihood == lowest};
    const size_t span = MAX(2, count / 6);
    for (size_t k = 0; k + span < count && line[top].log_likelihood - lowest > LEAST_FALL; k++) {
        const double fall = line[top].log_likelihood - line[k].log_likelihood;
        /* A level stretch at the top is a plateau only if it runs to an end; otherwise it is a broad peak. */
        bool flat = !is_parent && (fall > LEAST_FALL || !k || k + span + 1 == count);
        for (size_t next = k + 1; next <= k + span; next++)
            flat &= fabs(line[next].log_likelihood - line[k].log_likelihood) <
                    CLAMP(FLAT_SHARE * fall, LEAST_FLAT_CHANGE, MOST_FLAT_CHANGE);
        scan.shape = flat ? AXIS_HAS_PLATEAU : scan.shape;
        /* A gradient leads off a top that only tends to a level. One that is exactly level ends in a jump or a kink. */
        const bool is_exact = line[k + span].log_likelihood == line[k].log_likelihood;
        scan.near |= flat && (fall > LEAST_FALL || is_exact) && line[k].depth < NEAR_DEPTH;
    }
    const int bumps = count_bumps(line, (ptrdiff_t)count, (ptrdiff_t)top, jitter, &scan.near);
    if (is_parent && has_gradient && bumps < RUGGED_BUMPS)
        return (AxisScan){AXIS_IS_SMOOTH};
    scan.shape = bumps >= RUGGED_BUMPS ? AXIS_IS_RUGGED : bumps ? AXIS_HAS_BUMP : scan.shape;
    return scan;
}

/* As a hierarchy's location and scale do. */
static bool moves_others(const PriorRange *range, size_t axis, const Point *anchor, const Points *results)
{
    const size_t dim = range->target->dim;
    const double *theta = points_at(results, axis * points_count(results) / dim)->theta, rounding = 1e-9;
    size_t moved = 0;
    for (size_t i = 0; i < dim; i++)
        moved += fabs(theta[i] - anchor->theta[i]) > rounding * (fabs(anchor->theta[i]) + 1e-3);
    return moved > 1;
}

static bool is_all_flat(const Point *anchor, const Points *results)
{
    for (size_t row = 0; row < points_count(results); row++) {
        const double change = points_at(results, row)->log_likelihood - anchor->log_likelihood;
        if (isfinite(change) && fabs(change) > LEAST_FLAT_CHANGE)
            return false;
    }
    return true;
}

void scan_read(const PriorRange *range, const Point *anchor, double jitter, const Points *results, AxisScan *scans)
{
    for (size_t i = 0; i < range->target->dim; i++) {
        g_autoptr(GArray) line = read_axis(range, i, anchor, results);
        scans[i] = judge_axis((const ScanPoint *)line->data, line->len, jitter, moves_others(range, i, anchor, results),
                              range->target->has_gradient);
    }
    if (is_all_flat(anchor, results))
        scans->shape = AXIS_HAS_PLATEAU;
}

#include "search/valleys.h"

#include "numeric/dense.h"

enum { PROBES_FOR_A_PAIR = 5, PARTNERS = 2 };

/* In ln(mass). A mode lighter than this changes no estimate by its Monte Carlo error. */
static const double NEGLIGIBLE_MODE = 7;
/* In log density, below the chord between two summits. Any kernel crosses such a dip. */
static const double SHALLOW_DIP = 1;

static GPtrArray *weighty_summits(const Multistart *multistart)
{
    const double least = bfgs_log_mass(multistart->modes->pdata[0], &multistart->objective) - NEGLIGIBLE_MODE;
    GPtrArray *summits = g_ptr_array_new();
    for (unsigned m = 0; m < multistart->modes->len; m++) {
        Bfgs *mode = multistart->modes->pdata[m];
        if (mode->ascent.stage == BFGS_CONVERGED && bfgs_log_mass(mode, &multistart->objective) > least)
            g_ptr_array_add(summits, mode);
    }
    return summits;
}

/* Each summit is tried against the heaviest, and against the nearest of those heavier than itself. */
static const Bfgs *partner_of(const Multistart *multistart, const GPtrArray *summits, unsigned summit, int partner)
{
    const Bfgs *from = summits->pdata[summit], *best = summits->pdata[0];
    double shortest = INFINITY;
    for (unsigned other = 0; partner && other < summit; other++) {
        const Bfgs *to = summits->pdata[other];
        const double distance = bfgs_distance(from, &multistart->objective, to->x);
        best = distance < shortest ? to : best;
        shortest = fmin(shortest, distance);
    }
    return best;
}

/* Uneven, so that evenly spaced modes cannot lie under every probe. */
static double share_of_way(int probe)
{
    return fmod((probe + 1) * M_SQRT2, 1);
}

bool valleys_plan(const Multistart *multistart, Round *round)
{
    g_autoptr(GPtrArray) summits = weighty_summits(multistart);
    if (summits->len < 2)
        return false;
    g_autoptr(GArray) thetas = g_array_new(FALSE, FALSE, sizeof(double));
    g_autofree double *way = dense_new(multistart->context->target->dim);
    for (unsigned a = 1; a < summits->len; a++)
        for (int b = 0; b < PARTNERS; b++) {
            const Bfgs *from = summits->pdata[a], *to = partner_of(multistart, summits, a, b);
            objective_difference(&multistart->objective, to->x, from->x, way);
            for (int p = 0; p < PROBES_FOR_A_PAIR; p++)
                objective_probe(&multistart->objective, from->x, share_of_way(p), way, thetas);
        }
    round_set_points(round, "climb", multistart->context, thetas);
    return true;
}

static double level_of(const Multistart *multistart, const Point *point)
{
    double *x = g_newa(double, multistart->context->target->dim);
    const double log_density = objective_value(&multistart->objective, point, x);
    return isfinite(log_density) ? log_density + objective_barrier(&multistart->objective, x) : -INFINITY;
}

static bool are_joined(const Multistart *multistart, const Bfgs *a, const Bfgs *b, const Points *points,
                       size_t first_row)
{
    const double start = level_of(multistart, a->point), rise = level_of(multistart, b->point) - start;
    for (int p = 0; p < PROBES_FOR_A_PAIR; p++) {
        const Point *point = points_at(points, first_row + p);
        if (!(level_of(multistart, point) > start + share_of_way(p) * rise - SHALLOW_DIP))
            return false;
    }
    return true;
}

size_t valleys_count_modes(const Multistart *multistart, const Points *points)
{
    g_autoptr(GPtrArray) summits = weighty_summits(multistart);
    size_t modes = summits->len, row = 0;
    for (unsigned a = 1; points && a < summits->len; a++) {
        bool joined = false;
        for (int b = 0; b < PARTNERS; b++, row += PROBES_FOR_A_PAIR)
            joined |= are_joined(multistart, summits->pdata[a], partner_of(multistart, summits, a, b), points, row);
        modes -= joined;
    }
    return modes;
}

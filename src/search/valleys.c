#include "search/valleys.h"

#include "sampler/probe.h"
#include "numeric/dense.h"

enum { PROBES_FOR_A_PAIR = 5, PARTNERS = 2 };

/* In ln(mass). A mode lighter than this changes no estimate by its Monte Carlo error. */
static const double NEGLIGIBLE_MODE = 7;
/* In log density, below the chord between two summits. Any kernel crosses such a dip. */
static const double SHALLOW_DIP = 1;

static GPtrArray *weighty_summits(const Climb *climb)
{
    const double least = climber_log_mass(climb->modes->pdata[0], &climb->terrain) - NEGLIGIBLE_MODE;
    GPtrArray *summits = g_ptr_array_new();
    for (unsigned m = 0; m < climb->modes->len; m++) {
        Climber *mode = climb->modes->pdata[m];
        if (mode->ascent.stage == CLIMBER_SUMMIT && climber_log_mass(mode, &climb->terrain) > least)
            g_ptr_array_add(summits, mode);
    }
    return summits;
}

/* Each summit is tried against the heaviest, and against the nearest of those heavier than itself. */
static const Climber *partner_of(const Climb *climb, const GPtrArray *summits, unsigned summit, int partner)
{
    const Climber *from = summits->pdata[summit], *best = summits->pdata[0];
    double shortest = INFINITY;
    for (unsigned other = 0; partner && other < summit; other++) {
        const Climber *to = summits->pdata[other];
        const double distance = climber_distance(from, &climb->terrain, to->x);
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

bool valleys_plan(const Climb *climb, Round *round)
{
    g_autoptr(GPtrArray) summits = weighty_summits(climb);
    if (summits->len < 2)
        return false;
    g_autoptr(GArray) thetas = g_array_new(FALSE, FALSE, sizeof(double));
    g_autofree double *way = dense_new(climb->context->target->dim);
    for (unsigned a = 1; a < summits->len; a++)
        for (int b = 0; b < PARTNERS; b++) {
            const Climber *from = summits->pdata[a], *to = partner_of(climb, summits, a, b);
            terrain_difference(&climb->terrain, to->x, from->x, way);
            for (int p = 0; p < PROBES_FOR_A_PAIR; p++)
                terrain_probe(&climb->terrain, from->x, share_of_way(p), way, thetas);
        }
    round_set_probes(round, "climb", climb->context, thetas);
    return true;
}

static double level_of(const Climb *climb, const Point *point)
{
    double *x = g_newa(double, climb->context->target->dim);
    const double height = terrain_height(&climb->terrain, point, x);
    return isfinite(height) ? height + terrain_barrier(&climb->terrain, x) : -INFINITY;
}

static bool are_joined(const Climb *climb, const Climber *a, const Climber *b, const Walker *walkers, size_t first_row)
{
    const MethodContext *context = climb->context;
    const double start = level_of(climb, a->point), rise = level_of(climb, b->point) - start;
    for (int p = 0; p < PROBES_FOR_A_PAIR; p++) {
        const Point *point = probe_result(context->target, walkers, context->chains, first_row + p, NULL);
        if (!(level_of(climb, point) > start + share_of_way(p) * rise - SHALLOW_DIP))
            return false;
    }
    return true;
}

size_t valleys_count_modes(const Climb *climb, const Walker *walkers)
{
    g_autoptr(GPtrArray) summits = weighty_summits(climb);
    size_t modes = summits->len, row = 0;
    for (unsigned a = 1; walkers && a < summits->len; a++) {
        bool joined = false;
        for (int b = 0; b < PARTNERS; b++, row += PROBES_FOR_A_PAIR)
            joined |= are_joined(climb, summits->pdata[a], partner_of(climb, summits, a, b), walkers, row);
        modes -= joined;
    }
    return modes;
}

#include "search/multistart.h"

#include <string.h>

#include "sampler/probe.h"
#include "numeric/dense.h"
#include "sampler/window.h"

enum {
    FEWEST_STARTS = 8,
    USUAL_STARTS = 32, /* these miss a basin that holds a quarter of the prior one time in ten thousand */
    MOST_STARTS = 512,
    MOST_MODES = 128,
    LONGEST_TRAIL = 2000,
};

/* Laplace's approximation can be out by many powers of e, so only modes lighter than this are dropped. */
static double negligible(const Climb *climb)
{
    return 15 + 0.5 * climb->context->target->dim;
}

Climb *climb_new(const MethodContext *context, uint64_t stream)
{
    const size_t dim = context->target->dim;
    const Hint *hint = context->hint;
    Climb *climb = g_new0(Climb, 1);
    climb->context = context;
    climb->terrain = terrain_new(context->target);
    starts_init(&climb->starts, context, stream);
    climb->progress.heaviest_dropped = -INFINITY;
    climb->progress.warm = hint && hint->draws;
    climb->covariance = hint ? dense_copy(hint->covariance, dim * dim) : NULL;
    climb->climbers = g_ptr_array_new_with_free_func((GDestroyNotify)climber_free);
    climb->modes = g_ptr_array_new_with_free_func((GDestroyNotify)climber_free);
    climb->trail = g_array_new(FALSE, FALSE, sizeof(double));
    climb->asked = g_array_new(FALSE, FALSE, sizeof(size_t));
    if (context->settings->sampler.starts == UNSET)
        starts_suggest(&climb->starts, context->target, hint, 2 * USUAL_STARTS);
    return climb;
}

void climb_free(Climb *climb)
{
    terrain_clear(&climb->terrain);
    starts_clear(&climb->starts);
    g_free(climb->covariance);
    g_ptr_array_unref(climb->climbers);
    g_ptr_array_unref(climb->modes);
    g_array_unref(climb->asked);
    g_array_unref(climb->trail);
    g_free(climb);
}

static void pack_climbers(GPtrArray *climbers, const Target *target, Pack *pack)
{
    unsigned count = climbers->len;
    PACK(pack, count);
    for (unsigned c = 0; c < count && !pack->overrun; c++) {
        if (pack_is_reading(pack))
            g_ptr_array_add(climbers, NULL);
        climber_pack((Climber **)&climbers->pdata[c], target, pack);
    }
}

void climb_pack(Climb *climb, Pack *pack)
{
    const Target *target = climb->context->target;
    starts_pack(&climb->starts, target, pack);
    PACK(pack, climb->progress);
    pack_doubles(pack, &climb->covariance, target->dim * target->dim);
    pack_climbers(climb->climbers, target, pack);
    pack_array(pack, climb->asked);
    pack_array(pack, climb->trail);
    pack_climbers(climb->modes, target, pack);
}

static double log_mass_of(const Climb *climb, const Climber *climber)
{
    return climber_log_mass(climber, &climb->terrain);
}

/* The mode in whose bulk the climber stands, at about the height that the mode has there; or -1. */
static int find_basin(const Climb *climb, const Climber *climber)
{
    const double dim = climber->dim, bulk = dim + 3 * sqrt(2 * dim) + 3;
    for (unsigned m = 0; m < climb->modes->len; m++) {
        const Climber *mode = climb->modes->pdata[m];
        const double distance = climber_distance(mode, &climb->terrain, climber->x);
        const double drop = mode->ascent.height + terrain_barrier(&climb->terrain, mode->x) - climber->ascent.height -
                            terrain_barrier(&climb->terrain, climber->x);
        if (distance < bulk && (drop > distance / 8 - 0.5 || (!climber_is_moving(climber) && distance < 1)))
            return m;
    }
    return -1;
}

/* Whether the climber has come up just below a place that another has been through, and so would follow it. */
static bool joins_trail(Climb *climb, const Climber *climber)
{
    const size_t stride = 2 + climber->dim;
    const double near = 4.0 + climber->dim;
    const double mark[] = {climber->ascent.number,
                           climber->ascent.height + terrain_barrier(&climb->terrain, climber->x)};
    for (size_t at = 0; at < climb->trail->len && climber->ascent.steps > 1; at += stride) {
        const double *other = &g_array_index(climb->trail, double, at);
        if (other[0] != mark[0] && other[1] > mark[1] && other[1] < mark[1] + 3 * near &&
            climber_distance(climber, &climb->terrain, other + 2) < near)
            return true;
    }
    if (climb->trail->len < LONGEST_TRAIL * stride) {
        g_array_append_vals(climb->trail, mark, 2);
        g_array_append_vals(climb->trail, climber->x, climber->dim);
    }
    return false;
}

/* Whether it gains so slowly that it would never come near the best mode. */
static bool is_hopeless(const Climb *climb, const Climber *climber)
{
    const Ascent *ascent = &climber->ascent;
    if (!climb->modes->len || ascent->steps < 4 || ascent->stage != CLIMBER_SEARCHING)
        return false;
    const Climber *best = climb->modes->pdata[0];
    const double reach = 30 * fmax(ascent->recent_gain, ascent->promise) + negligible(climb);
    return ascent->height + reach < best->ascent.height &&
           log_mass_of(climb, climber) + reach < log_mass_of(climb, best);
}

static void count_dropped(Climb *climb, const Climber *climber)
{
    climb->progress.dropped++;
    climb->progress.heaviest_dropped = fmax(climb->progress.heaviest_dropped, log_mass_of(climb, climber));
}

static void drop_light_modes(Climb *climb)
{
    const double least = log_mass_of(climb, climb->modes->pdata[0]) - negligible(climb);
    for (unsigned last; (last = climb->modes->len - 1) > 0; g_ptr_array_remove_index(climb->modes, last)) {
        const Climber *lightest = climb->modes->pdata[last];
        if (last < MOST_MODES && log_mass_of(climb, lightest) > least)
            break;
        count_dropped(climb, lightest);
    }
}

static void add_mode(Climb *climb, Climber *climber)
{
    const double log_mass = log_mass_of(climb, climber);
    unsigned place = 0;
    while (place < climb->modes->len && log_mass_of(climb, climb->modes->pdata[place]) >= log_mass)
        place++;
    g_ptr_array_insert(climb->modes, place, climber);
    const double worth_reporting = 5;
    if (climber->ascent.stage == CLIMBER_SUMMIT && climber->ascent.clean && climb->modes->len > 1 &&
        log_mass > log_mass_of(climb, climb->modes->pdata[0]) - worth_reporting)
        climb->progress.last_discovery = climb->progress.launched;
    drop_light_modes(climb);
}

static bool is_light(const Climb *climb, const Climber *climber, double margin)
{
    return climb->modes->len &&
           log_mass_of(climb, climber) < log_mass_of(climb, climb->modes->pdata[0]) - negligible(climb) - margin;
}

/* Two that have arrived together need only one survey; the other waits for it. */
static bool should_wait(const Climb *climb, const Climber *climber)
{
    for (unsigned c = 0; c < climb->climbers->len; c++) {
        const Climber *other = climb->climbers->pdata[c];
        if (other->ascent.confirmations && climber_is_moving(other) &&
            climber_distance(other, &climb->terrain, climber->x) < 4.0 * climber->dim)
            return true;
    }
    return false;
}

/* Returns whether the climber is still at work. Otherwise it has been freed or made a mode. */
static bool settle(Climb *climb, Climber *climber)
{
    Ascent *ascent = &climber->ascent;
    const bool merged = (ascent->stage != CLIMBER_SURVEYING && find_basin(climb, climber) >= 0) ||
                        (ascent->stage == CLIMBER_SLOPING && joins_trail(climb, climber));
    const double unsurveyed_margin = 10 + climber->dim;
    const bool light =
        is_hopeless(climb, climber) || (!climber_is_moving(climber) && is_light(climb, climber, unsurveyed_margin));
    if (merged || light) {
        if (!merged)
            count_dropped(climb, climber);
        climber_free(climber);
        return false;
    }
    if (ascent->stage == CLIMBER_ARRIVED && !should_wait(climb, climber))
        climber_confirm(climber, &climb->terrain);
    if (ascent->stage < CLIMBER_SUMMIT)
        return true;
    add_mode(climb, climber);
    return false;
}

static void take_results(Climb *climb, const Walker *walkers)
{
    const MethodContext *context = climb->context;
    size_t row = 0;
    for (unsigned c = 0; c < climb->asked->len; c++) {
        const size_t count = g_array_index(climb->asked, size_t, c);
        g_autofree const Point **results = g_new(const Point *, count + 1);
        for (size_t i = 0; i < count; i++)
            results[i] = probe_result(context->target, walkers, context->chains, row++, NULL);
        if (climber_is_moving(climb->climbers->pdata[c]))
            climber_tell(climb->climbers->pdata[c], &climb->terrain, context->target, results, count);
    }
    climb->progress.calls += row;
    g_array_set_size(climb->asked, 0);
    for (unsigned left = climb->climbers->len; left > 0; left--) {
        Climber *climber = g_ptr_array_steal_index(climb->climbers, 0);
        if (settle(climb, climber))
            g_ptr_array_add(climb->climbers, climber);
    }
}

/* The scout's first guess at the curvature. Returns whether the hint gave all of it. */
static bool guess_curvature(const Climb *climb, const Walker *walkers, const Point *start, double *curvature)
{
    const size_t dim = climb->context->target->dim;
    g_autofree double *spreads = walkers_spread(climb->context, walkers, climb->terrain.space);
    g_autofree double *slopes = dense_new(dim);
    space_slopes(climb->terrain.space, start->theta, slopes);
    bool complete = true;
    for (size_t i = 0; i < dim; i++) {
        const bool known = climb->covariance && climb->covariance[i * dim + i] > 0;
        for (size_t j = 0; j < dim; j++)
            curvature[i * dim + j] = known ? climb->covariance[i * dim + j] / slopes[i] / slopes[j] : 0;
        curvature[i * dim + i] += known ? 0 : square(spreads[i] / 10);
        complete &= known;
    }
    if (dense_invert_symmetric(curvature, dim))
        return complete;
    memset(curvature, 0, dim * dim * sizeof *curvature);
    for (size_t i = 0; i < dim; i++)
        curvature[i * dim + i] = square(10 / spreads[i]);
    return false;
}

static void launch_scouts(Climb *climb, const Walker *walkers)
{
    const Target *target = climb->context->target;
    GArray *found = climb->starts.found;
    size_t best = 0;
    for (size_t s = 1; s < found->len; s++)
        if (point_log_density(starts_point(&climb->starts, s)) > point_log_density(starts_point(&climb->starts, best)))
            best = s;
    g_autofree Point *start = g_memdup2(starts_point(&climb->starts, best), target->point_size);
    g_array_remove_index(found, best);
    g_array_prepend_vals(found, start, 1);

    /* With hands to spare, waiting for one scout would only take longer. */
    const int64_t asked = climb->context->settings->sampler.starts;
    const bool spare_hands = climb->context->chains >= 4 * ((int)target->dim + 4);
    climb->progress.scouts = spare_hands ? MIN(asked == UNSET ? FEWEST_STARTS : asked, FEWEST_STARTS) : 1;
    g_autofree double *curvature = dense_new(target->dim * target->dim);
    for (; climb->progress.launched < climb->progress.scouts; climb->progress.launched++) {
        const Point *point = starts_point(&climb->starts, climb->progress.launched);
        const bool known = guess_curvature(climb, walkers, point, curvature);
        Climber *scout = climber_new(&climb->terrain, target, point, curvature, !known);
        scout->ascent.number = climb->progress.launched;
        g_ptr_array_add(climb->climbers, scout);
    }
}

static void launch_followers(Climb *climb)
{
    ClimbProgress *progress = &climb->progress;
    for (; progress->launched < MIN(progress->wanted, climb->starts.found->len); progress->launched++) {
        const Climber *guide = climb->modes->pdata[0];
        Climber *climber = climber_new(&climb->terrain, climb->context->target,
                                       starts_point(&climb->starts, progress->launched), guide->curvature, false);
        climber->ascent.number = progress->launched;
        climber->ascent.jitter = guide->ascent.jitter;
        if (settle(climb, climber))
            g_ptr_array_add(climb->climbers, climber);
    }
}

/* How many starts there should be in all, now that those launched have ended. */
static size_t starts_wanted(const Climb *climb)
{
    const ClimbProgress *progress = &climb->progress;
    const MethodContext *context = climb->context;
    if (context->settings->sampler.starts != UNSET)
        return context->settings->sampler.starts;
    if (progress->launched < FEWEST_STARTS)
        return FEWEST_STARTS;
    /* Until half of the starts have found nothing new. */
    if (climb->modes->len > 1 && 2 * progress->last_discovery > progress->launched)
        return MIN(2 * progress->launched, MOST_STARTS);

    const double each = fmax(1, (double)(progress->calls - progress->scout_calls) / (progress->launched - 1));
    const double rest_of_run = 1.5 * context->settings->stop.ess + 50.0 * context->target->dim;
    const bool several_modes = climb->modes->len > 1 && progress->last_discovery;
    const size_t affordable = MIN((several_modes ? 1.5 : 0.6) * rest_of_run / each, USUAL_STARTS);
    return affordable >= progress->launched + 4 ? affordable : progress->launched;
}

static void ask_climbers(Climb *climb, Round *round)
{
    const size_t dim = climb->context->target->dim;
    /* Chains stand in for ranks, on which nothing may depend. A few chains are the default even on one rank. */
    const size_t hands = climb->context->chains > 2 * FEWEST_STARTS ? climb->context->chains / climb->climbers->len : 1;
    g_autoptr(GArray) thetas = g_array_new(FALSE, FALSE, sizeof(double));
    for (unsigned c = 0; c < climb->climbers->len; c++) {
        const size_t before = thetas->len;
        Climber *climber = climb->climbers->pdata[c];
        climber->ascent.hands = hands;
        if (climber_is_moving(climber))
            climber_ask(climber, &climb->terrain, thetas);
        const size_t count = (thetas->len - before) / dim;
        g_array_append_val(climb->asked, count);
    }
    round_set_probes(round, "climb", climb->context, thetas);
}

bool climb_plan(Climb *climb, const Walker *walkers, Round *round)
{
    ClimbProgress *progress = &climb->progress;
    if (!progress->launched) {
        for (int c = 0; c < climb->context->chains; c++)
            g_array_append_vals(climb->starts.found, walkers[c].point, 1);
        launch_scouts(climb, walkers);
    }
    take_results(climb, walkers);
    while (!climb->climbers->len) {
        if (!progress->finding_starts) {
            if (progress->launched == progress->scouts)
                progress->scout_calls = progress->calls / progress->scouts;
            progress->wanted = climb->starts.wanted = starts_wanted(climb);
        }
        progress->finding_starts = starts_plan(&climb->starts, climb->context, walkers, round);
        if (progress->finding_starts)
            return true;
        if (progress->launched >= MIN(progress->wanted, climb->starts.found->len))
            return false;
        launch_followers(climb);
    }
    ask_climbers(climb, round);
    return true;
}

void climb_describe(const ClimbProgress *progress, double log_mass, json_t *record)
{
    if (progress->warm && progress->launched)
        method_note(record, "The search for modes began from the warm start's draws, so it covered only their region.");
    else if (progress->launched)
        method_note(record,
                    "The search for modes made %zu starts. A mode that attracts under %.0f%% of starts had over one "
                    "chance in twenty of being missed; `starts` in [sampler] raises the number.",
                    progress->launched, 100 * (1 - pow(0.05, 1.0 / progress->launched)));
    if (progress->dropped && isfinite(progress->heaviest_dropped))
        method_note(
            record,
            "%zu of the starts ended at minor optima, which were dropped. The heaviest has about 1e%.0f of the mass.",
            progress->dropped, (progress->heaviest_dropped - log_mass) / M_LN10);
}

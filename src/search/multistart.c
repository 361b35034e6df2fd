#include "search/multistart.h"

#include <string.h>

#include "numeric/dense.h"
#include "sampler/window.h"
#include "search/tuning.h"

/* Laplace's approximation can be out by many powers of e, so only modes lighter than this are dropped. */
static double negligible(const Multistart *multistart)
{
    return 15 + 0.5 * multistart->context->target->dim;
}

Multistart *multistart_new(const MethodContext *context, uint64_t stream)
{
    const size_t dim = context->target->dim;
    const WarmStart *warm = context->warm;
    Multistart *multistart = g_new0(Multistart, 1);
    multistart->context = context;
    multistart->objective = objective_new(context->target);
    starts_init(&multistart->starts, context, stream);
    multistart->progress.warm = warm && warm->draws;
    multistart->covariance = warm ? dense_copy(warm->covariance, dim * dim) : NULL;
    multistart->runs = g_ptr_array_new_with_free_func((GDestroyNotify)bfgs_free);
    multistart->modes = g_ptr_array_new_with_free_func((GDestroyNotify)bfgs_free);
    multistart->trail = g_array_new(FALSE, FALSE, sizeof(double));
    multistart->asked = g_array_new(FALSE, FALSE, sizeof(size_t));
    if (context->settings->sampler.starts == UNSET)
        starts_suggest(&multistart->starts, context->target, warm, 2 * USUAL_CLIMBS);
    return multistart;
}

void multistart_free(Multistart *multistart)
{
    objective_clear(&multistart->objective);
    starts_clear(&multistart->starts);
    g_free(multistart->covariance);
    g_ptr_array_unref(multistart->runs);
    g_ptr_array_unref(multistart->modes);
    g_array_unref(multistart->asked);
    g_array_unref(multistart->trail);
    g_free(multistart);
}

static void pack_runs(GPtrArray *runs, const Objective *objective, Pack *pack)
{
    unsigned count = runs->len;
    PACK(pack, count);
    for (unsigned c = 0; c < count && !pack->overrun; c++) {
        if (pack->reading)
            g_ptr_array_add(runs, NULL);
        bfgs_pack((Bfgs **)&runs->pdata[c], objective, pack);
    }
}

void multistart_pack(Multistart *multistart, Pack *pack)
{
    const Target *target = multistart->context->target;
    starts_pack(&multistart->starts, target, pack);
    PACK(pack, multistart->progress);
    pack_doubles(pack, &multistart->covariance, target->dim * target->dim);
    pack_runs(multistart->runs, &multistart->objective, pack);
    pack_array(pack, multistart->asked);
    pack_array(pack, multistart->trail);
    pack_runs(multistart->modes, &multistart->objective, pack);
}

static double log_mass_of(const Multistart *multistart, const Bfgs *bfgs)
{
    return bfgs_log_mass(bfgs, &multistart->objective);
}

static double least_log_mass(const Multistart *multistart)
{
    return log_mass_of(multistart, multistart->modes->pdata[0]) - negligible(multistart);
}

/* The mode in whose bulk the BFGS run stands, at about the log density that the mode has there; or -1. */
static int find_basin(const Multistart *multistart, const Bfgs *bfgs)
{
    const double dim = bfgs->dim, bulk = dim + 3 * sqrt(2 * dim) + 3;
    for (unsigned m = 0; m < multistart->modes->len; m++) {
        const Bfgs *mode = multistart->modes->pdata[m];
        const double distance = bfgs_distance(mode, &multistart->objective, bfgs->x);
        const double drop = mode->ascent.log_density + objective_barrier(&multistart->objective, mode->x) -
                            bfgs->ascent.log_density - objective_barrier(&multistart->objective, bfgs->x);
        if (distance < bulk && (drop > distance / 8 - 0.5 || (!bfgs_is_moving(bfgs) && distance < 1)))
            return m;
    }
    return -1;
}

/* Whether the BFGS run has come up just below a place that another has been through, and so would follow it. */
static bool joins_trail(Multistart *multistart, const Bfgs *bfgs)
{
    const size_t stride = 2 + bfgs->dim;
    const double near = 4.0 + bfgs->dim;
    const double mark[] = {bfgs->ascent.number,
                           bfgs->ascent.log_density + objective_barrier(&multistart->objective, bfgs->x)};
    for (size_t at = 0; at < multistart->trail->len && bfgs->ascent.steps > 1; at += stride) {
        const double *other = &g_array_index(multistart->trail, double, at);
        if (other[0] != mark[0] && other[1] > mark[1] && other[1] < mark[1] + 3 * near &&
            bfgs_distance(bfgs, &multistart->objective, other + 2) < near)
            return true;
    }
    if (multistart->trail->len < LONGEST_TRAIL * stride) {
        g_array_append_vals(multistart->trail, mark, 2);
        g_array_append_vals(multistart->trail, bfgs->x, bfgs->dim);
    }
    return false;
}

/* Whether it gains so slowly that it would never come near the best mode. */
static bool is_hopeless(const Multistart *multistart, const Bfgs *bfgs)
{
    const Ascent *ascent = &bfgs->ascent;
    if (!multistart->modes->len || ascent->steps < 4 || ascent->stage != BFGS_LINE_SEARCH)
        return false;
    const Bfgs *best = multistart->modes->pdata[0];
    const double reach = 30 * fmax(ascent->recent_gain, ascent->promise) + negligible(multistart);
    return ascent->log_density + reach < best->ascent.log_density &&
           log_mass_of(multistart, bfgs) + reach < log_mass_of(multistart, best);
}

static void drop_light_modes(Multistart *multistart)
{
    for (unsigned last; (last = multistart->modes->len - 1) > 0; g_ptr_array_remove_index(multistart->modes, last)) {
        const Bfgs *lightest = multistart->modes->pdata[last];
        if (last < MOST_SUMMITS && log_mass_of(multistart, lightest) > least_log_mass(multistart))
            break;
    }
}

static void add_mode(Multistart *multistart, Bfgs *bfgs)
{
    const double log_mass = log_mass_of(multistart, bfgs);
    unsigned place = 0;
    while (place < multistart->modes->len && log_mass_of(multistart, multistart->modes->pdata[place]) >= log_mass)
        place++;
    g_ptr_array_insert(multistart->modes, place, bfgs);
    drop_light_modes(multistart);
}

/* Two that have arrived together need only one Hessian; the other waits for it. */
static bool should_wait(const Multistart *multistart, const Bfgs *bfgs)
{
    for (unsigned c = 0; c < multistart->runs->len; c++) {
        const Bfgs *other = multistart->runs->pdata[c];
        if (other->ascent.confirmations && bfgs_is_moving(other) &&
            bfgs_distance(other, &multistart->objective, bfgs->x) < 4.0 * bfgs->dim)
            return true;
    }
    return false;
}

bool multistart_would_go_on(const Multistart *multistart, Bfgs *bfgs)
{
    if (bfgs->ascent.stage != BFGS_HESSIAN && find_basin(multistart, bfgs) >= 0)
        return false;
    if (bfgs->ascent.stage == BFGS_ARRIVED && !should_wait(multistart, bfgs))
        bfgs_confirm(bfgs, &multistart->objective);
    return bfgs_is_moving(bfgs);
}

/* Returns whether the BFGS run is still at work. Otherwise it has been freed or made a mode. */
static bool settle(Multistart *multistart, Bfgs *bfgs)
{
    Ascent *ascent = &bfgs->ascent;
    const int basin = ascent->stage != BFGS_HESSIAN ? find_basin(multistart, bfgs) : -1;
    if (basin >= 0) {
        Ascent *earlier = &((Bfgs *)multistart->modes->pdata[basin])->ascent;
        earlier->finders |= ascent->finders;
        earlier->arrivals += ascent->arrivals + !ascent->finders;
    }
    /* A later search must show for itself where it leads. */
    const bool merged = basin >= 0 || (!multistart->progress.added && !ascent->polished &&
                                       ascent->stage == BFGS_GRADIENT && joins_trail(multistart, bfgs));
    const double unmeasured_margin = 10 + bfgs->dim;
    const bool light = is_hopeless(multistart, bfgs) ||
                       (!bfgs_is_moving(bfgs) && multistart->modes->len &&
                        log_mass_of(multistart, bfgs) + unmeasured_margin < least_log_mass(multistart));
    if (merged || light) {
        bfgs_free(bfgs);
        return false;
    }
    if (ascent->stage == BFGS_ARRIVED && !should_wait(multistart, bfgs))
        bfgs_confirm(bfgs, &multistart->objective);
    if (ascent->stage < BFGS_CONVERGED)
        return true;
    add_mode(multistart, bfgs);
    return false;
}

static void take_results(Multistart *multistart)
{
    const MethodContext *context = multistart->context;
    size_t row = 0;
    for (unsigned c = 0; c < multistart->asked->len; c++) {
        const size_t count = g_array_index(multistart->asked, size_t, c);
        g_autofree const Point **results = g_new(const Point *, count + 1);
        for (size_t i = 0; i < count; i++)
            results[i] = points_at(context->points, row++);
        if (bfgs_is_moving(multistart->runs->pdata[c]))
            bfgs_tell(multistart->runs->pdata[c], &multistart->objective, results, count);
    }
    multistart->progress.calls += row;
    g_array_set_size(multistart->asked, 0);
    for (unsigned left = multistart->runs->len; left > 0; left--) {
        Bfgs *bfgs = g_ptr_array_steal_index(multistart->runs, 0);
        if (settle(multistart, bfgs))
            g_ptr_array_add(multistart->runs, bfgs);
    }
}

/* The scout's first guess at the curvature. Returns whether the warm start gave all of it. */
static bool guess_curvature(const Multistart *multistart, const Walker *walkers, const Point *start, double *curvature)
{
    const size_t dim = multistart->context->target->dim;
    g_autofree double *spreads = walkers_spread(multistart->context, walkers, multistart->objective.space);
    g_autofree double *slopes = dense_new(dim);
    space_derivatives(multistart->objective.space, start->theta, slopes);
    bool complete = true;
    for (size_t i = 0; i < dim; i++) {
        const bool known = multistart->covariance && multistart->covariance[i * dim + i] > 0;
        for (size_t j = 0; j < dim; j++)
            curvature[i * dim + j] = known ? multistart->covariance[i * dim + j] / slopes[i] / slopes[j] : 0;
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

/* How many probes can be made at once. Chains stand in for ranks, on which nothing may depend. A few chains are the
 * default even on one rank; more are a sign of a cluster, where ranks beyond the chains help too. */
static size_t hands_of(const Multistart *multistart)
{
    const int chains = multistart->context->chains;
    return chains >= CHAINS_OF_A_CLUSTER ? MAX(chains, RANKS_OF_A_CLUSTER) : 1;
}

static void launch_scouts(Multistart *multistart, const Walker *walkers)
{
    const Target *target = multistart->context->target;
    GArray *found = multistart->starts.found;
    size_t best = 0;
    for (size_t s = 1; s < found->len; s++)
        if (point_log_density(starts_point(&multistart->starts, s)) >
            point_log_density(starts_point(&multistart->starts, best)))
            best = s;
    g_autofree Point *start = g_memdup2(starts_point(&multistart->starts, best), target->point_size);
    g_array_remove_index(found, best);
    g_array_prepend_vals(found, start, 1);

    /* With hands to spare, waiting for one scout would only take longer. */
    const int64_t asked = multistart->context->settings->sampler.starts;
    const bool spare_hands = hands_of(multistart) >= 4 * (target->dim + 4);
    multistart->progress.scouts = spare_hands ? MIN(asked == UNSET ? FEWEST_CLIMBS : asked, FEWEST_CLIMBS) : 1;
    g_autofree double *curvature = dense_new(target->dim * target->dim);
    for (; multistart->progress.launched < multistart->progress.scouts; multistart->progress.launched++) {
        const Point *point = starts_point(&multistart->starts, multistart->progress.launched);
        const bool known = guess_curvature(multistart, walkers, point, curvature);
        Bfgs *scout = bfgs_new(&multistart->objective, point, curvature, !known);
        scout->ascent.number = multistart->progress.launched;
        g_ptr_array_add(multistart->runs, scout);
    }
}

static void launch_followers(Multistart *multistart)
{
    MultistartProgress *progress = &multistart->progress;
    for (; progress->launched < MIN(progress->wanted, multistart->starts.found->len); progress->launched++) {
        const Bfgs *guide = multistart->modes->pdata[0];
        Bfgs *bfgs = bfgs_new(&multistart->objective, starts_point(&multistart->starts, progress->launched),
                              guide->curvature, false);
        bfgs->ascent.number = progress->launched;
        bfgs->ascent.jitter = guide->ascent.jitter;
        if (settle(multistart, bfgs))
            g_ptr_array_add(multistart->runs, bfgs);
    }
}

static bool is_rival(const Multistart *multistart, const Bfgs *mode)
{
    return mode->ascent.stage == BFGS_CONVERGED && mode->ascent.clean &&
           log_mass_of(multistart, mode) > log_mass_of(multistart, multistart->modes->pdata[0]) + log(RIVAL_PEAK);
}

static size_t count_rivals(const Multistart *multistart)
{
    size_t count = 0;
    for (unsigned m = 0; m < multistart->modes->len; m++)
        count += is_rival(multistart, multistart->modes->pdata[m]);
    return count;
}

/* Climbs stop at different places on one curved ridge, and would pass for separate peaks. Those that are not meet when
 * they go on. Returns whether any does. */
static bool polish_summits(Multistart *multistart)
{
    GPtrArray *modes = multistart->modes;
    if (modes->len < 2 || modes->len > MOST_POLISHED)
        return false;
    for (unsigned m = modes->len; m--;) {
        Bfgs *mode = modes->pdata[m];
        if (mode->ascent.stage != BFGS_CONVERGED || mode->ascent.polished)
            continue;
        bfgs_polish(mode, &multistart->objective);
        if (bfgs_is_moving(mode))
            g_ptr_array_add(multistart->runs, g_ptr_array_steal_index(modes, m));
        else
            mode->ascent.stage = BFGS_CONVERGED;
    }
    return multistart->runs->len;
}

/* How many starts there should be in all, now that those launched have ended. */
static size_t starts_wanted(const Multistart *multistart)
{
    const MultistartProgress *progress = &multistart->progress;
    const MethodContext *context = multistart->context;
    if (context->settings->sampler.starts != UNSET)
        return context->settings->sampler.starts;
    if (progress->launched < FEWEST_CLIMBS)
        return FEWEST_CLIMBS;
    const double each = fmax(1, (double)(progress->calls - progress->scout_calls) / (progress->launched - 1));
    const double rest_of_run = 1.5 * context->settings->stop.ess + 50.0 * context->target->dim;
    const size_t peaks = count_rivals(multistart);
    const size_t affordable =
        peaks > 1 ? MIN(SHARE_AMONG_MODES * rest_of_run / each, MIN(CLIMBS_FOR_A_MODE * peaks, MOST_CLIMBS))
                  : MIN(CLIMBING_SHARE * rest_of_run / each, USUAL_CLIMBS);
    return affordable >= progress->launched + 4 ? affordable : progress->launched;
}

void multistart_ask(const Multistart *multistart, Bfgs *bfgs, GArray *thetas)
{
    bfgs->ascent.hands = MAX(1, hands_of(multistart) / multistart->runs->len);
    if (bfgs_is_moving(bfgs))
        bfgs_ask(bfgs, &multistart->objective, thetas);
}

static void ask_runs(Multistart *multistart, Round *round)
{
    const size_t dim = multistart->context->target->dim;
    g_autoptr(GArray) thetas = g_array_new(FALSE, FALSE, sizeof(double));
    for (unsigned c = 0; c < multistart->runs->len; c++) {
        const size_t before = thetas->len;
        multistart_ask(multistart, multistart->runs->pdata[c], thetas);
        const size_t count = (thetas->len - before) / dim;
        g_array_append_val(multistart->asked, count);
    }
    round_set_points(round, "climb", multistart->context, thetas);
}

void multistart_begin(Multistart *multistart, const Walker *walkers, bool climbs)
{
    for (int c = 0; c < multistart->context->chains; c++)
        g_array_append_vals(multistart->starts.found, walkers[c].point, 1);
    if (climbs)
        launch_scouts(multistart, walkers);
}

void multistart_add(Multistart *multistart, const Point *start, const double *curvature, unsigned finders)
{
    Bfgs *bfgs = bfgs_new(&multistart->objective, start, curvature, false);
    bfgs->ascent.finders = finders;
    bfgs->ascent.number = -(int)++multistart->progress.added;
    if (settle(multistart, bfgs))
        g_ptr_array_add(multistart->runs, bfgs);
}

bool multistart_plan(Multistart *multistart, bool follow, Round *round)
{
    MultistartProgress *progress = &multistart->progress;
    take_results(multistart);
    while (!multistart->runs->len) {
        if (!follow)
            return false;
        if (!progress->finding_starts && polish_summits(multistart))
            break;
        if (!progress->finding_starts) {
            if (progress->launched == progress->scouts)
                progress->scout_calls = progress->calls / progress->scouts;
            progress->wanted = multistart->starts.wanted = starts_wanted(multistart);
        }
        progress->finding_starts = starts_plan(&multistart->starts, multistart->context, round);
        if (progress->finding_starts)
            return true;
        if (progress->launched >= MIN(progress->wanted, multistart->starts.found->len))
            return false;
        launch_followers(multistart);
    }
    ask_runs(multistart, round);
    return true;
}

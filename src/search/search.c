#include "search/search.h"

#include <string.h>

#include "numeric/dense.h"
#include "search/fine_scan.h"
#include "search/tuning.h"

enum { STREAM = 104, POPULATION_STREAMS = 120 };

Search *search_new(const MethodContext *context, bool climbs, SearchCause cause)
{
    Target *target = context->target;
    Search *self = g_new(Search, 1);
    *self = (Search){context,
                     {.cause = cause, .climbs = climbs, .scanned_climb = INT_MAX},
                     random_stream(context->seed, RANDOM_STREAM_DRIVER - STREAM),
                     multistart_new(context, RANDOM_STREAM_DRIVER - 101),
                     g_malloc0(target->point_size),
                     {prior_range_new(target), g_new0(AxisScan, target->dim)},
                     g_ptr_array_new_with_free_func((GDestroyNotify)population_free)};
    return self;
}

void search_free(Search *search)
{
    multistart_free(search->multistart);
    prior_range_clear(&search->ground.range);
    g_ptr_array_unref(search->populations);
    g_clear_pointer(&search->landscape, landscape_free);
    FREE_ALL(search->anchor, search->ground.scans, search);
}

void search_pack(Search *search, Pack *pack)
{
    const Target *target = search->context->target;
    PACK(pack, search->progress);
    PACK(pack, search->random);
    multistart_pack(search->multistart, pack);
    pack_memory(pack, search->anchor, target->point_size);
    prior_range_pack(&search->ground.range, pack);
    pack_memory(pack, search->ground.scans, target->dim * sizeof(AxisScan));
    PACK(pack, search->population_count);
    for (unsigned k = 0; search->progress.stage < SEARCH_PLACING && k < search->population_count && !pack->overrun;
         k++) {
        if (pack->reading)
            g_ptr_array_add(search->populations, population_new(&search->ground, 0, search->random));
        population_pack(search->populations->pdata[k], pack);
    }
    if (!pack_presence(pack, search->landscape))
        return;
    search->landscape = search->landscape ? search->landscape : landscape_new(target);
    landscape_pack(search->landscape, pack);
}

static SearchChoice choice_of(const Search *self)
{
    return self->context->settings->sampler.search;
}

static const Bfgs *best_summit(const Search *self)
{
    return self->multistart->modes->len ? self->multistart->modes->pdata[0] : NULL;
}

/* Takes `thetas`. Returns whether there are any, and otherwise the stage follows at once. */
static bool begin_stage(Search *self, SearchStage stage, GArray *thetas, Round *round)
{
    const bool any = thetas->len;
    self->progress.stage = stage;
    if (any)
        round_set_points(round, stage == SEARCH_SCANNING ? "scan" : "search", self->context, thetas);
    g_array_unref(thetas);
    return any;
}

static GArray *rows_new(void)
{
    return g_array_new(FALSE, FALSE, sizeof(double));
}

/* Measures the range, and gives the points of a scan from the summit if there is one. */
static GArray *plan_scan(const Search *self, const Bfgs *summit, PriorRange *range, Random *random)
{
    g_autofree double *covariance = summit ? bfgs_covariance(summit, &self->multistart->objective) : NULL;
    const Point *anchor = summit ? summit->point : self->anchor;
    prior_range_measure(range, anchor, covariance, random);
    return range->marginals && choice_of(self) != SEARCH_LOCAL ? scan_points(range, anchor, random) : rows_new();
}

static bool begin_scan(Search *self, Round *round)
{
    const Bfgs *summit = best_summit(self);
    if (summit) {
        memcpy(self->anchor, summit->point, self->context->target->point_size);
        self->progress.scanned_climb = summit->ascent.number;
    }
    return begin_stage(self, SEARCH_SCANNING, plan_scan(self, summit, &self->ground.range, &self->random), round);
}

void search_foresee(const Search *search, Foresight *foresight)
{
    const bool awaits_starts = search->progress.stage == SEARCH_NEW && search->progress.climbs;
    Bfgs *first = (awaits_starts ? multistart_foresee_scouts(search->multistart, foresight)
                                 : multistart_foresee(search->multistart, foresight));
    const Bfgs *summit = best_summit(search) ?: first;
    if (summit && search->progress.stage <= SEARCH_SCOUTING) {
        PriorRange range = prior_range_new(search->context->target);
        Random random = search->random;
        g_autoptr(GArray) thetas = plan_scan(search, summit, &range, &random);
        for (size_t at = 0; at < thetas->len; at += summit->dim)
            foresight->want(foresight, &g_array_index(thetas, double, at), INT_MAX);
        prior_range_clear(&range);
    }
    g_clear_pointer(&first, bfgs_free);
}

static bool has_axis(const Search *self, AxisShape shape)
{
    for (size_t i = 0; i < self->context->target->dim; i++)
        if (self->ground.scans[i].shape == shape)
            return true;
    return false;
}

static void read_scan(Search *self)
{
    SearchProgress *progress = &self->progress;
    AxisScan *scans = self->ground.scans;
    scan_read(&self->ground.range, self->anchor,
              best_summit(self) ? fmin(best_summit(self)->ascent.jitter, MOST_JITTER) : 0, self->context->points,
              scans);
    bool has_idle_axis = false, has_plateau = false;
    for (size_t i = 0; i < self->context->target->dim; i++) {
        progress->axis = scans[i].shape > progress->shape ? i : progress->axis;
        progress->shape = MAX(progress->shape, scans[i].shape);
        progress->near |= scans[i].near;
        has_idle_axis |= scans[i].has_no_effect;
        has_plateau |= !scans[i].has_no_effect && scans[i].shape == AXIS_HAS_PLATEAU;
    }
    /* Such a summit lies in a corner where a parameter is free, and depths measured from there mislead. */
    progress->near |= progress->climbs && has_idle_axis && has_plateau;
    /* Without climbs the model is large and has a gradient, and a search would cost many times the run. */
    const AxisShape worst = progress->shape;
    if (!progress->cause && (progress->climbs ? worst != AXIS_IS_SMOOTH : progress->near || worst == AXIS_IS_RUGGED))
        progress->cause = CAUSE_AXIS;
}

/* The two points at which a symmetry must hold: each first population's best, where every block has an effect. */
static const Particle *test_point(const Search *self, size_t which)
{
    return population_best(self->populations->pdata[which]);
}

/* A swap and a rotation, which together make every permutation, of each test point. */
enum { SYMMETRY_TESTS = 4 };

static void ask_symmetry(const Search *self, GArray *thetas)
{
    const size_t dim = self->context->target->dim;
    g_autoptr(GArray) candidates = exchange_candidates(self->context->target);
    for (size_t test = 0; test < candidates->len * SYMMETRY_TESTS; test++) {
        const Exchange *candidate = &g_array_index(candidates, Exchange, test / SYMMETRY_TESTS);
        size_t order[EXCHANGE_MOST_MEMBERS];
        for (size_t b = 0; b < candidate->blocks; b++)
            order[b] = test % 2 ? (b + 1) % candidate->blocks : b < 2 ? 1 - b : b;
        g_array_append_vals(thetas, test_point(self, test / 2 % 2)->theta, dim);
        exchange_permute(candidate, order, &g_array_index(thetas, double, thetas->len - dim));
    }
}

/* Returns how many rows it read. */
static size_t read_symmetry(Search *self)
{
    const double rounding = 1e-9;
    g_autoptr(GArray) candidates = exchange_candidates(self->context->target);
    for (size_t c = candidates->len; c--;) {
        bool holds = true;
        for (size_t test = 0; test < SYMMETRY_TESTS; test++) {
            const double before = test_point(self, test / 2)->log_density;
            const double after = point_log_density(points_at(self->context->points, c * SYMMETRY_TESTS + test));
            holds &= fabs(after - before) < rounding * (1000 + fabs(before));
        }
        if (holds)
            self->progress.symmetry = g_array_index(candidates, Exchange, c);
    }
    return candidates->len * SYMMETRY_TESTS;
}

static bool is_rough(const Search *self)
{
    return has_axis(self, AXIS_IS_RUGGED) || has_axis(self, AXIS_HAS_PLATEAU);
}

static void add_population(Search *self)
{
    const MethodContext *context = self->context;
    const size_t index = self->population_count++;
    size_t size = is_rough(self) ? ROUGH_PARTICLES : SMOOTH_PARTICLES;
    size *= context->target->calls_are_dear ? 1 : CHEAP_FACTOR;
    /* Chains stand in for ranks: as many particles cost no more time. */
    size = MAX((int64_t)MAX(size, MIN((size_t)context->chains, 1024) / 2), context->settings->sampler.starts);
    const Random random = random_stream(context->seed, RANDOM_STREAM_DRIVER - POPULATION_STREAMS - index);
    g_ptr_array_add(self->populations, population_new(&self->ground, size << (index ? index - 1 : 0), random));
}

/* From a finished population's best point, and from its most promising redraws. */
static void climb_from(Search *self, unsigned index)
{
    Population *population = self->populations->pdata[index];
    const size_t dim = self->context->target->dim;
    const Particle *best = population_best(population);
    const Mixture *mixture = population->mixture;
    if (!mixture->count)
        return;
    g_autofree double *x = dense_new(dim);
    space_from_theta(population->space, best->theta, x);
    g_autofree double *curvature = mixture_nearest_precision(mixture, x);
    if (!curvature)
        return;
    g_autofree Point *start = g_malloc0(self->context->target->point_size);
    for (size_t p = 0; p <= population->redraws->len; p++) {
        const Particle *from = p ? particle_at(population->redraws, p - 1) : best;
        *start = (Point){from->log_density - from->score, from->score};
        memcpy(start->theta, from->theta, dim * sizeof(double));
        multistart_add(self->multistart, start, curvature, 1U << index);
    }
}

/* Tells the populations at work their results, unless they are new, and asks for their next points. */
static GArray *advance_populations(Search *self, bool are_new)
{
    GArray *thetas = rows_new();
    for (bool working = true; working && !thetas->len; are_new = false) {
        working = false;
        for (size_t k = 0, row = 0; k < self->populations->len; k++) {
            Population *population = self->populations->pdata[k];
            if (population->progress.done)
                continue;
            if (!are_new)
                population_tell(population, self->context->points, row, self->multistart->starts.found);
            row += population->progress.asked;
            working |= !population->progress.done;
            if (!population->progress.done)
                population_ask(population, thetas);
        }
    }
    return thetas;
}

static Finds finds_of(const Search *self)
{
    return (Finds){self->context, self->multistart, self->populations, self->progress.symmetry, is_rough(self)};
}

static bool begin_comparing(Search *self, Round *round)
{
    const Finds finds = finds_of(self);
    return begin_stage(self, SEARCH_COMPARING, landscape_probes(&finds), round);
}

static bool should_grow(const Search *self)
{
    const LandscapeSummary *summary = &self->landscape->summary;
    const size_t most = self->context->target->calls_are_dear ? MOST_DEAR_POPULATIONS : MOST_CHEAP_POPULATIONS;
    const size_t largest = ((const Population *)self->populations->pdata[self->population_count - 1])->progress.size;
    /* Among several modes a few particles lose some by chance, and may all lose the same. */
    const bool crowded = summary->many_modes && (double)largest < PARTICLES_FOR_A_MODE * summary->effective_modes;
    if (largest < PARTICLES_FOR_A_FAINT_BLOCK && fine_scan_may_miss_a_block(&self->ground))
        return true;
    /* The lesser signs can come from the shape of one mode, which no size would mend. */
    if (summary->evidence_differs || summary->lone_summit || crowded)
        return self->population_count < (summary->unconfirmed > TOLERATED_UNCONFIRMED ? most : most - 2);
    return summary->unconfirmed > TOLERATED_UNCONFIRMED && self->population_count < most;
}

/* Returns whether a round is planned. */
static bool go_global_if_called_for(Search *self, Round *round)
{
    const bool has_digits = point_log_density(self->anchor) > NO_DIGITS_LEFT || self->progress.cause == CAUSE_ASKED;
    if (!self->progress.cause || !self->ground.range.marginals || !has_digits)
        return false;
    GArray *thetas = rows_new();
    fine_scan_ask_rates(&self->ground, self->anchor, &self->random, thetas);
    return begin_stage(self, SEARCH_PREPARING, thetas, round);
}

static bool contract(Search *self, bool are_new, Round *round)
{
    if (begin_stage(self, SEARCH_CONTRACTING, advance_populations(self, are_new), round))
        return true;
    GArray *thetas = rows_new();
    if (!self->progress.compared)
        ask_symmetry(self, thetas);
    for (size_t k = self->progress.compared; k < self->populations->len; k++)
        fine_scan_ask(self->populations->pdata[k], thetas);
    return begin_stage(self, SEARCH_FINE_SCANNING, thetas, round);
}

static void after_fine_scans(Search *self)
{
    for (size_t row = self->progress.compared ? 0 : read_symmetry(self);
         self->progress.compared < self->populations->len; self->progress.compared++) {
        Population *population = self->populations->pdata[self->progress.compared];
        const size_t asked = population->trails->len;
        fine_scan_tell(population, self->context->points, row);
        climb_from(self, self->progress.compared);
        row += asked;
    }
    self->progress.stage = SEARCH_CLIMBING;
}

/* Populations lose a light mode by chance, and often all lose it. Climbs find it by the size of its basin, however
 * little it weighs. On level ground they stall, and among many peaks or labellings they would cost too much. */
static bool would_gain_from_climbs(const Search *self)
{
    const LandscapeSummary *summary = &self->landscape->summary;
    return self->progress.climbs && !has_axis(self, AXIS_HAS_PLATEAU) && summary->peaks &&
           summary->peaks <= MOST_POLISHED && !self->progress.symmetry.blocks;
}

static bool after_comparing(Search *self, Round *round)
{
    SearchProgress *progress = &self->progress;
    const Finds finds = finds_of(self);
    g_clear_pointer(&self->landscape, landscape_free);
    self->landscape = landscape_from(&finds, self->context->points);
    if (!search_is_global(self)) {
        const bool is_peak = best_summit(self)->ascent.stage == BFGS_CONVERGED && self->landscape->mixture->count;
        if (!progress->cause && (choice_of(self) != SEARCH_LOCAL || !self->landscape->mixture->count))
            progress->cause = !is_peak                             ? CAUSE_NO_SUMMIT
                              : self->landscape->summary.peaks > 1 ? CAUSE_MODES
                                                                   : CAUSE_NONE;
        progress->stage = SEARCH_DONE;
        return go_global_if_called_for(self, round);
    }
    if (would_gain_from_climbs(self) && multistart_plan(self->multistart, true, round)) {
        progress->stage = SEARCH_FOLLOWING_AGAIN;
        return true;
    }
    if (should_grow(self)) {
        add_population(self);
        return contract(self, true, round);
    }
    g_ptr_array_set_size(self->populations, 0);
    return begin_stage(self, SEARCH_PLACING, g_array_copy(self->landscape->starts), round);
}

/* Ends the present stage, or plans its next round. Returns whether a round is planned. */
static bool advance(Search *self, Walker *walkers, Round *round)
{
    SearchProgress *progress = &self->progress;
    switch (progress->stage) {
    case SEARCH_NEW:
        memcpy(self->anchor, walkers->point, self->context->target->point_size);
        multistart_begin(self->multistart, walkers, progress->climbs);
        progress->stage = SEARCH_SCOUTING;
        return false;
    case SEARCH_SCOUTING:
        return multistart_plan(self->multistart, false, round) || begin_scan(self, round);
    case SEARCH_SCANNING:
        if (self->ground.range.marginals && choice_of(self) != SEARCH_LOCAL)
            read_scan(self);
        progress->stage = progress->climbs ? SEARCH_FOLLOWING : SEARCH_DONE;
        /* Among a few smooth modes climbs find what a population may lose. On rough ground they only get stuck. */
        return (!progress->climbs || is_rough(self)) && go_global_if_called_for(self, round);
    case SEARCH_FOLLOWING:
        if (multistart_plan(self->multistart, true, round))
            return true;
        return best_summit(self)->ascent.number != progress->scanned_climb ? begin_scan(self, round)
                                                                           : begin_comparing(self, round);
    case SEARCH_PREPARING:
        fine_scan_tell_rates(&self->ground, self->context->points);
        add_population(self);
        add_population(self);
        return contract(self, true, round);
    case SEARCH_CONTRACTING:
        return contract(self, false, round);
    case SEARCH_FINE_SCANNING:
        after_fine_scans(self);
        return false;
    case SEARCH_CLIMBING:
        return multistart_plan(self->multistart, false, round) || begin_comparing(self, round);
    case SEARCH_COMPARING:
        return after_comparing(self, round);
    case SEARCH_FOLLOWING_AGAIN:
        return multistart_plan(self->multistart, true, round) || begin_comparing(self, round);
    case SEARCH_PLACING:
        for (int c = 0; c < self->context->chains; c++)
            if (isfinite(point_log_density(points_at(self->context->points, c))))
                memcpy(walkers[c].point, points_at(self->context->points, c), self->context->target->point_size);
        progress->stage = SEARCH_DONE;
        return false;
    default:
        return false;
    }
}

bool search_plan(Search *search, Walker *walkers, Round *round)
{
    do {
        if (advance(search, walkers, round)) {
            search->progress.calls += (int64_t)points_count(search->context->points);
            return true;
        }
    } while (search->progress.stage != SEARCH_DONE);
    g_array_set_size(search->multistart->trail, 0);
    return false;
}

#include "search/landscape.h"

#include <gsl/gsl_sort.h>
#include <string.h>

#include "numeric/dense.h"
#include "numeric/moments.h"
#include "search/mode_clusters.h"
#include "search/tuning.h"

Landscape *landscape_new(const Target *target)
{
    Landscape *self = g_new(Landscape, 1);
    *self = (Landscape){{.lowest_typical = -INFINITY},
                        space_new(target, SPACE_BOXED),
                        mixture_new(target->dim),
                        weighted_new(target->dim),
                        g_array_new(FALSE, FALSE, sizeof(double)),
                        g_array_new(FALSE, FALSE, sizeof(double)),
                        g_array_new(FALSE, FALSE, sizeof(double))};
    return self;
}

void landscape_free(Landscape *landscape)
{
    mixture_free(landscape->mixture);
    weighted_free(landscape->points);
    g_array_unref(landscape->log_densities);
    g_array_unref(landscape->starts);
    g_array_unref(landscape->shares);
    FREE_ALL(landscape->space, landscape);
}

void landscape_pack(Landscape *landscape, Pack *pack)
{
    PACK(pack, landscape->summary);
    space_pack(landscape->space, pack);
    mixture_pack(landscape->mixture, pack);
    weighted_pack(landscape->points, pack);
    pack_array(pack, landscape->log_densities);
    pack_array(pack, landscape->starts);
    pack_array(pack, landscape->shares);
}

/* One cluster of the landmarks. */
typedef struct {
    double share, laplace_share;
    double floor;       /* the lowest log density of its landmarks */
    double size_seen;   /* of the populations that have been there, together */
    unsigned visitors;  /* a bit for each of those */
    unsigned climbers;  /* likewise for each whose climbs ended there, and the next bit for the first climbs */
    const Bfgs *summit; /* the heaviest, or NULL */
    Moments *moments;   /* of its points, or NULL */
} Mode;

typedef struct {
    const Finds *finds;
    size_t dim;
    Random random;
    Exchange symmetry;
    GArray *particles;         /* of all populations; the weights are shares of each one's mass */
    GArray *sources;           /* unsigned: the population of each */
    GPtrArray *summits;        /* the first landmarks */
    WeightedPoints *landmarks; /* rows of theta, with their log densities in place of weights */
    ModeClusters *clusters;
    Mode *modes;    /* by a landmark of each */
    size_t *labels; /* of the particles */
} Pooling;

static void pooling_clear(Pooling *pool)
{
    for (size_t m = 0; pool->modes && m < weighted_count(pool->landmarks); m++)
        moments_free(pool->modes[m].moments);
    g_array_unref(pool->particles);
    g_array_unref(pool->sources);
    g_ptr_array_unref(pool->summits);
    weighted_free(pool->landmarks);
    mode_clusters_free(pool->clusters);
    FREE_ALL(pool->modes, pool->labels);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Pooling, pooling_clear)

static const Population *population_of(const Finds *finds, unsigned index)
{
    return finds->populations->pdata[index];
}

static double evidence_tolerance(const Population *population)
{
    return EVIDENCE_TOLERANCE * sqrt(population->progress.levels + 1.0);
}

/* Whether a climb has found far more mass than the population did. Its points then say nothing of the posterior. */
static bool is_outclimbed(const Finds *finds, const Population *population)
{
    const Bfgs *summit = finds->multistart->modes->len ? finds->multistart->modes->pdata[0] : NULL;
    const double margin = evidence_tolerance(population);
    return summit && summit->ascent.stage == BFGS_CONVERGED &&
           bfgs_log_mass(summit, &finds->multistart->objective) > population->progress.log_evidence + 2 * margin &&
           point_log_density(summit->point) >
               population_best(population)->log_density + (double)summit->dim / 2 + margin;
}

/* Whether its ln Z falls short of another's by more than chance explains. */
static bool falls_short(const Finds *finds, const Population *population)
{
    bool is_short = is_outclimbed(finds, population);
    for (unsigned k = 0; k < finds->populations->len; k++) {
        const Population *other = population_of(finds, k);
        is_short |= other->progress.log_evidence > population->progress.log_evidence + evidence_tolerance(other) &&
                    !is_outclimbed(finds, other);
    }
    return is_short;
}

/* Its landmarks are drawn by weight without replacement, as the largest of the weights over exponential variates. */
static void add_population(Pooling *pool, unsigned index, WeightedPoints *landmarks)
{
    const Population *population = population_of(pool->finds, index);
    const size_t count = population->dead->len, first = pool->particles->len;
    const double trust = falls_short(pool->finds, population) ? SHORT_POPULATION_WEIGHT : 1;
    g_array_append_vals(pool->particles, population->dead->data, count);
    g_autofree double *keys = dense_new(count);
    for (size_t p = 0; p < count; p++) {
        Particle *particle = particle_at(pool->particles, first + p);
        keys[p] = p + 1 < count ? particle->weight - log(-log(random_uniform(&pool->random))) : INFINITY;
        particle->weight = trust * exp(particle->weight - population->progress.log_evidence);
        g_array_append_val(pool->sources, index);
    }
    const size_t wanted =
        MIN(count, MIN(LANDMARKS_OF_A_POPULATION, MOST_LANDMARKS / 5 * 4 / pool->finds->populations->len));
    size_t chosen[LANDMARKS_OF_A_POPULATION];
    gsl_sort_largest_index(chosen, wanted, keys, 1, count);
    for (size_t l = 0; l < wanted; l++) {
        const Particle *particle = particle_at(pool->particles, first + chosen[l]);
        weighted_add(landmarks, particle->theta, particle->log_density);
    }
}

/* Sorts every point's blocks if their orders are separate modes, and otherwise spreads the points over all orders. */
static void apply_symmetry(Pooling *pool, WeightedPoints *landmarks)
{
    /* With no points to tell by, the summits' orders are taken for separate modes. */
    const bool sorted =
        !weighted_count(landmarks) || exchange_align(&pool->symmetry, pool->finds->multistart->objective.space,
                                                     weighted_row(landmarks, 0), weighted_count(landmarks), pool->dim);
    for (size_t p = 0; p < pool->particles->len + weighted_count(landmarks); p++) {
        double *theta = p < pool->particles->len ? particle_at(pool->particles, p)->theta
                                                 : weighted_row(landmarks, p - pool->particles->len);
        if (sorted)
            exchange_sort(&pool->symmetry, theta);
        else
            exchange_shuffle(&pool->symmetry, &pool->random, theta);
    }
    if (!sorted)
        pool->symmetry = (Exchange){0};
}

static Pooling pooling_new(const Finds *finds)
{
    const Target *target = finds->context->target;
    Pooling pool = {finds,
                    target->dim,
                    random_stream(finds->context->seed, RANDOM_STREAM_DRIVER - 110),
                    finds->symmetry,
                    g_array_new(FALSE, FALSE, particle_size(target)),
                    g_array_new(FALSE, FALSE, sizeof(unsigned)),
                    g_ptr_array_new(),
                    weighted_new(target->dim)};
    g_autoptr(WeightedPoints) drawn = weighted_new(pool.dim);
    for (unsigned k = 0; k < finds->populations->len; k++)
        if (!is_outclimbed(finds, population_of(finds, k)))
            add_population(&pool, k, drawn);
    apply_symmetry(&pool, drawn);
    g_autofree double *theta = dense_new(pool.dim);
    for (unsigned m = 0; m < finds->multistart->modes->len; m++) {
        Bfgs *summit = finds->multistart->modes->pdata[m];
        exchange_sort(&pool.symmetry, memcpy(theta, summit->point->theta, pool.dim * sizeof *theta));
        g_ptr_array_add(pool.summits, summit);
        weighted_add(pool.landmarks, theta, point_log_density(summit->point));
    }
    for (size_t l = 0; l < weighted_count(drawn); l++)
        weighted_add(pool.landmarks, weighted_row(drawn, l), weighted_weights(drawn)[l]);
    pool.clusters = mode_clusters_new(target, weighted_row(pool.landmarks, 0), weighted_weights(pool.landmarks),
                                      weighted_count(pool.landmarks));
    return pool;
}

GArray *landscape_probes(const Finds *finds)
{
    g_auto(Pooling) pool = pooling_new(finds);
    return mode_clusters_probes(pool.clusters);
}

static double laplace_share(const Pooling *pool, const Bfgs *summit)
{
    const Objective *objective = &pool->finds->multistart->objective;
    const double share = exp(bfgs_log_mass(summit, objective) - bfgs_log_mass(pool->summits->pdata[0], objective));
    return isnan(share) ? 1 : share;
}

static void label_landmarks(Pooling *pool)
{
    const size_t count = weighted_count(pool->landmarks);
    pool->modes = g_new0(Mode, count);
    for (size_t m = 0; m < count; m++)
        pool->modes[m].floor = INFINITY;
    for (size_t l = count; l--;) {
        Mode *mode = &pool->modes[mode_clusters_find(pool->clusters, weighted_row(pool->landmarks, l))];
        mode->floor = fmin(mode->floor, weighted_weights(pool->landmarks)[l]);
        if (l >= pool->summits->len)
            continue;
        mode->summit = pool->summits->pdata[l];
        mode->laplace_share = laplace_share(pool, mode->summit);
        const bool by_first_climbs = mode->summit->ascent.number >= 0;
        mode->climbers |= mode->summit->ascent.finders | (unsigned)by_first_climbs << pool->finds->populations->len;
    }
}

/* A mode's mass is the mean over the populations that found it, the larger ones counting for more. */
static void weigh_modes(Pooling *pool)
{
    const size_t count = pool->particles->len;
    pool->labels = g_new0(size_t, count);
    for (size_t p = 0; p < count; p++) {
        const Particle *particle = particle_at(pool->particles, p);
        const unsigned source = g_array_index(pool->sources, unsigned, p);
        Mode *mode = &pool->modes[pool->labels[p] = mode_clusters_find(pool->clusters, particle->theta)];
        if (particle->log_density >= mode->floor && !(mode->visitors >> source & 1)) {
            mode->visitors |= 1U << source;
            mode->size_seen += (double)population_of(pool->finds, source)->progress.size;
        }
    }
    double total = 0;
    for (size_t p = 0; p < count; p++) {
        const Mode *mode = &pool->modes[pool->labels[p]];
        const unsigned source = g_array_index(pool->sources, unsigned, p);
        const double size = (double)population_of(pool->finds, source)->progress.size;
        total += particle_at(pool->particles, p)->weight *= mode->visitors >> source & 1 ? size / mode->size_seen : 0;
    }
    for (size_t p = 0; p < count; p++)
        pool->modes[pool->labels[p]].share += particle_at(pool->particles, p)->weight /= total;
}

/* Puts each periodic axis's seam in the middle of the widest gap between the landmarks. */
static void place_seams(const Pooling *pool, Space *space)
{
    const size_t count = weighted_count(pool->landmarks);
    g_autofree double *angles = dense_new(count + 1);
    for (size_t i = 0; i < space->dim; i++) {
        Axis *axis = &space->axes[i];
        if (axis->kind != AXIS_PERIODIC)
            continue;
        for (size_t l = 0; l < count; l++)
            angles[l] = weighted_row(pool->landmarks, l)[i];
        gsl_sort(angles, 1, count);
        const double period = axis->upper - axis->lower;
        angles[count] = angles[0] + period;
        size_t widest = 0;
        for (size_t l = 1; l < count; l++)
            widest = angles[l + 1] - angles[l] > angles[widest + 1] - angles[widest] ? l : widest;
        axis->centre = (angles[widest] + angles[widest + 1] - period) / 2;
    }
}

static void collect_points(Pooling *pool, Landscape *self)
{
    double squares = 0;
    for (size_t p = 0; p < pool->particles->len; p++)
        squares += square(particle_at(pool->particles, p)->weight);
    g_autofree double *x = dense_new(pool->dim);
    for (size_t p = 0; p < pool->particles->len; p++) {
        const Particle *particle = particle_at(pool->particles, p);
        const double log_density = particle->log_density + space_from_theta(self->space, particle->theta, x);
        const double draws = particle->weight / squares / POINTS_FOR_A_DRAW;
        if (!(draws > 0))
            continue;
        weighted_add(self->points, x, draws);
        g_array_append_val(self->log_densities, log_density);
        Mode *mode = &pool->modes[pool->labels[p]];
        mode->moments = mode->moments ? mode->moments : moments_new(pool->dim);
        moments_add(mode->moments, x, draws);
    }
}

/* Laplace's approximation, with its blocks sorted. */
static bool add_summit(const Pooling *pool, const Bfgs *summit, double weight, Landscape *self)
{
    const size_t dim = pool->dim;
    g_autofree double *covariance = bfgs_covariance(summit, &pool->finds->multistart->objective);
    g_autofree double *theta = dense_copy(summit->point->theta, dim), *x = dense_new(dim), *sources = dense_new(dim);
    g_autofree double *sorted = dense_new(dim * dim);
    size_t order[EXCHANGE_MOST_MEMBERS];
    exchange_order(&pool->symmetry, theta, order);
    for (size_t i = 0; i < dim; i++)
        sources[i] = (double)i;
    exchange_permute(&pool->symmetry, order, theta);
    exchange_permute(&pool->symmetry, order, sources);
    for (size_t i = 0; covariance && i < dim * dim; i++)
        sorted[i] = covariance[(size_t)sources[i / dim] * dim + (size_t)sources[i % dim]];
    space_from_theta(self->space, theta, x);
    return mixture_add(self->mixture, weight, self->summary.modes, x, sorted);
}

/* One component from the mode's points, and one from its summit. Both are rough, so even a light mode gets a fair
 * weight. */
static void add_components(const Pooling *pool, const Mode *mode, double fair_weight, Landscape *self)
{
    const size_t dim = pool->dim, before = self->mixture->count;
    if (mode->moments) {
        g_autofree double *covariance = dense_new(dim * dim);
        moments_covariance(mode->moments, covariance);
        /* Few points say little of the widths, and the steps between landmarks stand in. */
        const double doubt = 1 / (1 + mode->moments->weight * POINTS_FOR_A_DRAW / (double)dim);
        for (size_t i = 0; i < dim; i++)
            covariance[i * dim + i] += doubt * square(mode_clusters_step(pool->clusters, i));
        mixture_add(self->mixture, mode->share + fair_weight, self->summary.modes, mode->moments->mean, covariance);
    }
    const bool is_peak = mode->summit && mode->summit->ascent.stage == BFGS_CONVERGED;
    if (mode->summit && (is_peak || self->mixture->count == before) &&
        add_summit(pool, mode->summit, mode->laplace_share + fair_weight, self))
        self->mixture->components[self->mixture->count - 1].is_fixed =
            is_peak && !self->summary.many_modes && mode->laplace_share < LIGHT_MODE;
    self->summary.modes += self->mixture->count > before;
}

/* A last mode, for what the others leave out: the points with their weights ignored, and those far from the others'
 * components counting most. The fit moves it to whatever mass it finds there. */
static void add_outskirts(Landscape *self)
{
    const size_t dim = self->space->dim, count = weighted_count(self->points);
    g_autoptr(Moments) moments = moments_new(dim);
    g_autofree double *covariance = dense_new(dim * dim);
    for (size_t p = 0; p < count; p++)
        moments_add(moments, weighted_row(self->points, p), 1);
    moments_covariance(moments, covariance);
    self->summary.modes +=
        count && mixture_add(self->mixture, OUTSKIRTS_WEIGHT, self->summary.modes, moments->mean, covariance);
}

/* From one mode, or with NULL from all. */
static const double *draw_start(Pooling *pool, const Mode *mode)
{
    if (mode && !(mode->share > WEIGHTY_MODE) && mode->summit)
        return mode->summit->point->theta;
    g_autofree double *weights = dense_new(pool->particles->len);
    for (size_t p = 0; p < pool->particles->len; p++)
        weights[p] = !mode || &pool->modes[pool->labels[p]] == mode ? particle_at(pool->particles, p)->weight : 0;
    return particle_at(pool->particles, random_choice(&pool->random, weights, pool->particles->len))->theta;
}

static void choose_starts(Pooling *pool, const size_t *order, size_t weighty, Landscape *self)
{
    const size_t chains = pool->finds->context->chains;
    for (size_t c = 0; pool->finds->populations->len && c < chains; c++) {
        const Mode *mode =
            c < MIN(weighty, (chains + 1) / 2) || !pool->particles->len ? &pool->modes[order[c % weighty]] : NULL;
        g_array_append_vals(self->starts, draw_start(pool, mode), pool->dim);
        exchange_shuffle(&pool->symmetry, &pool->random, &g_array_index(self->starts, double, c * pool->dim));
    }
}

/* A population that comes late to a narrow peak underrates it, and its climbs make that good. */
static double log_evidence_of(const Finds *finds, unsigned index)
{
    double log_evidence = population_of(finds, index)->progress.log_evidence;
    for (unsigned m = 0; m < finds->multistart->modes->len; m++) {
        const Bfgs *summit = finds->multistart->modes->pdata[m];
        if (summit->ascent.stage == BFGS_CONVERGED && summit->ascent.finders >> index & 1)
            log_evidence = fmax(log_evidence, bfgs_log_mass(summit, &finds->multistart->objective));
    }
    return log_evidence;
}

static void compare_populations(const Pooling *pool, LandscapeSummary *summary)
{
    const Finds *finds = pool->finds;
    double highest = -INFINITY;
    for (unsigned k = 0; k < finds->populations->len; k++)
        highest = fmax(highest, log_evidence_of(finds, k));
    size_t agreeing = 0;
    for (unsigned k = 0; k < finds->populations->len; k++)
        agreeing += log_evidence_of(finds, k) > highest - evidence_tolerance(population_of(finds, k));
    summary->evidence_differs = agreeing == 1;
    for (const Mode *mode = pool->modes; mode < pool->modes + weighted_count(pool->landmarks); mode++) {
        if (__builtin_popcount(mode->visitors | mode->climbers) + (mode->summit ? mode->summit->ascent.arrivals : 0) >
            1)
            continue;
        /* A population that missed the main mode overrates the one that it found. */
        const bool is_peak = mode->summit && mode->summit->ascent.stage == BFGS_CONVERGED;
        summary->unconfirmed += is_peak ? fmin(mode->share, mode->laplace_share) : mode->share;
        summary->lone_summit |= is_peak && mode->laplace_share > LONE_SUMMIT;
    }
    const size_t landmarks = weighted_count(pool->landmarks);
    if (pool->particles->len)
        summary->lowest_typical = INFINITY;
    for (size_t l = pool->summits->len; l < landmarks; l++)
        summary->lowest_typical = fmin(summary->lowest_typical, weighted_weights(pool->landmarks)[l]);
}

/* Peaks that ridges join make one mode, but a population loses parts of such a web as it does whole modes. */
static double effective_peaks(const Pooling *pool)
{
    double total = 0, squares = 0;
    for (unsigned m = 0; m < pool->summits->len; m++) {
        const Bfgs *summit = pool->summits->pdata[m];
        const double share = summit->ascent.stage == BFGS_CONVERGED ? laplace_share(pool, summit) : 0;
        total += share;
        squares += square(share);
    }
    return total > 0 ? square(total) / squares / exp(exchange_log_orders(&pool->finds->symmetry)) : 0;
}

static bool has_summits_for_the_mass(const Pooling *pool)
{
    double share = 0;
    for (const Mode *mode = pool->modes; mode < pool->modes + weighted_count(pool->landmarks); mode++)
        share += mode->summit ? mode->share : 0;
    return share > 1 - TOLERATED_UNCONFIRMED;
}

Landscape *landscape_from(const Finds *finds, const Points *probes)
{
    g_auto(Pooling) pool = pooling_new(finds);
    mode_clusters_cut(pool.clusters, probes);
    label_landmarks(&pool);
    weigh_modes(&pool);
    Landscape *self = landscape_new(finds->context->target);
    self->summary.symmetry = pool.symmetry;
    place_seams(&pool, self->space);
    /* In many dimensions a population can point to a peak, but its few particles know less of the shape than a climb.
     */
    if (finds->is_rough || pool.dim < SHAPED_PARAMETERS || !has_summits_for_the_mass(&pool))
        collect_points(&pool, self);
    compare_populations(&pool, &self->summary);

    const size_t count = weighted_count(pool.landmarks);
    g_autofree double *shares = dense_new(count);
    g_autofree size_t *order = g_new(size_t, count);
    size_t found = 0, weighty = 0;
    double total = 0;
    for (size_t m = 0; m < count; m++) {
        const Mode *mode = &pool.modes[m];
        const bool is_peak = mode->summit && (mode->summit->ascent.stage == BFGS_CONVERGED || mode->laplace_share == 1);
        shares[m] = fmax(mode->share, is_peak ? mode->laplace_share : 0);
        total += shares[m];
        found += shares[m] > SEEDED_MODE;
        weighty += shares[m] > WEIGHTY_MODE;
        self->summary.peaks += is_peak;
    }
    const double modes = square(total) / dense_dot(shares, shares, count);
    self->summary.effective_modes = modes > ONE_MODE ? fmax(modes, effective_peaks(&pool)) : modes;
    self->summary.many_modes = self->summary.effective_modes > FEW_MODES;
    found = MIN(found, MOST_SEEDED_MODES);
    gsl_sort_largest_index(order, count, shares, 1, count);
    for (size_t m = 0; m < found; m++) {
        add_components(&pool, &pool.modes[order[m]], FAIR_WEIGHT / (double)found, self);
        g_array_append_vals(self->shares, &(double){shares[order[m]] / total}, self->summary.modes - self->shares->len);
    }
    add_outskirts(self);
    if (self->mixture->count)
        mixture_prepare(self->mixture);
    self->summary.weighty = (double)weighty * exp(exchange_log_orders(&pool.symmetry));
    choose_starts(&pool, order, MAX(weighty, 1), self);
    return self;
}

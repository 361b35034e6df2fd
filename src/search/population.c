#include "search/population.h"

#include <string.h>

#include "numeric/dense.h"
#include "search/tuning.h"

static Target *target_of(const Population *self)
{
    return self->ground->range.target;
}

static int steps_on_a_level(const Population *self)
{
    return FEWEST_STEPS + (int)target_of(self)->dim / AXES_FOR_A_STEP;
}

Population *population_new(const Ground *ground, size_t size, Random random)
{
    const Target *target = ground->range.target;
    const double usual_scale = 1 / sqrt((double)target->dim);
    Population *self = g_new(Population, 1);
    *self = (Population){ground,
                         {size, .level = -INFINITY, .log_evidence = -INFINITY, .scales = {usual_scale, 1, usual_scale}},
                         random,
                         g_array_new(FALSE, TRUE, particle_size(target)),
                         g_array_new(FALSE, TRUE, particle_size(target)),
                         g_array_new(FALSE, TRUE, particle_size(target)),
                         g_array_new(FALSE, TRUE, sizeof(Trail)),
                         space_new(target, SPACE_BOXED),
                         weighted_new(target->dim),
                         mixture_new(target->dim)};
    return self;
}

void population_free(Population *population)
{
    g_array_unref(population->live);
    g_array_unref(population->dead);
    g_array_unref(population->redraws);
    g_array_unref(population->trails);
    weighted_free(population->donors);
    mixture_free(population->mixture);
    FREE_ALL(population->space, population);
}

void population_pack(Population *population, Pack *pack)
{
    PACK(pack, population->progress);
    PACK(pack, population->random);
    pack_array(pack, population->live);
    pack_array(pack, population->dead);
    pack_array(pack, population->redraws);
    pack_array(pack, population->trails);
    space_pack(population->space, pack);
    weighted_pack(population->donors, pack);
    mixture_pack(population->mixture, pack);
}

/* Tries moves until the prior accepts one. Each that it refuses is a step spent in place. */
static bool ask_move(Population *self, Trail *trail, double *theta)
{
    const size_t dim = target_of(self)->dim;
    Particle *here = particle_at(self->live, trail->at);
    double *from = g_newa(double, 2 * dim), *to = from + dim;
    const double before = here->log_density - here->score + space_from_theta(self->space, here->theta, from);
    for (int tries = 0; tries < FREE_TRIES; tries++, here->weight++) {
        const double hastings = population_propose(self, trail, from, to);
        const double after = prior_range_log_density(&self->ground->range, to, theta);
        if (log(random_uniform(&self->random)) < after - before + hastings) {
            trail->log_prior = after - space_to_theta(self->space, to, theta);
            return true;
        }
        self->progress.tried[trail->kind]++;
    }
    trail->log_prior = NAN;
    return false;
}

void population_ask(Population *population, GArray *thetas)
{
    const size_t dim = target_of(population)->dim, before = thetas->len;
    g_autofree double *theta = dense_new(dim);
    const size_t draws = population->progress.levels ? 0 : population->progress.size * steps_on_a_level(population);
    for (size_t d = 0; d < draws; d++)
        if (prior_range_draw(&population->ground->range, &population->random, theta))
            g_array_append_vals(thetas, theta, dim);
    for (size_t t = 0; t < population->trails->len; t++)
        if (ask_move(population, &g_array_index(population->trails, Trail, t), theta))
            g_array_append_vals(thetas, theta, dim);
    population->progress.asked = (thetas->len - before) / dim;
}

static Particle *add_particle(GArray *particles, const Point *point, double log_prior)
{
    g_array_set_size(particles, particles->len + 1);
    Particle *particle = particle_at(particles, particles->len - 1);
    *particle = (Particle){1, point_log_density(point) - log_prior, point_log_density(point)};
    memcpy(particle->theta, point->theta, g_array_get_element_size(particles) - sizeof *particle);
    return particle;
}

void population_add_redraw(Population *population, const Point *point, double log_prior, size_t axis)
{
    if (axis < population->space->dim && isfinite(point_log_density(point)))
        add_particle(population->redraws, point, log_prior)->weight = (double)axis;
}

static void add_if_finite(Population *self, const Point *point)
{
    double log_prior = 0;
    target_log_priors(target_of(self), point->theta, 1, &log_prior);
    if (isfinite(point_log_density(point) - log_prior))
        add_particle(self->live, point, log_prior);
}

int particles_by_score(const void *a, const void *b)
{
    const double first = ((const Particle *)a)->score, second = ((const Particle *)b)->score;
    return (first > second) - (first < second);
}

static double live_weight(const Population *self, size_t first)
{
    double total = 0;
    for (size_t p = first; p < self->live->len; p++)
        total += particle_at(self->live, p)->weight;
    return total;
}

/* How many of the sorted live points the next level leaves behind. Points of equal score stay together. */
static size_t count_left_behind(const Population *self)
{
    const GArray *live = self->live;
    size_t count = live->len;
    for (double room = SURVIVING_SHARE * live_weight(self, 0); count > 0 && room > 0; count--)
        room -= particle_at(live, count - 1)->weight;
    const double level = particle_at(live, count ? count - 1 : 0)->score;
    while (count < live->len && particle_at(live, count)->score == level)
        count++;
    /* Where the top is flat, it alone survives; where all is flat, nothing does. */
    if (count == live->len && particle_at(live, 0)->score < level)
        while (particle_at(live, count - 1)->score == level)
            count--;
    return count;
}

/* Gives the first `count` live points their posterior mass, and forgets the dead that have none to speak of. */
static void retire(Population *self, size_t count)
{
    PopulationProgress *progress = &self->progress;
    const double total = live_weight(self, 0), log_unit = progress->log_volume - log(total);
    progress->log_volume += log(live_weight(self, count) / total);
    for (size_t p = 0; p < count; p++) {
        Particle *particle = particle_at(self->live, p);
        particle->weight = log_unit + log(particle->weight) + particle->score;
        progress->log_evidence = log_add_exp(progress->log_evidence, particle->weight);
        progress->level = particle->score;
    }
    g_array_append_vals(self->dead, self->live->data, count);
    g_array_remove_range(self->live, 0, count);
    size_t forgotten = 0;
    while (forgotten + 1 < self->dead->len &&
           particle_at(self->dead, forgotten)->weight < progress->log_evidence - FORGOTTEN_DEPTH)
        forgotten++;
    g_array_remove_range(self->dead, 0, forgotten);
}

/* Drops light points at random, and makes the survivors heavier. The last is the best, and stays. */
static void finish(Population *self)
{
    retire(self, self->live->len);
    const double count = self->dead->len;
    const double least = self->progress.log_evidence - log(count) + log(fmax(1, count / KEPT_POINTS)) / KEEPING_POWER;
    size_t kept = 0;
    for (size_t p = 0; p < self->dead->len; p++) {
        Particle *particle = particle_at(self->dead, p);
        const double log_chance = p + 1 < self->dead->len ? fmin(0, KEEPING_POWER * (particle->weight - least)) : 0;
        particle->weight -= log_chance;
        if (log(random_uniform(&self->random)) < log_chance)
            memmove(particle_at(self->dead, kept++), particle, particle_size(target_of(self)));
    }
    g_array_set_size(self->dead, kept);
    g_array_set_size(self->trails, 0);
    self->progress.done = true;
}

/* Systematic resampling. The survivors all live on, so that a lucky find is not lost to chance. */
static void begin_trails(Population *self)
{
    const size_t size = self->progress.size;
    const double scale = (double)size / live_weight(self, 0);
    g_array_set_size(self->trails, 0);
    double owed = random_uniform(&self->random);
    for (size_t p = 0; p < self->live->len; p++) {
        owed += particle_at(self->live, p)->weight *= scale;
        while (owed >= 1) {
            g_array_append_vals(self->trails, &(Trail){p}, 1);
            owed--;
        }
    }
}

static void next_level(Population *self)
{
    PopulationProgress *progress = &self->progress;
    const size_t dim = target_of(self)->dim;
    for (int kind = 0; kind < JUMP_REDRAW; kind++) {
        const double acceptance = (progress->accepted[kind] + POPULATION_ACCEPTANCE) / (progress->tried[kind] + 1);
        progress->scales[kind] = CLAMP(progress->scales[kind] * exp(2 * (acceptance - POPULATION_ACCEPTANCE)), 0.02, 2);
        progress->accepted[kind] = progress->tried[kind] = 0;
    }
    g_array_sort(self->redraws, particles_by_score);
    g_array_remove_range(self->redraws, 0, self->redraws->len - MIN(self->redraws->len, KEPT_REDRAWS));
    g_array_sort(self->live, particles_by_score);
    const size_t count = self->live->len;
    /* Flat ground gives no lead, so the particles wander for a while in case they meet a peak. */
    const bool flat = particle_at(self->live, count - 1)->score - particle_at(self->live, 0)->score < LEAST_FLAT_CHANGE;
    const bool wanders = progress->settling-- > 0 || (flat && progress->levels < WANDERING_LEVELS);
    const size_t left_behind = wanders ? 0 : count_left_behind(self);
    const double most_to_come = progress->log_volume + particle_at(self->live, count - 1)->score;
    if (left_behind == count || most_to_come < progress->log_evidence + 1 ||
        ++progress->levels > MOST_LEVELS + 10 * (int)dim) {
        finish(self);
        return;
    }
    population_learn(self, MIN(left_behind, count - MIN(count, 2 * dim + 8)));
    retire(self, left_behind);
    begin_trails(self);
    progress->steps = 0;
}

static void take_draws(Population *self, const Points *results, size_t first, const GArray *known)
{
    for (size_t row = first; row < first + self->progress.asked; row++)
        add_if_finite(self, points_at(results, row));
    self->progress.log_volume = log((self->live->len + 1.0) / ((double)self->progress.asked + 1));
    if (self->live->len >= self->progress.size)
        return;
    for (size_t k = 0; k < known->len; k++)
        add_if_finite(self, (const Point *)(known->data + k * target_of(self)->point_size));
    self->progress.settling = SETTLING_LEVELS;
}

void population_tell(Population *population, const Points *results, size_t first, const GArray *known)
{
    PopulationProgress *progress = &population->progress;
    if (!progress->levels)
        take_draws(population, results, first, known);
    for (size_t t = 0, row = first; t < population->trails->len; t++) {
        Trail *trail = &g_array_index(population->trails, Trail, t);
        if (isnan(trail->log_prior))
            continue;
        const Point *point = points_at(results, row++);
        progress->tried[trail->kind]++;
        population_add_redraw(population, point, trail->log_prior, trail->axis);
        if (!(point_log_density(point) - trail->log_prior > progress->level)) {
            particle_at(population->live, trail->at)->weight++;
            continue;
        }
        progress->accepted[trail->kind]++;
        trail->at = population->live->len;
        add_particle(population->live, point, trail->log_prior);
    }
    if (!progress->levels || ++progress->steps == steps_on_a_level(population))
        next_level(population);
}

const Particle *population_best(const Population *population)
{
    const Particle *best = particle_at(population->dead, 0);
    for (size_t p = 1; p < population->dead->len; p++)
        best =
            particle_at(population->dead, p)->log_density > best->log_density ? particle_at(population->dead, p) : best;
    return best;
}

#include "search/bfgs.h"

#include <string.h>

#include "numeric/dense.h"

enum { MOST_TRIALS = 8, MOST_FAILURES = 3, MOST_STEPS = 150 };

/* The shortest differences for the curvature and for the gradient, in standard deviations. */
static const double SURVEY_STEP = 0.05, SLOPE_STEP = 0.005;

/* Differences grow with the jitter, after each failure, which may have been a step in the likelihood, and far from the
 * top, where rounding is larger. */
static double coarsen(const Ascent *ascent, double shortest, double steps_per_root_jitter)
{
    const double distance = sqrt(fmax(ascent->recent_gain, 1e-6 * fabs(ascent->height)));
    const double near_top = fmax(shortest * pow(6, ascent->failures), steps_per_root_jitter * sqrt(ascent->jitter));
    return fmax(fmin(near_top, 1 + steps_per_root_jitter / 3), shortest * 0.03 * distance);
}

static void start_survey(Climber *climber, const Terrain *terrain)
{
    double log_volume = 0;
    double *axes = terrain_axes(terrain, climber->x, climber->curvature, &log_volume);
    climber->ascent.stage = axes ? CLIMBER_SURVEYING : CLIMBER_STALLED;
    if (axes)
        climber->survey = survey_new(climber->dim, axes, square(coarsen(&climber->ascent, SURVEY_STEP, 10)));
}

static Climber *allocate(const Target *target)
{
    const size_t dim = target->dim;
    Climber *climber = g_new0(Climber, 1);
    climber->dim = dim;
    climber->point = g_malloc0(target->point_size);
    climber->best_point = g_malloc0(target->point_size);
    climber->x = dense_new(dim);
    climber->gradient = dense_new(dim);
    climber->curvature = dense_new(dim * dim);
    climber->step = dense_new(dim);
    return climber;
}

Climber *climber_new(const Terrain *terrain, const Target *target, const Point *start, const double *curvature,
                     bool survey_first)
{
    Climber *climber = allocate(target);
    memcpy(climber->point, start, target->point_size);
    memcpy(climber->curvature, curvature, target->dim * target->dim * sizeof *curvature);
    climber->ascent.stage = CLIMBER_SLOPING;
    climber->ascent.height = terrain_height(terrain, start, climber->x);
    climber->ascent.borrowed = true;
    climber->ascent.promise = climber->ascent.surprise = INFINITY;
    if (survey_first)
        start_survey(climber, terrain);
    return climber;
}

void climber_free(Climber *climber)
{
    survey_free(climber->survey);
    void *owned[] = {climber->point,    climber->best_point, climber->x,
                     climber->gradient, climber->curvature,  climber->step};
    for (size_t i = 0; i < G_N_ELEMENTS(owned); i++)
        g_free(owned[i]);
    g_free(climber);
}

void climber_pack(Climber **place, const Target *target, Pack *pack)
{
    const size_t dim = target->dim;
    Climber *climber = *place = pack_is_reading(pack) ? allocate(target) : *place;
    PACK(pack, climber->ascent);
    pack_memory(pack, climber->point, target->point_size);
    pack_memory(pack, climber->best_point, target->point_size);
    pack_memory(pack, climber->x, dim * sizeof(double));
    pack_memory(pack, climber->gradient, dim * sizeof(double));
    pack_memory(pack, climber->curvature, dim * dim * sizeof(double));
    pack_memory(pack, climber->step, dim * sizeof(double));
    survey_pack(&climber->survey, dim, pack);
}

/* The differences for a gradient, as rows. NULL if the curvature has broken down. */
static double *slope_steps(const Climber *climber, const Terrain *terrain)
{
    const size_t dim = climber->dim;
    double log_volume = 0;
    double *axes = terrain_axes(terrain, climber->x, climber->curvature, &log_volume);
    for (size_t i = 0; axes && i < dim; i++) {
        const double room = terrain_room(terrain, climber->x, axes + i * dim, false);
        const double size = fmin(coarsen(&climber->ascent, SLOPE_STEP, 3), room / 2);
        for (size_t k = 0; k < dim; k++)
            axes[i * dim + k] *= size;
    }
    return axes;
}

static double longest_size(const Climber *climber, const Terrain *terrain)
{
    return 0.98 * terrain_room(terrain, climber->x, climber->step, false);
}

static const double TRIAL_FACTORS[] = {1, 0.4, 2, 0.12, 4, 0.65, 1.4, 0.03};
enum { FEWEST_HANDS = 4 };

static double trial_size(const Climber *climber, const Terrain *terrain, size_t trial)
{
    return fmin(TRIAL_FACTORS[trial] * climber->ascent.size, longest_size(climber, terrain));
}

void climber_ask(Climber *climber, const Terrain *terrain, GArray *thetas)
{
    const size_t hands = climber->ascent.hands;
    if (climber->ascent.stage == CLIMBER_SURVEYING) {
        survey_ask(climber->survey, terrain, climber->x, thetas);
    } else if (climber->ascent.stage == CLIMBER_SEARCHING) {
        for (size_t t = 0; t < (hands < FEWEST_HANDS ? 1 : MIN(hands, G_N_ELEMENTS(TRIAL_FACTORS))); t++)
            terrain_probe(terrain, climber->x, trial_size(climber, terrain, t), climber->step, thetas);
    } else {
        g_autofree double *steps = slope_steps(climber, terrain);
        for (size_t i = 0; steps && i < climber->dim; i++)
            terrain_probe(terrain, climber->x, 1, steps + i * climber->dim, thetas);
    }
}

static void fail(Climber *climber, const Terrain *terrain)
{
    Ascent *ascent = &climber->ascent;
    /* Borrowed or updated curvature is the likelier culprit; only a fresh survey's failure counts. */
    ascent->failures += ascent->surveys && !ascent->steps_since_survey;
    if (ascent->failures == MOST_FAILURES)
        ascent->stage = CLIMBER_STALLED;
    else
        start_survey(climber, terrain);
}

static void choose_line(Climber *climber, const Terrain *terrain)
{
    Ascent *ascent = &climber->ascent;
    ascent->promise = terrain_step(terrain, climber->x, climber->gradient, climber->curvature, climber->step);
    const double enough =
        terrain->tolerance * (1 + climber->dim / 8.0) * pow(3, ascent->failures) + climber->dim * ascent->jitter / 2;
    if (!isfinite(ascent->promise) || ascent->steps == MOST_STEPS) {
        ascent->stage = CLIMBER_STALLED;
    } else if (ascent->promise < (ascent->confirming ? 4 : 1) * enough) {
        ascent->stage = CLIMBER_ARRIVED;
    } else if (ascent->steps_since_survey > 8 + (int)climber->dim) {
        start_survey(climber, terrain);
    } else {
        ascent->stage = CLIMBER_SEARCHING;
        ascent->size = fmin(1, longest_size(climber, terrain));
        ascent->best_size = ascent->trials = 0;
        ascent->best_total = ascent->height + terrain_barrier(terrain, climber->x);
    }
    ascent->confirming = false;
}

/* The BFGS update, scaled where the old curvature has the wrong size, and damped to stay positive definite. */
static void update_curvature(Climber *climber, const double *new_gradient)
{
    const size_t dim = climber->dim;
    g_autofree double *expected = dense_new(dim);
    g_autofree double *seen = dense_new(dim);
    dense_apply(climber->curvature, climber->step, dim, dim, expected);
    for (size_t i = 0; i < dim; i++)
        seen[i] = climber->gradient[i] - new_gradient[i];
    const double expected_bend = dense_dot(expected, climber->step, dim),
                 ratio = dense_dot(seen, climber->step, dim) / expected_bend;
    if (!(expected_bend > 0 && isfinite(ratio)))
        return;
    const double scale = ratio <= 0 ? 0.5 : climber->ascent.borrowed ? ratio : sqrt(CLAMP(ratio, 0.1, 1));
    const double blend = ratio / scale >= 0.2 ? 1 : 0.8 / (1 - ratio / scale);
    for (size_t i = 0; i < dim; i++)
        seen[i] = blend * seen[i] + (1 - blend) * scale * expected[i];
    const double bend = dense_dot(seen, climber->step, dim);
    for (size_t i = 0; i < dim; i++)
        for (size_t j = 0; j < dim; j++) {
            double *entry = &climber->curvature[i * dim + j];
            *entry = scale * (*entry - expected[i] * expected[j] / expected_bend) + seen[i] * seen[j] / bend;
        }
    climber->ascent.borrowed = false;
}

static void take_slope(Climber *climber, const Terrain *terrain, const double *heights)
{
    const size_t dim = climber->dim;
    g_autofree double *steps = slope_steps(climber, terrain);
    if (!steps) {
        climber->ascent.stage = CLIMBER_STALLED;
        return;
    }
    g_autofree double *rises = dense_new(dim);
    g_autofree double *gradient = dense_new(dim);
    for (size_t i = 0; i < dim; i++) {
        /* The curvature takes out most of a forward difference's error. Beyond a wall, no slope is assumed. */
        dense_apply(climber->curvature, steps + i * dim, dim, dim, gradient);
        const double bend = climber->ascent.borrowed ? 0 : dense_dot(gradient, steps + i * dim, dim);
        rises[i] = isfinite(heights[i]) ? heights[i] - climber->ascent.height + bend / 2 : 0;
    }
    terrain_invert_axes(terrain, steps);
    dense_apply(steps, rises, dim, dim, gradient);
    if (climber->ascent.steps)
        update_curvature(climber, gradient);
    memcpy(climber->gradient, gradient, dim * sizeof *gradient);
    choose_line(climber, terrain);
}

static double barrier_along(const Climber *climber, const Terrain *terrain, double size)
{
    double *x = g_newa(double, climber->dim);
    for (size_t i = 0; i < climber->dim; i++)
        x[i] = climber->x[i] + size * climber->step[i];
    return terrain_barrier(terrain, x);
}

/* The best size, within reach of the last, if the height is a parabola through that trial. */
static double next_size(const Climber *climber, const Terrain *terrain, double height)
{
    const Ascent *ascent = &climber->ascent;
    const double slope = dense_dot(climber->gradient, climber->step, climber->dim);
    const double bend = (ascent->height + slope * ascent->size - height) / square(ascent->size);
    if (!isfinite(bend))
        return ascent->size / 3;
    const double reach = ascent->borrowed ? 1e4 : 10, longest = longest_size(climber, terrain);
    double best = ascent->size / 10, best_value = -INFINITY;
    double size = fmin(reach * ascent->size, longest);
    while (size > ascent->size / 10) {
        const double value = size * (slope - bend * size);
        const double total = value + barrier_along(climber, terrain, size);
        if (total < best_value)
            break;
        best = size;
        best_value = total;
        size *= 0.99;
    }
    return best;
}

static void take_step(Climber *climber, const Terrain *terrain, const Target *target)
{
    Ascent *ascent = &climber->ascent;
    const double gain = ascent->best_total - ascent->height - terrain_barrier(terrain, climber->x);
    for (size_t i = 0; i < climber->dim; i++)
        climber->x[i] += climber->step[i] *= ascent->best_size;
    memcpy(climber->point, climber->best_point, target->point_size);
    ascent->height = terrain_height(terrain, climber->point, NULL);
    ascent->recent_gain = ascent->steps ? (ascent->recent_gain + 3 * gain) / 4 : gain;
    ascent->gain_since_survey += gain;
    ascent->steps++;
    ascent->steps_since_survey++;
    ascent->stage = CLIMBER_SLOPING;
    /* Creeping along a hidden wall, or on jitter. */
    if (ascent->recent_gain < terrain->tolerance && gain < 0.01 * ascent->promise) {
        ascent->steps_since_survey -= ascent->steps_since_survey <= 2 ? ascent->steps_since_survey : 0;
        fail(climber, terrain);
    }
}

static bool keep_if_best(Climber *climber, const Terrain *terrain, const Target *target, const Point *point,
                         double size)
{
    Ascent *ascent = &climber->ascent;
    const double total = terrain_height(terrain, point, NULL) + barrier_along(climber, terrain, size);
    if (!(total > ascent->best_total))
        return false;
    ascent->best_total = total;
    ascent->best_size = size;
    memcpy(climber->best_point, point, target->point_size);
    return true;
}

static void take_trials(Climber *climber, const Terrain *terrain, const Target *target, const Point *const *points,
                        size_t count)
{
    Ascent *ascent = &climber->ascent;
    double longest = 0;
    bool improved = false;
    for (size_t t = 0; t < count; t++) {
        improved |= keep_if_best(climber, terrain, target, points[t], trial_size(climber, terrain, t));
        longest = fmax(longest, trial_size(climber, terrain, t));
    }
    const bool exhausted = (ascent->trials += 2) >= MOST_TRIALS;
    const bool go_further = improved && ascent->best_size == longest && longest < longest_size(climber, terrain);
    if (ascent->best_size > 0 && (!go_further || exhausted))
        take_step(climber, terrain, target);
    else if (exhausted)
        fail(climber, terrain);
    else
        ascent->size *= go_further ? 10 : 0.02;
}

static void take_trial(Climber *climber, const Terrain *terrain, const Target *target, const Point *point,
                       double height)
{
    Ascent *ascent = &climber->ascent;
    const bool improved = keep_if_best(climber, terrain, target, point, ascent->size);
    /* A trial costs one call and a gradient many, so the more there are, the more exactly the line is searched. */
    const double next = next_size(climber, terrain, height), close = 1 + 3 / (2.0 + climber->dim);
    const bool near_best = next < close * ascent->size && next > ascent->size / close;
    const bool exhausted = ++ascent->trials >= MOST_TRIALS;
    if (ascent->best_size > 0 && (near_best || !improved || exhausted))
        take_step(climber, terrain, target);
    else if (exhausted)
        fail(climber, terrain);
    else
        ascent->size = ascent->best_size > 0 ? next : fmin(next, ascent->size / 2);
}

static void take_survey(Climber *climber, const Terrain *terrain, const double *heights)
{
    Ascent *ascent = &climber->ascent;
    if (!survey_tell(climber->survey, ascent->height, heights))
        return;
    ascent->surprise =
        survey_result(climber->survey, terrain, climber->x, ascent->height, climber->gradient, climber->curvature);
    const bool drowned = climber->survey->jitter > climber->survey->drop / 20;
    const bool unbounded = isinf(ascent->surprise);
    ascent->surprise = drowned ? INFINITY : ascent->surprise;
    ascent->clean = climber->survey->clean;
    ascent->jitter = fmax(climber->survey->jitter, ascent->jitter / 2);
    g_clear_pointer(&climber->survey, survey_free);
    ascent->surveys++;
    ascent->steps_since_survey = 0;
    ascent->gain_since_survey = 0;
    ascent->borrowed = false;
    if (unbounded && ascent->surveys > 1)
        ascent->stage = CLIMBER_STALLED;
    else
        choose_line(climber, terrain);
}

void climber_tell(Climber *climber, const Terrain *terrain, const Target *target, const Point *const *results,
                  size_t count)
{
    g_autofree double *heights = dense_new(count + 1);
    for (size_t i = 0; i < count; i++)
        heights[i] = terrain_height(terrain, results[i], NULL);
    if (climber->ascent.stage == CLIMBER_SURVEYING)
        take_survey(climber, terrain, heights);
    else if (climber->ascent.stage == CLIMBER_SEARCHING && count > 1)
        take_trials(climber, terrain, target, results, count);
    else if (climber->ascent.stage == CLIMBER_SEARCHING)
        take_trial(climber, terrain, target, results[0], heights[0]);
    else
        take_slope(climber, terrain, heights);
}

void climber_confirm(Climber *climber, const Terrain *terrain)
{
    /* A survey along axes that were far from round is unreliable across the narrow directions. */
    const double tolerable_surprise = 300;
    const int most_confirmations = 3;
    Ascent *ascent = &climber->ascent;
    const bool trusted = ascent->surprise < tolerable_surprise && ascent->gain_since_survey < 1 + climber->dim / 8.0;
    if (trusted || ascent->confirmations++ == most_confirmations) {
        ascent->stage = ascent->surprise < square(tolerable_surprise) ? CLIMBER_SUMMIT : CLIMBER_STALLED;
        return;
    }
    ascent->confirming = true;
    ascent->recent_gain = 0;
    start_survey(climber, terrain);
}

double climber_log_mass(const Climber *climber, const Terrain *terrain)
{
    double log_volume = -INFINITY;
    g_free(terrain_axes(terrain, climber->x, climber->curvature, &log_volume));
    return climber->ascent.height + log_volume + climber->dim * log(2 * M_PI) / 2;
}

double *climber_covariance(const Climber *climber, const Terrain *terrain)
{
    g_autofree double *covariance = dense_copy(climber->curvature, climber->dim * climber->dim);
    terrain_add_barrier(terrain, climber->x, NULL, covariance);
    return dense_invert_symmetric(covariance, climber->dim) ? g_steal_pointer(&covariance) : NULL;
}

double climber_distance(const Climber *climber, const Terrain *terrain, const double *x)
{
    const size_t dim = climber->dim;
    g_autofree double *precision = dense_copy(climber->curvature, dim * dim);
    g_autofree double *offset = dense_new(2 * dim);
    terrain_add_barrier(terrain, climber->x, NULL, precision);
    terrain_difference(terrain, x, climber->x, offset);
    dense_apply(precision, offset, dim, dim, offset + dim);
    return dense_dot(offset, offset + dim, dim);
}

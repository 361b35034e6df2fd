#include "search/bfgs.h"

#include <string.h>

#include "numeric/dense.h"

enum { MOST_TRIALS = 8, MOST_FAILURES = 3 };
/* A step teaches the curvature along one line, so a wide model needs more of them. */
enum { MOST_STEPS = 150, MOST_STEPS_FOR_AN_AXIS = 4 };

/* The shortest differences for the curvature and for the gradient, in standard deviations. */
static const double HESSIAN_STEP = 0.05, SLOPE_STEP = 0.005;

/* A Hessian that jitter has drowned is measured again if its differences can grow this much. */
static const double WORTH_REPEATING = 4;

/* Of the usual tolerance. Along a thin curved ridge, a step promises a small part of what is left to gain. */
static const double POLISHED_SHARE = 0.03;

/* Down an exponential wall, a Newton step gains only one e-fold, and rounding hides every other curvature. So below
 * this log density the first steps follow the gradient, for as long as each leaves at most a share of the depth. */
static const double STEEP_BELOW = -1e5, STEEP_SHARE_LEFT = 0.3;
enum { STEEP_TRIALS = 6 }; /* of 2, 4, 8... e-folds; 2 is the top of a parabola */

/* Differences grow with the jitter, after each failure, which may have been a step in the likelihood, and far from the
 * top, where rounding is larger. */
static double coarsen(const Ascent *ascent, double shortest, double steps_per_root_jitter)
{
    const double distance = sqrt(fmax(ascent->recent_gain, 1e-6 * fabs(ascent->log_density)));
    const double near_top = fmax(shortest * pow(6, ascent->failures), steps_per_root_jitter * sqrt(ascent->jitter));
    return fmax(fmin(near_top, 1 + steps_per_root_jitter / 3), shortest * 0.03 * distance);
}

static double hessian_drop(const Ascent *ascent)
{
    return square(coarsen(ascent, HESSIAN_STEP, 10));
}

static void start_hessian(Bfgs *bfgs, const Objective *objective)
{
    double log_volume = 0;
    double *axes = objective_axes(objective, bfgs->x, bfgs->curvature, &log_volume);
    bfgs->ascent.stage = axes ? BFGS_HESSIAN : BFGS_STALLED;
    if (axes)
        bfgs->hessian = hessian_new(bfgs->dim, axes, hessian_drop(&bfgs->ascent));
}

static Bfgs *allocate(const Objective *objective)
{
    const size_t dim = objective->space->dim;
    Bfgs *bfgs = g_new0(Bfgs, 1);
    bfgs->dim = dim;
    bfgs->point = g_malloc0(objective->point_size);
    bfgs->best_point = g_malloc0(objective->point_size);
    bfgs->x = dense_new(dim);
    bfgs->gradient = dense_new(dim);
    bfgs->curvature = dense_new(dim * dim);
    bfgs->step = dense_new(dim);
    return bfgs;
}

static void begin_ordinary_steps(Bfgs *bfgs, const Objective *objective)
{
    bfgs->ascent.stage = BFGS_GRADIENT;
    if (bfgs->ascent.needs_hessian)
        start_hessian(bfgs, objective);
}

Bfgs *bfgs_new(const Objective *objective, const Point *start, const double *curvature, bool hessian_first)
{
    Bfgs *bfgs = allocate(objective);
    memcpy(bfgs->point, start, objective->point_size);
    memcpy(bfgs->curvature, curvature, objective->space->dim * objective->space->dim * sizeof *curvature);
    bfgs->ascent.stage = BFGS_STEEP_GRADIENT;
    bfgs->ascent.needs_hessian = hessian_first;
    bfgs->ascent.log_density = objective_value(objective, start, bfgs->x);
    bfgs->ascent.borrowed = true;
    bfgs->ascent.promise = bfgs->ascent.surprise = INFINITY;
    if (!(bfgs->ascent.log_density < STEEP_BELOW))
        begin_ordinary_steps(bfgs, objective);
    return bfgs;
}

void bfgs_free(Bfgs *bfgs)
{
    hessian_free(bfgs->hessian);
    FREE_ALL(bfgs->point, bfgs->best_point, bfgs->x, bfgs->gradient, bfgs->curvature, bfgs->step, bfgs);
}

void bfgs_pack(Bfgs **place, const Objective *objective, Pack *pack)
{
    const size_t dim = objective->space->dim;
    Bfgs *bfgs = *place = pack->reading ? allocate(objective) : *place;
    PACK(pack, bfgs->ascent);
    pack_memory(pack, bfgs->point, objective->point_size);
    pack_memory(pack, bfgs->best_point, objective->point_size);
    pack_memory(pack, bfgs->x, dim * sizeof(double));
    pack_memory(pack, bfgs->gradient, dim * sizeof(double));
    pack_memory(pack, bfgs->curvature, dim * dim * sizeof(double));
    pack_memory(pack, bfgs->step, dim * sizeof(double));
    hessian_pack(&bfgs->hessian, dim, pack);
}

Bfgs *bfgs_copy(Bfgs *bfgs, const Objective *objective)
{
    Pack pack = pack_writer();
    bfgs_pack(&bfgs, objective, &pack);
    g_autoptr(GBytes) bytes = pack_finish(&pack);
    pack = pack_reader(bytes);
    bfgs_pack(&bfgs, objective, &pack);
    return bfgs;
}

/* The differences for a gradient, as rows. NULL if the curvature has broken down. */
static double *slope_steps(const Bfgs *bfgs, const Objective *objective)
{
    const size_t dim = bfgs->dim;
    double log_volume = 0;
    double *axes = objective_axes(objective, bfgs->x, bfgs->curvature, &log_volume);
    for (size_t i = 0; axes && i < dim; i++) {
        const double room = objective_room(objective, bfgs->x, axes + i * dim, false);
        const bool is_steep = bfgs->ascent.stage == BFGS_STEEP_GRADIENT;
        const double size = fmin(is_steep ? SLOPE_STEP : coarsen(&bfgs->ascent, SLOPE_STEP, 3), room / 2);
        for (size_t k = 0; k < dim; k++)
            axes[i * dim + k] *= size;
    }
    return axes;
}

static double longest_size(const Bfgs *bfgs, const Objective *objective)
{
    return 0.98 * objective_room(objective, bfgs->x, bfgs->step, false);
}

static const double TRIAL_FACTORS[] = {1, 0.4, 2, 0.12, 4, 0.65, 1.4, 0.03};
enum { FEWEST_HANDS = 4 };

static double trial_size(const Bfgs *bfgs, const Objective *objective, size_t trial)
{
    const double factor = bfgs->ascent.stage == BFGS_STEEP_LINE ? 2 << trial : TRIAL_FACTORS[trial];
    return fmin(factor * bfgs->ascent.size, longest_size(bfgs, objective));
}

void bfgs_ask(Bfgs *bfgs, const Objective *objective, GArray *thetas)
{
    const size_t hands = bfgs->ascent.hands;
    if (bfgs->ascent.stage == BFGS_HESSIAN) {
        hessian_ask(bfgs->hessian, objective, bfgs->x, thetas);
    } else if (bfgs->ascent.stage == BFGS_LINE_SEARCH || bfgs->ascent.stage == BFGS_STEEP_LINE) {
        const size_t trials = bfgs->ascent.stage == BFGS_STEEP_LINE ? STEEP_TRIALS
                              : hands < FEWEST_HANDS                ? 1
                                                                    : MIN(hands, G_N_ELEMENTS(TRIAL_FACTORS));
        for (size_t t = 0; t < trials; t++)
            objective_probe(objective, bfgs->x, trial_size(bfgs, objective, t), bfgs->step, thetas);
    } else {
        g_autofree double *steps = slope_steps(bfgs, objective);
        for (size_t i = 0; steps && i < bfgs->dim; i++)
            objective_probe(objective, bfgs->x, 1, steps + i * bfgs->dim, thetas);
    }
}

static void fail(Bfgs *bfgs, const Objective *objective)
{
    Ascent *ascent = &bfgs->ascent;
    /* Borrowed or updated curvature is the likelier culprit; only a fresh Hessian's failure counts. */
    ascent->failures += ascent->hessians && !ascent->steps_since_hessian;
    if (ascent->failures == MOST_FAILURES)
        ascent->stage = BFGS_STALLED;
    else
        start_hessian(bfgs, objective);
}

static double tolerance_of(const Bfgs *bfgs, const Objective *objective)
{
    return objective->tolerance * (bfgs->ascent.polished ? POLISHED_SHARE : 1);
}

static void choose_line(Bfgs *bfgs, const Objective *objective)
{
    Ascent *ascent = &bfgs->ascent;
    ascent->promise = objective_step(objective, bfgs->x, bfgs->gradient, bfgs->curvature, bfgs->step);
    const double enough = tolerance_of(bfgs, objective) * (1 + bfgs->dim / 8.0) * pow(3, ascent->failures) +
                          bfgs->dim * ascent->jitter / 2;
    if (!isfinite(ascent->promise) || ascent->steps == MAX(MOST_STEPS, MOST_STEPS_FOR_AN_AXIS * (int)bfgs->dim)) {
        ascent->stage = BFGS_STALLED;
    } else if (ascent->promise < (ascent->confirming ? 4 : 1) * enough) {
        ascent->stage = BFGS_ARRIVED;
    } else if (ascent->steps_since_hessian > 8 + (int)bfgs->dim) {
        start_hessian(bfgs, objective);
    } else {
        ascent->stage = BFGS_LINE_SEARCH;
        ascent->size = fmin(1, longest_size(bfgs, objective));
        ascent->best_size = ascent->trials = 0;
        ascent->best_total = ascent->log_density + objective_barrier(objective, bfgs->x);
    }
    ascent->confirming = false;
}

static void choose_steep_line(Bfgs *bfgs, const Objective *objective)
{
    Ascent *ascent = &bfgs->ascent;
    for (size_t i = 0; i < bfgs->dim; i++)
        bfgs->gradient[i] /= -ascent->log_density; /* now in e-folds */
    objective_step(objective, bfgs->x, bfgs->gradient, bfgs->curvature, bfgs->step);
    ascent->stage = BFGS_STEEP_LINE;
    ascent->size = 1 / dense_dot(bfgs->gradient, bfgs->step, bfgs->dim);
    ascent->best_size = 0;
    ascent->best_total = ascent->log_density + objective_barrier(objective, bfgs->x);
    if (!(ascent->size > 0 && isfinite(ascent->size)))
        begin_ordinary_steps(bfgs, objective);
}

/* The BFGS update, scaled where the old curvature has the wrong size, and damped to stay positive definite. */
static void update_curvature(Bfgs *bfgs, const double *new_gradient)
{
    const size_t dim = bfgs->dim;
    g_autofree double *expected = dense_new(dim);
    g_autofree double *seen = dense_new(dim);
    dense_apply(bfgs->curvature, bfgs->step, dim, dim, expected);
    for (size_t i = 0; i < dim; i++)
        seen[i] = bfgs->gradient[i] - new_gradient[i];
    const double expected_curvature = dense_dot(expected, bfgs->step, dim),
                 ratio = dense_dot(seen, bfgs->step, dim) / expected_curvature;
    if (!(expected_curvature > 0 && isfinite(ratio)))
        return;
    const double scale = ratio <= 0 ? 0.5 : bfgs->ascent.borrowed ? ratio : sqrt(CLAMP(ratio, 0.1, 1));
    const double blend = ratio / scale >= 0.2 ? 1 : 0.8 / (1 - ratio / scale);
    for (size_t i = 0; i < dim; i++)
        seen[i] = blend * seen[i] + (1 - blend) * scale * expected[i];
    const double second_derivative = dense_dot(seen, bfgs->step, dim);
    for (size_t i = 0; i < dim; i++)
        for (size_t j = 0; j < dim; j++) {
            double *entry = &bfgs->curvature[i * dim + j];
            *entry = scale * (*entry - expected[i] * expected[j] / expected_curvature) +
                     seen[i] * seen[j] / second_derivative;
        }
    bfgs->ascent.borrowed = false;
}

static void take_slope(Bfgs *bfgs, const Objective *objective, const double *log_densities)
{
    const size_t dim = bfgs->dim;
    g_autofree double *steps = slope_steps(bfgs, objective);
    if (!steps) {
        bfgs->ascent.stage = BFGS_STALLED;
        return;
    }
    g_autofree double *rises = dense_new(dim);
    g_autofree double *gradient = dense_new(dim);
    for (size_t i = 0; i < dim; i++) {
        /* The curvature takes out most of a forward difference's error. Beyond a wall, no slope is assumed. */
        dense_apply(bfgs->curvature, steps + i * dim, dim, dim, gradient);
        const double second_derivative = bfgs->ascent.borrowed ? 0 : dense_dot(gradient, steps + i * dim, dim);
        rises[i] = isfinite(log_densities[i]) ? log_densities[i] - bfgs->ascent.log_density + second_derivative / 2 : 0;
    }
    objective_invert_axes(objective, steps);
    dense_apply(steps, rises, dim, dim, gradient);
    if (bfgs->ascent.steps)
        update_curvature(bfgs, gradient);
    memcpy(bfgs->gradient, gradient, dim * sizeof *gradient);
    (bfgs->ascent.stage == BFGS_STEEP_GRADIENT ? choose_steep_line : choose_line)(bfgs, objective);
}

static double barrier_along(const Bfgs *bfgs, const Objective *objective, double size)
{
    double *x = g_newa(double, bfgs->dim);
    for (size_t i = 0; i < bfgs->dim; i++)
        x[i] = bfgs->x[i] + size * bfgs->step[i];
    return objective_barrier(objective, x);
}

/* The best size, within reach of the last, if the log density is a parabola through that trial. */
static double next_size(const Bfgs *bfgs, const Objective *objective, double log_density)
{
    const Ascent *ascent = &bfgs->ascent;
    const double slope = dense_dot(bfgs->gradient, bfgs->step, bfgs->dim);
    const double second_derivative = (ascent->log_density + slope * ascent->size - log_density) / square(ascent->size);
    if (!isfinite(second_derivative))
        return ascent->size / 3;
    const double reach = ascent->borrowed ? 1e4 : 10, longest = longest_size(bfgs, objective);
    double best = ascent->size / 10, best_value = -INFINITY;
    double size = fmin(reach * ascent->size, longest);
    while (size > ascent->size / 10) {
        const double value = size * (slope - second_derivative * size);
        const double total = value + barrier_along(bfgs, objective, size);
        if (total < best_value)
            break;
        best = size;
        best_value = total;
        size *= 0.99;
    }
    return best;
}

static void move_to_best(Bfgs *bfgs, const Objective *objective)
{
    for (size_t i = 0; i < bfgs->dim; i++)
        bfgs->x[i] += bfgs->step[i] *= bfgs->ascent.best_size;
    memcpy(bfgs->point, bfgs->best_point, objective->point_size);
    bfgs->ascent.log_density = objective_value(objective, bfgs->point, NULL);
}

static void take_step(Bfgs *bfgs, const Objective *objective)
{
    Ascent *ascent = &bfgs->ascent;
    const double gain = ascent->best_total - ascent->log_density - objective_barrier(objective, bfgs->x);
    move_to_best(bfgs, objective);
    ascent->recent_gain = ascent->steps ? (ascent->recent_gain + 3 * gain) / 4 : gain;
    ascent->gain_since_hessian += gain;
    ascent->steps++;
    ascent->steps_since_hessian++;
    ascent->stage = BFGS_GRADIENT;
    /* Creeping along a hidden wall, or on jitter. */
    if (ascent->recent_gain < tolerance_of(bfgs, objective) && gain < 0.01 * ascent->promise) {
        ascent->steps_since_hessian -= ascent->steps_since_hessian <= 2 ? ascent->steps_since_hessian : 0;
        fail(bfgs, objective);
    }
}

static bool keep_if_best(Bfgs *bfgs, const Objective *objective, const Point *point, double size)
{
    Ascent *ascent = &bfgs->ascent;
    const double total = objective_value(objective, point, NULL) + barrier_along(bfgs, objective, size);
    if (!(total > ascent->best_total))
        return false;
    ascent->best_total = total;
    ascent->best_size = size;
    memcpy(bfgs->best_point, point, objective->point_size);
    return true;
}

static void take_trials(Bfgs *bfgs, const Objective *objective, const Point *const *points, size_t count)
{
    Ascent *ascent = &bfgs->ascent;
    double longest = 0;
    bool improved = false;
    for (size_t t = 0; t < count; t++) {
        improved |= keep_if_best(bfgs, objective, points[t], trial_size(bfgs, objective, t));
        longest = fmax(longest, trial_size(bfgs, objective, t));
    }
    const bool exhausted = (ascent->trials += 2) >= MOST_TRIALS;
    const bool go_further = improved && ascent->best_size == longest && longest < longest_size(bfgs, objective);
    if (ascent->best_size > 0 && (!go_further || exhausted))
        take_step(bfgs, objective);
    else if (exhausted)
        fail(bfgs, objective);
    else
        ascent->size *= go_further ? 10 : 0.02;
}

static void take_steep_trials(Bfgs *bfgs, const Objective *objective, const Point *const *points)
{
    Ascent *ascent = &bfgs->ascent;
    const double before = ascent->log_density;
    for (size_t t = 0; t < STEEP_TRIALS; t++)
        keep_if_best(bfgs, objective, points[t], trial_size(bfgs, objective, t));
    if (ascent->best_size > 0)
        move_to_best(bfgs, objective);
    ascent->stage = BFGS_STEEP_GRADIENT;
    if (!(ascent->log_density > before * STEEP_SHARE_LEFT && ascent->log_density < STEEP_BELOW))
        begin_ordinary_steps(bfgs, objective);
}

static void take_trial(Bfgs *bfgs, const Objective *objective, const Point *point, double log_density)
{
    Ascent *ascent = &bfgs->ascent;
    const bool improved = keep_if_best(bfgs, objective, point, ascent->size);
    /* A trial costs one call and a gradient many, so the more there are, the more exactly the line is searched. */
    const double next = next_size(bfgs, objective, log_density), close = 1 + 3 / (2.0 + bfgs->dim);
    const bool near_best = next < close * ascent->size && next > ascent->size / close;
    const bool exhausted = ++ascent->trials >= MOST_TRIALS;
    if (ascent->best_size > 0 && (near_best || !improved || exhausted))
        take_step(bfgs, objective);
    else if (exhausted)
        fail(bfgs, objective);
    else
        ascent->size = ascent->best_size > 0 ? next : fmin(next, ascent->size / 2);
}

static void take_hessian(Bfgs *bfgs, const Objective *objective, const double *log_densities)
{
    Ascent *ascent = &bfgs->ascent;
    if (!hessian_tell(bfgs->hessian, ascent->log_density, log_densities))
        return;
    const bool drowned = bfgs->hessian->jitter > bfgs->hessian->drop / 20;
    ascent->jitter = fmax(bfgs->hessian->jitter, ascent->jitter / 2);
    /* It would show a false needle, and later stencils, scaled to that, would only confirm it. */
    if (drowned && hessian_shrank_in_vain(bfgs->hessian) &&
        hessian_drop(ascent) > WORTH_REPEATING * bfgs->hessian->drop) {
        g_clear_pointer(&bfgs->hessian, hessian_free);
        start_hessian(bfgs, objective);
        return;
    }
    ascent->surprise =
        hessian_result(bfgs->hessian, objective, bfgs->x, ascent->log_density, bfgs->gradient, bfgs->curvature);
    const bool unbounded = isinf(ascent->surprise);
    ascent->surprise = drowned ? INFINITY : ascent->surprise;
    ascent->clean = bfgs->hessian->clean;
    g_clear_pointer(&bfgs->hessian, hessian_free);
    ascent->hessians++;
    ascent->steps_since_hessian = 0;
    ascent->gain_since_hessian = 0;
    ascent->borrowed = false;
    if (unbounded && ascent->hessians > 1)
        ascent->stage = BFGS_STALLED;
    else
        choose_line(bfgs, objective);
}

void bfgs_tell(Bfgs *bfgs, const Objective *objective, const Point *const *results, size_t count)
{
    g_autofree double *log_densities = dense_new(count + 1);
    for (size_t i = 0; i < count; i++)
        log_densities[i] = objective_value(objective, results[i], NULL);
    if (bfgs->ascent.stage == BFGS_HESSIAN)
        take_hessian(bfgs, objective, log_densities);
    else if (bfgs->ascent.stage == BFGS_STEEP_LINE)
        take_steep_trials(bfgs, objective, results);
    else if (bfgs->ascent.stage == BFGS_LINE_SEARCH && count > 1)
        take_trials(bfgs, objective, results, count);
    else if (bfgs->ascent.stage == BFGS_LINE_SEARCH)
        take_trial(bfgs, objective, results[0], log_densities[0]);
    else
        take_slope(bfgs, objective, log_densities);
}

void bfgs_confirm(Bfgs *bfgs, const Objective *objective)
{
    /* A Hessian along axes that were far from round is unreliable across the narrow directions. */
    const double tolerable_surprise = 300;
    const int most_confirmations = 3;
    Ascent *ascent = &bfgs->ascent;
    const bool trusted = ascent->surprise < tolerable_surprise && ascent->gain_since_hessian < 1 + bfgs->dim / 8.0;
    if (trusted || ascent->confirmations++ == most_confirmations) {
        ascent->stage = ascent->surprise < square(tolerable_surprise) ? BFGS_CONVERGED : BFGS_STALLED;
        return;
    }
    ascent->confirming = true;
    ascent->recent_gain = 0;
    start_hessian(bfgs, objective);
}

void bfgs_polish(Bfgs *bfgs, const Objective *objective)
{
    bfgs->ascent.polished = true;
    bfgs->ascent.confirmations = 0;
    choose_line(bfgs, objective);
}

double bfgs_log_mass(const Bfgs *bfgs, const Objective *objective)
{
    double log_volume = -INFINITY;
    g_free(objective_axes(objective, bfgs->x, bfgs->curvature, &log_volume));
    return bfgs->ascent.log_density + log_volume + bfgs->dim * log(2 * M_PI) / 2;
}

double *bfgs_covariance(const Bfgs *bfgs, const Objective *objective)
{
    g_autofree double *covariance = dense_copy(bfgs->curvature, bfgs->dim * bfgs->dim);
    objective_add_barrier(objective, bfgs->x, NULL, covariance);
    return dense_invert_symmetric(covariance, bfgs->dim) ? g_steal_pointer(&covariance) : NULL;
}

double bfgs_distance(const Bfgs *bfgs, const Objective *objective, const double *x)
{
    const size_t dim = bfgs->dim;
    g_autofree double *precision = dense_copy(bfgs->curvature, dim * dim);
    g_autofree double *offset = dense_new(2 * dim);
    objective_add_barrier(objective, bfgs->x, NULL, precision);
    objective_difference(objective, x, bfgs->x, offset);
    dense_apply(precision, offset, dim, dim, offset + dim);
    return dense_dot(offset, offset + dim, dim);
}

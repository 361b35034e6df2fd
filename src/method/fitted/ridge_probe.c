/* A fit can stop short on a thin ridge that curves away, where neither a mixture nor a surrogate can guess its course.
 * The known points then end abruptly, while still high. So do those at a real edge, and a climb tells the two apart:
 * tilted towards that end, it follows the ridge with the likelihood's own gradients. */
#include <stddef.h>
#include <string.h>

#include "method/fitted/internal.h"
#include "method/fitted/tuning.h"
#include "numeric/dense.h"
#include "search/landscape.h"

/* In widths of the posterior. Climbs start from the typical points that stand before a gap, unless they are far out.
 * The high points reach further than those do, and the end is abrupt if that is by little. */
static const double LEAST_GAP = 0.3, FAR_OUT = 3, ABRUPT_END = 0.3;
/* Of a log marginal density from its top. A climb ends where a normal's has fallen at three standard deviations, and
 * what it finds with under 0.5% of the mass beyond it is not worth more rounds of the fit, unless it leapt to get
 * there. */
static const double DEEPEST_FALL = 4.5, WEIGHTY_FALL = 3.3;
/* Off the ridge, its bend passes for curvature along it, so that a step promises very little. */
static const double TOLERANCE = 2e-4;
/* A point is neglected if its log importance weight is so much above the median of the typical points'. */
static const double NEGLECT = 3;
/* Of the search's weight, what the points around one step get, so that the mixture keeps a part there. */
static const double STEP_SHARE = 0.04;
enum {
    MOST_PARAMETERS = 12, /* the climbs' calls grow as the square of their number */
    MOST_WEIGHED = 2000,  /* enough for a median */
    MOST_STEPS = 40,      /* the next opening goes on from there */
    SETTLING_STEPS = 2,   /* from a restart, which is off the ridge */
    POINTS_AROUND_FOR_AN_AXIS = 4,
};

static void clear_climb(void *climb)
{
    bfgs_free(((RidgeClimb *)climb)->bfgs);
}

RidgeProbe ridge_probe_new(const Target *target)
{
    GArray *climbs = g_array_new(FALSE, TRUE, sizeof(RidgeClimb));
    g_array_set_clear_func(climbs, clear_climb);
    Objective objective = objective_new(target);
    objective.tolerance = TOLERANCE;
    return (RidgeProbe){objective, .climbs = climbs, .finds = g_array_new(FALSE, FALSE, target->point_size)};
}

void ridge_probe_clear(RidgeProbe *probe)
{
    g_array_unref(probe->climbs);
    g_array_unref(probe->finds);
    objective_clear(&probe->objective);
}

void ridge_probe_pack(RidgeProbe *probe, Pack *pack)
{
    unsigned count = probe->climbs->len;
    PACK(pack, probe->log_weight_limit);
    PACK(pack, probe->has_news);
    PACK(pack, count);
    for (unsigned c = 0; c < count && !pack->overrun; c++) {
        RidgeClimb *climb =
            &g_array_index(pack->reading ? g_array_set_size(probe->climbs, c + 1) : probe->climbs, RidgeClimb, c);
        pack_memory(pack, climb, offsetof(RidgeClimb, bfgs));
        bfgs_pack(&climb->bfgs, &probe->objective, pack);
    }
    pack_array(pack, probe->finds);
}

static const Objective *tilted(RidgeProbe *probe, const RidgeClimb *climb)
{
    probe->objective.tilt = climb->tilt;
    return &probe->objective;
}

/* Returns false if the mixture has no shape to lend it there. */
static bool start_climb(RidgeProbe *probe, const Learner *learner, size_t row, RidgeClimb *climb)
{
    const Proposal *proposal = learner->proposal;
    const double *x = weighted_row(learner->values, row);
    g_autofree double *curvature = mixture_nearest_precision(proposal->mixture, x);
    g_autofree Point *start = g_malloc0(proposal->target->point_size);
    start->log_likelihood = weighted_weights(learner->values)[row] - space_to_theta(proposal->space, x, start->theta);
    climb->bfgs = curvature ? bfgs_new(tilted(probe, climb), start, curvature, true) : NULL;
    return climb->bfgs;
}

static bool is_typical(const Learner *learner, double value)
{
    return value > learner->typical - 1;
}

static double log_weight(const Learner *learner, const double *x, double value)
{
    const Proposal cold = learner_cold_proposal(learner);
    Weighing weighing;
    proposal_weigh(&cold, x, 1, &weighing);
    return value - proposal_log_density(&cold, &weighing);
}

static double log_weight_limit(const Learner *learner)
{
    const size_t count = weighted_count(learner->values);
    g_autofree double *weights = dense_new(count);
    size_t used = 0;
    for (size_t row = 0; row < count; row += 1 + count / MOST_WEIGHED)
        if (is_typical(learner, weighted_weights(learner->values)[row]))
            weights[used++] =
                log_weight(learner, weighted_row(learner->values, row), weighted_weights(learner->values)[row]);
    return used ? dense_median(weights, used) + NEGLECT : INFINITY;
}

static GPtrArray *neglected_finds(const RidgeProbe *probe, const Learner *learner)
{
    g_autofree double *x = dense_new(learner->values->dim);
    GPtrArray *neglected = g_ptr_array_new();
    for (size_t f = 0; f < probe->finds->len; f++) {
        Point *point = (Point *)(probe->finds->data + f * learner->context->target->point_size);
        const double value = proposal_locate_point(learner->proposal, point, x);
        if (log_weight(learner, x, value) > probe->log_weight_limit)
            g_ptr_array_add(neglected, point);
    }
    return neglected;
}

static void open_end(RidgeProbe *probe, const Learner *learner, size_t end, double centre, double width)
{
    const WeightedPoints *values = learner->values;
    const Axis *axis = &learner->proposal->space->axes[end / 2];
    g_autofree size_t *rows = g_new(size_t, weighted_count(values));
    const size_t count = learner_outermost(learner, end, weighted_count(values), rows);
    const bool is_rugged = learner->proposal->marginals || probe->finds->len;
    double beyond = axis->kind != AXIS_PLAIN ? INFINITY : end % 2 ? axis->upper : -axis->lower;
    for (size_t k = 0; k < count; k++) {
        if (!is_typical(learner, weighted_weights(values)[rows[k]]))
            continue;
        const double reach = reach_towards(end, weighted_row(values, rows[k]));
        const bool is_abrupt = reach_towards(end, weighted_row(values, rows[0])) - reach < ABRUPT_END * width;
        RidgeClimb climb = {.tilt = tilt_towards(end, width),
                            .centre = centre,
                            .width = width,
                            .last_high = (reach - centre) / width,
                            .fall = INFINITY};
        if (beyond - reach > LEAST_GAP * width && fabs(reach - centre) < FAR_OUT * width && (is_abrupt || is_rugged) &&
            start_climb(probe, learner, rows[k], &climb))
            g_array_append_val(probe->climbs, climb);
        beyond = reach;
    }
}

void ridge_probe_open(RidgeProbe *probe, const Learner *learner)
{
    const Proposal *proposal = learner->proposal;
    const size_t dim = proposal->space->dim;
    probe->has_news = false;
    if (dim > MOST_PARAMETERS ||
        !(learner_is_curved(learner) || (proposal->marginals && !(learner->error < FINE_ERROR))))
        return;
    g_autofree double *mean = dense_new(dim), *covariance = dense_new(dim * dim);
    mixture_moments(proposal->mixture, -1, mean, covariance);
    probe->log_weight_limit = log_weight_limit(learner);
    for (size_t end = 0; end < 2 * dim; end++)
        if (proposal->space->axes[end / 2].kind != AXIS_PERIODIC)
            open_end(probe, learner, end, reach_towards(end, mean), sqrt(covariance[end / 2 * (dim + 1)]));
}

/* Draws across the ridge, by the climb's curvature, and along it only as far as the step went. */
static void ask_around(const Bfgs *bfgs, const Objective *objective, Random *random, GArray *thetas)
{
    const size_t dim = bfgs->dim;
    g_autofree double *curvature = dense_copy(bfgs->curvature, dim * dim), *work = dense_new(2 * dim);
    dense_apply(curvature, bfgs->step, dim, dim, work);
    const double length = dense_dot(work, bfgs->step, dim), narrowing = fmax(4 / length - 1, 0) / length;
    for (size_t i = 0; i < dim * dim; i++)
        curvature[i] += narrowing * work[i / dim] * work[i % dim];
    g_autofree double *axes = objective_axes(objective, bfgs->x, curvature, &(double){0});
    for (size_t p = 0; axes && p < POINTS_AROUND_FOR_AN_AXIS * dim; p++) {
        random_normals(random, work, dim);
        dense_apply_transposed(axes, work, dim, dim, work + dim);
        objective_probe(objective, bfgs->x, 1, work + dim, thetas);
    }
}

/* A climb stalls at a sharp corner of the ridge, and leaps over all the mass of a straight stretch. After either it
 * starts once more, from a little further along its axis and under a milder tilt. */
static void ask_restart(const RidgeClimb *climb, const Objective *objective, GArray *thetas)
{
    g_autofree double *step = dense_new(climb->bfgs->dim);
    step[climb->tilt.axis] = copysign(LEAST_GAP * climb->width, climb->tilt.slope);
    if (objective_room(objective, climb->bfgs->x, step, false) > 1)
        objective_probe(objective, climb->bfgs->x, 1, step, thetas);
}

static void restart(RidgeProbe *probe, RidgeClimb *climb, const Point *start)
{
    /* This tilt holds a normal posterior a little beyond the last high place. */
    climb->tilt.slope = copysign((fmax(climb->last_high, 0) + LEAST_GAP) / climb->width, climb->tilt.slope);
    const size_t dim = climb->bfgs->dim;
    g_autofree double *curvature = dense_new(dim * dim);
    for (size_t i = 0; i < dim; i++) /* the old direction would lead back */
        curvature[i * (dim + 1)] = climb->bfgs->curvature[i * (dim + 1)];
    bfgs_free(climb->bfgs);
    climb->bfgs = bfgs_new(tilted(probe, climb), start, curvature, true);
    climb->fall = INFINITY;
    climb->stage = RIDGE_RESTARTED;
}

size_t ridge_probe_plan(RidgeProbe *probe, Learner *learner, Round *round)
{
    const MethodContext *context = learner->context;
    const size_t dim = context->target->dim;
    g_autoptr(GArray) thetas = g_array_new(FALSE, FALSE, sizeof(double));
    for (unsigned c = 0; c < probe->climbs->len; c++) {
        RidgeClimb *climb = &g_array_index(probe->climbs, RidgeClimb, c);
        const size_t before = thetas->len;
        if (climb->stage == RIDGE_RESTARTING)
            ask_restart(climb, &probe->objective, thetas);
        else
            bfgs_ask(climb->bfgs, tilted(probe, climb), thetas);
        climb->asked = (thetas->len - before) / dim;
        if (climb->has_found)
            ask_around(climb->bfgs, &probe->objective, &learner->random, thetas);
        climb->around = (thetas->len - before) / dim - climb->asked;
    }
    if (thetas->len)
        round_set_points(round, "fit", context, thetas);
    else
        g_array_set_size(probe->climbs, 0);
    return thetas->len / dim;
}

static void take_around(const RidgeClimb *climb, Learner *learner, size_t first)
{
    g_autofree double *x = dense_new(learner->values->dim);
    const double weight =
        STEP_SHARE * fmax(weighted_total(learner->context->landscape->points), 1) / (double)climb->around;
    for (size_t row = first; row < first + climb->around; row++) {
        const Point *point = points_at(learner->context->points, row);
        if (!isfinite(point_log_density(point)))
            continue;
        const double value = proposal_locate_point(learner->proposal, point, x);
        weighted_add(learner->values, x, value);
        if (learner_is_high(learner, value))
            weighted_add(learner->searched, x, weight);
    }
}

/* By Laplace's approximation across the ridge, since the neck of a funnel is high but holds no mass. */
static double marginal_fall(const RidgeProbe *probe, const RidgeClimb *climb, const Learner *learner)
{
    const Bfgs *bfgs = climb->bfgs;
    const size_t axis = climb->tilt.axis;
    g_autofree double *covariance = bfgs_covariance(bfgs, &probe->objective);
    if (!covariance)
        return INFINITY;
    const double log_mass = bfgs_log_mass(bfgs, &probe->objective) - climb->tilt.slope * bfgs->x[axis];
    return learner->log_mass - log_mass + log(sqrt(covariance[axis * (bfgs->dim + 1)]) / climb->width);
}

/* Returns false once the ridge has fallen far enough. */
static bool judge_step(RidgeProbe *probe, RidgeClimb *climb, Learner *learner, const double *x, double value)
{
    const double before = climb->fall, fall = climb->fall = marginal_fall(probe, climb, learner);
    const bool is_settling = climb->stage == RIDGE_RESTARTED && climb->bfgs->ascent.steps <= SETTLING_STEPS;
    if (fall > DEEPEST_FALL && !(fall < before) && !is_settling)
        return false;
    climb->has_found = log_weight(learner, x, value) > probe->log_weight_limit;
    if (climb->has_found)
        weighted_add(learner->values, x, value);
    if (climb->has_found && fall < (climb->stage == RIDGE_RESTARTED ? DEEPEST_FALL : WEIGHTY_FALL)) {
        probe->has_news = true;
        g_array_append_vals(probe->finds, climb->bfgs->point, 1);
    }
    return true;
}

/* Returns whether it goes on. */
static bool take_results(RidgeProbe *probe, RidgeClimb *climb, Learner *learner, size_t first)
{
    g_autofree const Point **results = g_new(const Point *, climb->asked + 1);
    for (size_t i = 0; i < climb->asked; i++)
        results[i] = points_at(learner->context->points, first + i);
    Bfgs *bfgs = climb->bfgs;
    climb->has_found = false;
    if (climb->stage == RIDGE_RESTARTING) {
        const bool is_allowed = climb->asked && isfinite(point_log_density(results[0]));
        if (is_allowed)
            restart(probe, climb, results[0]);
        return is_allowed;
    }
    const int steps = bfgs->ascent.steps;
    bfgs_tell(bfgs, tilted(probe, climb), results, climb->asked);
    g_autofree double *x = dense_new(bfgs->dim);
    const double value = proposal_locate_point(learner->proposal, bfgs->point, x);
    const bool has_fallen = bfgs->ascent.steps > steps && !judge_step(probe, climb, learner, x, value);
    const double widths = (copysign(1, climb->tilt.slope) * bfgs->x[climb->tilt.axis] - climb->centre) / climb->width;
    const bool is_high = is_typical(learner, value);
    if (is_high || (bfgs->ascent.steps && climb->fall < WEIGHTY_FALL))
        climb->last_high = widths;
    if (bfgs->ascent.steps >= MOST_STEPS)
        return false;
    if (bfgs_is_moving(bfgs) && !has_fallen)
        return true;
    const bool has_leapt = widths > climb->last_high + 1 && log_weight(learner, x, value) > probe->log_weight_limit;
    if (climb->stage == RIDGE_RESTARTED || !(is_high || has_leapt))
        return false;
    climb->stage = RIDGE_RESTARTING;
    return true;
}

void ridge_probe_learn(RidgeProbe *probe, Learner *learner)
{
    for (size_t c = 0, row = 0; c < probe->climbs->len;) {
        RidgeClimb *climb = &g_array_index(probe->climbs, RidgeClimb, c);
        const bool goes_on = take_results(probe, climb, learner, row);
        take_around(climb, learner, row + climb->asked);
        row += climb->asked + climb->around;
        c += goes_on;
        if (!goes_on)
            g_array_remove_index(probe->climbs, c);
    }
}

void ridge_probe_place_chains(const RidgeProbe *probe, const Learner *learner, Walker *walkers)
{
    g_autoptr(GPtrArray) neglected = neglected_finds(probe, learner);
    const size_t moved = MIN(neglected->len, (size_t)(learner->context->chains + 1) / 2);
    for (size_t c = 0; c < moved; c++)
        memcpy(walkers[c].point, neglected->pdata[(2 * c + 1) * neglected->len / (2 * moved)],
               learner->context->target->point_size);
}

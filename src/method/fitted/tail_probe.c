#include "method/fitted/tail_probe.h"

#include <gsl/gsl_sort.h>
#include <string.h>

#include "method/fitted/surrogate_hmc.h"
#include "sampler/probe.h"
#include "numeric/dense.h"
#include "sampler/starts.h"

enum {
    USUAL_POINTS = 48, /* in a round; more if that gives an end fewer than two */
    MOST_STARTS = 4,
    GLIDES = 8,
    MOST_ROUNDS = 8,
    ROUNDS_FOR_A_WALL = 2, /* one that is not flat will never be learned */
};

/* In standard deviations: how far the tilt would move a normal posterior. */
static const double REACH = 4;
/* And how far a round must get beyond the last for another to follow. */
static const double ADVANCE = 0.25;
/* Probes go this far below the floor, since a surrogate falls too soon where it has no points. */
static const double DEPTH = 3;
static const double ROUGH_ERROR = 0.4;

Frontier frontier_new(void)
{
    return (Frontier){0, false, g_array_new(FALSE, FALSE, sizeof(size_t)), g_array_new(FALSE, FALSE, sizeof(size_t))};
}

void frontier_clear(Frontier *frontier)
{
    g_array_unref(frontier->open);
    g_array_unref(frontier->asked);
}

void frontier_pack(Frontier *frontier, Pack *pack)
{
    PACK(pack, frontier->rounds);
    PACK(pack, frontier->revised);
    pack_array(pack, frontier->open);
    pack_array(pack, frontier->asked);
}

void frontier_open(Frontier *frontier, const Learner *learner)
{
    const Space *space = learner->proposal->space;
    frontier->rounds = 0;
    frontier->revised = false;
    g_array_set_size(frontier->open, 0);
    /* Such a surrogate could not afford to bend even in the bulk, and its proposal stays heated instead. */
    if (!learner_is_curved(learner) && learner->error > ROUGH_ERROR)
        return;
    for (size_t end = 0; end < 2 * space->dim; end++)
        if (space->axes[end / 2].kind != AXIS_PERIODIC)
            g_array_append_val(frontier->open, end);
}

static double reach_towards(size_t end, const double *x)
{
    return end % 2 ? x[end / 2] : -x[end / 2];
}

static double width_towards(size_t end, const Surrogate *surrogate)
{
    const double *row = surrogate->factor + end / 2 * surrogate->dim;
    return sqrt(dense_dot(row, row, surrogate->dim));
}

static bool is_high(const Learner *learner, double value)
{
    return value > learner->floor + 2;
}

/* The high points that lie furthest towards an end. Returns how many. */
static size_t outermost_points(const Learner *learner, size_t end, size_t most, size_t *rows)
{
    const Swarm *known = learner->values;
    g_autofree double *reaches = dense_new(swarm_count(known));
    size_t high = 0;
    for (size_t i = 0; i < swarm_count(known); i++) {
        reaches[i] = is_high(learner, swarm_weights(known)[i]) ? reach_towards(end, swarm_row(known, i)) : -INFINITY;
        high += isfinite(reaches[i]);
    }
    gsl_sort_largest_index(rows, MIN(most, high), reaches, 1, swarm_count(known));
    return MIN(most, high);
}

/* Glides on the surrogate posterior, tilted towards an end, and leaves x at the furthest place. Returns whether it
 * moved. */
static bool venture(Learner *learner, const Proposal *proposal, size_t end, double *x)
{
    const size_t dim = proposal->target->dim;
    Weighing here;
    proposal_weigh(proposal, x, 1, &here);
    const Surrogate *surrogate = proposal->surrogates[proposal_region(proposal, here.mode)];
    if (!surrogate || !(here.lift > 0))
        return false;
    Tilt tilt = {end / 2, (end % 2 ? REACH : -REACH) / width_towards(end, surrogate)};
    g_autofree double *place = dense_copy(x, dim), *trial = dense_new(dim);
    double outermost = -INFINITY;
    /* Tails are stiffer than the bulk that tuned the step. */
    Proposal careful = *proposal;
    careful.glide_step /= 2;
    for (int step = 0; step < GLIDES; step++) {
        Weighing there = here;
        memcpy(trial, place, dim * sizeof *x);
        glide(&careful, tilt, &learner->random, trial, &there);
        if (there.log_mixture == here.log_mixture) {
            careful.glide_step *= 0.7;
            continue;
        }
        /* A tail heavier than a normal's gives way too easily. */
        if (there.log_surrogate < learner->floor - DEPTH) {
            tilt.slope *= 0.7;
            continue;
        }
        memcpy(place, trial, dim * sizeof *x);
        here = there;
        if (reach_towards(end, place) > outermost) {
            outermost = reach_towards(end, place);
            memcpy(x, place, dim * sizeof *x);
        }
    }
    return isfinite(outermost);
}

static Proposal unheated(const Learner *learner)
{
    Proposal proposal = learner_cold_proposal(learner);
    proposal.heat = 0;
    return proposal;
}

size_t frontier_plan(Frontier *frontier, Learner *learner, const MethodContext *context, Round *round)
{
    const Proposal proposal = unheated(learner);
    if (!frontier->open->len || frontier->rounds >= MOST_ROUNDS || !proposal_has_surrogate(&proposal))
        return 0;
    const size_t dim = context->target->dim, each = CLAMP(USUAL_POINTS / frontier->open->len, 2, USUAL_POINTS / 2);
    g_autoptr(GArray) thetas = g_array_new(FALSE, FALSE, sizeof(double));
    g_autofree double *x = dense_new(dim), *theta = dense_new(dim);
    size_t starts[MOST_STARTS];
    g_array_set_size(frontier->asked, 0);
    for (unsigned e = 0; e < frontier->open->len; e++) {
        const size_t end = g_array_index(frontier->open, size_t, e);
        const size_t count = outermost_points(learner, end, MIN(each, MOST_STARTS), starts);
        for (size_t p = 0; count && p < each; p++) {
            memcpy(x, swarm_row(learner->values, starts[p % count]), dim * sizeof *x);
            if (!venture(learner, &proposal, end, x))
                continue;
            space_to_theta(proposal.space, x, theta);
            g_array_append_vals(thetas, theta, dim);
            g_array_append_val(frontier->asked, end);
        }
    }
    if (thetas->len)
        round_set_probes(round, "fit", context, thetas);
    return frontier->asked->len;
}

/* A surrogate that is too low hides mass. One that is too high only hints that the ridge has turned. */
static bool is_surprise(const Frontier *frontier, const Learner *learner, double value, double prediction)
{
    if (!isfinite(value))
        return frontier->rounds < ROUNDS_FOR_A_WALL;
    const double excess = fmax(value, learner->floor) - fmax(prediction, learner->floor);
    const double tolerated = 0.2 + 3 * learner->error;
    return excess > tolerated || excess < -3 * tolerated;
}

/* Whether a high point lies well beyond all that were known, so that the tail may go further yet. */
static bool is_advance(const Learner *learner, const Surrogate *surrogate, size_t end, const double *x, double value)
{
    size_t known = 0;
    if (!surrogate || !is_high(learner, value) || !outermost_points(learner, end, 1, &known))
        return false;
    const double gain = reach_towards(end, x) - reach_towards(end, swarm_row(learner->values, known));
    return gain > ADVANCE * width_towards(end, surrogate);
}

void frontier_learn(Frontier *frontier, Learner *learner, const MethodContext *context, const Walker *walkers)
{
    const Proposal proposal = unheated(learner);
    g_autofree double *x = dense_new(context->target->dim);
    g_autoptr(Swarm) found = swarm_new(context->target->dim);
    size_t latest = SIZE_MAX;
    bool surprised = false;
    g_array_set_size(frontier->open, 0);
    for (unsigned row = 0; row < frontier->asked->len; row++) {
        const Point *point = probe_result(context->target, walkers, context->chains, row, NULL);
        if (!isfinite(point->log_prior))
            continue;
        const double value = point_log_density(point) + space_from_theta(proposal.space, point->theta, x);
        swarm_add(found, x, value);
        Weighing weighing;
        proposal_weigh(&proposal, x, 1, &weighing);
        const Surrogate *surrogate = proposal.surrogates[proposal_region(&proposal, weighing.mode)];
        const size_t end = g_array_index(frontier->asked, size_t, row);
        const bool surprise = is_surprise(frontier, learner, value, weighing.log_surrogate);
        surprised |= surprise;
        if (end != latest && (surprise || is_advance(learner, surrogate, end, x, value))) {
            g_array_append_val(frontier->open, end);
            latest = end;
        }
    }
    for (size_t i = 0; i < swarm_count(found); i++)
        swarm_add(learner->values, swarm_row(found, i), swarm_weights(found)[i]);
    learner->frontier_values += swarm_count(found);
    frontier->rounds++;
    frontier->revised |= surprised;
    if (surprised)
        learner_revise_surrogates(learner);
}

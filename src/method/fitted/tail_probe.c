#include "method/fitted/internal.h"

#include <gsl/gsl_sort.h>
#include <string.h>

#include "method/fitted/tuning.h"
#include "numeric/dense.h"

enum {
    USUAL_POINTS = 48, /* in a round; more if that gives an end fewer than two */
    /* After a round that found hidden mass. A fit learns the course of a thin ridge only from many points on it. */
    POINTS_FOR_AN_AXIS = 10,
    MOST_POINTS_TO_LEARN = 128,
    MOST_STARTS = 4,
    HMC_MOVES = 8,
    MOST_ROUNDS = 8,
    ROUNDS_FOR_A_WALL = 2, /* one that is not flat will never be learned, so stray probes count only so long */
    ROUNDS_ALONG_A_WALL =
        3, /* after a ridge has run into one: the tail may turn there, where no surrogate expects it */
};

/* In standard deviations, how far a round must get beyond the last for another to follow. */
static const double ADVANCE = 0.25;
/* Probes go this far below the floor, since a surrogate falls too soon where it has no points. */
static const double DEPTH = 3;
/* A high point is hidden if the surrogates put it this much too low. Chains would seldom come there. */
static const double HIDING_ERROR = 2;
static const double UNFINISHED_SHARE = 0.03; /* of the last round's probes */

TailProbe tail_probe_new(void)
{
    return (TailProbe){.open = g_array_new(FALSE, FALSE, sizeof(size_t)),
                       .asked = g_array_new(FALSE, FALSE, sizeof(size_t)),
                       .open_until = g_array_new(FALSE, TRUE, sizeof(int))};
}

void tail_probe_clear(TailProbe *tail_probe)
{
    g_array_unref(tail_probe->open);
    g_array_unref(tail_probe->asked);
    g_array_unref(tail_probe->open_until);
}

void tail_probe_pack(TailProbe *tail_probe, Pack *pack)
{
    PACK(pack, tail_probe->rounds);
    PACK(pack, tail_probe->revised);
    PACK(pack, tail_probe->reopened);
    PACK(pack, tail_probe->hidden);
    PACK(pack, tail_probe->doubted);
    pack_array(pack, tail_probe->open);
    pack_array(pack, tail_probe->asked);
    pack_array(pack, tail_probe->open_until);
}

static void open_all_ends(TailProbe *tail_probe, const Space *space)
{
    g_array_set_size(tail_probe->open, 0);
    for (size_t end = 0; end < 2 * space->dim; end++)
        if (space->axes[end / 2].kind != AXIS_PERIODIC)
            g_array_append_val(tail_probe->open, end);
}

void tail_probe_open(TailProbe *tail_probe, const Learner *learner)
{
    const Space *space = learner->proposal->space;
    tail_probe->rounds = 0;
    tail_probe->revised = tail_probe->reopened = false;
    tail_probe->hidden = 0;
    tail_probe->doubted = (DoubtedAxes){0};
    g_array_set_size(tail_probe->open, 0);
    g_array_set_size(g_array_set_size(tail_probe->open_until, 0), 2 * space->dim);
    /* Such a surrogate could not afford to bend even in the bulk, and its proposal stays heated instead. */
    if (learner_is_curved(learner) || !(learner->error > ROUGH_ERROR))
        open_all_ends(tail_probe, space);
}

static double width_towards(size_t end, const Surrogate *surrogate)
{
    const double *row = surrogate->factor + end / 2 * surrogate->dim;
    return sqrt(dense_dot(row, row, surrogate->dim));
}

/* Surrogate HMC moves on the surrogate posterior, tilted towards an end, and leaves x at the furthest place. Returns
 * whether it moved. */
static bool venture(Learner *learner, const Proposal *proposal, size_t end, double *x)
{
    const size_t dim = proposal->target->dim;
    Weighing here;
    proposal_weigh(proposal, x, 1, &here);
    const Surrogate *surrogate = proposal_surrogate(proposal, here.mode);
    if (!surrogate || !(here.lift > 0))
        return false;
    Tilt tilt = tilt_towards(end, width_towards(end, surrogate));
    g_autofree double *place = dense_copy(x, dim), *trial = dense_new(dim);
    double outermost = -INFINITY;
    /* Tails are stiffer than the bulk that tuned the step. */
    Proposal careful = *proposal;
    careful.hmc_step /= 2;
    for (int step = 0; step < HMC_MOVES; step++) {
        Weighing there = here;
        memcpy(trial, place, dim * sizeof *x);
        surrogate_hmc(&careful, tilt, &learner->random, trial, &there);
        if (there.log_mixture == here.log_mixture) {
            careful.hmc_step *= 0.7;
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

size_t tail_probe_plan(TailProbe *tail_probe, Learner *learner, const MethodContext *context, Round *round)
{
    const Proposal proposal = unheated(learner);
    if (!tail_probe->open->len || tail_probe->rounds >= MOST_ROUNDS || !proposal_has_surrogate(&proposal))
        return 0;
    const size_t dim = context->target->dim;
    const size_t points =
        tail_probe->hidden ? CLAMP(POINTS_FOR_AN_AXIS * dim, USUAL_POINTS, MOST_POINTS_TO_LEARN) : USUAL_POINTS;
    const size_t each = CLAMP(points / tail_probe->open->len, 2, USUAL_POINTS / 2);
    g_autoptr(GArray) thetas = g_array_new(FALSE, FALSE, sizeof(double));
    g_autofree double *x = dense_new(dim), *theta = dense_new(dim);
    size_t starts[MOST_STARTS];
    g_array_set_size(tail_probe->asked, 0);
    for (unsigned e = 0; e < tail_probe->open->len && !is_overdue(context->overdue); e++) {
        const size_t end = g_array_index(tail_probe->open, size_t, e);
        const size_t count = learner_outermost(learner, end, MIN(each, MOST_STARTS), starts);
        for (size_t p = 0; count && p < each; p++) {
            memcpy(x, weighted_row(learner->values, starts[p % count]), dim * sizeof *x);
            if (!venture(learner, &proposal, end, x))
                continue;
            space_to_theta(proposal.space, x, theta);
            g_array_append_vals(thetas, theta, dim);
            g_array_append_val(tail_probe->asked, end);
        }
    }
    if (thetas->len)
        round_set_points(round, "fit", context, thetas);
    return tail_probe->asked->len;
}

/* Whether most of an end's probes fell beyond a wall, so that they tell nothing of a tail that runs along it. */
static bool is_mostly_walled(const TailProbe *tail_probe, const Points *results, size_t end)
{
    int balance = 0;
    for (unsigned row = 0; row < tail_probe->asked->len; row++)
        if (g_array_index(tail_probe->asked, size_t, row) == end)
            balance += isfinite(points_at(results, row)->log_likelihood) ? -1 : 1;
    return balance > 0;
}

/* A surrogate that is too low hides mass. One that is too high only hints that the ridge has turned. */
static bool is_surprise(const Learner *learner, double value, double prediction)
{
    const double excess = fmax(value, learner->floor) - fmax(prediction, learner->floor);
    const double tolerated = 0.2 + 3 * fmin(learner->error, ROUGH_ERROR);
    return excess > tolerated || excess < -3 * tolerated;
}

/* Whether a high point lies well beyond all that were known, so that the tail may go further yet. */
static bool is_advance(const Learner *learner, const Surrogate *surrogate, size_t end, const double *x, double value)
{
    size_t known = 0;
    if (!surrogate || !learner_is_high(learner, value) || !learner_outermost(learner, end, 1, &known))
        return false;
    const double gain = reach_towards(end, x) - reach_towards(end, weighted_row(learner->values, known));
    return gain > ADVANCE * width_towards(end, surrogate);
}

/* Towards its bound, a logarithm's likelihood levels off, which a rough surrogate is slow to learn. */
static void doubt_end(DoubtedAxes *doubted, const Learner *learner, const Surrogate *surrogate, size_t end)
{
    bool is_new = end % 2 == 0 && learner->proposal->space->axes[end / 2].kind != AXIS_PLAIN;
    for (size_t k = 0; k < doubted->count; k++)
        is_new &= doubted->axes[k] != end / 2;
    if (!is_new || !surrogate || learner->error < DOUBTED_ERROR || doubted->count == MOST_DOUBTED_AXES)
        return;
    doubted->axes[doubted->count] = end / 2;
    doubted->widths[doubted->count++] = width_towards(end, surrogate);
}

void tail_probe_learn(TailProbe *tail_probe, Learner *learner, const MethodContext *context)
{
    const Proposal proposal = unheated(learner);
    g_autofree double *x = dense_new(context->target->dim);
    g_autoptr(WeightedPoints) found = weighted_new(context->target->dim);
    size_t latest = SIZE_MAX;
    bool surprised = false;
    tail_probe->hidden = 0;
    g_array_set_size(tail_probe->open, 0);
    for (unsigned row = 0; row < tail_probe->asked->len; row++) {
        const Point *point = points_at(context->points, row);
        if (!isfinite(point->log_prior))
            continue;
        const double value = proposal_locate_point(&proposal, point, x);
        weighted_add(found, x, value);
        Weighing weighing;
        proposal_weigh(&proposal, x, 1, &weighing);
        const Surrogate *surrogate = proposal_surrogate(&proposal, weighing.mode);
        const size_t end = g_array_index(tail_probe->asked, size_t, row);
        const bool is_walled = !isfinite(value) && is_mostly_walled(tail_probe, context->points, end);
        const bool surprise = isfinite(value) ? is_surprise(learner, value, weighing.log_surrogate)
                                              : is_walled || tail_probe->rounds < ROUNDS_FOR_A_WALL;
        surprised |= surprise;
        tail_probe->hidden +=
            surrogate && learner_is_high(learner, value) && value > weighing.log_surrogate + HIDING_ERROR;
        if (surprise && learner_is_high(learner, value) && value > weighing.log_surrogate)
            doubt_end(&tail_probe->doubted, learner, surrogate, end);
        int *open_until = &g_array_index(tail_probe->open_until, int, end);
        *open_until = is_walled && !*open_until ? tail_probe->rounds + ROUNDS_ALONG_A_WALL : *open_until;
        if (end != latest &&
            (surprise || tail_probe->rounds < *open_until || is_advance(learner, surrogate, end, x, value))) {
            g_array_append_val(tail_probe->open, end);
            latest = end;
        }
    }
    for (size_t i = 0; i < weighted_count(found); i++)
        weighted_add(learner->values, weighted_row(found, i), weighted_weights(found)[i]);
    learner->tail_probe_values += weighted_count(found);
    /* A surrogate that hides one tail has probably steered its probes off the others too. */
    if (tail_probe->hidden && !tail_probe->reopened)
        open_all_ends(tail_probe, proposal.space);
    tail_probe->reopened |= tail_probe->hidden > 0;
    tail_probe->rounds++;
    tail_probe->revised |= surprised;
    if (surprised)
        learner_revise_surrogates(learner, REVISION_SHARE * learner->work);
}

bool tail_probe_is_unfinished(const TailProbe *tail_probe)
{
    return (double)tail_probe->hidden > UNFINISHED_SHARE * tail_probe->asked->len;
}

#include "method/fitted/round_stats.h"

#include <gsl/gsl_sort.h>

#include "numeric/dense.h"
#include "numeric/pareto.h"

typedef struct {
    Harvest *harvest;
    const Target *target;
    const Space *space;
    double *jumps; /* for each move, along each axis */
    double *x, *from;
    GArray *proposed_values; /* the independent proposals' log densities */
    double heights[2], counts[2], squared_heights, highest;
} Reading;

static void read_note(Reading *reading, const FittedNote *note, bool late)
{
    Harvest *harvest = reading->harvest;
    const size_t dim = reading->target->dim, move = (size_t)note->move;
    const Point *state = fitted_note_state(note, reading->target), *proposed = fitted_note_proposed(note);
    const double height = point_log_density(state) + space_from_theta(reading->space, state->theta, reading->from);
    swarm_add(harvest->states, reading->from, late ? 1 : 0.25);
    reading->heights[late] += height;
    reading->counts[late]++;
    reading->squared_heights += late * square(height - reading->highest);

    harvest->moves[move].tried++;
    harvest->moves[move].acceptance += note->acceptance;
    if (!isfinite(proposed->log_prior))
        return;
    const double value = point_log_density(proposed) + space_from_theta(reading->space, proposed->theta, reading->x);
    swarm_add(harvest->values, reading->x, value);
    if (!isnan(note->log_weight)) {
        swarm_add(harvest->proposals, reading->x, note->log_weight);
        g_array_append_val(reading->proposed_values, value);
    }
    if (isfinite(note->log_weight))
        g_array_append_vals(harvest->far_points, proposed, 1);
    for (size_t i = 0; note->acceptance > 0 && i < dim; i++)
        reading->jumps[move * dim + i] += note->acceptance * square(reading->x[i] - reading->from[i]);
}

static double *axis_variances(const Swarm *swarm)
{
    const size_t dim = swarm->dim, count = swarm_count(swarm);
    double *variances = dense_new(dim);
    for (size_t j = 0; j < dim; j++) {
        double mean = 0;
        for (size_t i = 0; i < count; i++)
            mean += swarm_row(swarm, i)[j] / count;
        for (size_t i = 0; i < count; i++)
            variances[j] += square(swarm_row(swarm, i)[j] - mean) / count;
    }
    return variances;
}

/* Returns the slowness that the jumps imply, were the chain autoregressive. */
static double summarise_jumps(const Reading *reading)
{
    Harvest *harvest = reading->harvest;
    const size_t dim = reading->target->dim;
    g_autofree double *variances = axis_variances(harvest->states);
    double overall = 0;
    for (int move = 0; move < MOVE_COUNT; move++) {
        MoveRecord *record = &harvest->moves[move];
        /* Between the mean and the worst axis, since the worst of many is mostly noise in a short round. */
        double mean = 0, worst = INFINITY;
        for (size_t i = 0; i < dim; i++) {
            const double jump = variances[i] > 0 ? reading->jumps[move * dim + i] / variances[i] : 0;
            mean += jump / dim;
            worst = fmin(worst, jump);
        }
        overall += sqrt(mean * worst) / swarm_count(harvest->states);
        record->jump = sqrt(mean * worst) / fmax(record->tried, 1);
        record->acceptance /= fmax(record->tried, 1);
    }
    return CLAMP(4 / overall - 1, 1, 1e4);
}

/* An independence sampler stays at a point for 1 / a steps, where a is the chance of leaving it. The points stand for
 * the posterior with their importance weights, and `proposal` need not be the one that they came from. */
static double sticking_time(const Swarm *points, const double *values, const Proposal *proposal)
{
    const size_t count = swarm_count(points);
    g_autofree Weighing *weighings = g_new(Weighing, count);
    proposal_weigh(proposal, swarm_row(points, 0), count, weighings);
    g_autofree double *masses = dense_new(2 * count + 1);
    double *ratios = masses + count; /* of the posterior to the proposal */
    const double log_total = log_sum_exp(swarm_weights(points), count);
    double log_proposed = -INFINITY;
    for (size_t i = 0; i < count; i++) {
        masses[i] = exp(swarm_weights(points)[i] - log_total);
        ratios[i] = values[i] - weighings[i].log_mixture - log(proposal_keeps(proposal, &weighings[i]));
        if (masses[i] > 0)
            log_proposed = log_add_exp(log_proposed, log(masses[i]) - ratios[i]);
    }
    double possible = 0;
    for (size_t i = 0; i < count; i++) {
        ratios[i] = masses[i] > 0 ? exp(ratios[i] + log_proposed) : INFINITY;
        possible += isfinite(values[i]);
    }
    gsl_sort2(ratios, 1, masses, 1, count);
    double lighter_mass = 0, heavier_proposals = 1, time = 0;
    for (size_t i = 0; i < count && isfinite(ratios[i]); i++) {
        if (!(ratios[i] > 0))
            continue;
        time += masses[i] * (2 * count / possible / (lighter_mass / ratios[i] + fmax(heavier_proposals, 0)) - 1);
        lighter_mass += masses[i];
        heavier_proposals -= masses[i] / ratios[i];
    }
    return time > 0 ? time : INFINITY;
}

static void summarise(const Reading *reading, const Proposal *proposal, bool heated)
{
    Harvest *harvest = reading->harvest;
    const size_t count = swarm_count(harvest->proposals);
    const double *log_weights = swarm_weights(harvest->proposals);
    const double by_jumps = summarise_jumps(reading);
    const double stay = sticking_time(harvest->proposals, (const double *)reading->proposed_values->data, proposal);
    const double by_weights =
        stay / fmin(1, (count + harvest->moves[MOVE_LOCAL].tried * proposal_has_surrogate(proposal)) /
                           swarm_count(harvest->states));
    /* Jumps overlook the long stays at rare points, and weights overlook the other moves. */
    harvest->slowness = isnan(by_weights) ? by_jumps : CLAMP(by_weights, heated ? 1 : by_jumps, 3 * by_jumps);
    harvest->pareto_shape = pareto_shape(log_weights, count);
    double largest = -INFINITY;
    for (size_t i = 0; i < count; i++)
        largest = fmax(largest, log_weights[i]);
    harvest->largest_share = exp(largest - log_sum_exp(log_weights, count));
    harvest->log_mean_weight = swarm_from_log_weights(harvest->proposals);

    const double share = 1 / fmax(harvest->slowness, by_jumps);
    for (size_t i = 0; i < swarm_count(harvest->states); i++)
        swarm_weights(harvest->states)[i] *= share;

    const double mean = reading->heights[1] / reading->counts[1], dim = reading->target->dim;
    const double variance = reading->squared_heights / reading->counts[1] - square(mean - reading->highest);
    harvest->floor = mean - 2 - 3 * sqrt(fmax(variance, dim / 2));
    harvest->rise = mean - reading->heights[0] / reading->counts[0];
}

Harvest *harvest_new(const MethodContext *context, const Proposal *proposal, bool heated, const Walker *walkers)
{
    const Target *target = context->target;
    const size_t dim = target->dim, length = fitted_note_length(target);
    Harvest *harvest = g_new0(Harvest, 1);
    harvest->proposals = swarm_new(dim);
    harvest->states = swarm_new(dim);
    harvest->values = swarm_new(dim);
    harvest->far_points = g_array_new(FALSE, FALSE, target->point_size);

    g_autofree double *work = dense_new((MOVE_COUNT + 2) * dim);
    g_autoptr(GArray) proposed_values = g_array_new(FALSE, FALSE, sizeof(double));
    Reading reading = {harvest, target, proposal->space, work + 2 * dim, work, work + dim, proposed_values};
    reading.highest = point_log_density(walkers[0].point);
    for (int c = 0; c < context->chains; c++) {
        const size_t count = walkers[c].notes->len / length;
        for (size_t n = 0; n < count; n++)
            read_note(&reading, (const FittedNote *)&g_array_index(walkers[c].notes, double, n *length),
                      2 * n + 1 >= count);
    }
    summarise(&reading, proposal, heated);
    return harvest;
}

void harvest_free(Harvest *harvest)
{
    swarm_free(harvest->proposals);
    swarm_free(harvest->states);
    swarm_free(harvest->values);
    g_array_unref(harvest->far_points);
    g_free(harvest);
}

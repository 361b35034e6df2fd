#include "method/fitted/learner.h"

#include <gsl/gsl_sort.h>

#include "numeric/dense.h"
#include "numeric/moments.h"
#include "numeric/pareto.h"

typedef struct {
    RoundStats *stats;
    const Target *target;
    const Proposal *proposal;
    double *jumps; /* for each move, along each axis */
    double *x, *from;
    GArray *proposed_values; /* the independent proposals' log densities */
    double log_densities[2], counts[2], squared_log_densities, highest;
} Reading;

static void read_sample(Reading *reading, const FittedSample *sample, bool late)
{
    RoundStats *stats = reading->stats;
    const size_t dim = reading->target->dim, move = (size_t)sample->move;
    const Point *state = fitted_sample_state(sample, reading->target), *proposed = fitted_sample_proposed(sample);
    const bool is_allowed = isfinite(proposed->log_prior);
    const double value = is_allowed ? proposal_locate_point(reading->proposal, proposed, reading->x) : NAN;
    if (is_allowed)
        weighted_add(stats->values, reading->x, value);
    if (move == MOVE_FAST)
        return;
    const double log_density = proposal_locate_point(reading->proposal, state, reading->from);
    weighted_add(stats->states, reading->from, late ? 1 : 0.25);
    reading->log_densities[late] += log_density;
    reading->counts[late]++;
    reading->squared_log_densities += late * square(log_density - reading->highest);

    stats->moves[move].tried++;
    stats->moves[move].acceptance += sample->acceptance;
    if (!is_allowed)
        return;
    if (!isnan(sample->log_weight)) {
        weighted_add(stats->proposals, reading->x, sample->log_weight);
        g_array_append_val(reading->proposed_values, value);
    }
    if (isfinite(sample->log_weight))
        g_array_append_vals(stats->far_points, proposed, 1);
    for (size_t i = 0; sample->acceptance > 0 && i < dim; i++)
        reading->jumps[move * dim + i] += sample->acceptance * square(reading->x[i] - reading->from[i]);
}

/* Returns the autocorrelation time that the jumps imply, were the chain autoregressive. */
static double summarise_jumps(const Reading *reading)
{
    RoundStats *stats = reading->stats;
    const size_t dim = reading->target->dim;
    g_autofree double *means = dense_new(dim), *spreads = dense_new(dim);
    column_moments(weighted_row(stats->states, 0), weighted_count(stats->states), dim, means, spreads);
    double overall = 0;
    for (int move = 0; move < MOVE_COUNT; move++) {
        MoveRecord *record = &stats->moves[move];
        /* Between the mean and the worst axis, since the worst of many is mostly noise in a short round. */
        double mean = 0, worst = INFINITY;
        for (size_t i = 0; i < dim; i++) {
            const double jump = spreads[i] > 0 ? reading->jumps[move * dim + i] / square(spreads[i]) : 0;
            mean += jump / dim;
            worst = fmin(worst, jump);
        }
        overall += sqrt(mean * worst) / weighted_count(stats->states);
        record->jump = sqrt(mean * worst) / fmax(record->tried, 1);
        record->acceptance /= fmax(record->tried, 1);
    }
    return CLAMP(4 / overall - 1, 1, 1e4);
}

/* An independence sampler stays at a point for 1 / a steps, where a is the chance of leaving it. The points stand for
 * the posterior with their importance weights, and `proposal` need not be the one that they came from. */
static double sticking_time(const WeightedPoints *points, const double *values, const Weighing *weighings,
                            const Proposal *proposal)
{
    const size_t count = weighted_count(points);
    g_autofree double *masses = dense_new(2 * count + 1);
    double *ratios = masses + count; /* of the posterior to the proposal */
    const double log_total = log_sum_exp(weighted_weights(points), count);
    double log_proposed = -INFINITY;
    for (size_t i = 0; i < count; i++) {
        masses[i] = exp(weighted_weights(points)[i] - log_total);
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

/* A weight is also large where the surrogate is right but lies above the envelope. Local moves reach such places. */
static void judge_misses(RoundStats *stats, const Weighing *weighings, const Proposal *proposal)
{
    const size_t count = weighted_count(stats->proposals);
    g_autofree double *misses = dense_copy(weighted_weights(stats->proposals), count);
    double largest = -INFINITY;
    for (size_t i = 0; i < count; i++) {
        misses[i] -= log(fmax(1, weighings[i].lift / proposal->envelope));
        largest = fmax(largest, misses[i]);
    }
    stats->shape_of_misses = pareto_shape(misses, count);
    stats->largest_miss = exp(largest - log_sum_exp(weighted_weights(stats->proposals), count));
}

static void summarise(const Reading *reading, const Proposal *proposal, bool heated)
{
    RoundStats *stats = reading->stats;
    const size_t count = weighted_count(stats->proposals);
    const double *log_weights = weighted_weights(stats->proposals);
    const double by_jumps = summarise_jumps(reading);
    g_autofree Weighing *weighings = g_new(Weighing, count);
    proposal_weigh(proposal, weighted_row(stats->proposals, 0), count, weighings);
    const double stay =
        sticking_time(stats->proposals, (const double *)reading->proposed_values->data, weighings, proposal);
    const double by_weights =
        stay / fmin(1, (count + stats->moves[MOVE_LOCAL].tried * proposal_has_surrogate(proposal)) /
                           weighted_count(stats->states));
    /* Jumps overlook the long stays at rare points, and weights overlook the other moves. */
    stats->autocorrelation_time = isnan(by_weights) ? by_jumps : CLAMP(by_weights, heated ? 1 : by_jumps, 3 * by_jumps);
    stats->pareto_shape = pareto_shape(log_weights, count);
    judge_misses(stats, weighings, proposal);
    stats->log_mean_weight = weighted_from_log_weights(stats->proposals);

    const double share = 1 / fmax(stats->autocorrelation_time, by_jumps);
    for (size_t i = 0; i < weighted_count(stats->states); i++)
        weighted_weights(stats->states)[i] *= share;

    const double mean = reading->log_densities[1] / reading->counts[1], dim = reading->target->dim;
    const double variance = reading->squared_log_densities / reading->counts[1] - square(mean - reading->highest);
    stats->typical = mean;
    stats->spread = variance / (dim / 2);
    stats->floor = mean - 2 - 3 * sqrt(fmax(variance, dim / 2));
    stats->rise = mean - reading->log_densities[0] / reading->counts[0];
}

RoundStats *round_stats_new(const MethodContext *context, const Proposal *proposal, bool heated, const Walker *walkers)
{
    const Target *target = context->target;
    const size_t dim = target->dim, length = fitted_sample_length(target);
    RoundStats *stats = g_new0(RoundStats, 1);
    stats->proposals = weighted_new(dim);
    stats->states = weighted_new(dim);
    stats->values = weighted_new(dim);
    stats->far_points = g_array_new(FALSE, FALSE, target->point_size);

    g_autofree double *work = dense_new((MOVE_COUNT + 2) * dim);
    g_autoptr(GArray) proposed_values = g_array_new(FALSE, FALSE, sizeof(double));
    Reading reading = {stats, target, proposal, work + 2 * dim, work, work + dim, proposed_values};
    reading.highest = point_log_density(walkers[0].point);
    for (int c = 0; c < context->chains; c++) {
        const size_t count = walkers[c].samples->len / length;
        for (size_t n = 0; n < count; n++)
            read_sample(&reading, (const FittedSample *)&g_array_index(walkers[c].samples, double, n *length),
                        2 * n + 1 >= count);
    }
    summarise(&reading, proposal, heated);
    return stats;
}

void round_stats_free(RoundStats *stats)
{
    weighted_free(stats->proposals);
    weighted_free(stats->states);
    weighted_free(stats->values);
    g_array_unref(stats->far_points);
    g_free(stats);
}

#include "search/fine_scan.h"

#include <gsl/gsl_statistics_double.h>
#include <string.h>

#include "numeric/dense.h"
#include "sampler/exchange.h"
#include "search/tuning.h"

enum { PAIRS_IN_A_STRATUM = 4, PAIRS = RATE_STRATA * PAIRS_IN_A_STRATUM };
static const double PAIR_SPACING = 1e-5;    /* as a share of the prior; no scan could afford to be finer */
static const double CENTRAL_DEVIATIONS = 2; /* anchors further from the median hold a value that the data demand */
static const double GOLDEN_RATIO = 1.6180339887498949;

static bool is_rugged(const Ground *ground, size_t axis)
{
    return ground->scans[axis].shape == AXIS_IS_RUGGED;
}

/* The widest blocks that the names suggest, with the axis for their key. It has no blocks if there are none. */
static Exchange blocks_along(const Target *target, size_t axis)
{
    g_autoptr(GArray) candidates = exchange_candidates(target);
    for (size_t c = 0; c < candidates->len; c++) {
        Exchange exchange = g_array_index(candidates, Exchange, c);
        for (uint32_t m = 0; m < exchange.blocks * exchange.width; m++)
            if (exchange.members[m] == axis) {
                exchange.key = m / exchange.blocks;
                return exchange;
            }
    }
    return (Exchange){0};
}

/* A constraint such as period_b > period_c would keep a scan from passing the other block. So where the prior refuses
 * the point, the blocks are put in order, either way. Returns the axis that then holds the scanned value. */
static size_t vary_in_order(const PriorRange *range, const Exchange *blocks, const double *anchor, size_t axis,
                            double share, GArray *thetas)
{
    const size_t dim = range->target->dim;
    prior_range_vary(range, anchor, axis, share, thetas);
    double *theta = &g_array_index(thetas, double, thetas->len - dim);
    if (!blocks->blocks || target_prior_allows(range->target, theta))
        return axis;
    size_t ascending[EXCHANGE_MOST_MEMBERS], descending[EXCHANGE_MOST_MEMBERS];
    exchange_order(blocks, theta, ascending);
    for (size_t b = 0; b < blocks->blocks; b++)
        descending[b] = ascending[blocks->blocks - 1 - b];
    const uint32_t *keys = blocks->members + blocks->key * blocks->blocks;
    g_autofree double *trial = dense_new(dim);
    for (int way = 0; way < 2; way++) {
        const size_t *order = way ? descending : ascending;
        exchange_permute(blocks, order, memcpy(trial, theta, dim * sizeof *theta));
        if (!target_prior_allows(range->target, trial))
            continue;
        memcpy(theta, trial, dim * sizeof *theta);
        for (size_t b = 0; b < blocks->blocks; b++)
            if (keys[order[b]] == axis)
                return keys[b];
    }
    return axis;
}

/* Such a constraint may have left the first scan too little of an axis to see its peaks. */
static void share_ruggedness(Ground *ground)
{
    for (size_t i = 0; ground->range.target->has_walls && i < ground->range.target->dim; i++) {
        const Exchange blocks = is_rugged(ground, i) ? blocks_along(ground->range.target, i) : (Exchange){0};
        for (size_t b = 0; b < blocks.blocks; b++)
            ground->scans[blocks.members[blocks.key * blocks.blocks + b]].shape = AXIS_IS_RUGGED;
    }
}

void fine_scan_ask_rates(Ground *ground, const Point *anchor, Random *random, GArray *thetas)
{
    share_ruggedness(ground);
    for (size_t i = 0; i < ground->range.target->dim; i++) {
        if (!is_rugged(ground, i))
            continue;
        const Exchange blocks = blocks_along(ground->range.target, i);
        for (size_t pair = 0; pair < PAIRS; pair++) {
            const double share = ((double)pair + 0.1 + 0.8 * random_uniform(random)) / PAIRS;
            vary_in_order(&ground->range, &blocks, anchor->theta, i, share, thetas);
            vary_in_order(&ground->range, &blocks, anchor->theta, i, share + PAIR_SPACING, thetas);
        }
    }
}

void fine_scan_tell_rates(Ground *ground, const Points *results)
{
    for (size_t i = 0, first = 0; i < ground->range.target->dim; i++) {
        if (!is_rugged(ground, i))
            continue;
        double values[PAIRS], work[PAIRS], squares[RATE_STRATA] = {0};
        size_t count = 0;
        for (size_t pair = 0; pair < PAIRS; pair++, first += 2) {
            values[count] = points_at(results, first)->log_likelihood;
            const double change = points_at(results, first + 1)->log_likelihood - values[count];
            squares[pair / PAIRS_IN_A_STRATUM] += isfinite(change) ? square(change) / PAIRS_IN_A_STRATUM : 0;
            count += isfinite(change);
        }
        const double spread = count ? gsl_stats_mad(values, 1, count, work) : 0;
        for (size_t s = 0; s < RATE_STRATA; s++) {
            const double around = (squares[s ? s - 1 : s] + 2 * squares[s] + squares[MIN(s + 1, RATE_STRATA - 1)]) / 4;
            ground->scans[i].rates[s] = spread > 0 ? sqrt(around) / spread / PAIR_SPACING : 0;
        }
    }
}

static double points_wanted(const AxisScan *scan, size_t stratum)
{
    return fmax(FINE_SCAN_DENSITY * scan->rates[stratum], FEWEST_FINE_POINTS);
}

bool fine_scan_may_miss_a_block(const Ground *ground)
{
    for (size_t i = 0; i < ground->range.target->dim; i++) {
        double wanted = 0;
        for (size_t s = 0; is_rugged(ground, i) && s < RATE_STRATA; s++)
            wanted += points_wanted(&ground->scans[i], s) / RATE_STRATA;
        if (wanted > FINE_SCAN_POINTS && blocks_along(ground->range.target, i).blocks)
            return true;
    }
    return false;
}

/* How many points each stratum gets. If they cannot all have enough, the narrowest bumps go short, since those are the
 * least likely to hold mass. */
static void share_out(const Population *population, size_t axis, double *counts)
{
    const double effort = (double)population->progress.size / ROUGH_PARTICLES, budget = FINE_SCAN_POINTS * effort;
    for (size_t s = 0; s < RATE_STRATA; s++)
        counts[s] = effort * points_wanted(&population->ground->scans[axis], s) / RATE_STRATA;
    for (double most = budget; RATE_STRATA * gsl_stats_mean(counts, 1, RATE_STRATA) > budget; most *= 0.95)
        for (size_t s = 0; s < RATE_STRATA; s++)
            counts[s] = fmin(counts[s], most);
}

/* The anchors descend from a few particles, and may all have a phase that hides some peak. So a coordinate is mirrored
 * in its prior's median, half of the time, if the anchors come near that. Returns two rows for each anchor: its
 * place, and the mirrored one. */
static double *mirror_anchors(const PriorRange *range, const GPtrArray *anchors)
{
    const size_t dim = range->target->dim, count = anchors->len;
    double *places = dense_new(2 * count * dim);
    g_autofree double *shares = dense_new(count);
    for (size_t a = 0; a < count; a++)
        space_from_theta(range->space, anchors->pdata[a], places + 2 * a * dim);
    for (size_t i = 0; i < dim; i++) {
        for (size_t a = 0; a < count; a++)
            shares[a] = prior_range_share(range, i, places[2 * a * dim + i]);
        const bool is_central =
            fabs(gsl_stats_mean(shares, 1, count) - 0.5) < CENTRAL_DEVIATIONS * gsl_stats_sd(shares, 1, count);
        for (size_t a = 0; a < count; a++)
            places[(2 * a + 1) * dim + i] =
                is_central ? prior_range_quantile(range, i, 1 - shares[a]) : places[2 * a * dim + i];
    }
    return places;
}

/* Whether parameter i is in the block whose key is the axis. */
static bool shares_block(const Exchange *blocks, size_t axis, size_t i)
{
    for (size_t m = 0; m < (size_t)blocks->blocks * blocks->width; m++)
        if (blocks->members[m] == i)
            return blocks->members[blocks->key * blocks->blocks + m % blocks->blocks] == axis;
    return false;
}

/* `both` is an anchor's place and its mirror image. A faint block shows only while the others fit well, so they stay.
 * Its own phases suit the anchor's peak, and say nothing of another's. */
static void vary_anchor(const PriorRange *range, const Exchange *blocks, size_t axis, const double *both,
                        Random *random, double *x)
{
    const size_t dim = range->target->dim;
    for (size_t i = 0; i < dim; i++) {
        const bool is_own = shares_block(blocks, axis, i);
        if (is_own && range->space->axes[i].kind == AXIS_PERIODIC)
            x[i] = prior_range_quantile(range, i, random_uniform(random));
        else
            x[i] = both[is_own || !blocks->blocks ? random_below(random, 2) * dim + i : i];
    }
}

static void scan_axis(Population *population, size_t axis, GArray *thetas)
{
    const PriorRange *range = &population->ground->range;
    const Exchange blocks = blocks_along(range->target, axis);
    const size_t most_anchors = blocks.blocks ? ANCHORS_AMONG_BLOCKS : FINE_SCAN_ANCHORS;
    g_autoptr(GPtrArray) anchors = g_ptr_array_new();
    for (size_t p = population->redraws->len; p-- && anchors->len < most_anchors;)
        if (particle_at(population->redraws, p)->weight == (double)axis)
            g_ptr_array_add(anchors, particle_at(population->redraws, p)->theta);
    double counts[RATE_STRATA], place = random_uniform(&population->random);
    share_out(population, axis, counts);
    const size_t dim = range->target->dim;
    g_autofree double *places = mirror_anchors(range, anchors), *x = dense_new(dim), *anchor = dense_new(dim);
    for (size_t s = 0; anchors->len && s < RATE_STRATA; s++)
        for (size_t left = (size_t)counts[s]; left; left--) {
            place = fmod(place + GOLDEN_RATIO, 1);
            const double *both = places + 2 * dim * random_below(&population->random, anchors->len);
            vary_anchor(range, &blocks, axis, both, &population->random, x);
            space_to_theta(range->space, x, anchor);
            const size_t held = vary_in_order(range, &blocks, anchor, axis, ((double)s + place) / RATE_STRATA, thetas);
            g_array_append_vals(population->trails, &(Trail){.axis = held}, 1);
        }
}

void fine_scan_ask(Population *population, GArray *thetas)
{
    for (size_t i = 0; i < population->space->dim; i++)
        if (is_rugged(population->ground, i))
            scan_axis(population, i, thetas);
}

void fine_scan_tell(Population *population, const Points *results, size_t first)
{
    const size_t most = MIN(population->progress.size / PARTICLES_FOR_A_CLIMB, MOST_REDRAW_CLIMBS);
    /* Axes share the climbs as they did the scan. By height alone, all would go to the phases of the known peak. */
    g_autofree double *quotas = dense_new(population->space->dim);
    for (size_t t = 0; t < population->trails->len; t++) {
        const Point *point = points_at(results, first + t);
        const size_t axis = g_array_index(population->trails, Trail, t).axis;
        population_add_redraw(population, point, point->log_prior, axis);
        quotas[axis] += (double)most / population->trails->len;
    }
    g_array_set_size(population->trails, 0);
    g_array_sort(population->redraws, particles_by_score);

    const PriorRange *range = &population->ground->range;
    g_autoptr(GArray) all = population->redraws;
    GArray *chosen = population->redraws = g_array_new(FALSE, TRUE, particle_size(range->target));
    g_autofree double *shares = dense_new(most), *x = dense_new(range->target->dim);
    for (size_t p = all->len; p-- && chosen->len < most;) {
        const Particle *redraw = particle_at(all, p);
        const size_t axis = (size_t)redraw->weight;
        space_from_theta(range->space, redraw->theta, x);
        const double share = shares[chosen->len] = prior_range_share(range, axis, x[axis]);
        const double rate =
            population->ground->scans[axis].rates[MIN((size_t)fmax(share * RATE_STRATA, 0), RATE_STRATA - 1)];
        bool apart = quotas[axis] >= 0.5;
        for (size_t c = 0; c < chosen->len; c++)
            apart &= particle_at(chosen, c)->weight != redraw->weight ||
                     fabs(shares[c] - share) > PEAK_WIDTH / fmax(rate, FEWEST_FINE_POINTS);
        g_array_append_vals(chosen, redraw, apart);
        quotas[axis] -= apart;
    }
}

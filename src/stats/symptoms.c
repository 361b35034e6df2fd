#include "stats/symptoms.h"

#include <glib.h>
#include <gsl/gsl_cdf.h>
#include <gsl/gsl_statistics_double.h>
#include <math.h>

#include "numeric/dense.h"
#include "stats/chain_tests.h"
#include "stats/location.h"
#include "stats/sort.h"

enum {
    TENTHS = 10,
    LATE_TENTH = 5, /* the first of the later half */
    FEWEST_DRAWS = 40,
    PILOT = 16384,   /* late draws that place the bins */
    BINS = 128,      /* of equal probability */
    MIXING_ESS = 20, /* in a later half; with less, a chain's own autocorrelation time is not known */
    MODE_GAP_ERRORS = 8,
};

#define FALSE_ALARM 0.001  /* for each test of drift, over all quantities together */
#define TIME_ALLOWANCE 1.3 /* for the error of the autocorrelation time */
#define SETTLED_ERRORS 3.0
#define NORMAL_REACH 1.7 /* the range of some thousand normal draws over the range of the bins' edges */

/* Means and sds are of normal scores, so that a skewed or heavy tail cannot mimic a drift. */
typedef struct {
    size_t chains, draws;
    double late_range[2], edges[BINS - 1]; /* of the values themselves */
    double *tenths;                        /* each chain's mean in each tenth */
    double *late_means;
    double sd, time; /* the typical chain's, in its later half */
} ChainProfile;

static size_t tenth_start(const ChainProfile *profile, size_t tenth)
{
    return tenth * profile->draws / TENTHS;
}

static void place_edges(ChainProfile *profile, const double *values)
{
    const size_t first = tenth_start(profile, LATE_TENTH), late = profile->draws - first;
    const size_t each = MIN(late, PILOT / profile->chains + 1), count = each * profile->chains;
    g_autofree double *pilot = g_new(double, count);
    for (size_t c = 0; c < profile->chains; c++) {
        double range[2];
        find_range(values + c * profile->draws + first, late, range);
        profile->late_range[0] = fmin(profile->late_range[0], range[0]);
        profile->late_range[1] = fmax(profile->late_range[1], range[1]);
        resample_evenly(values + c * profile->draws + first, NULL, late, pilot + c * each, each);
    }
    sort_in_place(pilot, count);
    for (size_t b = 1; b < BINS; b++)
        profile->edges[b - 1] = pilot[b * count / BINS];
}

/* Normal scores mean nothing when a third of the draws tie. Such a quantity is discrete or stuck, and is not tested. */
static bool is_mostly_one_value(const ChainProfile *profile)
{
    for (size_t b = 0; b + BINS / 3 < BINS - 1; b++)
        if (profile->edges[b] == profile->edges[b + BINS / 3])
            return true;
    return false;
}

static void take_profile(ChainProfile *profile, const double *values)
{
    double scores[BINS];
    for (size_t b = 0; b < BINS; b++)
        scores[b] = gsl_cdf_ugaussian_Pinv(((double)b + 0.5) / BINS);
    const size_t first = tenth_start(profile, LATE_TENTH), late = profile->draws - first;
    g_autofree double *chain = g_new(double, profile->draws);
    g_autofree double *sds = dense_new(profile->chains), *times = dense_new(profile->chains);
    for (size_t c = 0; c < profile->chains; c++) {
        for (size_t i = 0; i < profile->draws; i++)
            chain[i] = scores[count_up_to(profile->edges, BINS - 1, values[c * profile->draws + i])];
        for (size_t t = 0; t < TENTHS; t++) {
            const size_t start = tenth_start(profile, t);
            profile->tenths[c * TENTHS + t] = spread_of(chain + start, tenth_start(profile, t + 1) - start).mean;
        }
        const Spread spread = spread_of(chain + first, late);
        profile->late_means[c] = spread.mean;
        sds[c] = spread.sd;
        times[c] = spread.sd > 0 ? spectral_time(chain + first, late) : (double)late;
    }
    profile->sd = dense_median(sds, profile->chains);
    profile->time = dense_median(times, profile->chains);
}

static double late_ess(const ChainProfile *profile)
{
    return (double)profile->draws / 2 / profile->time;
}

static void find_separation(const ChainProfile *profile, const double *values, Symptoms *symptoms)
{
    size_t ends[2];
    gsl_stats_minmax_index(&ends[0], &ends[1], profile->late_means, 1, profile->chains);
    const double gap = (profile->late_means[ends[1]] - profile->late_means[ends[0]]) / profile->sd;
    symptoms->separated =
        late_ess(profile) >= MIXING_ESS && gap > fmax(1, MODE_GAP_ERRORS * sqrt(2 / late_ess(profile)));
    const size_t first = tenth_start(profile, LATE_TENTH);
    for (int e = 0; e < 2; e++) {
        symptoms->apart[e] = (int)ends[e];
        symptoms->apart_means[e] = spread_of(values + ends[e] * profile->draws + first, profile->draws - first).mean;
    }
}

/* How far each chain's mean in one tenth is from its late mean, in standard errors. */
static void find_shifts(const ChainProfile *profile, size_t tenth, double *shifts)
{
    const double error = profile->sd * sqrt(TIME_ALLOWANCE * profile->time * (TENTHS + 2) / (double)profile->draws);
    for (size_t c = 0; c < profile->chains; c++)
        shifts[c] = (profile->tenths[c * TENTHS + tenth] - profile->late_means[c]) / error;
}

/* Whether the shifts are too large for chance: all one way, or each its own way. The chains' agreement among themselves
 * is evidence even where they mix too slowly to know their errors. */
static bool are_significant(const ChainProfile *profile, const double *shifts, double chance)
{
    const double chains = (double)profile->chains;
    const Spread spread = spread_of(shifts, profile->chains);
    const double common = fabs(spread.mean) * sqrt(chains);
    if (chains > 1 && 2 * gsl_cdf_tdist_Q(common / spread.sd, chains - 1) < chance && common > SETTLED_ERRORS)
        return true;
    return late_ess(profile) >= MIXING_ESS &&
           (2 * gsl_cdf_ugaussian_Q(common) < chance ||
            gsl_cdf_chisq_Q(dense_dot(shifts, shifts, profile->chains), chains) < chance);
}

static void find_drift(const ChainProfile *profile, double chance, Symptoms *symptoms)
{
    g_autofree double *shifts = dense_new(profile->chains);
    find_shifts(profile, 0, shifts);
    if (!(profile->sd > 0) || !are_significant(profile, shifts, chance))
        return;
    symptoms->drifting = true;
    for (size_t c = 0; c < profile->chains; c++)
        symptoms->drifter = fabs(shifts[c]) > fabs(shifts[symptoms->drifter]) ? (int)c : symptoms->drifter;
    size_t tenth = 1;
    for (; tenth <= LATE_TENTH; tenth++) {
        find_shifts(profile, tenth, shifts);
        if (!are_significant(profile, shifts, 2 * gsl_cdf_ugaussian_Q(SETTLED_ERRORS)))
            break;
    }
    symptoms->unsettled = late_ess(profile) < MIXING_ESS ? 1 : (double)(tenth + 1) / TENTHS;
}

/* A few draws from a far start can ruin a mean and an sd, and yet pass every test of ranks. Far means by more than
 * the later draws' whole range, and by much more if that range shows heavy tails. */
static void find_far_start(const ChainProfile *profile, const double *values, Symptoms *symptoms)
{
    const double *range = profile->late_range;
    const double width = range[1] - range[0], reach = width / (profile->edges[BINS - 2] - profile->edges[0]);
    double farthest = width * fmax(1, square(reach / NORMAL_REACH));
    for (size_t c = 0; c < profile->chains; c++) {
        const double *chain = values + c * profile->draws, distance = fmax(range[0] - *chain, *chain - range[1]);
        size_t outside = 0;
        while (chain[outside] < range[0] || chain[outside] > range[1])
            outside++;
        if (distance > farthest) {
            farthest = distance;
            symptoms->drifting = true;
            symptoms->drifter = (int)c;
            const double share = ceil(2.0 * TENTHS * (double)outside / (double)profile->draws) / TENTHS;
            symptoms->unsettled = fmax(symptoms->unsettled, share);
        }
    }
}

Symptoms symptoms_find(const double *values, size_t chains, size_t draws, size_t quantities)
{
    Symptoms symptoms = {0};
    if (draws < FEWEST_DRAWS)
        return symptoms;
    g_autofree double *tenths = dense_new(chains * TENTHS), *late_means = dense_new(chains);
    ChainProfile profile = {.chains = chains,
                            .draws = draws,
                            .late_range = {INFINITY, -INFINITY},
                            .tenths = tenths,
                            .late_means = late_means};
    place_edges(&profile, values);
    if (is_mostly_one_value(&profile))
        return symptoms;
    take_profile(&profile, values);
    find_separation(&profile, values, &symptoms);
    find_drift(&profile, FALSE_ALARM / (double)quantities, &symptoms);
    find_far_start(&profile, values, &symptoms);
    return symptoms;
}

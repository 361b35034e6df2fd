#include "method/tempering/internal.h"

#include <gsl/gsl_cdf.h>
#include <gsl/gsl_statistics_double.h>

#include "numeric/dense.h"

/* Beyond this rejection rate a gap's barrier cannot be estimated, so one round splits a gap into four at most. */
static const double HIGHEST_REJECTION = 0.995;
/* Keeps the rungs apart where the likelihood is flat. */
static const double LOWEST_REJECTION = 1e-3;
static const double HOTTEST_BETA = 1e-100;
enum { FEWEST_RUNGS = 3, MOST_FIRST_RUNGS = 24, MOST_RUNGS = 256, FEWEST_CHAINS_FOR_ERROR = 4 };

double *ladder_guess(const MethodContext *context, const Walker *walkers, size_t *rungs)
{
    g_autofree double *log_densities = dense_new(context->chains);
    for (int c = 0; c < context->chains; c++)
        log_densities[c] = walkers[c].point->log_likelihood;
    const double spread =
        gsl_stats_max(log_densities, 1, context->chains) - dense_median(log_densities, context->chains);
    const double first = CLAMP(1 / spread, HOTTEST_BETA, 0.01);
    if (!*rungs)
        *rungs = MIN(2 + (size_t)-log(first), MOST_FIRST_RUNGS);
    double *betas = dense_new(*rungs);
    for (size_t r = 1; r + 1 < *rungs; r++)
        betas[r] = pow(first, (double)(*rungs - 1 - r) / (double)(*rungs - 2));
    betas[*rungs - 1] = 1;
    return betas;
}

double *ladder_rejections(const MethodContext *context, const Walker *walkers, size_t rungs)
{
    double *rejections = dense_new(rungs - 1);
    for (int c = 0; c < context->chains; c++)
        for (size_t r = 0; r + 1 < rungs; r++)
            rejections[r] += tempering_rung_tally(&walkers[c], context->target, r)->rejection /
                             tempering_tally(&walkers[c])->sweeps / context->chains;
    return rejections;
}

/* For a normal log likelihood, the rejection is erf(barrier * sqrt(pi) / 2). */
static double gap_barrier(double rejection)
{
    return gsl_cdf_ugaussian_Pinv((1 + CLAMP(rejection, LOWEST_REJECTION, HIGHEST_REJECTION)) / 2) * sqrt(2 / M_PI);
}

double ladder_barrier(const double *rejections, size_t rungs)
{
    double barrier = 0;
    for (size_t r = 0; r + 1 < rungs; r++)
        barrier += gap_barrier(rejections[r]);
    return barrier;
}

size_t ladder_best_length(double barrier)
{
    return CLAMP((size_t)(2 * barrier + 1.5), FEWEST_RUNGS, MOST_RUNGS);
}

double *ladder_respace(const double *betas, const double *rejections, size_t rungs, size_t wanted)
{
    const double each = ladder_barrier(rejections, rungs) / (double)(wanted - 1);
    double *spaced = dense_new(wanted), passed = 0;
    for (size_t r = 1, gap = 0; r + 1 < wanted; r++) {
        while (gap + 2 < rungs && passed + gap_barrier(rejections[gap]) < (double)r * each)
            passed += gap_barrier(rejections[gap++]);
        const double share = fmin(((double)r * each - passed) / gap_barrier(rejections[gap]), 1);
        /* A first gap whose swaps all fail may span many powers of ten. */
        const double power = rejections[0] > 0.9 ? 4 : 1;
        const double beta = gap ? betas[gap] * pow(betas[gap + 1] / betas[gap], share) : betas[1] * pow(share, power);
        spaced[r] = fmax(beta, HOTTEST_BETA);
    }
    spaced[wanted - 1] = 1;
    return spaced;
}

size_t ladder_nearest(const double *betas, size_t rungs, double beta)
{
    size_t r = 0;
    while (r + 1 < rungs && beta > (r ? sqrt(betas[r] * betas[r + 1]) : betas[1] / 2))
        r++;
    return r;
}

/* Adds `sign` times the logarithm of the sum of all chains' terms to `*whole`, and that of all but chain c's to
 * parts[c]. */
static void add_factor(const double *log_terms, size_t chains, double sign, double *whole, double *parts)
{
    const double total = log_sum_exp(log_terms, chains);
    *whole += sign * total;
    for (size_t c = 0; c < chains; c++)
        parts[c] += sign * log1p(-exp(log_terms[c] - total));
}

double ladder_log_mass(const MethodContext *context, const Walker *walkers, size_t rungs, double *error)
{
    const size_t chains = context->chains;
    const double count = (double)chains;
    g_autofree double *terms = dense_new(chains), *parts = dense_new(chains);
    double log_mass = -log(count * tempering_tally(walkers)->sweeps);
    for (size_t c = 0; c < chains; c++)
        terms[c] = tempering_tally(&walkers[c])->log_fresh;
    add_factor(terms, chains, 1, &log_mass, parts);
    for (size_t r = 0; r + 1 < rungs; r++) {
        for (size_t c = 0; c < chains; c++)
            terms[c] = tempering_rung_tally(&walkers[c], context->target, r)->log_up;
        add_factor(terms, chains, 1, &log_mass, parts);
        for (size_t c = 0; c < chains; c++)
            terms[c] = tempering_rung_tally(&walkers[c], context->target, r + 1)->log_down;
        add_factor(terms, chains, -1, &log_mass, parts);
    }
    /* The jackknife, widened to the spread of Student's t. */
    *error = chains < FEWEST_CHAINS_FOR_ERROR
                 ? NAN
                 : sqrt(gsl_stats_tss(parts, 1, chains) * (count - 1) / count * (count - 1) / (count - 3));
    return log_mass;
}

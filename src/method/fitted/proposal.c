#include "method/fitted/proposal.h"

#include <string.h>

#include "method/fitted/tuning.h"
#include "numeric/dense.h"

/* The compiled priors take this many points at once. */
enum { BLOCK = 8 };

Proposal *proposal_new(Target *target)
{
    Proposal *proposal = g_new(Proposal, 1);
    *proposal = (Proposal){target,
                           space_new(target, SPACE_BOXED),
                           mixture_new(target->dim),
                           .scores = mixture_new(target->dim),
                           .free_phases = g_array_new(FALSE, FALSE, sizeof(FreePhase)),
                           .hmc_step = 0.3,
                           .log_cap = INFINITY,
                           .envelope = 1};
    return proposal;
}

void proposal_free(Proposal *proposal)
{
    g_free(proposal->space);
    mixture_free(proposal->mixture);
    marginals_free(proposal->marginals);
    marginals_free(proposal->prior_marginals);
    mixture_free(proposal->scores);
    g_array_unref(proposal->free_phases);
    for (int region = 0; region < PROPOSAL_SURROGATES; region++)
        surrogate_free(proposal->surrogates[region]);
    g_free(proposal);
}

void proposal_pack(Proposal *proposal, Pack *pack)
{
    space_pack(proposal->space, pack);
    mixture_pack(proposal->mixture, pack);
    PACK(pack, proposal->modes);
    PACK(pack, proposal->shares_surrogate);
    PACK(pack, proposal->symmetry);
    marginals_pack(&proposal->marginals, pack);
    mixture_pack(proposal->scores, pack);
    PACK(pack, proposal->copula_share);
    marginals_pack(&proposal->prior_marginals, pack);
    pack_array(pack, proposal->free_phases);
    for (int region = 0; region < PROPOSAL_SURROGATES; region++)
        surrogate_pack(&proposal->surrogates[region], proposal->target->dim, pack);
    PACK(pack, proposal->ceiling);
    PACK(pack, proposal->log_mass);
    PACK(pack, proposal->heat);
    PACK(pack, proposal->hmc_step);
    PACK(pack, proposal->log_cap);
    PACK(pack, proposal->envelope);
}

bool proposal_has_surrogate(const Proposal *proposal)
{
    for (int region = 0; region < PROPOSAL_SURROGATES; region++)
        if (proposal->surrogates[region])
            return true;
    return false;
}

double proposal_locate(const Proposal *proposal, const double *theta, double *x)
{
    double *sorted = memcpy(g_newa(double, proposal->space->dim), theta, proposal->space->dim * sizeof *theta);
    exchange_sort(&proposal->symmetry, sorted);
    return space_from_theta(proposal->space, sorted, x);
}

/* Under a tiny scale a hierarchy's elements round to its location. Theta is then some other point than x, perhaps of
 * far higher density, and must not be judged by x's chance of being proposed. */
static bool is_rounded_away(const Space *space, const double *x, const double *theta)
{
    if (hierarchy_is_resolved(space->hierarchy))
        return false;
    g_autofree double *back = dense_new(space->dim);
    space_from_theta(space, theta, back);
    bool away = false;
    for (size_t i = 0; i < space->dim; i++)
        away |= space->axes[i].kind != AXIS_PERIODIC && !(fabs(back[i] - x[i]) < 1);
    return away;
}

double proposal_place(const Proposal *proposal, Random *random, const double *x, double *theta)
{
    const double log_jacobian = space_to_theta(proposal->space, x, theta);
    if (!is_rounded_away(proposal->space, x, theta) && exchange_sort(&proposal->symmetry, theta))
        exchange_shuffle(&proposal->symmetry, random, theta);
    else
        theta[0] = NAN;
    return log_jacobian;
}

void proposal_draw_unthinned(const Proposal *proposal, Random *random, double *x)
{
    const bool from_copula = proposal->marginals && random_uniform(random) < proposal->copula_share;
    mixture_draw(from_copula ? proposal->scores : proposal->mixture, random, x);
    for (size_t i = 0; from_copula && i < proposal->space->dim; i++)
        x[i] = marginals_place(proposal->marginals, i, x[i]);
}

static double log_copula(const Proposal *proposal, const double *x)
{
    const Mixture *scores = proposal->scores;
    double *row = g_newa(double, scores->dim + 3 * scores->count), *distances = row + scores->dim;
    const double log_jacobian = marginals_scores(proposal->marginals, x, row);
    mixture_distances(scores, row, 1, distances);
    return log_jacobian + mixture_shares(scores, distances, distances + scores->count);
}

void proposal_known_gradient(const Proposal *proposal, const double *x, double *gradient)
{
    double *theta = g_newa(double, proposal->space->dim);
    space_to_theta(proposal->space, x, theta);
    target_prior_gradient(proposal->target, theta, gradient);
    space_pull_gradient(proposal->space, theta, gradient);
}

static void weigh_known(const Proposal *proposal, const double *rows, size_t count, Weighing *weighings)
{
    const size_t dim = proposal->target->dim;
    double *thetas = memcpy(g_newa(double, (BLOCK * dim)), rows, count * dim * sizeof *rows), log_priors[BLOCK];
    for (size_t r = 0; r < count; r++) {
        double *theta = thetas + r * dim;
        /* Beyond one period lie copies of points that already have a density. */
        const bool within_period = space_wrap(proposal->space, theta);
        const double log_jacobian = space_to_theta(proposal->space, rows + r * dim, theta);
        const bool sorted = exchange_sort(&proposal->symmetry, theta);
        weighings[r] = (Weighing){.log_known = within_period && sorted ? log_jacobian : -INFINITY};
    }
    target_log_priors(proposal->target, thetas, count, log_priors);
    for (size_t r = 0; r < count; r++)
        weighings[r].log_known += log_priors[r];
}

static void weigh_block(const Proposal *proposal, const double *rows, size_t count, Weighing *weighings)
{
    const Mixture *mixture = proposal->mixture;
    double *distances = g_newa(double, (BLOCK + 2) * mixture->count), *shares = distances + BLOCK * mixture->count;
    double values[PROPOSAL_SURROGATES][BLOCK];
    weigh_known(proposal, rows, count, weighings);
    mixture_distances(mixture, rows, count, distances);
    for (int region = 0; region < PROPOSAL_SURROGATES; region++)
        if (proposal->surrogates[region])
            surrogate_values(proposal->surrogates[region], rows, count, values[region]);

    for (size_t r = 0; r < count; r++) {
        Weighing *weighing = &weighings[r];
        weighing->log_mixture = weighing->log_components =
            mixture_shares(mixture, distances + r * mixture->count, shares);
        if (proposal->marginals)
            weighing->log_mixture =
                log_add_exp(weighing->log_components + log1p(-proposal->copula_share),
                            log_copula(proposal, rows + r * mixture->dim) + log(proposal->copula_share));
        double wide = 0, largest = 0;
        for (size_t k = 0; k < mixture->count; k++) {
            wide += shares[2 * k + 1];
            if (shares[2 * k] + shares[2 * k + 1] > largest) {
                largest = shares[2 * k] + shares[2 * k + 1];
                weighing->mode = mixture->components[k].mode;
            }
        }
        const int region = proposal_region(proposal, weighing->mode);
        if (!isfinite(weighing->log_known + weighing->log_mixture)) {
            weighing->log_ratio = -INFINITY;
        } else if (!proposal_surrogate(proposal, weighing->mode)) {
            weighing->lift = 1;
        } else {
            const double cold = weighing->log_known + values[region][r];
            const double value = weighing->log_surrogate = cold + proposal->heat * (proposal->ceiling - cold);
            const double believed = isnan(value) ? -INFINITY : fmin(value, proposal->ceiling);
            weighing->log_ratio = believed - proposal->log_mass - weighing->log_mixture;
            weighing->lift = exp(fmin(weighing->log_ratio, LARGEST_LOG_LIFT)) +
                             UNSCREENED_SHARE * (1 + wide / MIXTURE_WIDE_SHARE) / 2;
        }
    }
}

void proposal_weigh(const Proposal *proposal, const double *rows, size_t count, Weighing *weighings)
{
    for (size_t first = 0; first < count; first += BLOCK)
        weigh_block(proposal, rows + first * proposal->target->dim, MIN(BLOCK, count - first), weighings + first);
}

bool proposal_draw(const Proposal *proposal, Random *random, double *x, Weighing *weighing, Thinning *thinning)
{
    const size_t dim = proposal->target->dim, block = MIN(BLOCK, (size_t)proposal->envelope);
    double *rows = g_newa(double, (BLOCK * dim));
    Weighing weighings[BLOCK];
    for (const double last_try = thinning->tried + 50 * proposal->envelope; thinning->tried < last_try;) {
        for (size_t r = 0; r < block; r++)
            proposal_draw_unthinned(proposal, random, rows + r * dim);
        weigh_block(proposal, rows, block, weighings);
        thinning->tried += block;
        for (size_t r = 0; r < block; r++) {
            thinning->kept += proposal_keeps(proposal, &weighings[r]);
            thinning->kept_squared += square(proposal_keeps(proposal, &weighings[r]));
        }
        for (size_t r = 0; r < block; r++) {
            if (random_uniform(random) < proposal_keeps(proposal, &weighings[r])) {
                memcpy(x, rows + r * dim, dim * sizeof *x);
                *weighing = weighings[r];
                return true;
            }
        }
    }
    return false;
}

/* The fitted method's modes, and its first mixture. */
#include <gsl/gsl_sort.h>
#include <string.h>

#include "method/fitted/internal.h"
#include "method/metropolis/warmup.h"
#include "numeric/dense.h"

/* Puts each periodic axis's seam in the middle of the widest gap between the points. */
static void place_seams(Space *space, const Point *const *points, size_t count)
{
    g_autofree double *angles = dense_new(count + 1);
    for (size_t i = 0; i < space->dim; i++) {
        Axis *axis = &space->axes[i];
        if (axis->kind != AXIS_PERIODIC)
            continue;
        for (size_t p = 0; p < count; p++)
            angles[p] = points[p]->theta[i];
        gsl_sort(angles, 1, count);
        const double period = axis->upper - axis->lower;
        angles[count] = angles[0] + period;
        size_t widest = 0;
        for (size_t p = 1; p < count; p++)
            widest = angles[p + 1] - angles[p] > angles[widest + 1] - angles[widest] ? p : widest;
        axis->centre = (angles[widest] + angles[widest + 1] - period) / 2;
    }
}

static bool add_mode(FittedMethod *fitted, const Point *point, bool is_summit, double weight, const double *covariance)
{
    Proposal *proposal = fitted->learner->proposal;
    const size_t dim = proposal->target->dim;
    g_autofree double *x = dense_new(dim);
    space_from_theta(proposal->space, point->theta, x);
    if (!covariance || !mixture_add(proposal->mixture, weight, proposal->modes, x, covariance))
        return false;
    proposal->modes++;
    g_array_append_val(fitted->is_summit, is_summit);
    return true;
}

bool fitted_seed_from_multistart(FittedMethod *fitted, Walker *walkers)
{
    const MethodContext *context = fitted->method.context;
    const Multistart *multistart = fitted->multistart;
    Proposal *proposal = fitted->learner->proposal;
    const size_t count = multistart->modes->len;
    Bfgs *const *modes = (Bfgs *const *)multistart->modes->pdata;
    g_autofree const Point **points = g_new(const Point *, count);
    for (size_t m = 0; m < count; m++)
        points[m] = modes[m]->point;
    place_seams(proposal->space, points, count);
    for (int c = 0; c < context->chains; c++)
        memcpy(walkers[c].point, points[c % count], context->target->point_size);

    /* Laplace's masses are rough, so every mode starts with a fair weight. */
    const double heaviest = fitted->progress.log_laplace_mass = bfgs_log_mass(modes[0], &multistart->objective);
    for (size_t m = 0; m < count; m++) {
        const double weight = exp(bfgs_log_mass(modes[m], &multistart->objective) - heaviest) + 0.1 / count;
        g_autofree double *covariance = bfgs_covariance(modes[m], &multistart->objective);
        add_mode(fitted, points[m], modes[m]->ascent.stage == BFGS_CONVERGED, isfinite(weight) ? weight : 1,
                 covariance);
    }
    if (proposal->modes)
        mixture_prepare(proposal->mixture);
    return proposal->modes && modes[0]->ascent.stage == BFGS_CONVERGED;
}

void fitted_seed_from_walk(FittedMethod *fitted, const Walker *walkers)
{
    const size_t dim = fitted->method.context->target->dim, count = MIN(fitted->method.context->chains, 8);
    /* The walkers join the summits as modes. Those that run into one another are merged after the first round. */
    g_autofree double *covariance = dense_copy(metropolis_covariance(fitted->walk), dim * dim);
    for (size_t c = 0; c < count; c++)
        while (!add_mode(fitted, walkers[c].point, false, 1, covariance))
            for (size_t i = 0; i < dim * dim; i++)
                covariance[i] = i % (dim + 1) ? 0 : fmin(fmax(covariance[i], 1e-300), 1e300);
    mixture_prepare(fitted->learner->proposal->mixture);
}

void fitted_merge_modes(FittedMethod *fitted, const RoundStats *stats)
{
    const double contested_share = 0.05, fewest_contested = 3;
    const Proposal *proposal = fitted->learner->proposal;
    const size_t modes = proposal->modes, count = modes > 1 ? weighted_count(stats->states) : 0;
    g_autofree Weighing *weighings = g_new(Weighing, count);
    proposal_weigh(proposal, weighted_row(stats->states, 0), count, weighings);
    g_autofree double *visits = dense_new(modes);
    g_autofree double *contested = dense_new(modes * modes); /* by the later mode, then the earlier */
    for (size_t i = 0; i < count; i++) {
        const int mode = weighings[i].mode, rival = weighings[i].rival;
        visits[mode]++;
        if (rival >= 0)
            contested[MAX(mode, rival) * modes + MIN(mode, rival)]++;
    }
    for (size_t later = modes - 1; later > 0; later--)
        for (size_t earlier = 0; earlier < later; earlier++) {
            const double *row = contested + later * modes;
            if (row[earlier] < fewest_contested + contested_share * fmin(visits[later], visits[earlier]))
                continue;
            for (size_t other = 0; other < later; other++)
                contested[MAX(other, earlier) * modes + MIN(other, earlier)] += other != earlier ? row[other] : 0;
            learner_merge_modes(fitted->learner, earlier, later);
            g_array_remove_index(fitted->is_summit, later);
            break;
        }
}

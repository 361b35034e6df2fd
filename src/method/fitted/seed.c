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
    const ModeRecord record = {point_log_density(point), is_summit};
    g_array_append_vals(fitted->modes, &record, sizeof record / sizeof(double));
    g_array_append_vals(fitted->modes, point->theta, dim);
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

/* The component in whose bulk x lies, or -1. */
static ptrdiff_t find_neighbour(Mixture *mixture, const double *x)
{
    if (!mixture->count)
        return -1;
    g_autofree double *distances = dense_new(mixture->count);
    mixture_prepare(mixture);
    mixture_distances(mixture, x, 1, distances);
    for (size_t k = 0; k < mixture->count; k++)
        if (distances[k] < 6.0 * mixture->dim + 30)
            return k;
    return -1;
}

/* Keeps the summits that no walker is near, so that they can still be proposed. */
static void restore_summits(FittedMethod *fitted, const Learner *before, const GArray *records)
{
    Proposal *proposal = fitted->learner->proposal;
    const size_t dim = proposal->target->dim, length = fitted_mode_length(fitted);
    g_autofree Point *point = g_malloc0(proposal->target->point_size);
    g_autofree double *x = dense_new(dim);
    g_autofree double *covariance = dense_new(dim * dim);
    for (int mode = 0; mode < before->proposal->modes; mode++) {
        const ModeRecord *record = (const ModeRecord *)&g_array_index(records, double, mode *length);
        mixture_moments(before->proposal->mixture, mode, x, covariance);
        point->log_prior = record->log_density;
        memcpy(point->theta, record + 1, dim * sizeof(double));
        space_from_theta(proposal->space, point->theta, x);
        if (record->is_summit && find_neighbour(proposal->mixture, x) < 0)
            add_mode(fitted, point, true, 0.05, covariance);
    }
}

void fitted_seed_from_walk(FittedMethod *fitted, const Walker *walkers)
{
    const MethodContext *context = fitted->method.context;
    const size_t dim = context->target->dim, chains = context->chains, most_modes = 64;
    Learner *before = fitted->learner;
    g_autoptr(GArray) records = fitted->modes;
    fitted->modes = g_array_new(FALSE, FALSE, sizeof(double));
    fitted->learner = learner_new(context);
    Proposal *proposal = fitted->learner->proposal;
    g_autofree const Point **points = g_new(const Point *, chains);
    for (size_t c = 0; c < chains; c++)
        points[c] = walkers[c].point;
    place_seams(proposal->space, points, chains);

    g_autofree double *covariance = dense_copy(metropolis_covariance(fitted->walk), dim * dim);
    g_autofree double *x = dense_new(dim);
    g_autofree double *members = dense_new(most_modes);
    for (size_t c = 0; c < chains; c++) {
        space_from_theta(proposal->space, points[c]->theta, x);
        const ptrdiff_t k = find_neighbour(proposal->mixture, x);
        for (size_t i = 0; k >= 0 && i < dim; i++)
            proposal->mixture->components[k].mean[i] +=
                (x[i] - proposal->mixture->components[k].mean[i]) / (members[k] + 2);
        if (k >= 0) {
            members[k]++;
        } else if (proposal->mixture->count < most_modes && !add_mode(fitted, points[c], false, 1, covariance)) {
            for (size_t i = 0; i < dim * dim; i++)
                covariance[i] = i % (dim + 1) ? 0 : fmin(fmax(covariance[i], 1e-300), 1e300);
            add_mode(fitted, points[c], false, 1, covariance);
        }
    }
    restore_summits(fitted, before, records);
    mixture_prepare(proposal->mixture);
    learner_free(before);
}

static void merge(FittedMethod *fitted, size_t earlier, size_t later)
{
    learner_merge_modes(fitted->learner, earlier, later);
    g_array_remove_range(fitted->modes, later * fitted_mode_length(fitted), fitted_mode_length(fitted));
}

/* A light mode that the first mode's surrogate already reaches is a bump on its tail. Kept apart, it would have too few
 * points for a surrogate, and the tail would go unexplored. */
static void merge_bumps(FittedMethod *fitted, const RoundStats *stats)
{
    const Proposal *proposal = fitted->learner->proposal;
    const size_t count = weighted_count(stats->values);
    const double light_share = 0.1;
    for (int mode = proposal->modes - 1; mode > 0 && proposal->modes <= PROPOSAL_SURROGATES && proposal->surrogates[0];
         mode--) {
        g_autofree Weighing *weighings = g_new(Weighing, count);
        g_autofree double *predictions = dense_new(count);
        proposal_weigh(proposal, weighted_row(stats->values, 0), count, weighings);
        surrogate_values(proposal->surrogates[0], weighted_row(stats->values, 0), count, predictions);
        size_t members = 0, reached = 0;
        for (size_t i = 0; i < count; i++) {
            if (weighings[i].mode != mode || !(weighted_weights(stats->values)[i] > stats->floor))
                continue;
            members++;
            reached += predictions[i] + weighings[i].log_known > stats->floor - 2;
        }
        if (members < light_share * count && 3 * reached > members)
            merge(fitted, 0, mode);
    }
}

static void merge_contested(FittedMethod *fitted, const RoundStats *stats)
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
            merge(fitted, earlier, later);
            break;
        }
}

void fitted_merge_modes(FittedMethod *fitted, const RoundStats *stats)
{
    merge_contested(fitted, stats);
    merge_bumps(fitted, stats);
}

/* Fits a surrogate for each region to the store of values, with as many units as the work allows. */
#include "method/fitted/learner.h"
#include "method/fitted/surrogate_fit.h"
#include "method/fitted/tuning.h"
#include "numeric/dense.h"

/* A formula costs about as little as a surrogate of it would. */
bool learner_wants_surrogate(const Target *target)
{
    return target->calls_are_dear && surrogate_parameter_count(target->dim, 0) <= MOST_SURROGATE_PARAMETERS;
}

size_t learner_calls_wanted(const Target *target)
{
    return learner_wants_surrogate(target) ? 2 * surrogate_parameter_count(target->dim, 0) : 0;
}

/* One region's points, sorted for fitting. The point sets' weights hold log densities. */
typedef struct {
    WeightedPoints *point_sets[2], *impossible; /* for training, and held out */
    GArray *known[2];
    GArray *log_mixture; /* at those held out */
    Observations observations[2];
} Material;

static Material gather(const Learner *learner, const Weighing *weighings, int region, double floor)
{
    const WeightedPoints *values = learner->values;
    Material material = {{weighted_new(values->dim), weighted_new(values->dim)}, weighted_new(values->dim)};
    material.log_mixture = g_array_new(FALSE, FALSE, sizeof(double));
    for (int held = 0; held < 2; held++)
        material.known[held] = g_array_new(FALSE, FALSE, sizeof(double));
    for (size_t i = 0; i < weighted_count(values); i++) {
        const double value = weighted_weights(values)[i];
        if (proposal_region(learner->proposal, weighings[i].mode) != region || !isfinite(weighings[i].log_known))
            continue;
        if (!isfinite(value)) {
            weighted_add(material.impossible, weighted_row(values, i), value);
            continue;
        }
        /* The frontier's points go in both, since each may be the only one to show its tail. */
        const bool in_both = i + learner->tail_probe_values >= weighted_count(values);
        for (int held = 0; held < 2; held++) {
            if (!in_both && held != (i % HELD_OUT_EVERY == 0))
                continue;
            weighted_add(material.point_sets[held], weighted_row(values, i), value);
            g_array_append_val(material.known[held], weighings[i].log_known);
            if (held)
                g_array_append_val(material.log_mixture, weighings[i].log_mixture);
        }
    }
    for (int held = 0; held < 2; held++) {
        const WeightedPoints *points = material.point_sets[held];
        material.observations[held] =
            (Observations){weighted_count(points), weighted_row(points, 0), (double *)material.known[held]->data,
                           weighted_weights(points), floor};
    }
    return material;
}

static void material_clear(Material *material)
{
    for (int held = 0; held < 2; held++) {
        weighted_free(material->point_sets[held]);
        g_array_unref(material->known[held]);
    }
    weighted_free(material->impossible);
    g_array_unref(material->log_mixture);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Material, material_clear)

static size_t affordable_units(const Surrogate *surrogate, size_t observations, double work)
{
    const double fewest_steps = 15, observations_per_parameter = 2;
    size_t units = surrogate->units;
    for (const size_t most = MAX(2 * units, surrogate->dim + 4); units < most; units++) {
        const size_t parameters = surrogate_parameter_count(surrogate->dim, units + 1);
        if (parameters > MOST_SURROGATE_PARAMETERS || observations_per_parameter * parameters > observations ||
            fewest_steps * surrogate_step_cost(surrogate->dim, units + 1, observations) > work)
            break;
    }
    /* A unit or two among many dimensions would find nothing. */
    return 4 * units >= surrogate->dim ? units : surrogate->units;
}

static void train(Surrogate *surrogate, const Material *material, double work)
{
    /* The newest points are the best placed, and more than some for each parameter add only time. */
    Observations training = material->observations[0];
    const size_t enough = 8 * surrogate_parameter_count(surrogate->dim, surrogate->units) + 500;
    const size_t skipped = training.count > enough ? training.count - enough : 0;
    training.count -= skipped;
    training.rows += skipped * surrogate->dim;
    training.known += skipped;
    training.values += skipped;
    const double steps = work / surrogate_step_cost(surrogate->dim, surrogate->units, training.count);
    surrogate_fit(surrogate, &training, &material->observations[1], CLAMP(steps, 6, 80));
}

static bool place_surrogate(Learner *learner, int region, const Material *material)
{
    const Proposal *proposal = learner->proposal;
    const size_t dim = proposal->target->dim;
    g_autofree double *mean = dense_new(dim);
    g_autofree double *factor = dense_new(dim * dim);
    mixture_moments(proposal->mixture, proposal->modes > PROPOSAL_SURROGATES ? -1 : region, mean, factor);
    if (!dense_cholesky(factor, dim))
        return false;
    if (learner->surrogates[region]) {
        surrogate_rebase(learner->surrogates[region], mean, factor);
        return true;
    }
    const Observations *seen = &material->observations[0];
    Surrogate *surrogate = learner->surrogates[region] = surrogate_new(dim, mean, factor, 0);
    g_autofree double *offsets = dense_new(seen->count);
    surrogate_values(surrogate, seen->rows, seen->count, offsets);
    for (size_t i = 0; i < seen->count; i++)
        offsets[i] = seen->values[i] - seen->known[i] - offsets[i];
    surrogate->input[(dim + 1) * (dim + 1) - 1] = dense_median(offsets, seen->count);
    return true;
}

static bool has_enough(const Material *material)
{
    return material->observations[0].count >= 1.2 * surrogate_parameter_count(material->impossible->dim, 0) + 20;
}

/* Returns the error of the region's surrogate, or infinity if the mixture alone does about as well. */
static double refit_surrogate(Learner *learner, int region, const Material *material, double work)
{
    const Observations *training = &material->observations[0], *held_out = &material->observations[1];
    if (!has_enough(material) || !place_surrogate(learner, region, material))
        return INFINITY;
    Surrogate *surrogate = learner->surrogates[region];
    if (!surrogate->units)
        train(surrogate, material, work);
    const size_t units = affordable_units(surrogate, training->count, work);
    if (units > surrogate->units && surrogate_error(surrogate, held_out) > FINE_ERROR)
        surrogate_grow(surrogate, units, &learner->random);
    if (surrogate->units)
        train(surrogate, material, work);

    const double error = surrogate_error(surrogate, held_out);
    const double without = prediction_error((const double *)material->log_mixture->data, held_out);
    surrogate_find_wall(surrogate, training->rows, training->count, weighted_row(material->impossible, 0),
                        weighted_count(material->impossible));
    if (!surrogate->wall && learner->proposal->target->has_walls)
        surrogate_find_prior_wall(surrogate, learner->proposal, &learner->random);
    /* One that does not serve starts afresh, since it may have settled on the wrong shape. */
    if (!(error < without))
        g_clear_pointer(&learner->surrogates[region], surrogate_free);
    const double worst = learner->proposal->marginals ? WORST_RUGGED_ERROR : INFINITY;
    return error < fmin(0.8 * without, worst) ? error : INFINITY;
}

void learner_revise_surrogates(Learner *learner)
{
    Proposal *proposal = learner->proposal;
    const size_t count = weighted_count(learner->values);
    g_autofree Weighing *weighings = g_new(Weighing, count);
    for (int region = 0; region < PROPOSAL_SURROGATES; region++)
        g_clear_pointer(&proposal->surrogates[region], surrogate_free);
    proposal_weigh(proposal, weighted_row(learner->values, 0), count, weighings);
    proposal->ceiling = -INFINITY;
    for (size_t i = 0; i < count; i++)
        proposal->ceiling = fmax(proposal->ceiling, weighted_weights(learner->values)[i] + 2);

    double squared_errors = 0, covered = 0;
    learner->awaits_points = false;
    for (int region = 0; region <= proposal_region(proposal, proposal->modes - 1); region++) {
        g_auto(Material) material = gather(learner, weighings, region, learner->floor);
        const double error = refit_surrogate(learner, region, &material, learner->work);
        learner->awaits_points |= !has_enough(&material) && material.observations[0].count > count / 10;
        if (isfinite(error)) {
            proposal->surrogates[region] = surrogate_copy(learner->surrogates[region]);
            squared_errors += material.observations[0].count * square(error);
            covered += material.observations[0].count;
        }
    }
    learner->error = covered ? sqrt(squared_errors / covered) : INFINITY;
}

/* Fits a surrogate for each region to the store of values, with as many units as the work allows. */
#include "method/fitted/learner.h"
#include "method/fitted/surrogate_fit.h"
#include "method/fitted/surrogate_size.h"
#include "method/fitted/tuning.h"
#include "numeric/dense.h"

/* One region's points, sorted for fitting. The point sets' weights hold log densities. */
typedef struct {
    WeightedPoints *point_sets[2], *impossible; /* for training, and held out */
    GArray *known[2];
    GArray *log_mixture; /* at those held out */
    Observations observations[2];
    Overdue overdue;
} Material;

static Material gather(const Learner *learner, const Weighing *weighings, int region, double floor)
{
    const WeightedPoints *values = learner->values;
    Material material = {{weighted_new(values->dim), weighted_new(values->dim)}, weighted_new(values->dim)};
    material.overdue = learner->context->overdue;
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
        /* The tail probe's points go in both, since each may be the only one to show its tail. */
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

static void train(Surrogate *surrogate, const Material *material, double work, double most_passes)
{
    Observations training = material->observations[0];
    const Freedom freedom = surrogate_freedom(surrogate, training.count);
    /* The newest points are the best placed, and more than some for each parameter add only time. */
    const size_t enough = 6 * surrogate_parameter_count(freedom) + 500;
    const size_t skipped = training.count > enough ? training.count - enough : 0;
    training.count -= skipped;
    training.rows += skipped * surrogate->dim;
    training.known += skipped;
    training.values += skipped;
    const double cost = surrogate_pass_cost(freedom, training.count);
    surrogate_fit(surrogate, freedom.holds_quadratic, &training, &material->observations[1],
                  (Effort){fmin(work / cost, most_passes), cost / WORK_FOR_AN_ERROR, material->overdue});
}

/* Gives the region's surrogate the mixture's frame, or starts one with its shape. `climbed` is what the mixture is the
 * Laplace approximation of, or NULL. */
static bool place_surrogate(Learner *learner, int region, const Objective *climbed)
{
    const Proposal *proposal = learner->proposal;
    const size_t dim = proposal->target->dim;
    g_autofree double *mean = dense_new(dim);
    g_autofree double *factor = dense_new(dim * dim);
    mixture_moments(proposal->mixture, proposal->shares_surrogate ? -1 : region, mean, factor);
    if (!dense_cholesky(factor, dim))
        return false;
    if (learner->surrogates[region]) {
        surrogate_rebase(learner->surrogates[region], mean, factor);
        return true;
    }
    learner->surrogates[region] = surrogate_new(dim, mean, factor);
    surrogate_remove_prior(learner->surrogates[region], proposal, climbed);
    return true;
}

void learner_seed_surrogates(Learner *learner)
{
    const Proposal *proposal = learner->proposal;
    if (!learner_wants_surrogate(learner))
        return;
    Objective climbed = objective_new(proposal->target);
    for (int region = 0; region < proposal_screened_regions(proposal); region++)
        place_surrogate(learner, region, &climbed);
    objective_clear(&climbed);
}

static bool has_enough(const Material *material)
{
    const size_t dim = material->impossible->dim;
    return material->observations[0].count >= MIN(surrogate_parameter_count((Freedom){dim}), 8 * dim) + 20;
}

double learner_expected_autocorrelation_time(const Learner *learner)
{
    return BEST_AUTOCORRELATION_TIME * exp(SLOWING_BY_ERROR * learner->error) * (1 + 2 * learner->clipped);
}

double learner_points_wanted(const Learner *learner)
{
    const bool suffices = learner->error < (learner_is_curved(learner) ? ROUGH_ERROR : FINE_ERROR);
    return learner_wants_surrogate(learner) && !suffices
               ? surrogate_values_wanted(learner->values->dim, weighted_count(learner->values))
               : 0;
}

static double held_out_error(const Surrogate *surrogate, const Material *material)
{
    return surrogate_error(surrogate, &material->observations[1]);
}

/* Takes `trial` for the surrogate if its error is under `limit`, and otherwise frees it. */
static void adopt(Surrogate **place, Surrogate *trial, const Material *material, double limit)
{
    const bool is_better = held_out_error(trial, material) < limit;
    surrogate_free(is_better ? *place : trial);
    *place = is_better ? trial : *place;
}

static void grow(Surrogate *surrogate, size_t units, const Material *material, double work, Random *random)
{
    /* Where directions are many, the errors show the lesser ones only once the greater are learned. */
    while (surrogate->units < units) {
        const size_t next = surrogate_is_wide(surrogate->dim) ? MIN(units, surrogate->units + FIRST_UNITS / 2) : units;
        surrogate_add_units(surrogate, next, &material->observations[0], random);
        train(surrogate, material, work, next < units ? FEWEST_PASSES / 2 : MOST_PASSES);
    }
}

static void improve_quadratic(Surrogate **place, const Material *material, double work, Random *random)
{
    surrogate_match_level(*place, &material->observations[1]);
    Surrogate *trial = surrogate_copy(*place);
    train(trial, material, work, MOST_PASSES);
    /* One that strains after a bend is a worse start for the units than the posterior's own shape. */
    adopt(place, trial, material, STRAINED_ERROR);

    const double error = held_out_error(*place, material);
    const size_t units = surrogate_affordable_units(*place, material->observations[0].count, work);
    if (!units || !(error > FINE_ERROR))
        return;
    trial = surrogate_copy(*place);
    /* In a rough quadratic it only stood in for the units. */
    trial->flattening *= error < ROUGH_ERROR;
    grow(trial, units, material, work, random);
    /* Units that gain nothing, as on a solver's jitter, would only mislead beyond the points. */
    adopt(place, trial, material, WORTH_BENDING * error);
}

static void improve_curved(Surrogate *surrogate, const Material *material, double work, Random *random)
{
    const size_t units = surrogate_affordable_units(surrogate, material->observations[0].count, work);
    const double tolerated = surrogate_is_wide(surrogate->dim) ? ROUGH_ERROR : FINE_ERROR;
    if (units > surrogate->units && held_out_error(surrogate, material) > tolerated)
        grow(surrogate, units, material, work, random);
    else
        train(surrogate, material, work, MOST_PASSES);
}

/* The error above which a surrogate would propose no better than the mixture, whose own is `without`. */
static double worst_useful_error(const Learner *learner, const Surrogate *surrogate, double without)
{
    /* The mixture learns from one in use, and so comes to rival it. */
    const double margin = isfinite(learner->error) && surrogate->units ? 1 : 0.8;
    const double worst = fmin(margin * without, surrogate->units ? INFINITY : STRAINED_ERROR);
    const double promise = learner->autocorrelation_time / RUGGED_SAVING / BEST_AUTOCORRELATION_TIME;
    return learner->proposal->marginals ? fmin(worst, fmax(WORST_RUGGED_ERROR, log(promise) / SLOWING_BY_ERROR))
                                        : worst;
}

/* Returns the error of the region's surrogate, or infinity if the mixture alone does about as well. */
static double refit_surrogate(Learner *learner, int region, const Material *material, double work)
{
    const Observations *training = &material->observations[0];
    if (!has_enough(material) || !place_surrogate(learner, region, NULL))
        return INFINITY;
    Surrogate **place = &learner->surrogates[region];
    if ((*place)->units)
        improve_curved(*place, material, work, &learner->random);
    else
        improve_quadratic(place, material, work, &learner->random);

    Surrogate *surrogate = *place;
    const double error = held_out_error(surrogate, material);
    const double without = prediction_error((const double *)material->log_mixture->data, &material->observations[1]);
    surrogate_find_wall(surrogate, training->rows, training->count, weighted_row(material->impossible, 0),
                        weighted_count(material->impossible));
    if (!surrogate->wall && learner->proposal->target->has_walls)
        surrogate_find_prior_wall(surrogate, learner->proposal, &learner->random);
    if (error < worst_useful_error(learner, surrogate, without))
        return error;
    /* It may have settled on the wrong shape, so it starts afresh, unless that would lose the climb's quadratic. */
    if (!isfinite(error) || (error >= without && !surrogate_freedom(surrogate, training->count).holds_quadratic))
        g_clear_pointer(place, surrogate_free);
    return INFINITY;
}

void learner_revise_surrogates(Learner *learner, double work)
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
    for (int region = 0; region < proposal_screened_regions(proposal); region++) {
        g_auto(Material) material = gather(learner, weighings, region, learner->floor);
        const double error = refit_surrogate(learner, region, &material, work);
        learner->awaits_points |= !has_enough(&material) && material.observations[0].count > count / 10;
        if (isfinite(error)) {
            proposal->surrogates[region] = surrogate_copy(learner->surrogates[region]);
            squared_errors += material.observations[0].count * square(error);
            covered += material.observations[0].count;
        }
    }
    learner->error = covered ? sqrt(squared_errors / covered) : INFINITY;
}
